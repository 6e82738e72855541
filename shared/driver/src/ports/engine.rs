//! The acting half of an engine.
//!
//! The driver calls [`Engine::step`] again and again, each time with the last state that it
//! returned. Any call may be repeated, or die at any line and be retried from the last *saved*
//! state. So an engine returns [`Step::Act`] before an action that it could not find again from
//! the job alone, and gives each action a name or token derived from [`Job::token`].

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use stackhook_domain::drift::Drift;
use stackhook_domain::fleet::Survey;
use stackhook_domain::ids::{Identity, InstanceId, Repo};
use stackhook_domain::plan::{Outputs, Plan};
use stackhook_domain::reference::Values;
use stackhook_domain::time::Timestamp;
use stackhook_domain::tree::File;
use stackhook_domain::workspace::Verify;

/// An engine's own data. It carries the engine's version number, and never a secret.
pub type Opaque = serde_json::Value;

/// What an operation is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// Make a plan, and clean up. Runs under the plan role.
    Plan,
    /// Plan the instance's deletion. Runs under the plan role.
    PlanDelete,
    /// Make a plan and, if the driver agrees, execute exactly that one.
    Apply,
    /// Plan the instance's deletion and, if the driver agrees, delete it.
    Delete,
    /// Compare the live instance with the job, which is what was applied. Plan role.
    CheckDrift,
    /// List targets, or measure a cluster. The job's spec is a probe's. Plan role.
    Survey,
    /// Read the live instance's outputs, for a caller that has no record of them.
    ReadOutputs,
}

/// What a plan or an apply compares the desired instance with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Deploys what differs, as the engine usually finds it.
    #[default]
    Change,
    /// Puts back what was changed outside Git. The plan shows live values as `before`.
    Heal,
    /// Deploys even if nothing differs, where the engine can, so that secrets and tags are read anew.
    Redeploy,
}

/// An instance as one commit wants it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Desired {
    /// What the engine's pure half made of the stack's entry.
    pub spec: Opaque,
    /// The files that the pure half set aside for the acting half, by path.
    pub files: BTreeMap<String, File>,
    /// The references that the driver resolved.
    pub values: Values,
    /// What the driver watches after an apply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verify: Option<Verify>,
}

/// One operation, as an engine sees it. It is the same at every step.
pub struct Job<'a> {
    /// Unique to the operation: 32 lower-case hexadecimal digits.
    pub token: &'a str,
    /// What to do.
    pub purpose: Purpose,
    /// How to plan it.
    pub mode: Mode,
    /// The repository that asks for it.
    pub repo: &'a Repo,
    /// The key in the bucket under which an engine may stream a tool's log.
    pub log: &'a str,
    /// When the driver gives up on it.
    pub deadline: Timestamp,
    /// The instance's name in the config.
    pub instance: &'a InstanceId,
    /// Where it lives.
    pub identity: &'a Identity,
    /// What it should be. For a deletion or a drift check: what was last applied.
    pub desired: &'a Desired,
    /// [`Live::memo`] of the last successful apply. `None` if stackhook never applied it.
    pub memo: Option<&'a Opaque>,
    /// Whether something upstream has to be applied first and may change what this instance
    /// imports. An import that does not exist yet is then no error. Plans only.
    pub upstream_pending: bool,
    /// Reads [`Desired::files`].
    pub sources: &'a dyn Sources,
}

/// The content of an instance's files.
#[async_trait]
pub trait Sources: Send + Sync {
    /// The bytes of `file`.
    async fn read(&self, file: &File) -> Result<Arc<[u8]>, Retry>;

    /// The bytes of `file` in `range`: fewer, or none, where the file ends first.
    async fn read_range(&self, file: &File, range: Range<usize>) -> Result<Arc<[u8]>, Retry> {
        Ok(super::within(&self.read(file).await?, range))
    }
}

/// What the driver allows at this step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Directive {
    /// Work toward [`Step::Planned`], or check drift. The instance must not be changed.
    Prepare,
    /// Carry out the plan that was last returned, and follow it to its end.
    Proceed,
    /// Leave nothing behind. A deployment under way is stopped as safely as the engine can, and
    /// followed to its end. The state may be older than the last action taken.
    Stop,
}

/// What a step came to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Save this state, then step again at once.
    Act(Opaque),
    /// Step again after a while. The state is saved only if the driver leaves in between.
    Wait {
        /// The state to go on from.
        state: Opaque,
        /// How long to wait. The driver stretches short waits as they repeat.
        after: Duration,
        /// What people should be told if it lasts, such as "someone else is updating the stack".
        note: Option<String>,
    },
    /// Here is the plan. The next directive is `Proceed` or `Stop`.
    ///
    /// An engine whose plan became void under `Proceed`, with nothing executed, may return a new
    /// one, which is judged anew.
    Planned {
        /// The state to go on from.
        state: Opaque,
        /// What `Proceed` would do.
        plan: Plan,
    },
    /// It is over, the instance is at rest, and nothing temporary is left.
    Ended(Outcome),
}

/// How an operation ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The instance was observed to be as desired.
    Live(Live),
    /// The instance was observed to be gone.
    Deleted {
        /// What happened, oldest first.
        log: Vec<String>,
    },
    /// The drift check's result.
    Checked(Drift),
    /// The answer to a probe.
    Surveyed(Survey),
    /// The outputs that were read. Empty if the instance is not there.
    Read(Outputs),
    /// It obeyed [`Directive::Stop`].
    Stopped,
    /// It cannot succeed until someone changes something.
    Failed {
        /// What happened, where, and what to do.
        cause: String,
        /// What happened, oldest first.
        log: Vec<String>,
    },
}

/// An instance that is as desired.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Live {
    /// Its outputs.
    pub outputs: Outputs,
    /// A few kilobytes at most that later jobs get back, such as versions of the secrets used.
    pub memo: Opaque,
    /// What the reader should know although it succeeded.
    pub warnings: Vec<String>,
    /// What happened, oldest first.
    pub log: Vec<String>,
}

/// A passing fault, such as throttling. The driver backs off and repeats the step.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Retry(pub String);

/// Plans and applies one kind of instance.
#[async_trait]
pub trait Engine: Send + Sync {
    /// Its key in the config, and [`Identity::engine`].
    fn key(&self) -> &'static str;

    /// Observes, decides, and acts a little. `state` is `None` at first.
    async fn step(
        &self,
        job: &Job<'_>,
        state: Option<&Opaque>,
        directive: Directive,
    ) -> Result<Step, Retry>;

    /// For policies: its own document behind the plan that came with `state`, with no secret.
    /// An engine that has one and cannot get it must fail, or a policy would pass unseen.
    async fn document(&self, _job: &Job<'_>, _state: &Opaque) -> Result<Option<Opaque>, Retry> {
        Ok(None)
    }
}
