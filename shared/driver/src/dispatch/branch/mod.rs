//! A branch's run: it converges the targets that follow the branch on its head.

mod announce;
mod candidates;
mod commands;
mod decide;
mod entry;
mod errands;
mod fleet;
mod gates;
mod look;
mod merges;
mod need;
mod page;
mod pins;
mod publish;
mod reverts;
mod shipments;
mod trail;
mod turns;
mod vetting;
mod waiving;
mod waves;
mod work;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use stackhook_domain::digest::Digest;
use stackhook_domain::fleet::Fleet;
use stackhook_domain::ids::{Identity, Repo, Sha};
use stackhook_domain::plan::Effect;
use stackhook_domain::policy::{self, Standing};
use stackhook_domain::problem::{Location, Problem};
use stackhook_domain::time::Timestamp;
use stackhook_domain::workspace::CONFIG_FILE;

use self::entry::Entry;
use self::errands::{Awaited, Receipt};
pub(crate) use self::errands::{Errand, Work};
use self::merges::Audience;
pub(super) use self::merges::Handover;
pub(crate) use self::pins::Restoration;
pub(crate) use self::shipments::{Parcel, Shipment};
pub(crate) use self::vetting::vet;
use super::Dispatcher;
use super::board::Board;
use super::charter::Charter;
use super::context::{Context, Timers};
use super::conversation::{Cue, Instruction, Listener, Replies};
use super::crew::Crew;
use super::fleet::Surveys;
use super::ledger::Ledger;
use super::statuses::Statuses;
use super::watch::Topics;
use crate::Platform;
use crate::error::Result;
use crate::names::{self, RunId};
use crate::notification::Told;
use crate::operation::Ending;
use crate::record::{Leased, Next, Record, Stepper, Stowed, notify, peek, state_of};

/// How long the record of a branch that never deployed anything is kept.
const KEPT: Duration = Duration::from_secs(30 * 24 * 60 * 60);

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Branch {
    /// Whether the forge has to be read.
    look: bool,
    /// Commits that hooks or requests named, and that are not known to be on the branch.
    announced: Vec<Announced>,
    pub head: Option<Sha>,
    /// Rises whenever the head moves.
    generation: u64,
    /// When it last did.
    moved: Timestamp,
    /// The default branch's charter that the head was read under, if this is another branch.
    authority: Option<Digest>,
    recent: VecDeque<Landed>,
    /// The last head whose config was valid.
    pub basis: Option<Basis>,
    /// The head's errors. While there are any, nothing new starts.
    pub broken: Vec<Problem>,
    /// The instances that are not known to be as the basis wants them, and those just finished.
    pub entries: BTreeMap<Identity, Entry>,
    rechecks: Vec<Stowed<BTreeSet<Identity>>>,
    /// Instances whose outputs changed, and whose dependents have yet to hear of it.
    new_outputs: BTreeSet<Identity>,
    arrivals: Vec<Stowed<Handover>>,
    /// How often in a row the head did not contain a merge that has arrived.
    lagging: u32,
    /// The request whose merge made the head, until it has handed over or this time has come.
    expected: Option<(u64, Timestamp)>,
    /// Merged requests that show a part of the run.
    audiences: BTreeMap<u64, Audience>,
    /// The latest requests that have handed over.
    merged: VecDeque<u64>,
    instructions: Vec<Instruction>,
    /// The latest instructions that were carried out.
    obeyed: VecDeque<Cue>,
    /// Shows what waits or has failed, if no request does.
    issue: Board,
    /// Whether the issue may be open.
    issue_open: bool,
    listener: Listener,
    replies: Replies,
    statuses: Statuses,
    #[serde(default)]
    told: Told,
    pub crew: Crew,
    /// What changed in Git, and what was applied, since open requests were last told.
    pushed: Topics,
    applied: Topics,
    /// Other branches that have to look again, with the instances that they have to recheck.
    neighbours: BTreeMap<String, BTreeSet<Identity>>,
    /// Objects that the saved state no longer needs.
    retired: Vec<String>,
    /// Instances whose apply failed its `verify`, and that are to be rolled back.
    #[serde(default)]
    unhealthy: BTreeSet<Identity>,
    #[serde(default)]
    errands: Vec<Stowed<Errand>>,
    #[serde(default)]
    awaited: Vec<Awaited>,
    /// How operators' latest errands ended, by ticket.
    #[serde(default)]
    pub receipts: VecDeque<(u64, Receipt)>,
    #[serde(default, skip_serializing_if = "Surveys::is_empty")]
    pub surveys: Surveys,
    /// Whether they have found something that the basis does not rest on yet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    surveyed: bool,
    /// Whether it is time to list again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    relist: bool,
    /// A newer head, which waits for them. Until then the run goes on as if it did not know of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    uncharted: Option<Sha>,
    /// The errors that the latest listings would give the basis.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rejected: Vec<Problem>,
    /// The instances whose last apply a policy did not find compliant, so that the console need
    /// not read every record.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub breaches: BTreeMap<Identity, Standing>,
    /// Applies from work trees that have yet to be vetted, and those that are under way.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    offers: Vec<Stowed<Shipment>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    shipments: Vec<Shipment>,
    /// The tickets of those that are to be stopped.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    recalls: BTreeSet<u64>,
    /// Instances that such an apply may have changed without leaving them live.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    disturbed: BTreeSet<Identity>,
    /// Whether one has set or ended a pin that the head's status does not tell of yet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pins_moved: bool,
    failures: u32,
}

