//! How an Auto Scaling group differs from the version that it should run, and how it gets there.

use aws_sdk_autoscaling::types::{
    AlarmSpecification, AutoScalingGroup, DesiredConfiguration, Instance, InstanceRefresh,
    InstanceRefreshStatus as Status, LaunchTemplateSpecification as Launch, MixedInstancesPolicy,
    RefreshPreferences,
};
use stackhook_domain::drift::{Drift, Property};
use stackhook_domain::plan::{Effect, Plan, Value, Verb};
use stackhook_domain::problem::listed;

use super::{FROM_SOURCES, UNCERTAIN, action, closing, difference, gap, instances, modified, text};
use crate::model::spec::{Refresh, TEMPLATE_VERSION, is_numbered};

pub(crate) const GROUP_TYPE: &str = "AWS::AutoScaling::AutoScalingGroup";
const NAME: &str = "Group";

pub(crate) type Wanted = Refresh<String>;

/// The launch template of a group or of a desired configuration.
fn launched<'a>(
    plain: Option<&'a Launch>,
    mixed: Option<&'a MixedInstancesPolicy>,
) -> Option<&'a Launch> {
    plain.or_else(|| mixed?.launch_template()?.launch_template_specification())
}

fn launch_of(group: &AutoScalingGroup) -> Option<&Launch> {
    launched(group.launch_template(), group.mixed_instances_policy())
}

fn version_of(launch: Option<&Launch>) -> Value {
    launch.and_then(Launch::version).map_or(Value::Absent, text)
}

/// The version that `group` launches.
pub(crate) fn live_version(group: &AutoScalingGroup) -> Value {
    version_of(launch_of(group))
}

impl Wanted {
    fn is_template(&self, launch: &Launch) -> bool {
        [launch.launch_template_id(), launch.launch_template_name()].contains(&Some(&self.template))
    }

    fn is(&self, launch: Option<&Launch>) -> bool {
        launch.is_some_and(|it| self.is_template(it) && it.version() == Some(&self.version))
    }

    /// Whether `refresh` rolls to this version.
    pub(crate) fn is_aim_of(&self, refresh: &InstanceRefresh) -> bool {
        let desired = refresh.desired_configuration();
        self.is(desired.and_then(|it| launched(it.launch_template(), it.mixed_instances_policy())))
    }

