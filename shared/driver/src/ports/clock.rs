//! Time and chance.

use std::time::Duration;

use async_trait::async_trait;
use stackhook_domain::time::Timestamp;

/// The source of time, ids and jitter.
#[async_trait]
pub trait Clock: Send + Sync {
    /// The present.
    fn now(&self) -> Timestamp;

    /// Waits in place.
    async fn sleep(&self, duration: Duration);

    /// A random number, which differs between workers.
    fn random(&self) -> u64;
}
