//! The real clock.

use std::hash::{BuildHasher as _, RandomState};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use stackhook_domain::time::Timestamp;
use stackhook_driver::ports::clock::Clock;

/// The machine's time, tokio's timers, and chance that comes from the operating system.
#[derive(Clone, Copy, Debug)]
pub struct SystemClock;

#[async_trait]
impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::default() + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
    }

    async fn sleep(&self, duration: Duration) {
        tokio::time::sleep(duration).await;
    }

    /// Revisions and tokens are made of this. A generator seeded from the time would give two
    /// functions that start together the same ones; the standard library's keys are the system's.
    fn random(&self) -> u64 {
        RandomState::new().hash_one(())
    }
}
