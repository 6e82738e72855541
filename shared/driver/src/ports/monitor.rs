//! What `verify` looks at after an apply.

use async_trait::async_trait;
use stackhook_domain::time::Timestamp;

use super::engine::{Job, Retry};

/// One alarm, as it stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Alarm {
    /// It is in order, or has too little data.
    Quiet,
    /// It has gone off.
    Firing {
        /// When it did.
        since: Timestamp,
        /// Why, in its own words.
        reason: String,
    },
    /// It does not exist or may not be read, for this cause.
    Unreadable(String),
}

/// Reads the health of what was deployed.
#[async_trait]
pub trait Monitor: Send + Sync {
    /// The alarms `names` in the job's account and region, in that order.
    async fn alarms(&self, job: &Job<'_>, names: &[String]) -> Result<Vec<Alarm>, Retry>;

    /// Asks for `url`. Unless it answers with a 2xx status, says what happened instead.
    async fn probe(&self, url: &str) -> Result<(), String>;
}
