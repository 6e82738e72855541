//! The planner and the applier: they take an operation through its lock and its engine's steps.

use std::time::Duration;

use stackhook_domain::message::Message;
use stackhook_domain::model::Cache;
use stackhook_domain::policy::Evaluator;
use stackhook_domain::time::Timestamp;
use tracing::Instrument as _;

use super::pacing::Pacing;
use super::stint::Stint;
use super::{KEPT, Operation};
use crate::error::{Error, Result};
use crate::ports::engine::Engine;
use crate::ports::monitor::Monitor;
use crate::ports::store::{Key, Lane};
use crate::record::{Glance, Leased, Next};
use crate::{Platform, names};

/// The operator's choices for a worker.
#[derive(Clone, Debug)]
pub struct WorkerSettings {
    /// How long an operation may take once it has begun.
    pub operation_timeout: Duration,
}

/// Steps operations. Its role decides whether those are plans or applies.
pub struct Worker {
    pub(super) platform: Platform,
    pub(super) engines: Vec<Box<dyn Engine>>,
    pub(super) settings: WorkerSettings,
    pub(super) cache: Cache,
    pub(super) pacing: Pacing,
    pub(super) monitor: Option<Box<dyn Monitor>>,
    pub(super) evaluator: Option<Box<dyn Evaluator>>,
}

impl Worker {
    /// A worker for these engines.
    pub fn new(
        platform: Platform,
        engines: Vec<Box<dyn Engine>>,
        settings: WorkerSettings,
    ) -> Self {
        Self {
            platform,
            engines,
            settings,
            cache: Cache::default(),
            pacing: Pacing::default(),
            monitor: None,
            evaluator: None,
        }
    }

    /// The same, able to run policies. Without that, each counts as violated.
    #[must_use]
    pub fn judging(self, evaluator: Box<dyn Evaluator>) -> Self {
        Self { evaluator: Some(evaluator), ..self }
    }

    /// The same, able to `verify` what it applies.
    #[must_use]
    pub fn watching(self, monitor: Box<dyn Monitor>) -> Self {
        Self { monitor: Some(monitor), ..self }
    }

    /// Advances the operation that `message` names. `deadline` is when the function is killed.
    pub async fn handle(&self, message: &Message, deadline: Timestamp) -> Result<()> {
        let key = match message.clone() {
            Message::Wake { partition, name } => Some(Key { partition, name }),
            _ => None,
        };
        let key = key.filter(|key| names::lane(key) != Lane::Events);
        let key = key.ok_or_else(|| Error::Misrouted(message.encode()))?;
        self.cache.trim();
        let platform = &self.platform;
        let item = match Leased::glance(platform, &key, deadline, Operation::is_queued).await? {
            Glance::Seen(item) => item,
            Glance::Free(record) => match self.take_turn(record, deadline).await {
                // A notice or a rival came before its first save. If it gave up after that save,
                // its own lease turns the claim away, and the scheduler wakes it when that ends.
                Err(Error::LeaseLost(_)) => platform.item(&key).await?,
                done => return done,
            },
        };
        match Leased::claim_seen(platform, &key, item, &[], deadline).await? {
            Some(record) => self.take_turn(record, deadline).await,
            None => Ok(()),
        }
    }

    async fn take_turn(&self, mut record: Leased<Operation>, deadline: Timestamp) -> Result<()> {
        let Operation::Open(work) = &record.state else {
            return record.finish(Next::Over(KEPT), false).await.map(|_| ());
        };
        let order = work.order.clone();
        let span = tracing::info_span!(
            "operation",
            id = %order.id.token(),
            run = names::show(&order.run.key()),
            instance = %order.version.instance,
        );
        Stint::new(self, order, record, deadline).run().instrument(span).await
    }
}
