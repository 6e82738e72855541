//! Runs jobs on this machine, each on a thread of this process.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use aws_config::SdkConfig;
use stackhook_aws::Fault;
use stackhook_domain::digest::Digest;
use stackhook_domain::ids::InstanceId;
use stackhook_driver::ports::clock::Clock as _;
use stackhook_job::tool::{Doing as _, Error, Result};
use stackhook_job::{Assignment, Login, Store as _};
use stackhook_jobs::{Launch, Launcher, Run, Status};
use stackhook_order::layout::{self, Mailbox};
use stackhook_order::{Document as _, Ending, Key, Order, Report, Verdict};
use stackhook_runtime::SystemClock;
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};

use super::depot::Depot;

/// The longest that a look waits for a job to end.
const LOOK: Duration = Duration::from_millis(50);
const ORDER_CHECK: Duration = Duration::from_millis(2);
/// Tools mostly wait for their targets, but each takes much memory.
const FEWEST_SEATS: usize = 4;

#[derive(Clone)]
pub(crate) struct Threads(Arc<Shared>);

struct Shared {
    aws: SdkConfig,
    depot: Arc<Depot>,
    seats: Semaphore,
    jobs: Mutex<BTreeMap<String, Started>>,
    /// Each instance's latest log: its key in memory, and its name in the folder.
    logs: Mutex<BTreeMap<InstanceId, (String, String)>>,
}

#[derive(Clone)]
struct Started {
    key: Key,
    mailbox: Mailbox,
    status: watch::Receiver<Status>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Threads {
    pub(super) fn new(aws: &SdkConfig, depot: Depot) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let (seats, (jobs, logs)) = (Semaphore::new(cores.max(FEWEST_SEATS)), Default::default());
        Self(Arc::new(Shared { aws: aws.clone(), depot: Arc::new(depot), seats, jobs, logs }))
    }

    /// Writes the log of the instance's latest job to a file, if it has had one.
    pub(super) fn log_of(&self, instance: &InstanceId) -> Option<PathBuf> {
        let (key, name) = lock(&self.0.logs).get(instance).cloned()?;
        // Memory never waits.
        let log = futures::FutureExt::now_or_never(self.0.depot.memory.get(&key))?.ok()??;
        self.0.depot.place(&name).ok().filter(|file| fs::write(file, log).is_ok())
    }

    /// Stops the jobs that still run, and waits until each has cleared its folder.
    pub(super) async fn end_all(&self) {
        let ids: Vec<_> = lock(&self.0.jobs).keys().cloned().collect();
        futures::future::join_all(ids.iter().map(|id| self.kill(id))).await;
    }

    fn started(&self, id: &str) -> Option<Started> {
        lock(&self.0.jobs).get(id).cloned()
    }
}

impl Started {
    fn run(&self, id: &str) -> Run {
        Run { id: id.to_owned(), key: self.key.clone(), status: self.status.borrow().clone() }
    }

    async fn over(&mut self) {
        _ = self.status.wait_for(|status| matches!(status, Status::Over { .. })).await;
    }
}

#[async_trait]
impl Launcher for Threads {
    async fn start(&self, launch: &Launch<'_>) -> std::result::Result<Run, Fault> {
        if let Some(started) = self.started(launch.token) {
            return Ok(started.run(launch.token));
        }
        let (report, status) = watch::channel(Status::Running);
        let key = Key::random().map_err(Fault::Passing)?;
        let started = Started { key, mailbox: launch.mailbox.clone(), status };
        lock(&self.0.jobs).insert(launch.token.to_owned(), started.clone());
        let (shared, job, runtime) =
            (Arc::clone(&self.0), started.clone(), tokio::runtime::Handle::current());
        // A job blocks on files, and its future cannot move between threads.
        let thread = tokio::task::spawn_blocking(move || runtime.block_on(shared.run(job)));
        tokio::spawn(async move {
            let how = match thread.await {
                Ok(Ok(())) => "The job ended without a report.".to_owned(),
                Ok(Err(error)) => error.to_string(),
                Err(panic) => format!("The job broke off: {panic}"),
            };
            report.send_replace(Status::Over { at: SystemClock.now(), how });
        });
        Ok(started.run(launch.token))
    }

