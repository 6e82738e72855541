//! The plan, and the order that carries it out.

use serde_json::Value;
use stackhook_domain::plan::Value::Hidden;
use stackhook_domain::plan::{Action, Difference, Effect, Plan, Verb};
use stackhook_domain::problem::quoted;
use stackhook_driver::ports::engine::Mode;

use super::compare::{all_new, service_differences, task_differences, top_field};
use super::defaults::is_daemon;
use super::fields::difference;
use super::live::{Deployment, Revision, Service};
use super::memo::Memo;
use super::order::Order;
use super::wanted::Wanted;
use super::{SERVICE_TYPE, TASK_DEFINITION_TYPE};
use crate::json::{UNKNOWN, at, items, short, text};
use crate::model::output;

/// What ECS cannot change on a service.
const FIXED_AT_CREATION: [&str; 2] = ["launchType", "schedulingStrategy"];
/// What a path has if it says who may do or reach what.
const ABOUT_ACCESS: [&str; 5] =
    ["RoleArn", "privileged", "securityGroups", "assignPublicIp", "enableExecuteCommand"];

/// All that a plan is made from.
pub(crate) struct Survey<'a> {
    pub(crate) wanted: &'a Wanted,
    pub(crate) mode: Mode,
    /// The service, and the revision that it is set to.
    pub(crate) live: Option<(&'a Service, &'a Revision)>,
    /// See [`Service::wreck`].
    pub(crate) wreck: Option<&'a Deployment>,
    pub(crate) last: Option<&'a Memo>,
    /// What this apply would leave.
    pub(crate) next: Memo,
}

pub(crate) struct Change {
    pub(crate) plan: Plan,
    pub(crate) order: Order,
    /// The service's revision, if that will do.
    pub(crate) kept: Option<String>,
}

