//! A request's run: its plan, its commands, and what it applies before the merge.

mod admitting;
mod affected;
mod applying;
mod commands;
mod entry;
mod fleet;
mod following;
mod look;
mod page;
mod planning;
mod publish;
mod reviewing;
mod secrets;
mod waiving;
mod waves;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use stackhook_domain::fleet::Fleet;
use stackhook_domain::ids::{Identity, Repo, Sha};
use stackhook_domain::problem::Problem;
use stackhook_domain::risk::Shown;
use stackhook_domain::time::Timestamp;

use self::entry::{Cause, Entry};
pub(super) use self::fleet::choices;
pub(crate) use self::page::open;
use self::reviewing::Reviewing;
pub(super) use self::reviewing::{show_review, wish};
use super::Dispatcher;
use super::board::Board;
use super::charter::Charter;
use super::context::{Context, Timers};
use super::conversation::{Cue, Instruction, Listener, Replies};
use super::crew::{Crew, Origin};
use super::fleet::Surveys;
use super::statuses::Statuses;
use super::watch::Watch;
use crate::error::Result;
use crate::names::RunId;
use crate::ports::forge::User;
use crate::record::{Leased, Next, Record, Stepper};

/// How long the record of a request that has ended is kept.
const KEPT: Duration = Duration::from_secs(90 * 24 * 60 * 60);

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct RequestRecord {
    /// Whether the forge has to be read.
    look: bool,
    /// A head that a hook named and the forge's API did not show yet, and how often it did not.
    awaited: Option<(Sha, u32)>,
    /// Since when the branch has had all its changes, though the forge calls it open.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    overtaken: Option<Timestamp>,
    /// Its latest heads.
    heads: Vec<Sha>,
    /// The request as last read.
    view: Option<View>,
    life: Life,
    finding: Finding,
    entries: BTreeMap<Identity, Entry>,
    /// The instances that it holds, or may: this is saved before a hold is taken.
    holds: BTreeSet<Identity>,
    /// Holds to give up, by the branch that must then converge.
    releases: BTreeMap<String, BTreeSet<Identity>>,
    /// The head of a fork that a member asked to have planned.
    invited: Option<Sha>,
    /// The command that applied last, and how often merging after it was put off.
    last_apply: Option<(Cue, u32)>,
    crew: Crew,
    board: Board,
    /// Whether it may have a comment.
    commented: bool,
    plan_status: Statuses,
    apply_status: Statuses,
    /// What commands asked to apply, and is not known to be live.
    unfinished: BTreeSet<Identity>,
    listener: Listener,
    /// Buttons that were pressed on its page.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    instructions: Vec<Instruction>,
    /// The latest of those that were carried out.
    #[serde(default, skip_serializing_if = "VecDeque::is_empty")]
    obeyed: VecDeque<Cue>,
    replies: Replies,
    watch: Watch,
    /// Whether the table may have another `watch`.
    watch_stale: bool,
    #[serde(default)]
    reviewing: Reviewing,
    /// The policies' denials that are waived for this head.
    #[serde(default)]
    waived: Shown,
    #[serde(default, skip_serializing_if = "Surveys::is_empty")]
    surveys: Surveys,
    /// What its entries were found with.
    #[serde(default, skip_serializing_if = "Fleet::is_empty")]
    fleet: Fleet,
    failures: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct View {
    head: Sha,
    head_seen: Timestamp,
    author: User,
    branch: String,
    /// The merge base and the branch's head, once they are known for this head.
    base_and_tip: Option<(Sha, Sha)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Life {
    #[default]
    Open,
    Closed,
    /// It is merged, and the branch has yet to be told.
    Merged {
        commit: Sha,
        at: Option<Timestamp>,
    },
    /// The branch has its holds and its comment.
    HandedOver,
}

/// What the request's head amounts to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Finding {
    /// It is none of stackhook's business.
    #[default]
    Silent,
    Broken(Vec<Problem>),
    /// It is a fork's and touches stacks. The note that says so was posted at this time.
    Uninvited(Option<Timestamp>),
    /// Its targets are being listed or measured.
    Surveying,
    /// It affects the entries, if there are any.
    Changes {
        charter: Charter,
        warnings: Vec<Problem>,
        /// Whether it may get a review environment.
        #[serde(default)]
        reviewed: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Notice {
    Look {
        head: Option<Sha>,
    },
    Comment,
    /// Its review environment has something else to show.
    Reviewed,
    /// An operator has ended its hold on this instance.
    Unlocked(Identity),
    /// A button in the console.
    Instruction(Box<Instruction>),
}

impl Record for RequestRecord {
    type Notice = Notice;

    fn blank() -> Option<Self> {
        Some(Self::default())
    }

    fn recover(&mut self) {
        self.board.invalidate();
        self.plan_status.invalidate();
        self.apply_status.invalidate();
    }

    fn absorb(&mut self, notice: Notice) {
        self.look |= notice != Notice::Reviewed;
        match notice {
            Notice::Reviewed => self.reviewing.stale = true,
            Notice::Look { head: Some(head) } if !self.heads.contains(&head) => {
                self.awaited = Some((head, 0));
            }
            Notice::Look { .. } => {}
            Notice::Comment => self.listener.due = true,
            Notice::Instruction(instruction) => self.instructions.push(*instruction),
            Notice::Unlocked(identity) => self.let_go([identity].into()),
        }
    }
}

pub(super) struct Run<'a> {
    cx: Context<'a>,
    number: u64,
}

impl<'a> Run<'a> {
    pub(super) fn new(dispatcher: &'a Dispatcher, repo: Repo, number: u64) -> Self {
        Self { cx: Context::new(dispatcher, RunId::Request(repo, number)), number }
    }

    /// Decides and assigns, until nothing more can be done without waiting.
    async fn advance(&self, state: &mut RequestRecord, timers: &mut Timers) -> Result<()> {
        loop {
            let undecided = state.entries.values().any(Entry::needs_workspace);
            let commits = state.commits().filter(|_| undecided);
            let workspace = match &commits {
                Some([head, tip, base]) => self
                    .cx
                    .library
                    .merged(self.cx.repo(), [base, head, tip], &state.fleet)
                    .await?
                    .workspace(),
                None => None,
            };
            match &workspace {
                Some(workspace) => {
                    self.decide_plans(state, workspace, timers).await?;
                    self.decide_applies(state, workspace, timers).await?;
                }
                // What resolved before no longer does, as after an upgrade: start afresh.
                None if undecided => {
                    state.forget_plan();
                    timers.at(self.cx.now());
                }
                None => {}
            }
            let origin = workspace.as_ref().zip(commits.as_ref());
            let origin = origin.map(|(workspace, commits)| Origin { workspace, commits });
            let mut ready: Vec<_> = state.entries.iter().collect();
            ready.sort_by_key(|(_, entry)| entry.position);
            let ready = ready.into_iter().filter_map(|(id, entry)| Some((id, entry.assignment()?)));
            let assigned = state.crew.assign(&self.cx, origin, ready.collect()).await?;
            let all_started = assigned.iter().all(|(_, started)| started.is_ok());
            for (identity, started) in assigned {
                state.entries.entry(identity).and_modify(|entry| entry.start(started));
            }
            if all_started {
                return Ok(());
            }
        }
    }
}

impl<'a> AsRef<Context<'a>> for Run<'a> {
    fn as_ref(&self) -> &Context<'a> {
        &self.cx
    }
}

