//! What a worker tells its job. Whatever holds a secret has no `Debug`.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use stackhook_domain::ids::{Identity, InstanceId, Repo};
use stackhook_domain::reference::Values;
use stackhook_domain::time::Timestamp;

use crate::{Document, Spec};

/// What a job is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// Plan, with rights to read alone.
    Plan,
    /// Plan the instance's deletion, with rights to read alone.
    PlanDelete,
    /// Plan and, on [`Verdict::Proceed`], carry out that plan.
    Apply,
    /// Plan the deletion and, on [`Verdict::Proceed`], carry it out.
    Delete,
    /// Compare the live instance with the order, which is what was applied.
    CheckDrift,
    /// Measure what the target's cluster has free. The order has no settings and no sources.
    Survey,
    /// Read the live instance's outputs. They are reported as an apply's.
    ReadOutputs,
}

impl Purpose {
    /// Whether the job may change the instance, its state and the cache.
    pub fn writes(self) -> bool {
        matches!(self, Self::Apply | Self::Delete)
    }

    /// Whether the plan is to remove the instance.
    pub fn deletes(self) -> bool {
        matches!(self, Self::PlanDelete | Self::Delete)
    }
}

/// What a plan compares the desired instance with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Deploys what differs, as the tool usually finds it.
    #[default]
    Change,
    /// Puts back what was changed outside Git. The plan shows live values as `before`.
    Heal,
    /// Deploys even if nothing differs, where the tool can.
    Redeploy,
}

/// One operation, as its job sees it. It holds secrets, and is stored only sealed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Order {
    /// Unique to the operation: 32 lower-case hexadecimal digits.
    pub token: String,
    /// What to do.
    pub purpose: Purpose,
    /// How to plan it.
    pub mode: Mode,
    /// The repository that asks for it.
    pub repo: Repo,
    /// The instance's name in the config.
    pub instance: InstanceId,
    /// Its account, region, engine and physical name.
    pub identity: Identity,
    /// What it should be. For a deletion or a drift check: what was last applied.
    pub spec: Spec,
    /// A value for each reference in `spec`. Only a plan has any that is not known.
    pub values: Values,
    /// Whether something upstream has to be applied first. Plans only.
    pub upstream_pending: bool,
    /// [`Applied::memo`](crate::Applied::memo) of the last successful apply, if there was one.
    pub memo: Option<Value>,
    /// The target's cluster. `None` also when a plan does not know it yet.
    pub cluster: Option<Cluster>,
    /// Set when an earlier job on this instance did not end in order. It is surely over, so a
    /// state lock that it left can be cleared. Only for jobs that write.
    pub vanished: Option<Vanished>,
    /// When the tool is interrupted.
    pub interrupt_at: Timestamp,
    /// When it is killed, if it has not ended by then.
    pub kill_at: Timestamp,
    /// Its places in the bucket.
    pub places: Places,
}

impl Document for Order {
    const NAME: &str = "The job's order";
}

/// The time in which earlier jobs may have taken a lock that they did not give back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vanished {
    /// Before the first of them started.
    pub from: Timestamp,
    /// After the last of them was over.
    pub until: Timestamp,
}

/// What a job may touch in the installation's bucket, besides its mailbox.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Places {
    /// The bucket.
    pub bucket: String,
    /// Its region.
    pub region: String,
    /// What the keys of the instance's state start with. It ends in `/`.
    pub state: String,
    /// What the keys of the repository's cache start with. It ends in `/`.
    pub cache: String,
    /// The key of the log.
    pub log: String,
}

/// A Kubernetes cluster, with every reference looked up.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cluster {
    /// Its `https://` address.
    pub server: String,
    /// Its certificate authority, as PEM or as a kubeconfig has it. `None` is a public one.
    pub ca: Option<String>,
    /// How the job proves who it is.
    pub login: ClusterLogin,
}

/// How a job signs in to a cluster.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClusterLogin {
    /// With this bearer token.
    Token(String),
    /// With tokens that it makes from the target's credentials, for the EKS cluster of this name.
    Eks(String),
}

/// A job's AWS credentials. The worker replaces them before they expire. Stored only sealed.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    /// For the target. `None` for a job that needs none.
    pub target: Option<Keys>,
    /// For its mailbox and its [`Places`].
    pub store: Keys,
}

impl Document for Grant {
    const NAME: &str = "The job's credentials";
}

/// One session of a role.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Keys {
    /// `AWS_ACCESS_KEY_ID`.
    pub id: String,
    /// `AWS_SECRET_ACCESS_KEY`.
    pub secret: String,
    /// `AWS_SESSION_TOKEN`.
    pub token: String,
    /// When it stops working.
    pub expires: Timestamp,
}

/// What the worker allows. Until there is one, the job may only plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// Carry out the plan that was reported.
    Proceed,
    /// Interrupt the tool, let it save its state, and end. It may follow `Proceed`.
    Stop,
}

impl Document for Verdict {
    const NAME: &str = "The worker's verdict";
}