    /// The instances that a refresh is to look after.
    fn concerns<'a>(&self, group: &'a AutoScalingGroup) -> Vec<&'a Instance> {
        let ignores = |choice: &Option<String>| choice.as_deref() == Some("Ignore");
        let template = group.mixed_instances_policy().and_then(|it| it.launch_template());
        let overrides = template.map(|it| it.overrides()).unwrap_or_default().iter();
        let others = overrides.filter_map(|it| it.launch_template_specification());
        let others: Vec<_> = others
            .filter(|it| !self.is_template(it))
            .filter_map(Launch::launch_template_id)
            .collect();
        let counts = |instance: &&Instance| {
            let state = instance.lifecycle_state().map_or("", |state| state.as_str());
            let template = instance.launch_template().and_then(Launch::launch_template_id);
            !(state.contains("Terminat")
                || state.starts_with("Detach")
                || (state.contains("Standby") && ignores(&self.pace.standby))
                || (instance.protected_from_scale_in() == Some(true)
                    && ignores(&self.pace.protected))
                || template.is_some_and(|id| others.contains(&id)))
        };
        group.instances().iter().filter(counts).collect()
    }

    fn outdated<'a>(&self, group: &'a AutoScalingGroup) -> Vec<&'a Instance> {
        self.concerns(group).into_iter().filter(|it| !self.is(it.launch_template())).collect()
    }

    pub(crate) fn drift(&self, group: &AutoScalingGroup) -> Drift {
        modified(NAME, GROUP_TYPE, self.gaps(group))
    }

    /// What keeps the group from being as wanted.
    fn gaps(&self, group: &AutoScalingGroup) -> Vec<Property> {
        let (mut gaps, launch) = (Vec::new(), launch_of(group));
        if !launch.is_some_and(|launch| self.is_template(launch)) {
            let name = launch.and_then(|it| it.launch_template_id().or(it.launch_template_name()));
            gaps.push(gap(
                "LaunchTemplate",
                text(&self.template),
                name.map_or(Value::Absent, text),
            ));
        }
        if version_of(launch) != text(&self.version) {
            gaps.push(gap(TEMPLATE_VERSION, text(&self.version), version_of(launch)));
        }
        if let count @ 1.. = self.outdated(group).len() {
            gaps.push(gap("OutdatedInstances", text("0"), text(count.to_string())));
        }
        gaps
    }

    /// Why a rollback could not bring back what runs now. It goes to the group's own settings.
    fn no_way_back(&self, group: &AutoScalingGroup) -> Option<String> {
        let version = launch_of(group)?.version().unwrap_or("$Default");
        (self.is(launch_of(group)) || !is_numbered(version)).then(|| {
            format!("A failed refresh cannot be rolled back: the group itself is set to version {version}.")
        })
    }

    /// `group` is `None` if it is still to be made.
    pub(crate) fn plan(
        &self,
        group: Option<&AutoScalingGroup>,
        is_uncertain: bool,
        redeploys: bool,
    ) -> Plan {
        let after = if is_uncertain { Value::Unknown } else { text(&self.version) };
        let output = difference(TEMPLATE_VERSION, version_of(group.and_then(launch_of)), after);
        let Some(group) = group else {
            return Plan {
                effect: Effect::Create,
                actions: vec![action(Verb::MayReplace, "AWS::EC2::Instance", "Instances", vec![])],
                outputs: vec![output],
                warnings: vec![FROM_SOURCES.to_owned()],
                ..Plan::default()
            };
        };
        let mut differences: Vec<_> = self.gaps(group).into_iter().map(closing).collect();
        if is_uncertain {
            differences = vec![output.clone()];
        } else if differences.is_empty() && !redeploys {
            return Plan::default();
        }
        let all = self.concerns(group).len();
        let replaced = if redeploys { all } else { self.outdated(group).len() };
        let mut plan = Plan { effect: Effect::Update, ..Plan::default() };
        plan.actions.push(action(Verb::Update, GROUP_TYPE, NAME, differences));
        if is_uncertain || replaced > 0 {
            let verb = if is_uncertain { Verb::MayReplace } else { Verb::Replace };
            let count =
                if is_uncertain { Value::Unknown } else { text(format!("{replaced} of {all}")) };
            let count = difference("Count", Value::Absent, count);
            plan.actions.push(action(verb, "AWS::EC2::Instance", "Instances", vec![count]));
        }
        plan.outputs.extend(Some(output).filter(|it| it.before != it.after));
        plan.warnings.extend(match is_uncertain {
            true => Some(UNCERTAIN.to_owned()),
            false => self.no_way_back(group).filter(|_| self.pace.rollback && !redeploys),
        });
        plan
    }

    /// The group's own settings with the wanted version, so that a mix of instance types stays.
    pub(crate) fn configuration(&self, group: &AutoScalingGroup) -> DesiredConfiguration {
        let launch = Launch::builder().version(&self.version);
        let is_id = |rest: &str| rest.len() >= 8 && rest.chars().all(|c| c.is_ascii_hexdigit());
        let launch = match self.template.strip_prefix("lt-").is_some_and(is_id) {
            true => launch.launch_template_id(&self.template).build(),
            false => launch.launch_template_name(&self.template).build(),
        };
        let Some(mut mixed) = group.mixed_instances_policy().cloned() else {
            return DesiredConfiguration::builder().launch_template(launch).build();
        };
        if let Some(template) = &mut mixed.launch_template {
            template.launch_template_specification = Some(launch.clone());
            let overrides = template.overrides.iter_mut().flatten();
            for own in overrides.filter_map(|it| it.launch_template_specification.as_mut()) {
                if self.is_template(own) {
                    *own = launch.clone();
                } else if own.launch_template_id.is_some() {
                    // AWS tells both id and name, and takes only one.
                    own.launch_template_name = None;
                }
            }
        }
        DesiredConfiguration::builder().mixed_instances_policy(mixed).build()
    }

    pub(crate) fn preferences(
        &self,
        group: &AutoScalingGroup,
        redeploys: bool,
    ) -> RefreshPreferences {
        let pace = &self.pace;
        let alarms = Some(self.alarms.clone()).filter(|alarms| !alarms.is_empty());
        RefreshPreferences::builder()
            .skip_matching(!redeploys)
            .auto_rollback(pace.rollback && self.no_way_back(group).is_none())
            .set_min_healthy_percentage(pace.min_healthy)
            .set_max_healthy_percentage(pace.max_healthy)
            .set_instance_warmup(pace.warmup)
            .set_checkpoint_percentages(Some(pace.checkpoints.clone()).filter(|it| !it.is_empty()))
            .set_checkpoint_delay(pace.checkpoint_delay)
            .set_bake_time(pace.bake)
            .set_scale_in_protected_instances(pace.protected.as_deref().map(Into::into))
            .set_standby_instances(pace.standby.as_deref().map(Into::into))
            .set_alarm_specification(
                alarms.map(|alarms| AlarmSpecification::builder().set_alarms(Some(alarms)).build()),
            )
            .build()
    }

    /// What the reader should know of the group after a refresh that succeeded.
    pub(crate) fn warning(&self, group: &AutoScalingGroup) -> Option<String> {
        let outdated = self.outdated(group);
        let names = listed(outdated.iter().filter_map(|instance| instance.instance_id()));
        (!outdated.is_empty()).then(|| {
            format!(
                "The refresh succeeded, but these do not run version {}: {names}.",
                self.version
            )
        })
    }
}

