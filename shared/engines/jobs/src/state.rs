//! What is saved between steps, and between applies. Neither holds a secret.

use serde::{Deserialize, Serialize};
use stackhook_aws::Versions;
use stackhook_domain::time::Timestamp;
use stackhook_driver::ports::engine::Opaque;
use stackhook_order::{Document, Verdict};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum State {
    /// A build may have been started since then.
    Starting(Timestamp),
    /// The job has its order.
    Following(Following),
    /// A job that only reads has reported its plan, and is over.
    Planned,
}

impl Document for State {
    const NAME: &str = "The job's saved state";
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Following {
    pub run: String,
    /// Whether the build was seen to run.
    pub running: bool,
    /// When its credentials were made.
    pub granted: Timestamp,
    /// The last verdict that it was surely sent.
    pub told: Option<Verdict>,
    /// The outside values in its order.
    pub versions: Versions,
    /// What its plan's readers are told of values that it lacked.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Memo {
    pub versions: Versions,
    pub tool: Opaque,
}

impl Document for Memo {
    const NAME: &str = "The note of the last apply";
}
