//! One worker's turn at an operation: through the lock's queue, then through the engine's steps.

mod lock;

use std::time::Duration;

use futures::TryFutureExt as _;
use stackhook_domain::plan::Plan;
use stackhook_domain::policy;
use stackhook_domain::time::Timestamp;

use super::conclusion::Conclusion;
use super::pacing::{self, Kind};
use super::ruling;
use super::sources::StoredSources;
use super::verifying::{self, Seen};
use super::{Ending, KEPT, Operation, Order, Phase, Progress, Stage, Task, Work, Worker, judge};
use crate::Platform;
use crate::error::{Error, Result};
use crate::instance::InstanceRecord;
use crate::ports::engine::{Desired, Directive, Job, Purpose, Step};
use crate::record::{Leased, Next, Snapshot};

/// How long a worker polls in place before it leaves a delayed message.
const IN_PLACE: Duration = Duration::from_secs(5);
/// An engine's step is not started with less than this left before the function is killed.
const STEP_TIME: Duration = Duration::from_secs(60);
/// A commit may be waiting for it.
const SURVEY_TIME: Duration = Duration::from_secs(10 * 60);

/// What to do after a step.
enum Flow {
    Continue,
    Pause(Next),
    End(Box<Conclusion>),
}

impl From<Ending> for Flow {
    fn from(ending: Ending) -> Self {
        Self::End(Box::new(Conclusion::unobserved(ending)))
    }
}

pub(super) struct Stint<'a> {
    worker: &'a Worker,
    platform: &'a Platform,
    order: Order,
    record: Leased<Operation>,
    /// When to stop polling in place.
    until: Timestamp,
    desired: Option<Desired>,
    /// The instance as this worker last wrote it. A write that rests on it fails if it has changed.
    written: Option<Snapshot<InstanceRecord>>,
}

impl<'a> Stint<'a> {
    /// `deadline` is when the function is killed.
    pub(super) fn new(
        worker: &'a Worker,
        order: Order,
        record: Leased<Operation>,
        deadline: Timestamp,
    ) -> Self {
        let platform = &worker.platform;
        let until = (platform.now() + IN_PLACE).min(deadline - STEP_TIME);
        Self { worker, platform, order, record, until, desired: None, written: None }
    }

    pub(super) async fn run(mut self) -> Result<()> {
        let shown = self.shown_to_people();
        let next = loop {
            match self.advance().await {
                Ok(Flow::Continue) if self.platform.now() <= self.until => {}
                Ok(Flow::Continue) => break Next::At(self.platform.now()),
                Ok(Flow::Pause(next)) => break next,
                Ok(Flow::End(conclusion)) => match self.conclude(*conclusion).await {
                    Ok(()) => return Ok(()),
                    Err(error) => break self.after(error)?,
                },
                Err(error) => break self.after(error)?,
            }
        };
        self.record.finish(next, false).await?;
        self.platform.wake((self.shown_to_people() != shown).then(|| self.order.run.key())).await
    }

    async fn conclude(&mut self, conclusion: Conclusion) -> Result<()> {
        if !self.record.is_held() {
            // The result is stored before the operation ends, and only its holder may do that.
            self.record.save().await?;
        }
        conclusion.store(self.platform, &self.order, &mut self.record, self.written.take()).await
    }

    fn after(&self, error: Error) -> Result<Next> {
        if let Error::LeaseLost(_) = error {
            return Err(error);
        }
        tracing::warn!(%error, "the step will be tried again");
        Ok(Next::At(self.platform.now() + self.platform.backoff(IN_PLACE, 0, IN_PLACE)))
    }

    /// What a comment says of the operation; its run is woken when that changes.
    fn shown_to_people(&self) -> Option<String> {
        let Operation::Open(work) = &self.record.state else { return None };
        match &work.stage {
            Stage::Queued(ahead) => ahead.as_ref().map(|wait| format!("{wait:?}")),
            Stage::Running(progress) => progress.note.clone(),
        }
    }

