//! What a CodeDeploy deployment has come to, in words.

use std::time::{Duration, SystemTime};

use aws_sdk_codedeploy::types::{
    AutoRollbackEvent, DeploymentInfo, DeploymentStatus, InstanceTarget, LifecycleEvent,
    LifecycleEventStatus,
};
use stackhook_aws::suspect::without_likely_secrets;
use stackhook_domain::problem::listed;

use super::instances;

/// How many failed instances have their script's output shown, and how much of it.
const INSTANCES_SHOWN: usize = 3;
const LINES_SHOWN: usize = 15;
const LINE_CHARS: usize = 300;
const DESCRIPTION_CHARS: usize = 100;
/// How long after a deployment's end its rollback is waited for. AWS names no bound.
const ROLLBACK_DELAY: Duration = Duration::from_secs(2 * 60);

/// A deployment's description. It starts with the token by which it is found again.
pub(crate) fn description(token: &str, own: Option<&str>) -> String {
    let text = format!("stackhook {token} {}", own.unwrap_or_default());
    text.trim_end().chars().take(DESCRIPTION_CHARS).collect()
}

/// Whether the operation with `token` made it.
pub(crate) fn is_made_by(deployment: &DeploymentInfo, token: &str) -> bool {
    let rolls_back =
        deployment.rollback_info().and_then(|it| it.rollback_triggering_deployment_id());
    rolls_back.is_none()
        && deployment.description().is_some_and(|text| text.starts_with(&description(token, None)))
}

pub(crate) fn has_ended(deployment: &DeploymentInfo) -> bool {
    use DeploymentStatus::{Failed, Stopped, Succeeded};
    matches!(deployment.status(), Some(Succeeded | Failed | Stopped))
}

pub(crate) fn has_succeeded(deployment: &DeploymentInfo) -> bool {
    deployment.status() == Some(&DeploymentStatus::Succeeded)
}

/// How many instances did not get the revision.
pub(crate) fn left_behind(deployment: &DeploymentInfo) -> i64 {
    deployment.deployment_overview().map_or(0, |it| it.failed.saturating_add(it.skipped))
}

fn id(deployment: &DeploymentInfo) -> &str {
    deployment.deployment_id().unwrap_or_default()
}

fn total(deployment: &DeploymentInfo) -> i64 {
    let counts = deployment
        .deployment_overview()
        .into_iter()
        .flat_map(|it| [it.pending, it.in_progress, it.ready, it.succeeded, it.failed, it.skipped]);
    counts.fold(0, i64::saturating_add)
}

/// How far it is.
pub(crate) fn progress(deployment: &DeploymentInfo) -> String {
    let id = id(deployment);
    match (deployment.status(), deployment.deployment_overview()) {
        (Some(DeploymentStatus::Ready), _) => {
            format!("{id} waits for someone to reroute the traffic in CodeDeploy")
        }
        (Some(DeploymentStatus::Queued), _) => format!("{id} is queued"),
        (_, Some(counts)) if total(deployment) > 0 => {
            let done =
                format!("{id}: {} of {} done", counts.succeeded, instances(total(deployment)));
            if counts.failed > 0 { format!("{done}, {} failed", counts.failed) } else { done }
        }
        _ => format!("{id} is starting"),
    }
}

/// Whether CodeDeploy may yet announce a rollback. `was_asked` if a stop asked for one.
pub(crate) fn may_roll_back(deployment: &DeploymentInfo, was_asked: bool) -> bool {
    let has_failed = deployment.status() == Some(&DeploymentStatus::Failed);
    let fits = |event| has_failed == (event == &AutoRollbackEvent::DeploymentFailure);
    let is_set = (deployment.auto_rollback_configuration())
        .is_some_and(|it| it.enabled && it.events().iter().any(fits));
    let is_settled = deployment.rollback_info().is_some_and(|it| it.rollback_message().is_some());
    (is_set || was_asked) && !is_settled && deployment.previous_revision().is_some()
}

/// Whether it ended so lately that its rollback may not have been made yet.
pub(crate) fn has_just_ended(deployment: &DeploymentInfo, now: SystemTime) -> bool {
    let ended = deployment.complete_time().and_then(|at| SystemTime::try_from(*at).ok());
    ended.is_some_and(|at| now.duration_since(at).unwrap_or_default() < ROLLBACK_DELAY)
}

