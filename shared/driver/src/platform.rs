//! What every function stands on.

use std::sync::Arc;
use std::time::Duration;

use stackhook_domain::ids::Repo;
use stackhook_domain::message::Message;
use stackhook_domain::rules::Freezes;
use stackhook_domain::time::Timestamp;

use crate::error::Result;
use crate::names;
use crate::ports::clock::Clock;
use crate::ports::store::{Delivery, Item, Key, Lane, Objects, Queue, Table};
use crate::record::Snapshot;

/// How often a conditional write is tried before the step gives up for now.
pub(crate) const ATTEMPTS: u32 = 16;

/// The store and the clock.
#[derive(Clone)]
pub struct Platform {
    /// Records.
    pub table: Arc<dyn Table>,
    /// Large things.
    pub objects: Arc<dyn Objects>,
    /// Hints.
    pub queue: Arc<dyn Queue>,
    /// Time and chance.
    pub clock: Arc<dyn Clock>,
}

impl Platform {
    pub(crate) fn now(&self) -> Timestamp {
        self.clock.now()
    }

    pub(crate) async fn item(&self, key: &Key) -> Result<Option<Item>> {
        Ok(self.table.get(std::slice::from_ref(key)).await?.pop().flatten())
    }

    pub(crate) async fn freezes(&self, repo: &Repo) -> Result<Freezes> {
        Ok(Snapshot::read(self, names::freezes(repo)).await?.value)
    }

    /// Sends hints to dispatch.
    pub(crate) async fn hint(&self, messages: impl IntoIterator<Item = Message>) -> Result<()> {
        let deliver = |message| Delivery { lane: Lane::Events, message, delay: Duration::ZERO };
        self.send(messages.into_iter().map(deliver).collect()).await
    }

    /// Has these records stepped.
    pub(crate) async fn wake(&self, keys: impl IntoIterator<Item = Key>) -> Result<()> {
        self.send(keys.into_iter().map(|key| wake_up(key, Duration::ZERO)).collect()).await
    }

    pub(crate) async fn send(&self, deliveries: Vec<Delivery>) -> Result<()> {
        if !deliveries.is_empty() {
            self.queue.send(&deliveries).await?;
        }
        Ok(())
    }

    /// A random time between half of `base · 2^failures` and all of it, at most `limit`.
    pub(crate) fn backoff(&self, base: Duration, failures: u32, limit: Duration) -> Duration {
        let full = base.saturating_mul(1 << failures.min(20)).min(limit);
        let thousandths = u32::try_from(self.clock.random() % 500).unwrap_or_default();
        full / 1000 * (500 + thousandths)
    }

    /// Lets the winners of a conditional write finish. The first retries do not wait.
    pub(crate) async fn yield_to_rivals(&self, attempt: u32) {
        if let Some(losses) = attempt.checked_sub(2) {
            let (base, limit) = (Duration::from_millis(10), Duration::from_millis(500));
            self.clock.sleep(self.backoff(base, losses, limit)).await;
        }
    }
}

pub(crate) fn wake_up(key: Key, delay: Duration) -> Delivery {
    let lane = names::lane(&key);
    Delivery { lane, message: Message::Wake { partition: key.partition, name: key.name }, delay }
}