    fn work(&mut self) -> Option<&mut Work> {
        let signals = self.record.unread().iter().copied().max();
        let Operation::Open(work) = &mut self.record.state else { return None };
        work.signal = work.signal.max(signals);
        Some(work)
    }

    fn progress(&mut self) -> Option<&mut Progress> {
        match &mut self.work()?.stage {
            Stage::Running(progress) => Some(progress),
            Stage::Queued(_) => None,
        }
    }

    fn set_stage(&mut self, stage: Stage) {
        if let Some(work) = self.work() {
            work.stage = stage;
        }
    }

    async fn advance(&mut self) -> Result<Flow> {
        let task = self.order.task.clone();
        let Some(work) = self.work() else { return Ok(Flow::Pause(Next::Over(KEPT))) };
        match (&work.stage, task) {
            (Stage::Running(_), _) => self.step_engine().await,
            (Stage::Queued(_), _) if work.signal.is_some() => Ok(Ending::Stopped.into()),
            (Stage::Queued(_), Task::Change(permit)) => self.take_lock(&permit).await,
            (Stage::Queued(_), Task::Read { memo, .. }) => {
                let progress = Progress { memo, ..self.fresh_progress() };
                self.set_stage(Stage::Running(Box::new(progress)));
                // From here on the engine may leave things that a stop has to clean up.
                self.record.save().await.map(|()| Flow::Continue)
            }
        }
    }

    fn time_limit(&self) -> Duration {
        let limit = self.worker.settings.operation_timeout;
        if self.order.purpose() == Purpose::Survey { limit.min(SURVEY_TIME) } else { limit }
    }

    fn fresh_progress(&self) -> Progress {
        Progress {
            began: Some(self.platform.now()),
            phase: Phase::Preparing,
            engine: None,
            memo: None,
            managed: false,
            deadline: self.platform.now() + self.time_limit(),
            note: None,
            waits: 0,
            waited: None,
            faults: 0,
            watch: None,
        }
    }