/// What the reader should know of a deployment that succeeded.
pub(crate) fn warnings(deployment: &DeploymentInfo, failed: &[InstanceTarget]) -> Vec<String> {
    let (id, behind, total) = (id(deployment), left_behind(deployment), total(deployment));
    if total == 0 {
        return vec![format!("{id} reached no instance. The group's next ones get the revision.")];
    }
    if behind == 0 {
        return Vec::new();
    }
    let summary = format!(
        "{id} succeeded, but {behind} of {} failed or were skipped, and do not run this revision. \
         Repair them, and redeploy the stack.",
        instances(total)
    );
    let causes = failed.iter().take(INSTANCES_SHOWN).map(headline);
    [summary].into_iter().chain(causes).collect()
}

/// Why a deployment failed or was stopped, and what became of the machines.
pub(crate) fn cause(
    deployment: &DeploymentInfo,
    rollback: Option<&DeploymentInfo>,
    failed: &[InstanceTarget],
) -> String {
    let was_stopped = deployment.status() == Some(&DeploymentStatus::Stopped);
    let verb = if was_stopped { "was stopped" } else { "failed" };
    let mut lines = vec![
        format!("Deployment {} {verb}. {}", id(deployment), reason(deployment))
            .trim_end()
            .to_owned(),
        aftermath(deployment, rollback),
    ];
    for instance in failed.iter().take(INSTANCES_SHOWN) {
        lines.push(headline(instance));
        lines.extend(output(instance));
    }
    if let Some(others @ [_, ..]) = failed.get(INSTANCES_SHOWN..) {
        lines.push(format!("Also failed: {}.", listed(others.iter().map(name))));
    }
    lines.extend(failed.iter().filter_map(failed_event).find_map(advice).map(str::to_owned));
    lines.join("\n")
}

fn reason(deployment: &DeploymentInfo) -> &str {
    deployment.error_information().and_then(|error| error.message()).unwrap_or_default()
}

/// Whether `rollback` brought every instance back.
pub(crate) fn restored(rollback: &DeploymentInfo) -> bool {
    has_succeeded(rollback) && left_behind(rollback) == 0
}

fn aftermath(deployment: &DeploymentInfo, rollback: Option<&DeploymentInfo>) -> String {
    match rollback {
        Some(back) if restored(back) => format!("It was rolled back by {}.", id(back)),
        Some(back) => format!(
            "Its rollback {} did not bring every instance back, so check them now. {}",
            id(back),
            reason(back)
        ),
        None if total(deployment) == 0 => "It reached no instance.".to_owned(),
        None => "It was not rolled back, so the instances may run different revisions.".to_owned(),
    }
}

fn name(instance: &InstanceTarget) -> &str {
    instance.target_id().unwrap_or_default()
}

fn failed_event(instance: &InstanceTarget) -> Option<&LifecycleEvent> {
    instance.lifecycle_events().iter().find(|it| it.status() == Some(&LifecycleEventStatus::Failed))
}

/// The instance, the hook, the script and what went wrong.
pub(crate) fn headline(instance: &InstanceTarget) -> String {
    let name = name(instance);
    let Some(event) = failed_event(instance) else {
        return format!("{name} failed before any hook. Check that its CodeDeploy agent runs.");
    };
    let (hook, details) = (event.lifecycle_event_name().unwrap_or_default(), event.diagnostics());
    let script = details.and_then(|it| it.script_name()).filter(|script| !script.is_empty());
    let script = script.map(|script| format!(", {script}")).unwrap_or_default();
    let message = details.and_then(|it| it.message()).unwrap_or("no reason was given");
    format!("{name} failed in {hook}{script}: {}", without_likely_secrets(message))
}

/// The last lines that the failed script wrote. Its secrets can only be guessed at.
fn output(instance: &InstanceTarget) -> Vec<String> {
    let tail = failed_event(instance).and_then(|event| event.diagnostics()?.log_tail());
    let tail = without_likely_secrets(tail.unwrap_or_default());
    let lines: Vec<_> = tail.lines().collect();
    let last = lines.iter().skip(lines.len().saturating_sub(LINES_SHOWN));
    last.map(|line| "    ".chars().chain(line.chars().take(LINE_CHARS)).collect()).collect()
}

fn advice(event: &LifecycleEvent) -> Option<&'static str> {
    let message = event.diagnostics().and_then(|it| it.message()).unwrap_or_default();
    match event.lifecycle_event_name()? {
        "ApplicationStop" | "BeforeBlockTraffic" | "AfterBlockTraffic" => Some(
            "That script is the previous revision's. To get past it, set `ignore_stop_failures: true`.",
        ),
        "DownloadBundle" => Some("Check that the instances' role may read the archive in S3."),
        "Install" if message.contains("already exists") => {
            Some("To replace files that CodeDeploy did not install, set `file_exists: overwrite`.")
        }
        _ => None,
    }
}
