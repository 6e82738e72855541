//! Steps operations in this process, each as a task of its own.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{RemoteHandle, select};
use futures::stream::FuturesUnordered;
use futures::{FutureExt as _, StreamExt as _};
use stackhook_domain::digest::Hasher;
use stackhook_domain::plan::Plan;
use stackhook_domain::report::Stage;

use super::{BRANCH, Local};
use crate::dispatch::crew::CROWD;
use crate::dispatch::policies::{self, Law};
use crate::dispatch::work_tree::course::{Hands, Report, Work};
use crate::dispatch::work_tree::{Terminal, WorkTree};
use crate::error::Result;
use crate::history::{self, Account};
use crate::instance::InstanceRecord;
use crate::names::{self, OperationId, RunId};
use crate::operation::{self, Ending, Operation, Order, Signal, Task};
use crate::platform::wake_up;
use crate::ports::engine::{Mode, Purpose};
use crate::record::next_step;
use crate::record::{Snapshot, created, get_object, notify, state_of};
use crate::{Platform, Worker};

pub(super) struct Pool<'a> {
    local: &'a Local,
    tree: &'a WorkTree<'a>,
    law: Option<Law>,
    crowded: bool,
    terminal: Arc<dyn Terminal>,
    running: FuturesUnordered<RemoteHandle<Result<Report>>>,
}

impl<'a> Pool<'a> {
    /// For about `count` operations, whose plans `law` judges.
    pub(super) fn new(
        local: &'a Local,
        tree: &'a WorkTree<'a>,
        law: Option<Law>,
        count: usize,
        terminal: &Arc<dyn Terminal>,
    ) -> Self {
        let (crowded, terminal) = (count.min(local.at_once) >= CROWD, Arc::clone(terminal));
        Self { local, tree, law, crowded, terminal, running: FuturesUnordered::new() }
    }

    async fn order(&self, Work { instance, task, values }: Work<'_>) -> Result<Order> {
        let Local { platform, repo, .. } = self.local;
        let random = || platform.clock.random().to_be_bytes();
        let token = Hasher::new("operation").field(random()).field(random()).finish();
        let mut order = Order {
            id: match task {
                Task::Read { .. } => OperationId::Plan(token),
                Task::Change(_) => OperationId::Apply(token),
            },
            run: RunId::Branch(repo.clone(), BRANCH.to_owned()),
            identity: instance.identity.clone(),
            version: self.tree.version(platform, repo, instance, values).await?,
            task,
            mode: Mode::Change,
            charge: None,
            crowded: self.crowded,
        };
        order.charge = policies::charge(self.law.as_slice(), &order, Some(self.tree.workspace));
        Ok(order)
    }
}

impl Hands for Pool<'_> {
    fn room(&self) -> usize {
        self.local.at_once.saturating_sub(self.running.len())
    }

    async fn start(&mut self, batch: Vec<Work<'_>>) -> Result<()> {
        for work in batch {
            let runner = Runner {
                platform: self.local.platform.clone(),
                worker: Arc::clone(&self.local.worker),
                terminal: Arc::clone(&self.terminal),
                order: self.order(work).await?,
            };
            let (task, handle) = runner.run().remote_handle();
            (self.local.spawn)(task.boxed());
            self.running.push(handle);
        }
        Ok(())
    }

    async fn reports(&mut self) -> Result<Vec<Report>> {
        let mut reports = Vec::from_iter(self.running.next().await);
        while let Some(Some(report)) = self.running.next().now_or_never() {
            reports.push(report);
        }
        reports.into_iter().collect()
    }
}

/// Stands in for the queue and the scheduler of one operation.
struct Runner {
    platform: Platform,
    worker: Arc<Worker>,
    terminal: Arc<dyn Terminal>,
    order: Order,
}

impl Runner {
    async fn run(self) -> Result<Report> {
        let (mut ending, identity) = (self.step_to_end().await?, self.order.identity.clone());
        if let Ending::Planned(plan)
        | Ending::Applied { plan, .. }
        | Ending::Unconfirmed { plan, .. }
        | Ending::Unhealthy { plan, .. }
        | Ending::Failed { plan: Some(plan), .. } = &mut ending
            && let Some(whole) = self.whole(plan).await?
        {
            *plan = whole;
        }
        let record = Snapshot::<InstanceRecord>::read(&self.platform, names::instance(&identity));
        let outputs = record.await?.value.deployment.map(|deployment| deployment.outputs);
        Ok(Report { identity, ending, outputs })
    }

    async fn step_to_end(&self) -> Result<Ending> {
        let Self { platform, worker, terminal, order } = self;
        let key = order.id.key();
        // No other record has this name, so the write meets no conflict.
        let write = created(platform, &key, &Operation::new(order.clone())).await?;
        _ = platform.table.write(&[write]).await?;
        let (message, mut cancelled) = (wake_up(key.clone(), Duration::ZERO).message, false);
        self.show(None);
        loop {
            if !cancelled && terminal.is_interrupted() {
                notify::<Operation>(platform, &key, Signal::Cancel).await?;
                cancelled = true;
            }
            // With no time left the worker takes one step, so an interruption is seen before each.
            worker.handle(&message, platform.now()).await?;
            let Some(item) = platform.item(&key).await? else { return Ok(Ending::Outdated) };
            match state_of::<Operation>(platform, &key, &item).await? {
                Some(Operation::Open(work)) => {
                    if let operation::Stage::Running(progress) = work.stage {
                        self.show(progress.note);
                    }
                }
                Some(Operation::Ended(ending)) => return Ok(*ending),
                None => return Ok(Ending::Outdated),
            }
            let pause = next_step(&item).since(platform.now());
            if pause.is_zero() {
                continue;
            }
            match cancelled {
                true => platform.clock.sleep(pause).await,
                false => _ = select(platform.clock.sleep(pause), terminal.interrupted()).await,
            }
        }
    }

    fn show(&self, note: Option<String>) {
        let stage = match self.order.task {
            Task::Read { purpose: Purpose::ReadOutputs, .. } if note.is_none() => return,
            Task::Read { .. } => Stage::Planning(note),
            Task::Change(_) => Stage::Applying(note),
        };
        self.terminal.show(&self.order.version.instance, &stage);
    }

    /// The whole of a plan that was abridged. Where it says the rest is, nobody could look.
    async fn whole(&self, plan: &Plan) -> Result<Option<Plan>> {
        let Self { platform, order, .. } = self;
        let (repo, token) = (order.run.repo(), order.id.token().to_string());
        if !plan.warnings.last().is_some_and(|warning| warning.contains(&token)) {
            return Ok(None);
        }
        Ok(
            match get_object::<Account>(platform, &order.id.result(repo)).await?.map(|it| it.result)
            {
                Some(Ending::Planned(plan) | Ending::Unconfirmed { plan, .. }) => Some(plan),
                _ => history::entry(platform, repo, &token)
                    .await?
                    .ok()
                    .and_then(|it| it.operation?.plan),
            },
        )
    }
}
