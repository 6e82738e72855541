//! The driver's worker, as this process runs it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use aws_config::SdkConfig;
use stackhook_domain::ids::Repo;
use stackhook_driver::ports::engine::{Directive, Engine, Job, Opaque, Retry, Step};
use stackhook_driver::ports::store::{Delivery, Objects, Queue, StoreError};
use stackhook_driver::work_tree::Local;
use stackhook_driver::{Platform, Worker, WorkerSettings};
use stackhook_engines::User;
use stackhook_runtime::SystemClock;
use stackhook_store::memory::{MemoryObjects, MemoryTable};

use super::depot::Depot;
use super::launcher::Threads;

/// Someone is watching, and can interrupt what takes too long.
const OPERATION_TIMEOUT: Duration = Duration::from_secs(12 * 60 * 60);
const SHORTEST_WAIT: Duration = Duration::from_millis(10);

/// Makes no call.
pub(super) fn local(aws: &SdkConfig, user: User, repo: Repo, at_once: usize) -> (Local, Threads) {
    let objects: Arc<dyn Objects> = Arc::new(MemoryObjects::default());
    let launcher = Threads::new(aws, Depot::new(aws, Arc::clone(&objects), user.bucket.as_ref()));
    let (engines, monitor) =
        stackhook_engines::as_user(aws, user, Arc::clone(&objects), Box::new(launcher.clone()));
    let engines = engines.into_iter().map(|engine| Box::new(Eager(engine)) as _).collect();
    let (table, queue, clock) =
        (Arc::new(MemoryTable::default()), Arc::new(Unread), Arc::new(SystemClock));
    let platform = Platform { table, objects, queue, clock };
    let settings = WorkerSettings { operation_timeout: OPERATION_TIMEOUT };
    let worker = Worker::new(platform.clone(), engines, settings)
        .judging(Box::new(stackhook_policy::Rego::default()))
        .watching(monitor);
    let spawn = Box::new(|task| drop(tokio::spawn(task)));
    (Local::new(platform, worker, repo, spawn, at_once), launcher)
}

struct Unread;

#[async_trait]
impl Queue for Unread {
    async fn send(&self, _: &[Delivery]) -> Result<(), StoreError> {
        Ok(())
    }
}

/// An engine whose first waits are no longer than its target takes to answer. The driver stretches
/// them as they repeat, so a slow deployment costs only a few more looks.
struct Eager(Box<dyn Engine>);

#[async_trait]
impl Engine for Eager {
    fn key(&self) -> &'static str {
        self.0.key()
    }

    async fn step(
        &self,
        job: &Job<'_>,
        state: Option<&Opaque>,
        directive: Directive,
    ) -> Result<Step, Retry> {
        let start = Instant::now();
        let mut step = self.0.step(job, state, directive).await?;
        if let Step::Wait { after, note: None, .. } = &mut step {
            *after = start.elapsed().max(SHORTEST_WAIT).min(*after);
        }
        Ok(step)
    }

    async fn document(&self, job: &Job<'_>, state: &Opaque) -> Result<Option<Opaque>, Retry> {
        self.0.document(job, state).await
    }
}
