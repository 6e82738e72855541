//! Where notifications go.

use std::time::Duration;

use async_trait::async_trait;

use crate::notification::Notification;

/// Why notifications were not delivered. The text holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Undelivered {
    /// They may be taken later.
    #[error("{cause}")]
    Later {
        /// What happened.
        cause: String,
        /// How long the receiver asks to be left alone.
        after: Option<Duration>,
    },
    /// These will never be taken.
    #[error("{0}")]
    Refused(String),
}

/// A topic, a chat room or the like.
#[async_trait]
pub trait Channel: Send + Sync {
    /// What its backlog is stored under.
    fn name(&self) -> &'static str;

    /// The most notifications that one call takes.
    fn batch(&self) -> usize;

    /// Delivers `notifications`, which are of one repository.
    async fn send(&self, notifications: &[Notification]) -> Result<(), Undelivered>;
}
