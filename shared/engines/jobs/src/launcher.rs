//! What runs the job's binary.

use async_trait::async_trait;
use stackhook_aws::Fault;
use stackhook_domain::time::Timestamp;
use stackhook_order::Key;
use stackhook_order::layout::Mailbox;

/// One job to start.
pub struct Launch<'a> {
    /// Unique to the job.
    pub token: &'a str,
    /// `REPO INSTANCE`, for people who look at it.
    pub subject: String,
    /// Where it will find its order.
    pub mailbox: &'a Mailbox,
    /// The entry's `image`.
    pub image: Option<&'a str>,
    /// The target's `network`.
    pub network: Option<&'a str>,
    /// No attempt to start it was made before this.
    pub since: Timestamp,
    /// When it must be over.
    pub deadline: Timestamp,
}

/// A job that was started.
pub struct Run {
    /// What the launcher knows it by.
    pub id: String,
    /// The key that it opens its order with.
    pub key: Key,
    /// How far it is.
    pub status: Status,
}

/// How far a run is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Status {
    /// It waits for its turn.
    Queued,
    /// Its machine is being made ready.
    Starting,
    /// The binary may be running.
    Running,
    /// Nothing of it runs any more.
    Over {
        /// When that came to be.
        at: Timestamp,
        /// How it ended, in whole sentences. It is shown if the job did not report.
        how: String,
    },
}

/// Starts jobs, and tells when they are over.
#[async_trait]
pub trait Launcher: Send + Sync {
    /// Starts the job, unless it was started before.
    async fn start(&self, launch: &Launch<'_>) -> Result<Run, Fault>;

    /// The job, if it was started.
    async fn find(&self, launch: &Launch<'_>) -> Result<Option<Run>, Fault>;

    /// The run `id`, unless it is forgotten.
    async fn look(&self, id: &str) -> Result<Option<Run>, Fault>;

    /// Ends the run `id` with no warning.
    async fn kill(&self, id: &str) -> Result<(), Fault>;
}
