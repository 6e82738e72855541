//! Creates one deployment, and follows it and its rollback to their end.

use std::time::SystemTime;

use aws_sdk_codedeploy::types::{DeploymentInfo, DeploymentStatus, InstanceTarget};
use stackhook_aws::Fault;
use stackhook_driver::ports::engine::{Outcome, Step};

use super::state::{Order, State, Watch};
use super::{Work, act, failed, live, not_started, output, poll, refusal, wait_for_others};
use crate::api::Group;
use crate::decide::deployment::{self, has_ended, has_succeeded, progress};
use crate::model::spec::REVISION;

/// What following a deployment leads to.
enum Followed {
    Goes(Option<String>),
    Ended(Step),
}

impl Work<'_> {
    pub(super) async fn create(&self, order: Box<Order>, is_stopped: bool) -> Result<Step, Fault> {
        let (api, token) = (Group::new(&self.target, &order.release), self.job.token);
        // In this order, a deployment of our own that is listed late is met as the one that runs.
        let running = api.running().await?;
        if let Some(id) = api.made_by(token, order.since).await? {
            return Ok(act(State::Deploying(order, Watch::of(id))));
        }
        if is_stopped {
            return Ok(Step::Ended(Outcome::Stopped));
        }
        let other = match running {
            Some(id) => format!("deployment {id}"),
            None => match api.create(&order.revision, token).await {
                Ok(Some(id)) => return Ok(act(State::Deploying(order, Watch::of(id)))),
                Ok(None) => return Ok(poll(State::Creating(order), None)),
                Err(fault) if fault.is("DeploymentLimitExceededException") => "a deployment".into(),
                Err(fault @ Fault::Permanent { .. }) => return Ok(not_started(&fault)),
                Err(fault) => return Err(fault),
            },
        };
        Ok(wait_for_others(State::Creating(order), format!("{other} is under way")))
    }

    pub(super) async fn follow(
        &self,
        order: Box<Order>,
        mut watch: Watch,
        is_stopped: bool,
    ) -> Result<Step, Fault> {
        let api = Group::new(&self.target, &order.release);
        Ok(match observe(&api, &order, &mut watch, is_stopped).await? {
            Followed::Goes(note) => poll(State::Deploying(order, watch), note),
            Followed::Ended(step) => step,
        })
    }
}

async fn observe(
    api: &Group<'_>,
    order: &Order,
    watch: &mut Watch,
    is_stopped: bool,
) -> Result<Followed, Fault> {
    let Some(ours) = api.deployment(&watch.id).await? else { return Ok(vanished(watch)) };
    // Without a rollback, a stop leaves the fleet half changed.
    let stop_rolls_back = order.release.conduct.rollback.as_ref().is_none_or(|on| !on.is_empty());
    if !has_ended(&ours) {
        watch.misses = 0;
        if is_stopped && !watch.is_stopping {
            if let Some(note) = refusal(api.stop(&watch.id, stop_rolls_back).await)? {
                return Ok(Followed::Goes(Some(note)));
            }
            watch.is_stopping = true;
        }
        let prefix = if watch.is_stopping { "stopping " } else { "" };
        return Ok(Followed::Goes(Some(format!("{prefix}{}", progress(&ours)))));
    }
    let mut log =
        vec![format!("{} to {}", order.revision.url(), order.release.group), progress(&ours)];
    if has_succeeded(&ours) {
        let failures = failures(api, &ours).await?;
        log.extend(failures.iter().map(deployment::headline));
        let outputs = output(REVISION, order.revision.url());
        return Ok(Followed::Ended(live(outputs, deployment::warnings(&ours, &failures), log)));
    }

    let rollback = match ours.rollback_info().and_then(|it| it.rollback_deployment_id()) {
        Some(id) => match api.deployment(id).await? {
            Some(back) if has_ended(&back) => Some(back),
            Some(back) => {
                return Ok(Followed::Goes(Some(format!("rolling back: {}", progress(&back)))));
            }
            None => return Ok(vanished(watch)),
        },
        None if deployment::may_roll_back(&ours, is_stopped && stop_rolls_back)
            && (watch.looks_again() || deployment::has_just_ended(&ours, SystemTime::now())) =>
        {
            return Ok(Followed::Goes(Some(format!(
                "{} has ended; a rollback may follow",
                watch.id
            ))));
        }
        None => None,
    };
    let obeyed = is_stopped && ours.status() == Some(&DeploymentStatus::Stopped);
    if obeyed && rollback.as_ref().is_none_or(deployment::restored) {
        return Ok(Followed::Ended(Step::Ended(Outcome::Stopped)));
    }
    let failures = failures(api, &ours).await?;
    log.extend(failures.iter().map(deployment::headline).chain(rollback.as_ref().map(progress)));
    let cause = deployment::cause(&ours, rollback.as_ref(), &failures);
    Ok(Followed::Ended(Step::Ended(Outcome::Failed { cause, log })))
}

/// A deployment can be unknown for a moment after it is made, and for good once its group is gone.
fn vanished(watch: &mut Watch) -> Followed {
    if watch.looks_again() {
        return Followed::Goes(None);
    }
    let cause = format!("Deployment {} is gone. Check whether its group was deleted.", watch.id);
    Followed::Ended(failed(cause))
}

/// The result stands even where its details are refused.
async fn failures(api: &Group<'_>, ended: &DeploymentInfo) -> Result<Vec<InstanceTarget>, Fault> {
    if ended.deployment_overview().is_none_or(|counts| counts.failed == 0) {
        return Ok(Vec::new());
    }
    match api.failed_instances(ended.deployment_id().unwrap_or_default()).await {
        Err(fault @ Fault::Permanent { .. }) => {
            tracing::warn!(%fault, "the failed instances cannot be named");
            Ok(Vec::new())
        }
        found => found,
    }
}