    async fn step_engine(&mut self) -> Result<Flow> {
        if let Some(ending) = self.heed_signal_and_deadline() {
            return Ok(ending.into());
        }
        let (order, worker) = (&self.order, self.worker);
        let key = order.identity.engine();
        let Some(engine) = worker.engines.iter().find(|engine| engine.key() == key) else {
            return Ok(Ending::failed(format!("this installation has no engine {key}")).into());
        };
        if self.desired.is_none() {
            self.desired = Some(order.version.desired.load(self.platform).await?);
        }
        let (Operation::Open(work), Some(desired)) = (&self.record.state, &self.desired) else {
            return Ok(Flow::Continue);
        };
        let Stage::Running(progress) = &work.stage else { return Ok(Flow::Continue) };
        let directive = match progress.phase {
            Phase::Preparing => Directive::Prepare,
            Phase::Executing(_) => Directive::Proceed,
            Phase::Withdrawing(_) | Phase::Cancelling(_) => Directive::Stop,
        };
        let (platform, cache, repo) = (self.platform, &worker.cache, order.run.repo());
        let job = Job {
            token: &order.id.token().to_string(),
            purpose: order.purpose(),
            mode: order.mode,
            repo,
            log: &order.id.log(repo),
            deadline: progress.deadline,
            instance: &order.version.instance,
            identity: &order.identity,
            desired,
            memo: progress.memo.as_ref(),
            upstream_pending: matches!(order.task, Task::Read { upstream_pending: true, .. }),
            sources: &StoredSources { platform, cache, repo },
        };
        let seen = match progress.watch.clone() {
            Some(watch) => {
                let (monitor, now) = (worker.monitor.as_deref(), platform.now());
                verifying::look(monitor, &job, &progress.phase, watch, now).await
            }
            None => {
                let step = engine.step(&job, progress.engine.as_ref(), directive);
                let step =
                    step.and_then(|step| ruling::rule(worker, engine.as_ref(), &job, order, step));
                step.await.map(|step| verifying::after(step, &job, order, progress, platform.now()))
            }
        };
        let crowd = order.crowded.then(|| Kind::of(order, &progress.phase));
        let Some(progress) = self.progress() else { return Ok(Flow::Continue) };
        let step = match seen {
            Ok(Seen::Step(step)) => step,
            Ok(Seen::Bad(ending)) => return Ok(ending.into()),
            Ok(Seen::Watching(watch, pause)) => {
                let begins = progress.watch.is_none();
                progress.keep_watching(*watch, platform.now());
                return if begins {
                    self.record.save().await.map(|()| Flow::Continue)
                } else {
                    Ok(self.wait(pause).await)
                };
            }
            Err(fault) => {
                tracing::info!(%fault, "the target failed for now");
                progress.faults = progress.faults.saturating_add(1);
                if progress.faults > 3 {
                    progress.note = Some(format!("retrying: {fault}"));
                }
                let base = Duration::from_millis(200);
                let wait = platform.backoff(base, progress.faults, Duration::from_secs(30));
                return Ok(self.wait(wait).await);
            }
        };
        progress.faults = 0;
        progress.note = None;
        if !matches!(step, Step::Wait { .. })
            && let Some((waited, kind)) = progress.waited.take().zip(crowd.clone())
        {
            worker.pacing.learn(kind, waited, platform.now());
        }
        match step {
            Step::Wait { state, after, note } => {
                // What has a note is shown to people as it goes.
                let wait = match crowd.filter(|_| note.is_none()) {
                    Some(kind) => {
                        let waited = progress.waited.get_or_insert_default();
                        worker.pacing.wait(&kind, waited, after, platform.now())
                    }
                    None => pacing::alone(after, progress.waits),
                };
                (progress.engine, progress.note) = (Some(state), note);
                progress.waits = progress.waits.saturating_add(1);
                Ok(self.wait(wait).await)
            }
            Step::Act(state) => {
                (progress.engine, progress.waits) = (Some(state), 0);
                self.record.save().await.map(|()| Flow::Continue)
            }
            Step::Planned { state, plan } => {
                (progress.engine, progress.waits) = (Some(state), 0);
                self.judge_plan(plan).await
            }
            Step::Ended(outcome) => {
                Ok(Flow::End(Box::new(Conclusion::of(&progress.phase, outcome))))
            }
        }
    }

    fn heed_signal_and_deadline(&mut self) -> Option<Ending> {
        let (now, limit) = (self.platform.now(), self.time_limit());
        let signal = self.work()?.signal;
        self.progress()?.heed(signal, now, limit)
    }

    async fn wait(&self, wait: Duration) -> Flow {
        let then = self.platform.now() + wait;
        if then > self.until {
            return Flow::Pause(Next::At(then));
        }
        self.platform.clock.sleep(wait).await;
        Flow::Continue
    }

    async fn judge_plan(&mut self, plan: Plan) -> Result<Flow> {
        let permit = self.order.permit().cloned();
        let managed = self.progress().is_some_and(|progress| progress.managed);
        let stopped = self.work().is_some_and(|work| work.signal.is_some());
        let withdrawn = match &permit {
            _ if stopped => Ending::Stopped,
            None => Ending::Planned(plan),
            Some(_) if let Some(cause) = policy::refusal(&plan.rulings) => {
                Ending::Failed { cause, plan: Some(plan) }
            }
            Some(permit) => match judge::gate(&plan, &self.order, permit, managed) {
                Some(gate) => Ending::Unconfirmed { plan, gate },
                None => return self.begin_executing(plan, permit).await,
            },
        };
        self.set_phase(Phase::Withdrawing(withdrawn));
        // The engine is about to delete what the plan was read from.
        self.record.save().await.map(|()| Flow::Continue)
    }

    fn set_phase(&mut self, phase: Phase) {
        if let Some(progress) = self.progress() {
            progress.phase = phase;
        }
    }
}
