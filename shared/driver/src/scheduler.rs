//! What the schedules do. It only sends hints, so it needs no access to anything else.

use serde::Deserialize;
use stackhook_domain::message::Message;

use crate::Platform;
use crate::error::Error;

/// The event of a schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(tag = "task", rename_all = "snake_case")]
pub enum Task {
    /// Wakes the records whose message or worker was lost.
    Sweep,
    /// Looks for what no hook told of.
    CatchUp,
    /// Scans every repository for drift.
    Drift,
}

/// Carries out `task`.
pub async fn run(platform: &Platform, task: Task) -> Result<(), Error> {
    match task {
        Task::Sweep => platform.wake(platform.table.overdue(platform.now()).await?).await,
        Task::CatchUp => platform.hint([Message::CatchUp { repo: None }]).await,
        Task::Drift => platform.hint([Message::Scan { repo: None }]).await,
    }
}
