//! Gathers why a deployment or a task failed. What AWS refuses to tell never hides the failure.

use stackhook_aws::Fault;

use super::{CLOCK_SLACK, Work};
use crate::api::unless_refused;
use crate::decide::diagnosis;
use crate::decide::live::{Service, Task};
use crate::decide::rollout::Attempt;

const MOST_EVENTS: usize = 5;

impl Work<'_> {
    /// The deployment's stopped tasks or, if it has none, the service's last events.
    pub(super) async fn evidence(
        &self,
        attempt: &Attempt,
        live: Option<&Service>,
    ) -> Result<Vec<String>, Fault> {
        let (revision, since) = (attempt.order.revision(), attempt.since - CLOCK_SLACK);
        let stopped = unless_refused(self.api.stopped_tasks(attempt.order.cluster()).await)?;
        let tasks = diagnosis::telling(stopped.unwrap_or_default(), revision, since);
        if !tasks.is_empty() {
            return self.describe_stopped(&tasks, revision).await;
        }
        let events: Vec<_> = live.iter().flat_map(|live| live.events_since(since)).collect();
        let last = events.iter().skip(events.len().saturating_sub(MOST_EVENTS));
        Ok(last.map(|event| event.to_string()).collect())
    }

    /// Each task's reason and exit codes, and the ends of its logs.
    pub(super) async fn describe_stopped(
        &self,
        tasks: &[Task],
        revision: &str,
    ) -> Result<Vec<String>, Fault> {
        let most = self.spec.log_lines;
        let described =
            if most > 0 { unless_refused(self.api.revision(revision).await)? } else { None };
        let definition = described.flatten().map(|it| it.definition).unwrap_or_default();
        let censor = self.api.censor(&definition).await?;
        let mut lines = Vec::new();
        for task in tasks {
            lines.extend(diagnosis::summary(task));
            for container in diagnosis::suspects(task) {
                let Some(stream) = diagnosis::stream(&definition, task, container) else {
                    continue;
                };
                if let Some(why) = censor.objection(&container.name) {
                    lines.push(format!(
                        "  The log of {} is not shown: {why}. Read {} in the log group {}.",
                        container.name, stream.name, stream.group
                    ));
                    continue;
                }
                match self.api.log_tail(&stream, most).await {
                    Ok(events) => lines.extend(diagnosis::tail(
                        &container.name,
                        &events,
                        most as usize,
                        &censor.masker,
                    )),
                    Err(fault) => lines.push(format!(
                        "  The log {} in {} could not be read. {fault}",
                        stream.name, stream.group
                    )),
                }
            }
        }
        Ok(lines)
    }
}