#[async_trait]
impl Stepper for Run<'_> {
    type Record = RequestRecord;

    async fn pass(&self, record: &mut Leased<RequestRecord>) -> Result<Next> {
        let (cx, mut timers) = (&self.cx, Timers::default());
        record.state.listener.start(cx.now());
        record.state.note_operations();
        for (identity, ending) in record.state.crew.collect(cx).await? {
            record.state.conclude(cx, &identity, ending);
        }
        let surveyed = record.state.surveys.collect(cx).await?;
        record.state.look |= surveyed;
        self.look(&mut record.state, &mut timers).await?;
        record.state.heed_waivers();
        self.hand_over(&mut record.state).await?;
        self.keep_review(record).await?;
        if record.state.listener.due || !record.state.instructions.is_empty() {
            // A command is judged against plans that are known to be current.
            self.advance(&mut record.state, &mut timers).await?;
            self.obey(record).await?;
        }
        self.advance(&mut record.state, &mut timers).await?;
        record.state.surveys.assign(cx).await?;
        if self.prepare_reports(&mut record.state) {
            record.save().await?;
        }
        let state = &mut record.state;
        state.crew.launch(cx).await?;
        state.surveys.launch(cx).await?;
        self.release(state).await?;
        self.publish(state, &mut timers).await?;
        self.merge_if_applied(state, &mut timers).await?;
        timers.expect_message(!state.crew.is_idle() || !state.surveys.is_idle());
        let over =
            state.life != Life::Open || (state.finding == Finding::Silent && !state.commented);
        Ok(timers.next(cx.now(), if over { Next::Over(KEPT) } else { Next::Idle }))
    }

    fn failures(state: &mut RequestRecord) -> &mut u32 {
        &mut state.failures
    }
}

impl RequestRecord {
    /// The head, the branch's head, and their merge base.
    fn commits(&self) -> Option<[Sha; 3]> {
        let view = self.view.as_ref()?;
        let (base, tip) = view.base_and_tip.clone()?;
        Some([view.head.clone(), tip, base])
    }

    fn changes_something(&self) -> bool {
        self.entries.values().any(|entry| entry.cause == Cause::Changed)
    }

    fn forget_plan(&mut self) {
        self.look = true;
        self.drop_entries();
        if let Some(view) = &mut self.view {
            view.base_and_tip = None;
        }
    }

    fn drop_entries(&mut self) {
        for identity in std::mem::take(&mut self.entries).keys() {
            self.crew.signal(identity, crate::operation::Signal::Supersede);
        }
    }

    /// Marks holds to be given up.
    fn give_up(&mut self, identities: impl IntoIterator<Item = Identity>) {
        let Some(view) = &self.view else { return };
        for identity in identities {
            if self.holds.remove(&identity) {
                self.releases.entry(view.branch.clone()).or_default().insert(identity);
            }
        }
    }
}
