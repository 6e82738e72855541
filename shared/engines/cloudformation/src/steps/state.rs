//! Where an operation is. It is stored between steps, so it holds no secret and no output.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use stackhook_domain::drift::Drift;
use stackhook_driver::ports::engine::Opaque;

use crate::decide::ending::Operation;
use crate::decide::memo::Memo;
use crate::decide::names::Place;
use crate::decide::outputs::SecretOutputs;
use crate::decide::stack::Mark;
use crate::decide::unquotable::Unquotable;

const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum State {
    /// Working toward a plan.
    Drafting(Draft),
    /// A plan was given that will not be carried out. Nothing of it is left.
    Shown,
    /// A plan was given that needs no operation on the stack.
    InPlace { round: u32, stack: Mark, finish: Finish },
    /// A plan was given to delete a stack that is not there.
    Absent,
    /// A plan was given. Its task may have begun already, if a step died.
    Ready(Task),
    /// The task has begun.
    Following(Watch),
    /// Checking for drift.
    Scanning(Scan),
}

/// One attempt at a plan. Its change set may exist whatever this says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Draft {
    pub(super) round: u32,
    pub(super) place: Place,
    /// Whether the change set is known to have been asked for.
    pub(super) proposed: bool,
    /// Whether the driver has agreed to the stack's creation already.
    pub(super) agreed: bool,
    /// Whether its nested stacks are left unopened, since CloudFormation failed to plan one.
    pub(super) sealed: bool,
    /// Whether the change set that was asked for creates its stack.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) creates: bool,
}

impl Draft {
    /// The draft that follows the one of `round`.
    pub(super) fn after(round: u32) -> Self {
        Self { round: round.saturating_add(1), ..Self::default() }
    }
}

/// One operation on the stack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Task {
    pub(super) round: u32,
    /// The stack before it.
    pub(super) before: Mark,
    pub(super) aim: Aim,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Aim {
    /// Execute the round's change set.
    Deploy(Finish),
    /// Delete the stack for good.
    Remove,
    /// Delete a wreck, then create the stack.
    Clear,
    /// Continue a failed rollback, then plan again.
    Unstick,
}

impl Aim {
    pub(super) fn operation(&self) -> Operation {
        match self {
            Self::Deploy(_) => Operation::Execute,
            Self::Remove | Self::Clear => Operation::Delete,
            Self::Unstick => Operation::ContinueRollback,
        }
    }
}

/// What is left to do once the stack's resources are as desired.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Finish {
    pub(super) memo: Box<Memo>,
    pub(super) secret_outputs: SecretOutputs,
    pub(super) sets_policy: bool,
    #[serde(default)]
    pub(super) unquotable: Unquotable,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Watch {
    pub(super) task: Task,
    /// When it began, in seconds of the worker's clock.
    pub(super) began: u64,
    /// How often the stack was at rest without an end that could be trusted.
    pub(super) looks: u32,
    pub(super) interrupted: Option<Interruption>,
}

/// Why stackhook cuts its own deployment short.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Interruption {
    Stop,
    Timeout,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Scan {
    pub(super) found: Drift,
    /// The stacks still to check. The last is being checked.
    pub(super) pending: Vec<Unscanned>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Unscanned {
    pub(super) id: String,
    /// What its resources' names start with.
    pub(super) prefix: String,
    /// The parameters that hold secrets, whatever its template says.
    pub(super) secret: BTreeSet<String>,
    pub(super) detection: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Stored<S> {
    version: u32,
    state: S,
}

impl State {
    pub(super) fn stored(&self) -> Opaque {
        serde_json::to_value(Stored { version: VERSION, state: self }).unwrap_or_default()
    }

    /// `None` if another version of stackhook wrote it.
    pub(super) fn read(stored: &Opaque) -> Option<Self> {
        let stored = Stored::deserialize(stored).ok();
        stored.filter(|stored| stored.version == VERSION).map(|stored| stored.state)
    }
}
