//! A branch's run: it converges the targets that follow the branch on its head.

mod announce;
mod candidates;
mod commands;
mod contact;
mod decide;
mod entry;
mod errands;
mod fleet;
mod gates;
mod look;
mod merges;
mod need;
mod page;
mod pass;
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

use serde::{Deserialize, Serialize};
use stackhook_domain::digest::Digest;
use stackhook_domain::fleet::Fleet;
use stackhook_domain::ids::{Identity, Repo, Sha};
use stackhook_domain::policy::Standing;
use stackhook_domain::problem::{Location, Problem};
use stackhook_domain::time::Timestamp;
use stackhook_domain::workspace::CONFIG_FILE;

pub(crate) use self::contact::all;
pub(super) use self::contact::{basis, charter, hand_over, instruct, pinned, recheck};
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
use super::context::Context;
use super::conversation::{Cue, Instruction, Listener, Replies};
use super::crew::Crew;
use super::fleet::Surveys;
use super::ledger::Ledger;
use super::statuses::Statuses;
use super::watch::Topics;
use crate::names::RunId;
use crate::notification::Told;
use crate::record::{Record, Stowed};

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

/// A missing config never reads as "all stacks were removed".
pub(super) fn config_deleted() -> Problem {
    let problem = Location::start_of(CONFIG_FILE, "").error("the config is gone");
    problem.with_help("To stop managing every stack, keep it and write `stacks: {}`.")
}
