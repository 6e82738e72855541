//! The two writes of an apply that its instance's record must agree to: taking the lock, and
//! beginning to execute.

use std::time::Duration;

use stackhook_domain::plan::{Effect, Plan};
use stackhook_domain::report::Wait;

use super::{Flow, Stint};
use crate::error::{Error, Result};
use crate::instance::InstanceRecord;
use crate::names;
use crate::operation::{Ending, Permit, Phase, Progress, Stage, judge};
use crate::platform::ATTEMPTS;
use crate::ports::store::Written;
use crate::record::{Next, Snapshot};

/// A waiter is woken by the one ahead of it. This is for when that message is lost.
const QUEUE_CHECK: Duration = Duration::from_secs(60);

impl Stint<'_> {
    pub(super) async fn take_lock(&mut self, permit: &Permit) -> Result<Flow> {
        let mut instance = self.instance().await?;
        let ahead = judge::enqueue(&mut instance.value, &self.order, permit);
        let record = &instance.value;
        let (stage, flow) = if ahead.is_some() {
            (Stage::Queued(ahead), Flow::Pause(Next::By(self.platform.now() + QUEUE_CHECK)))
        } else if let Some(ending) = judge::obstacle(record, &self.order, permit)
            .or_else(|| judge::outside_window(permit, self.platform.now()))
        {
            return Ok(ending.into());
        } else {
            let memo = record.deployment.as_ref().map(|deployment| deployment.memo.clone());
            let progress = Progress { memo, managed: record.is_managed(), ..self.fresh_progress() };
            (Stage::Running(Box::new(progress)), Flow::Continue)
        };
        self.set_stage(stage);
        let written = self.save_with(instance).await;
        if matches!(written, Ok(Written::Yes)) {
            return Ok(flow);
        }
        self.set_stage(Stage::Queued(None));
        written.map(|_| Flow::Continue)
    }

    /// Clears the applied digest in the same write that allows the engine to act.
    pub(super) async fn begin_executing(&mut self, plan: Plan, permit: &Permit) -> Result<Flow> {
        for attempt in 0..ATTEMPTS {
            self.platform.yield_to_rivals(attempt).await;
            let written = self.try_to_begin(&plan, permit).await;
            if matches!(written, Ok(Written::Yes)) {
                return Ok(Flow::Continue);
            }
            if let Err(error) = written {
                // Whether the write happened is unknown, so only the stored state can be trusted.
                tracing::warn!(%error, "the operation is left to the next worker");
                break;
            }
        }
        Err(Error::LeaseLost(names::show(&self.order.id.key())))
    }

    async fn try_to_begin(&mut self, plan: &Plan, permit: &Permit) -> Result<Written> {
        let (platform, repo) = (self.platform, self.order.run.repo().clone());
        let (mut instance, freezes) = futures::try_join!(self.instance(), platform.freezes(&repo))?;
        let freeze = freezes.of(&self.order.version.instance).filter(|_| !permit.terms.urgent);
        let frozen = freeze.map(|freeze| Ending::Deferred(Wait::Freeze(freeze.reason.clone())));
        // A hold or a freeze may have come or gone while the plan was made.
        if let Some(ending) = judge::obstacle(&instance.value, &self.order, permit).or(frozen) {
            self.set_phase(Phase::Withdrawing(ending));
            return self.record.save_with(&[]).await;
        }
        instance.value.adopted |= !instance.value.is_managed() && plan.effect != Effect::Create;
        judge::begin(&mut instance.value, &self.order, permit);
        self.set_phase(Phase::Executing(plan.clone()));
        self.save_with(instance).await
    }

    async fn instance(&mut self) -> Result<Snapshot<InstanceRecord>> {
        match self.written.take() {
            Some(instance) => Ok(instance),
            None => Snapshot::read(self.platform, names::instance(&self.order.identity)).await,
        }
    }

    async fn save_with(&mut self, instance: Snapshot<InstanceRecord>) -> Result<Written> {
        let write = instance.write(self.platform)?;
        let written = self.record.save_with(std::slice::from_ref(&write)).await?;
        self.written = (written == Written::Yes).then(|| instance.after(&write));
        Ok(written)
    }
}
