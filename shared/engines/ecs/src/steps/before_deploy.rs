//! The one-off task that must succeed before the service changes.

use stackhook_aws::Fault;
use stackhook_driver::ports::engine::Step;

use super::state::{Preparation, State};
use super::{STOPPED, Work, act, failed, now, poll, spelled};
use crate::decide::rollout::due;
use crate::json::{short, text};

const UNCHANGED: &str = "The service was not changed.";

impl Work<'_> {
    /// A cancel lets the task finish, since half a migration is worse than a whole one.
    pub(super) async fn run_before_deploy(
        &self,
        mut preparation: Preparation,
        stops: bool,
    ) -> Result<Step, Fault> {
        let Preparation { order, task, since } = &mut preparation;
        let (Some(input), Some(before)) = (&order.run, &self.spec.before_deploy) else {
            return Ok(act(State::Cleared(Box::new(preparation.order))));
        };
        let (cluster, token) = (order.cluster(), self.job.token);
        let Some(arn) = task.clone() else {
            *task = if stops {
                self.api.running_task(cluster, token).await?
            } else {
                match self.api.run_task(cluster, order.revision(), input, token).await {
                    Err(fault @ Fault::Permanent { .. }) => {
                        let cause =
                            format!("The `before_deploy` task did not start. {UNCHANGED}\n{fault}");
                        return Ok(failed(cause, preparation.order.log));
                    }
                    other => Some(other?),
                }
            };
            return Ok(if task.is_some() {
                act(State::Preparing(Box::new(preparation)))
            } else {
                STOPPED
            });
        };

        let (id, due) = (short(&arn), due(*since, before.timeout, self.job.deadline));
        let (is_late, allowed) = (now() > due, spelled(due.since(*since)));
        let note = match self.api.tasks(cluster, &[arn.as_str().into()]).await?.pop() {
            Some(task) if task.has_stopped() => {
                if !task.has_succeeded(text(input, "overrides/containerOverrides/0/name")) {
                    let evidence =
                        self.describe_stopped(&[task], order.revision()).await?.join("\n");
                    let cause =
                        format!("The `before_deploy` task failed. {UNCHANGED}\n\n{evidence}");
                    return Ok(failed(cause, preparation.order.log));
                }
                order.log.push(format!("The before_deploy task {id} succeeded."));
                return Ok(act(State::Cleared(Box::new(preparation.order))));
            }
            Some(_) if is_late => {
                let reason = format!("It did not end within its `timeout` of {allowed}");
                self.api.stop_task(cluster, &arn, &reason).await?;
                "stopping the before_deploy task, which is past its timeout".to_owned()
            }
            Some(_) if stops => "letting the before_deploy task finish".to_owned(),
            Some(task) => format!("the before_deploy task is {}", task.last_status.to_lowercase()),
            None if is_late => {
                let cause = format!(
                    "ECS no longer knows the `before_deploy` task {id}. {UNCHANGED} See in the \
                     task's log whether it ran before you apply again."
                );
                return Ok(failed(cause, preparation.order.log));
            }
            None => "the before_deploy task is starting".to_owned(),
        };
        Ok(poll(State::Preparing(Box::new(preparation)), note))
    }
}