impl Branch {
    /// Whether it was the default branch when its head was read.
    pub(crate) fn is_default(&self) -> bool {
        self.authority.is_none()
    }

    /// Only a hook tells who pushed.
    pub(crate) fn knows_last_pusher(&self) -> bool {
        self.recent.iter().any(|it| Some(&it.commit) == self.head.as_ref() && it.pusher.is_some())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Basis {
    pub commit: Sha,
    generation: u64,
    /// The commit of the basis before it.
    previous: Option<Sha>,
    pub ledger: Stowed<Ledger>,
    pub charter: Charter,
    /// The targets that follow the branch.
    targets: BTreeSet<String>,
    /// What the commit is read with.
    #[serde(default, skip_serializing_if = "Fleet::is_empty")]
    pub fleet: Fleet,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Announced {
    commit: Sha,
    pusher: Option<String>,
    /// How often the forge did not show it on the branch.
    misses: u32,
}

/// A commit that was the branch's head, if only for a moment.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Landed {
    commit: Sha,
    /// The generation that brought it.
    generation: u64,
    pusher: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Notice {
    Pushed {
        commit: Sha,
        pusher: Option<String>,
    },
    /// These instances may differ from what the branch wants. It also looks at the forge.
    Recheck(Stowed<BTreeSet<Identity>>),
    Merged(Stowed<Handover>),
    /// A command on a merged request, or from the console.
    Instruction(Instruction),
    Comment {
        issue: u64,
    },
    Errand(Stowed<Errand>),
    /// List the targets again.
    Relist,
    Shipment(Stowed<Shipment>),
    /// Stop the shipment with this ticket.
    Recall(u64),
}

impl Record for Branch {
    type Notice = Notice;

    fn blank() -> Option<Self> {
        Some(Self::default())
    }

    fn recover(&mut self) {
        for Audience { merged, .. } in self.audiences.values_mut() {
            merged.board.invalidate();
            merged.commented = true;
        }
        self.issue.invalidate();
        self.statuses.invalidate();
    }

    fn absorb(&mut self, notice: Notice) {
        match notice {
            Notice::Pushed { commit, pusher } => {
                self.announced.push(Announced { commit, pusher, misses: 0 });
            }
            Notice::Recheck(identities) => self.rechecks.push(identities),
            Notice::Merged(handover) => self.arrivals.push(handover),
            Notice::Instruction(instruction) => self.instructions.push(instruction),
            Notice::Errand(errand) => self.errands.push(errand),
            Notice::Shipment(shipment) => self.offers.push(shipment),
            Notice::Recall(ticket) => _ = self.recalls.insert(ticket),
            Notice::Comment { issue } if self.issue.id == Some(issue) => self.listener.due = true,
            Notice::Comment { .. } => return,
            Notice::Relist => {
                self.relist = true;
                return;
            }
        }
        self.look = true;
    }
}

pub(super) struct Run<'a> {
    cx: Context<'a>,
    name: String,
}

impl<'a> Run<'a> {
    pub(super) fn new(dispatcher: &'a Dispatcher, repo: Repo, name: String) -> Self {
        Self { cx: Context::new(dispatcher, RunId::Branch(repo, name.clone())), name }
    }
}

impl<'a> AsRef<Context<'a>> for Run<'a> {
    fn as_ref(&self) -> &Context<'a> {
        &self.cx
    }
}