    async fn find(&self, launch: &Launch<'_>) -> std::result::Result<Option<Run>, Fault> {
        Ok(self.started(launch.token).map(|started| started.run(launch.token)))
    }

    async fn look(&self, id: &str) -> std::result::Result<Option<Run>, Fault> {
        let Some(mut started) = self.started(id) else { return Ok(None) };
        _ = timeout(LOOK, started.over()).await;
        Ok(Some(started.run(id)))
    }

    /// Nothing here can be taken away from a tool, so it is asked to stop.
    async fn kill(&self, id: &str) -> std::result::Result<(), Fault> {
        let Some(mut started) = self.started(id) else { return Ok(()) };
        let told = self.0.depot.put(&started.mailbox.verdict(), Verdict::Stop.to_bytes()).await;
        told.map_err(|error| Fault::Passing(error.to_string()))?;
        started.over().await;
        Ok(())
    }
}

impl Shared {
    async fn run(&self, Started { key, mailbox, .. }: Started) -> Result<()> {
        let depot = &self.depot;
        let sealed = self.until(&mailbox, ORDER_CHECK, async || depot.get(&mailbox.order()).await);
        let order: Order = key.open(sealed.await?.content).map_err(Error::Failed)?;
        let _seat = self.until(&mailbox, LOOK, async || Ok(self.seats.try_acquire().ok())).await?;

        // The same folder each time, since tools write paths into their state.
        let name = Digest::of(layout::state(&order.repo, &order.identity));
        let (home, mark) =
            (depot.place(&format!("work/{name}"))?, depot.place(&format!("work/{name}.lock"))?);
        let claim = File::options().create(true).truncate(false).write(true).open(&mark);
        let claim = claim.doing(&format!("open {}", mark.display()))?;
        let take = async || match claim.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(None),
            taken => taken.map(Some).doing(&format!("lock {}", mark.display())),
        };
        self.until(&mailbox, LOOK, take).await?;
        // The mark is not empty while a tool may be writing a state in the folder.
        if home.exists() && claim.metadata().is_ok_and(|mark| mark.len() > 0) {
            return Err(Error::Failed(format!(
                "An apply of this stack was killed, and {} may hold a newer state than the saved \
                 one. Save what you need, remove that folder, and try again.",
                home.display()
            )));
        }
        _ = fs::remove_dir_all(&home);
        let keeps_state =
            order.purpose.writes() && matches!(order.identity.engine(), "terraform" | "pulumi");
        claim.set_len(keeps_state.into()).doing(&format!("write {}", mark.display()))?;

        let log = (order.places.log.clone(), format!("logs/{name}.log"));
        lock(&self.logs).insert(order.instance.clone(), log);
        let (sources, login) = (mailbox.sources(), Login::Own(self.aws.credentials_provider()));
        let store = Arc::clone(depot);
        stackhook_job::perform(Assignment { order, mailbox, store, login, home }).await?;
        depot.delete(&sources).await
    }

    /// Tries until `attempt` gives something, or the job is told to stop.
    async fn until<T>(
        &self,
        mailbox: &Mailbox,
        pause: Duration,
        attempt: impl AsyncFn() -> Result<Option<T>>,
    ) -> Result<T> {
        loop {
            if let Some(found) = attempt().await? {
                return Ok(found);
            } else if self.depot.get(&mailbox.verdict()).await?.is_some() {
                let stopped = Report::Ended { ending: Ending::Stopped, may_hold_lock: false };
                self.depot.put(&mailbox.report(), stopped.to_bytes()).await?;
                return Err(Error::Interrupted);
            }
            sleep(pause).await;
        }
    }
}
