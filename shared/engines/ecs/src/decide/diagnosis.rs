//! Why tasks stopped, in words.

use std::collections::BTreeSet;

use serde_json::Value;
use stackhook_aws::Masker;
use stackhook_aws::suspect::without_likely_secrets;
use stackhook_domain::time::Timestamp;

use super::live::{Container, Task};
use crate::json::{at, items, short, text};

/// How many different ways of stopping are shown.
const MOST_TASKS: usize = 3;
const LONGEST_LINE: usize = 300;

/// Of the tasks that `revision` started from `since` on, the first to stop in each way.
pub(crate) fn telling(mut tasks: Vec<Task>, revision: &str, since: Timestamp) -> Vec<Task> {
    tasks.retain(|task| {
        task.task_definition_arn == revision && task.created_at.timestamp() >= since
    });
    // Tasks that were only taken away again say least.
    tasks.sort_by_key(|task| {
        (task.stopped_reason.starts_with("Scaling"), task.created_at.timestamp())
    });
    let mut ways = BTreeSet::new();
    tasks.retain(|task| {
        let codes: Vec<_> = task.containers.iter().map(|container| container.exit_code).collect();
        ways.insert((task.stop_code.clone(), codes))
    });
    tasks.truncate(MOST_TASKS);
    tasks
}

/// The containers whose logs may tell why: those that failed, or else all that ran.
pub(crate) fn suspects(task: &Task) -> Vec<&Container> {
    // 143 is how a container ends when it is told to, because another has.
    let has_failed = |it: &&Container| it.exit_code.is_some_and(|code| code != 0 && code != 143);
    let failed: Vec<_> = task.containers.iter().filter(has_failed).collect();
    let ran = task.containers.iter().filter(|it| !it.runtime_id.is_empty());
    if failed.is_empty() { ran.collect() } else { failed }
}

/// Where the `awslogs` driver writes for one container.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Stream {
    pub(crate) region: Option<String>,
    pub(crate) group: String,
    pub(crate) name: String,
}

pub(crate) fn stream(definition: &Value, task: &Task, container: &Container) -> Option<Stream> {
    let mut all = items(definition, "containerDefinitions").iter();
    let logging = at(all.find(|it| text(it, "name") == container.name)?, "logConfiguration");
    let option = |name| at(logging, &format!("options/awslogs-{name}")).as_str().map(str::to_owned);
    let name = match option("stream-prefix") {
        Some(prefix) => format!("{prefix}/{}/{}", container.name, short(&task.task_arn)),
        None => container.runtime_id.clone(),
    };
    let is_there = text(logging, "logDriver") == "awslogs" && !name.is_empty();
    is_there.then_some(Stream { region: option("region"), group: option("group")?, name })
}

/// A task's reason, and how each container ended.
pub(crate) fn summary(task: &Task) -> Vec<String> {
    let mut lines =
        vec![format!("Task {} stopped: {}", short(&task.task_arn), task.stopped_reason)];
    lines.extend(task.containers.iter().filter_map(
        |Container { name, exit_code, reason, .. }| match (exit_code, reason.as_str()) {
            (None, "") => None,
            (None, reason) => Some(format!("  {name}: {reason}")),
            (Some(code), "") => Some(format!("  {name} exited with code {code}")),
            (Some(code), reason) => Some(format!("  {name} exited with code {code}: {reason}")),
        },
    ));
    lines
}

/// The end of a container's log, without the secrets that are known or plain to see.
pub(crate) fn tail(
    container: &str,
    events: &[String],
    most: usize,
    masker: &Masker,
) -> Vec<String> {
    if events.is_empty() {
        return vec![format!("  The log of {container} is empty.")];
    }
    let text = without_likely_secrets(&masker.mask(&events.join("\n")));
    let lines: Vec<_> = text.lines().collect();
    let last = lines.iter().skip(lines.len().saturating_sub(most));
    let cut =
        last.map(|line| format!("    {}", line.chars().take(LONGEST_LINE).collect::<String>()));
    [format!("  The log of {container} ends:")].into_iter().chain(cut).collect()
}
