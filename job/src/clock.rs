//! The present.

use std::time::{Duration, SystemTime};

use stackhook_domain::time::Timestamp;

pub(crate) fn now() -> Timestamp {
    Timestamp(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// Waits that start short and grow to a second.
pub(crate) struct Polling(Duration);

impl Polling {
    pub(crate) fn new() -> Self {
        Self(Duration::from_millis(40))
    }

    pub(crate) async fn wait(&mut self) {
        tokio::time::sleep(self.0).await;
        self.0 = (self.0 * 5 / 4).min(Duration::from_secs(1));
    }
}