#[async_trait]
impl Stepper for Run<'_> {
    type Record = Branch;

    async fn pass(&self, record: &mut Leased<Branch>) -> Result<Next> {
        let (cx, mut timers) = (&self.cx, Timers::default());
        let state = &mut record.state;
        state.note_operations();
        for (identity, ending) in state.crew.collect(cx).await? {
            if let Ending::Applied { plan, .. } = &ending {
                let breach =
                    policy::breach(&plan.rulings).filter(|_| plan.effect != Effect::Delete);
                state.note_breach(&identity, breach);
            }
            if state.is_shipping(&identity) {
                state.conclude_parcel(&identity, ending, cx.now());
                continue;
            }
            if let Ending::Applied { .. } = ending {
                state.halt_after(&identity, cx.now());
            }
            state.conclude(&identity, ending);
        }
        self.survey(state).await?;
        self.look(state, &mut timers).await?;
        state.surveys.assign(cx).await?;
        self.receive_merges(state, &mut timers).await?;
        self.recheck(state, &mut timers).await?;
        self.undo_unhealthy(state, &mut timers).await?;
        self.run_errands(state, &mut timers).await?;
        self.take_shipments(state).await?;
        self.undo_parcels(state, &mut timers).await?;
        self.resume_deferred(state).await?;
        self.advance(state, &mut timers).await?;
        if self.obey(state).await? {
            self.advance(state, &mut timers).await?;
        }
        if self.prepare_reports(state) {
            record.save().await?;
        }
        let state = &mut record.state;
        state.crew.launch(cx).await?;
        state.surveys.launch(cx).await?;
        self.publish(state, &mut timers).await?;
        self.tidy(state).await?;
        self.announce(state).await?;
        state.deferrals().for_each(|wait| timers.await_end_of(wait, cx.now()));
        timers.expect_message(!state.crew.is_idle() || !state.surveys.is_idle());
        let in_use = state.basis.is_some() || !state.broken.is_empty();
        Ok(timers.next(cx.now(), if in_use { Next::Idle } else { Next::Over(KEPT) }))
    }

    fn failures(state: &mut Branch) -> &mut u32 {
        &mut state.failures
    }
}

/// A branch's last valid head.
pub(super) async fn basis(platform: &Platform, repo: &Repo, name: &str) -> Result<Option<Basis>> {
    let key = RunId::Branch(repo.clone(), name.to_owned()).key();
    Ok(peek::<Branch>(platform, &key).await?.and_then(|branch| branch.basis))
}

/// The charter of a branch's last valid head; an empty one if it has had none.
pub(super) async fn charter(platform: &Platform, repo: &Repo, name: &str) -> Result<Charter> {
    Ok(basis(platform, repo, name).await?.map(|basis| basis.charter).unwrap_or_default())
}

/// The instances that a branch has pinned.
pub(super) async fn pinned(cx: &Context<'_>, name: &str) -> Result<BTreeSet<Identity>> {
    let key = RunId::Branch(cx.repo().clone(), name.to_owned()).key();
    let entries = peek::<Branch>(cx.platform, &key).await?.unwrap_or_default().entries.into_iter();
    Ok(entries.filter(|(_, entry)| entry.pin.is_some()).map(|(identity, _)| identity).collect())
}

/// Every branch of `repo` that has a record, by name.
pub(crate) async fn all(platform: &Platform, repo: &Repo) -> Result<Vec<(String, Branch)>> {
    let mut branches = Vec::new();
    for (key, item) in platform.table.list(&names::branches(repo)).await? {
        branches.extend(state_of(platform, &key, &item).await?.map(|branch| (key.name, branch)));
    }
    Ok(branches)
}

/// Has the branch `name` converge `identities`.
pub(super) async fn recheck(
    cx: &Context<'_>,
    name: &str,
    identities: &BTreeSet<Identity>,
) -> Result<()> {
    let stowed = Stowed::new(cx.platform, identities, |d| names::notice(cx.repo(), d)).await?;
    tell(cx, name, Notice::Recheck(stowed)).await
}

pub(super) async fn hand_over(cx: &Context<'_>, name: &str, handover: &Handover) -> Result<()> {
    let stowed = Stowed::new(cx.platform, handover, |d| names::notice(cx.repo(), d)).await?;
    tell(cx, name, Notice::Merged(stowed)).await
}

pub(super) async fn instruct(
    cx: &Context<'_>,
    name: &str,
    instruction: &Instruction,
) -> Result<()> {
    tell(cx, name, Notice::Instruction(instruction.clone())).await
}

async fn tell(cx: &Context<'_>, name: &str, notice: Notice) -> Result<()> {
    let key = RunId::Branch(cx.repo().clone(), name.to_owned()).key();
    notify::<Branch>(cx.platform, &key, notice).await
}

/// A missing config never reads as "all stacks were removed".
pub(super) fn config_deleted() -> Problem {
    let problem = Location::start_of(CONFIG_FILE, "").error("the config is gone");
    problem.with_help("To stop managing every stack, keep it and write `stacks: {}`.")
}