pub(crate) fn has_ended(refresh: &InstanceRefresh) -> bool {
    use Status::{Cancelled, Failed, RollbackFailed, RollbackSuccessful, Successful};
    matches!(
        refresh.status(),
        Some(Successful | Failed | Cancelled | RollbackSuccessful | RollbackFailed)
    )
}

/// How far it is.
pub(crate) fn progress(refresh: &InstanceRefresh) -> String {
    let done = refresh.percentage_complete().unwrap_or_default();
    match (refresh.status(), refresh.instances_to_update()) {
        (Some(Status::RollbackInProgress), _) => "the refresh is being rolled back".to_owned(),
        (Some(Status::Cancelling), _) => "the refresh is being cancelled".to_owned(),
        (Some(Status::Baking), _) => "all instances are replaced; baking".to_owned(),
        (_, Some(left)) => format!("refresh {done}% done, {} to go", instances(left)),
        (_, None) => "the refresh is starting".to_owned(),
    }
}

/// Why a refresh did not succeed, and what became of the group.
pub(crate) fn cause(refresh: &InstanceRefresh) -> String {
    const MIXED: &str = "Instances that were replaced stay so, and the group may run two versions.";
    let (what, aftermath) = match refresh.status() {
        Some(Status::RollbackSuccessful) => {
            ("was rolled back", "The group runs what it ran before.")
        }
        Some(Status::RollbackFailed) => ("failed, and so did its rollback", "Check the group now."),
        Some(Status::Cancelled) => ("was cancelled", MIXED),
        _ => ("failed", MIXED),
    };
    let first =
        format!("Instance refresh {} {what}.", refresh.instance_refresh_id().unwrap_or_default());
    let trigger = refresh.rollback_details().and_then(|details| details.rollback_reason());
    let mut lines: Vec<_> = [Some(&*first), trigger, refresh.status_reason(), Some(aftermath)]
        .into_iter()
        .flatten()
        .collect();
    lines.dedup();
    lines.join("\n")
}