impl Survey<'_> {
    pub(crate) fn change(self) -> Result<Change, String> {
        let Self { wanted, last, .. } = self;
        let of_task = match self.live {
            Some((_, revision)) => task_differences(&wanted.task, revision, last),
            None => all_new(&wanted.task),
        };
        let kept = self.live.filter(|_| of_task.is_empty()).map(|(_, it)| it.arn.clone());
        let mut of_service = self.settings()?;
        let count = self.count();
        let restarts = if kept.is_some() { self.restarts() } else { Vec::new() };
        let force = !restarts.is_empty();
        of_service.extend(restarts);
        of_service.extend(count.clone());
        let before = self.live.map(|(_, revision)| short(&revision.arn));
        of_service
            .extend(kept.is_none().then(|| difference("taskDefinition", before, Some(UNKNOWN))));
        let is_new_release = match last {
            Some(last) => last.release != self.next.release,
            None => kept.is_none(),
        };
        let before_deploy = wanted.before_deploy.as_ref().filter(|_| is_new_release);

        // A service that an upstream stack has yet to create is updated.
        let creates = self.live.is_none() && wanted.settings.is_some();
        let verb = if creates { Verb::Create } else { Verb::Update };
        let of_run = before_deploy.map(all_new).unwrap_or_default();
        let actions = [
            action(verb, TASK_DEFINITION_TYPE, wanted.family(), of_task),
            action(Verb::Create, "AWS::ECS::Task", "before_deploy", of_run),
            action(verb, SERVICE_TYPE, &wanted.service, of_service),
        ];
        let actions: Vec<_> = actions.into_iter().filter(|it| !it.differences.is_empty()).collect();
        let effect = match actions.is_empty() {
            true => Effect::Nothing,
            false if creates => Effect::Create,
            false => Effect::Update,
        };
        let (outputs, warnings) = (self.outputs(kept.as_deref()), self.warnings());
        let order = Order {
            creates,
            force,
            count: count.and(self.next.count),
            run: before_deploy.map(|container| self.run(container)),
            settings: wanted.settings.clone(),
            memo: self.next,
            log: Vec::new(),
        };
        Ok(Change {
            plan: Plan { effect, actions, outputs, warnings, ..Plan::default() },
            order,
            kept,
        })
    }

    fn settings(&self) -> Result<Vec<Difference>, String> {
        let name = quoted(&self.wanted.service);
        let Some((service, _)) = self.live else {
            return Ok(self.wanted.settings.as_ref().map(all_new).unwrap_or_default());
        };
        let controller = text(&service.settings, "deploymentController/type");
        if !["", "ECS"].contains(&controller) {
            return Err(format!(
                "The service {name} has the deployment controller {controller}, and stackhook \
                 follows only deployments that ECS itself controls. Move it to the `ECS` controller."
            ));
        }
        let Some(settings) = &self.wanted.settings else { return Ok(Vec::new()) };
        let found = service_differences(settings, service, self.last);
        let is_fixed = |it: &&Difference| {
            FIXED_AT_CREATION.contains(&top_field(it)) && text(settings, &it.path) != UNKNOWN
        };
        match found.iter().find(is_fixed) {
            None => Ok(found),
            Some(Difference { path, .. }) => Err(format!(
                "ECS cannot change the `{path}` of the service {name}, which is {}. Keep it, or \
                 give the service another name to get a new one.",
                text(&service.settings, path)
            )),
        }
    }

    /// Auto scaling may own the count, so it is set only when it changes in Git.
    fn count(&self) -> Option<Difference> {
        let ((service, _), settings) = (self.live?, self.wanted.settings.as_ref()?);
        let before = service.desired_count.to_string();
        if text(settings, "desiredCount") == UNKNOWN {
            return Some(difference("desiredCount", Some(&before), Some(UNKNOWN)));
        }
        let count = self.next.count.filter(|_| !is_daemon(settings))?;
        (self.last?.count != Some(count) && count != service.desired_count)
            .then(|| difference("desiredCount", Some(&before), Some(&count.to_string())))
    }

    /// The reasons to replace the tasks although their revision stays.
    fn restarts(&self) -> Vec<Difference> {
        let rotated = self.last.map(|last| last.secrets.rotated(&self.next.secrets));
        let hidden = |path| Difference { path, before: Hidden, after: Hidden, replaces: false };
        let mut reasons: Vec<_> = rotated.into_iter().flatten().map(hidden).collect();
        if let Some(wreck) = self.wreck {
            reasons.push(difference("rolloutState", Some(&wreck.rollout_state), Some("COMPLETED")));
        }
        if self.mode == Mode::Redeploy {
            reasons.push(difference("forceNewDeployment", None, Some("true")));
        }
        reasons
    }

    /// The input of `RunTask`, which places the task as the service would.
    fn run(&self, container: &Value) -> Value {
        let live = self.live.map(|(service, _)| &service.settings);
        let settings = self.wanted.settings.as_ref().or(live).unwrap_or(&Value::Null);
        let keys = [
            "capacityProviderStrategy",
            "launchType",
            "networkConfiguration",
            "placementConstraints",
            "platformVersion",
        ];
        let placement = keys.into_iter().map(|key| (key, at(settings, key).clone()));
        let is_set =
            |value: &Value| !value.is_null() && value.as_array().is_none_or(|it| !it.is_empty());
        let overrides = serde_json::json!({ "containerOverrides": [container] });
        let own = [("volumeConfigurations", task_volumes(settings)), ("overrides", overrides)];
        placement.chain(own).filter(|(_, value)| is_set(value)).collect()
    }

    fn outputs(&self, kept: Option<&str>) -> Vec<Difference> {
        let changed = output::ALL.into_iter().filter_map(|key| {
            let before = self.last.and_then(|last| last.outputs.get(key)).map(String::as_str);
            let after = match key {
                output::REVISION => kept,
                output::SERVICE_ARN => self.live.map(|(service, _)| service.service_arn.as_str()),
                _ => self.next.outputs.get(key).map(String::as_str),
            };
            let after = after.unwrap_or(UNKNOWN);
            (before != Some(after)).then(|| difference(key, before, Some(after)))
        });
        changed.collect()
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        let moved = |last: &&Memo| short(&last.cluster) != short(&self.wanted.cluster);
        if let Some(last) = self.last.filter(moved).filter(|_| self.wanted.knows_cluster()) {
            warnings.push(format!(
                "The service in the cluster {} goes on running. Delete it once this one is live.",
                short(&last.cluster)
            ));
        }
        let Some((service, _)) = self.live else { return warnings };
        match (self.wreck, service.rollout()) {
            (Some(wreck), _) => warnings.push(format!(
                "The last deployment failed or is stuck ({}). The apply replaces it.",
                service.counts(wreck)
            )),
            (None, Some(_)) => {
                warnings.push("A deployment is under way. The apply waits for its end.".to_owned());
            }
            (None, None) if service.running_count < service.desired_count => {
                warnings.push(format!(
                    "Only {} of the service's {} tasks were running before this.",
                    service.running_count, service.desired_count
                ))
            }
            (None, None) => {}
        }
        warnings
    }
}

/// The service's EBS volumes, for a task that has no service to take tags from.
fn task_volumes(settings: &Value) -> Value {
    let mut volumes = items(settings, "volumeConfigurations").to_vec();
    let tagging = volumes
        .iter_mut()
        .filter_map(|it| it.pointer_mut("/managedEBSVolume/tagSpecifications")?.as_array_mut());
    for tags in tagging.flatten().filter_map(Value::as_object_mut) {
        tags.retain(|key, value| key != "propagateTags" || value != "SERVICE");
    }
    volumes.into()
}

fn action(verb: Verb, resource_type: &str, name: &str, differences: Vec<Difference>) -> Action {
    let security =
        differences.iter().any(|it| ABOUT_ACCESS.iter().any(|end| it.path.ends_with(end)));
    let (resource_type, name) = (resource_type.to_owned(), name.to_owned());
    Action { verb, resource_type, name, data: None, security, differences }
}

/// The plan to remove an instance. A service without a definition is someone else's, and stays.
pub(crate) fn removal(name: &str, is_ours: bool, live: Option<&Service>) -> Plan {
    match live {
        None => Plan::default(),
        Some(_) if is_ours => {
            let actions = vec![action(Verb::Delete, SERVICE_TYPE, name, Vec::new())];
            Plan { effect: Effect::Delete, actions, ..Plan::default() }
        }
        Some(_) => {
            let warning =
                format!("The service {name} stays, since it has no `service_definition`.");
            Plan { warnings: vec![warning], ..Plan::default() }
        }
    }
}
