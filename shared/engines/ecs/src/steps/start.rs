//! Starts exactly one deployment.

use std::time::Duration;

use stackhook_aws::Fault;
use stackhook_domain::time::Timestamp;
use stackhook_driver::ports::engine::Step;

use super::state::{State, Watch};
use super::{CLOCK_SLACK, STOPPED, Work, act, failed, now, poll, wait_patiently};
use crate::api::unless_refused;
use crate::decide::live::{Record, Service};
use crate::decide::order::Order;
use crate::decide::rollout::{Attempt, Trace, due};

/// How far before an attempt its record is looked for, since clocks differ.
const WINDOW: Duration = Duration::from_secs(5 * 60);
/// How long ECS may take to accept the call and to show its deployment.
const START_TIMEOUT: Duration = Duration::from_secs(10 * 60);

impl Work<'_> {
    /// Waits for the service to be free, and notes what is there before the call.
    pub(super) async fn aim(&self, mut order: Order) -> Result<Step, Fault> {
        let live = self.api.service(order.cluster()).await?;
        if let Some(note) = live.as_ref().and_then(|live| self.others_work(live)) {
            return Ok(wait_patiently(State::Cleared(Box::new(order)), note));
        }
        if live.is_some() == order.creates {
            return Ok(overtaken(order));
        }
        let since = now();
        let records = self.records(order.cluster(), since).await?;
        let mut earlier: Vec<_> = records.into_iter().map(|it| it.service_deployment_arn).collect();
        let (mut update, mut previous) = Default::default();
        if let Some(live) = live {
            let is_wrecked = live.wreck(since, self.spec.timeout).is_some();
            order.force |= is_wrecked && live.task_definition == order.revision();
            update = order.update(&live, self.last.as_ref());
            earlier.extend(live.deployments.into_iter().map(|deployment| deployment.id));
            previous = Some(live.task_definition);
        }
        Ok(act(State::Starting(Box::new(Attempt { order, update, previous, earlier, since }))))
    }

    /// Makes the call, unless an earlier step has.
    pub(super) async fn start(&self, attempt: Attempt, stops: bool) -> Result<Step, Fault> {
        let live = self.api.service(attempt.order.cluster()).await?;
        let record = self.record(&attempt).await?;
        let trace = match &live {
            Some(live) if !live.is_draining() => {
                attempt.trace(live, record.as_ref(), self.last.as_ref())
            }
            None if attempt.order.creates && record.is_some() => Trace::Lagging,
            None if attempt.order.creates => Trace::None,
            _ => Trace::Overtaken,
        };
        let is_late = now() > due(attempt.since, START_TIMEOUT, self.job.deadline);
        let id = match trace {
            Trace::Started(id) => id,
            Trace::None | Trace::Overtaken if stops => return Ok(STOPPED),
            Trace::Lagging | Trace::None if is_late => return Ok(never_started(attempt)),
            Trace::Lagging if attempt.order.creates && !stops => {
                return self.call(attempt, None).await;
            }
            Trace::Lagging => {
                return Ok(poll(State::Starting(Box::new(attempt)), "waiting for ECS to start"));
            }
            Trace::Overtaken => return Ok(act(State::Cleared(Box::new(attempt.order)))),
            Trace::None => return self.call(attempt, live).await,
        };
        Ok(act(State::Following(Box::new(Watch { attempt, id }))))
    }

    async fn call(&self, attempt: Attempt, live: Option<Service>) -> Result<Step, Fault> {
        let Attempt { order, update, .. } = &attempt;
        let send = async {
            let Some(live) = live else {
                return self
                    .api
                    .create_service(order.cluster(), order.creation(), self.job.token)
                    .await;
            };
            self.api.retag(&live.service_arn, &update.tag, &update.untag).await?;
            if update.fields.is_empty() {
                return Ok(live);
            }
            self.api.update_service(order.cluster(), &update.fields).await
        };
        let primary = match send.await {
            Ok(service) => service.primary().cloned(),
            Err(fault @ Fault::Permanent { .. }) => {
                let file = self.spec.settings.as_ref().map(|it| format!("{}: ", it.path));
                return Ok(failed(
                    format!("{}{fault}", file.unwrap_or_default()),
                    attempt.order.log,
                ));
            }
            // The call may have been carried out, and reads need a moment to show it.
            Err(fault) => {
                return Ok(wait_patiently(
                    State::Starting(Box::new(attempt)),
                    format!("retrying: {fault}"),
                ));
            }
        };
        Ok(match primary.filter(|primary| primary.task_definition == order.revision()) {
            Some(primary) => act(State::Following(Box::new(Watch { attempt, id: primary.id }))),
            None => wait_patiently(
                State::Starting(Box::new(attempt)),
                "waiting for ECS to start".into(),
            ),
        })
    }

    /// ECS keeps no records for some services, such as those behind a Classic Load Balancer.
    async fn records(&self, cluster: &str, since: Timestamp) -> Result<Vec<Record>, Fault> {
        Ok(unless_refused(self.api.records(cluster, since - WINDOW).await)?.unwrap_or_default())
    }

    /// The record of the deployment that `attempt` started.
    pub(super) async fn record(&self, attempt: &Attempt) -> Result<Option<Record>, Fault> {
        for record in self.records(attempt.order.cluster(), attempt.since).await? {
            // A deleted service of the same name may have records that could not be listed before.
            let is_older = attempt.order.creates
                && record.created_at.timestamp() < attempt.since - CLOCK_SLACK;
            if !is_older
                && !attempt.earlier.contains(&record.service_deployment_arn)
                && unless_refused(self.api.revision_of(&record).await)?.as_deref()
                    == Some(attempt.order.revision())
            {
                return Ok(Some(record));
            }
        }
        Ok(None)
    }
}

fn never_started(attempt: Attempt) -> Step {
    let cause = "ECS did not start the deployment. Check the service's events, and apply again.";
    failed(cause.to_owned(), attempt.order.log)
}

fn overtaken(order: Order) -> Step {
    let what = if order.creates { "created" } else { "deleted" };
    failed(format!("Someone else {what} the service during the apply. Apply again."), order.log)
}
