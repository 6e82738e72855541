//! Follows a deployment to its end, and back if it fails.

use serde_json::Map;
use stackhook_aws::Fault;
use stackhook_domain::time::Timestamp;
use stackhook_driver::ports::engine::{Live, Outcome, Step};

use super::state::{Retreat, State, Watch};
use super::{CLOCK_SLACK, STOPPED, Work, act, failed, now, poll, spelled};
use crate::api::unless_refused;
use crate::decide::live::{Record, Service};
use crate::decide::order::Order;
use crate::decide::rollout::{Standing, due};
use crate::model::output;

impl Work<'_> {
    pub(super) async fn follow(&self, mut watch: Watch, stops: bool) -> Result<Step, Fault> {
        let Watch { attempt, id } = &mut watch;
        let live = self.api.service(attempt.order.cluster()).await?;
        let is_going = live.as_ref().and_then(Service::rollout).is_some_and(|it| it.id == *id);
        let record = if is_going { None } else { self.record(attempt).await? };
        let due = due(attempt.since, self.spec.timeout, self.job.deadline);
        let standing = attempt.standing(id, live.as_ref(), record.as_ref(), now());
        let (cause, must_turn) = match (standing, &live) {
            (Standing::Done, Some(live)) => {
                return Ok(success(watch.attempt.order, live, watch.attempt.since));
            }
            (Standing::Failed(cause), _) => (Some(cause), false),
            _ if stops => (None, true),
            (Standing::Going(counts), _) if now() > due => {
                let allowed = spelled(due.since(attempt.since));
                (
                    Some(format!(
                        "The deployment did not end within its `timeout` of {allowed}: {counts}."
                    )),
                    true,
                )
            }
            (Standing::Going(counts), _) => {
                return Ok(poll(State::Following(Box::new(watch)), counts));
            }
            (Standing::Done, None) => {
                return Err(Fault::Passing("The service is gone.".to_owned()));
            }
        };
        let evidence = match cause {
            Some(_) => self.evidence(attempt, live.as_ref()).await?,
            None => Vec::new(),
        };
        let events = live.iter().flat_map(|live| live.events_since(attempt.since - CLOCK_SLACK));
        attempt.order.log.extend(events.map(str::to_owned));
        let retreat = Retreat { watch, cause, evidence, must_turn, since: now() };
        Ok(act(State::Retreating(Box::new(retreat))))
    }

    pub(super) async fn retreat(&self, mut retreat: Retreat) -> Result<Step, Fault> {
        let Watch { attempt, id } = &retreat.watch;
        let cluster = attempt.order.cluster();
        let live = self.api.service(cluster).await?;
        let record = self.record(attempt).await?;
        let standing = attempt.standing(id, live.as_ref(), record.as_ref(), now());
        let is_late = now() > due(retreat.since, self.spec.timeout, self.job.deadline);
        if let (Standing::Done, Some(live), true) = (&standing, &live, retreat.must_turn) {
            return Ok(success(attempt.order.clone(), live, attempt.since));
        }
        // A new service has nothing to go back to, and its rollout would hold up the fix.
        let is_taken_over =
            live.as_ref().is_some_and(|it| it.task_definition != attempt.order.revision());
        if attempt.order.creates && !is_taken_over {
            return self.take_away(retreat, live, is_late).await;
        }
        if retreat.must_turn {
            if let Standing::Going(_) = standing {
                match self.turn(&retreat.watch, record.as_ref()).await {
                    Err(fault @ Fault::Permanent { .. }) => {
                        return Ok(end(
                            retreat,
                            &format!("It could not be taken back. {fault}"),
                            false,
                        ));
                    }
                    other => other?,
                }
            }
            retreat.must_turn = false;
            return Ok(act(State::Retreating(Box::new(retreat))));
        }

        let rollout = live.as_ref().and_then(|live| Some(live.counts(live.rollout()?)));
        let is_settled = rollout.is_none() && record.as_ref().is_none_or(Record::has_ended);
        if !is_settled && !is_late {
            let note =
                rollout.map_or("going back".to_owned(), |counts| format!("going back: {counts}"));
            return Ok(poll(State::Retreating(Box::new(retreat)), note));
        }
        if let Some(count) = live.as_ref().and_then(|live| attempt.count_to_restore(live)) {
            let fields = Map::from_iter([("desiredCount".to_owned(), count.clone())]);
            unless_refused(self.api.update_service(cluster, &fields).await)?;
        }
        let aftermath = attempt.aftermath(id, live.as_ref());
        Ok(end(retreat, &aftermath, is_settled))
    }

    /// Has ECS roll back. Where it cannot, the service is updated to what it was.
    async fn turn(
        &self,
        Watch { attempt, .. }: &Watch,
        record: Option<&Record>,
    ) -> Result<(), Fault> {
        if let Some(record) = record.filter(|record| record.is_going_forward())
            && unless_refused(self.api.roll_back(record).await)?.is_some()
        {
            return Ok(());
        }
        self.api.update_service(attempt.order.cluster(), &attempt.update.undo).await.map(drop)
    }

    /// Deletes the service that this apply created.
    async fn take_away(
        &self,
        mut retreat: Retreat,
        live: Option<Service>,
        is_late: bool,
    ) -> Result<Step, Fault> {
        // The call is made even if a stale read shows no service yet.
        if retreat.must_turn || live.as_ref().is_some_and(|live| !live.is_draining()) {
            match self.api.delete_service(retreat.watch.attempt.order.cluster()).await {
                Err(fault @ Fault::Permanent { .. }) => {
                    return Ok(end(
                        retreat,
                        &format!("The new service could not be deleted. {fault}"),
                        false,
                    ));
                }
                other => other?,
            }
            retreat.must_turn = false;
        } else if live.is_none() || is_late {
            return Ok(end(retreat, "The new service was deleted again.", true));
        }
        Ok(poll(State::Retreating(Box::new(retreat)), "deleting the new service again"))
    }
}

pub(super) fn success(order: Order, live: &Service, since: Timestamp) -> Step {
    let Order { mut memo, mut log, .. } = order;
    memo.outputs.insert(output::SERVICE_ARN.to_owned(), live.service_arn.clone());
    log.extend(live.events_since(since - CLOCK_SLACK).map(str::to_owned));
    let (outputs, memo) = (memo.outputs.clone(), serde_json::json!(memo));
    Step::Ended(Outcome::Live(Live { outputs, memo, warnings: Vec::new(), log }))
}

/// A cancel that leaves the service unsettled is a failure too.
fn end(retreat: Retreat, aftermath: &str, is_settled: bool) -> Step {
    let cause = match retreat.cause {
        Some(cause) => cause,
        None if is_settled => return STOPPED,
        None => "The deployment was cancelled.".to_owned(),
    };
    let cause = format!("{cause}\n{aftermath}\n\n{}", retreat.evidence.join("\n"));
    failed(cause.trim_end().to_owned(), retreat.watch.attempt.order.log)
}
