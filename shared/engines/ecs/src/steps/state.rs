//! Where an operation stands between two steps.

use serde::{Deserialize, Serialize};
use serde_json::json;
use stackhook_domain::digest::Digest;
use stackhook_domain::time::Timestamp;
use stackhook_driver::ports::engine::Opaque;

use crate::decide::order::Order;
use crate::decide::rollout::Attempt;
use crate::json::at;

const VERSION: u64 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum State {
    /// There is no plan yet.
    Surveying,
    /// A plan with this digest was given. Its revision may be registered.
    Planned(Digest),
    /// The `before_deploy` task may have been started.
    Preparing(Box<Preparation>),
    /// Only the service is left to change.
    Cleared(Box<Order>),
    /// The service may have been created or updated.
    Starting(Box<Attempt>),
    Following(Box<Watch>),
    /// The deployment failed, or is to be taken back.
    Retreating(Box<Retreat>),
    /// A plan to remove the service from this cluster was given, and may have been carried out.
    Removing(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Preparation {
    pub(super) order: Order,
    pub(super) task: Option<String>,
    pub(super) since: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Watch {
    pub(super) attempt: Attempt,
    /// The deployment's id.
    pub(super) id: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Retreat {
    pub(super) watch: Watch,
    /// `None` if it was cancelled.
    pub(super) cause: Option<String>,
    /// What the stopped tasks tell.
    pub(super) evidence: Vec<String>,
    /// Whether ECS has yet to be told to go back.
    pub(super) must_turn: bool,
    pub(super) since: Timestamp,
}

impl State {
    /// `None` if another version stored it.
    pub(super) fn read(stored: &Opaque) -> Option<Self> {
        Self::deserialize(at(stored, "state")).ok().filter(|_| at(stored, "version") == VERSION)
    }

    pub(super) fn stored(&self) -> Opaque {
        json!({ "version": VERSION, "state": self })
    }

    /// Whether something may be running that no refusal is a reason to let go of.
    pub(super) fn may_be_running(&self) -> bool {
        matches!(
            self,
            Self::Preparing(_) | Self::Starting(_) | Self::Following(_) | Self::Retreating(_)
        )
    }
}
