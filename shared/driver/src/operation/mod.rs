//! A run's work on one instance: what dispatch orders, and how a worker carries it out.

mod conclusion;
pub(crate) mod eviction;
mod judge;
mod pacing;
mod ruling;
mod sources;
mod stint;
mod stopping;
mod verifying;
pub(crate) mod watch;
mod worker;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use stackhook_domain::digest::Digest;
use stackhook_domain::drift::{Drift, Spared};
use stackhook_domain::fleet::Survey;
use stackhook_domain::ids::Identity;
use stackhook_domain::plan::{Outputs, Plan};
use stackhook_domain::report::{Gate, Wait};
use stackhook_domain::risk::Shown;
use stackhook_domain::rules::{Confirm, Window};
use stackhook_domain::time::Timestamp;
use stackhook_domain::workspace::Verify;

pub(crate) use ruling::Charge;
pub use worker::{Worker, WorkerSettings};

use crate::history::Trail;
use crate::instance::{Origin, Owner, Version};
use crate::names::{OperationId, RunId};
use crate::ports::engine::{Mode, Opaque, Purpose};
use crate::record::Record;

/// How long the record of an operation that has ended is kept.
const KEPT: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// What dispatch asks of a worker. It never changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Order {
    pub id: OperationId,
    /// Who is told when it ends.
    pub run: RunId,
    pub identity: Identity,
    pub version: Version,
    pub task: Task,
    #[serde(default)]
    pub mode: Mode,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub charge: Option<Charge>,
    /// Whether its run has many more for the same account and region.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub crowded: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Task {
    /// Under the plan role, with no lock.
    Read { purpose: Purpose, memo: Option<Opaque>, upstream_pending: bool },
    /// Under the apply role and the lock.
    Change(Box<Permit>),
}

/// What an apply or a delete may do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Permit {
    #[serde(default)]
    pub trail: Trail,
    pub owner: Owner,
    pub origin: Origin,
    /// The input digest to apply; `None` deletes the instance.
    pub input: Option<Digest>,
    /// For a request: what was applied when its plan was made.
    pub baseline: Option<Digest>,
    pub confirm: Confirm,
    pub shown: Shown,
    /// Whether a command allows changing an instance that exists with no owner.
    pub adopt: bool,
    /// A gate that has not been passed. The operation may then only find that nothing changes.
    pub gate: Option<Gate>,
    #[serde(default)]
    pub terms: Terms,
}

/// When an apply may start, and how it differs from an ordinary one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Terms {
    pub mode: Mode,
    /// It takes the lock only while these are open.
    pub windows: Vec<Window>,
    /// Whether it passes freezes and windows.
    pub urgent: bool,
    /// Whether it ends a request's hold, in place of waiting for it.
    pub breaks_hold: bool,
    /// Whether its version is a pin's.
    pub pinned: bool,
    /// What a heal must leave alone.
    pub spared: Spared,
    /// Stands in for its `verify`, if its wave has alarms.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watch: Option<Verify>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Operation {
    Open(Box<Work>),
    Ended(Box<Ending>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Work {
    pub order: Order,
    pub signal: Option<Signal>,
    pub stage: Stage,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stage {
    /// Not begun; perhaps in the lock's queue, behind this.
    Queued(Option<Wait>),
    Running(Box<Progress>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Progress {
    #[serde(default)]
    pub began: Option<Timestamp>,
    pub phase: Phase,
    pub engine: Option<Opaque>,
    pub memo: Option<Opaque>,
    /// Whether the instance had been deployed by stackhook before this operation.
    pub managed: bool,
    pub deadline: Timestamp,
    pub note: Option<String>,
    /// Waits in a row, which grow longer.
    pub waits: u32,
    /// The same, in a crowd.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waited: Option<pacing::Waited>,
    /// Passing faults in a row.
    pub faults: u32,
    /// Set once the engine is done, while the instance is verified.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watch: Option<watch::Watch>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Phase {
    /// Nothing has changed the instance.
    Preparing,
    /// Nothing has changed the instance, and it will end like this once the engine has cleaned up.
    Withdrawing(Ending),
    /// This plan may be executing.
    Executing(Plan),
    /// It may be executing, and was cancelled.
    Cancelling(Plan),
}

/// How dispatch stops an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Signal {
    /// It is no longer wanted. A deployment under way runs to its end.
    Supersede,
    /// A person wants it stopped, also if it is deploying.
    Cancel,
}

/// How an operation ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Ending {
    Planned(Plan),
    Checked(Drift),
    Surveyed(Survey),
    Read(Outputs),
    /// The plan was carried out, and its result observed.
    Applied {
        plan: Plan,
        outputs_changed: bool,
    },
    /// Under the lock, the wanted digest turned out to be applied already.
    UpToDate,
    /// The fresh plan needs a command. Nothing was changed.
    Unconfirmed {
        plan: Plan,
        gate: Gate,
    },
    /// A request holds the instance. Nothing was changed.
    Held(u64),
    /// What the order rests on is no longer true. Nothing was changed.
    Outdated,
    Stopped,
    Failed {
        cause: String,
        plan: Option<Plan>,
    },
    /// The plan was carried out, and `verify` then failed. It is a failure.
    Unhealthy {
        cause: String,
        plan: Plan,
        /// Whether the last good deployment is to be put back.
        roll_back: bool,
    },
    /// A freeze or a window stands in the way. Nothing was changed.
    Deferred(Wait),
}

impl Record for Operation {
    type Notice = Signal;

    fn blank() -> Option<Self> {
        None
    }

    fn absorb(&mut self, signal: Signal) {
        if let Self::Open(work) = self {
            work.signal = work.signal.max(Some(signal));
        }
    }
}

impl Operation {
    pub(crate) fn new(order: Order) -> Self {
        Self::Open(Box::new(Work { order, signal: None, stage: Stage::Queued(None) }))
    }

    /// Whether it has yet to begin. It saves before it calls an engine.
    fn is_queued(&self) -> bool {
        matches!(self, Self::Open(_)) && self.progress().is_none()
    }

    fn progress(&self) -> Option<&Progress> {
        let Self::Open(work) = self else { return None };
        if let Stage::Running(progress) = &work.stage { Some(progress) } else { None }
    }
}

impl Phase {
    /// The plan that may have changed the instance.
    fn begun(&self) -> Option<&Plan> {
        match self {
            Self::Executing(plan) | Self::Cancelling(plan) => Some(plan),
            Self::Preparing | Self::Withdrawing(_) => None,
        }
    }
}

impl Order {
    pub(crate) fn permit(&self) -> Option<&Permit> {
        match &self.task {
            Task::Read { .. } => None,
            Task::Change(permit) => Some(permit),
        }
    }

    fn purpose(&self) -> Purpose {
        match &self.task {
            Task::Read { purpose, .. } => *purpose,
            Task::Change(permit) if permit.input.is_some() => Purpose::Apply,
            Task::Change(_) => Purpose::Delete,
        }
    }
}

impl Ending {
    pub(crate) fn failed(cause: impl Into<String>) -> Self {
        Self::Failed { cause: cause.into(), plan: None }
    }

    /// The ending as a run keeps it, beside those of hundreds of other instances.
    fn abridged(&self, whole_at: &str) -> Self {
        const VALUES: usize = 16 * 1024;
        let mut ending = self.clone();
        if let Self::Planned(plan)
        | Self::Applied { plan, .. }
        | Self::Unconfirmed { plan, .. }
        | Self::Unhealthy { plan, .. }
        | Self::Failed { plan: Some(plan), .. } = &mut ending
        {
            *plan = plan.abridged(VALUES, whole_at);
        }
        ending
    }
}
