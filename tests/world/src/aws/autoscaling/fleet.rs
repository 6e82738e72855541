//! One group's instances and refreshes.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::aws::exchange::{Rejection, Reply};

/// How a group's refreshes behave.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RefreshRules {
    /// A refresh goes no further once it has replaced this many instances.
    pub hold_after: Option<usize>,
    /// An instance of this launch template version never becomes healthy.
    pub broken_version: Option<String>,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Launch {
    pub id: String,
    pub name: String,
    pub version: String,
}

impl Launch {
    fn describe(&self) -> Value {
        json!({ "LaunchTemplateId": self.id, "LaunchTemplateName": self.name, "Version": self.version })
    }
}

struct Instance {
    id: String,
    launch: Launch,
}

impl Instance {
    fn of(launch: &Launch) -> Self {
        Self { id: format!("i-0{:016x}", fastrand::u64(..)), launch: launch.clone() }
    }
}

struct Refresh {
    id: String,
    status: &'static str,
    reason: Option<String>,
    desired: Option<Launch>,
    rolls_back: bool,
    /// The ids of the instances that are still to be replaced.
    left: Vec<String>,
    total: usize,
}

impl Refresh {
    fn is_active(&self) -> bool {
        matches!(self.status, "Pending" | "InProgress" | "Cancelling" | "RollbackInProgress")
    }
}

#[derive(Default)]
pub(super) struct Fleet {
    pub name: String,
    pub arn: String,
    /// What the emulator last had. A refresh's own setting lasts until that changes.
    declared: Launch,
    launch: Launch,
    instances: Vec<Instance>,
    refreshes: Vec<Refresh>,
}

fn invalid(message: &str) -> Rejection {
    Rejection::new("ValidationError", message)
}

impl Fleet {
    pub(super) fn new(name: &str, arn: &str) -> Self {
        Self { name: name.to_owned(), arn: arn.to_owned(), ..Self::default() }
    }

    /// As on AWS, a new template does not replace the instances that run.
    pub(super) fn conform(&mut self, declared: Launch, capacity: usize) {
        if declared != self.declared {
            (self.launch, self.declared) = (declared.clone(), declared);
        }
        self.instances.resize_with(capacity, || Instance::of(&self.launch));
    }

    pub(super) fn ids(&self) -> Vec<String> {
        self.instances.iter().map(|instance| instance.id.clone()).collect()
    }

    pub(super) fn versions(&self) -> Vec<String> {
        self.instances.iter().map(|instance| instance.launch.version.clone()).collect()
    }

    pub(super) fn statuses(&self) -> Vec<String> {
        self.refreshes.iter().map(|refresh| refresh.status.to_owned()).collect()
    }

    pub(super) fn describe(&self) -> Value {
        let instance = |instance: &Instance| {
            json!({
                "InstanceId": instance.id,
                "LifecycleState": "InService",
                "HealthStatus": "Healthy",
                "ProtectedFromScaleIn": false,
                "LaunchTemplate": instance.launch.describe(),
            })
        };
        json!({
            "AutoScalingGroupName": self.name,
            "AutoScalingGroupARN": self.arn,
            "DesiredCapacity": self.instances.len(),
            "LaunchTemplate": self.launch.describe(),
            "Instances": self.instances.iter().map(instance).collect::<Vec<_>>(),
        })
    }

    pub(super) fn start(&mut self, input: &Value) -> Reply<Value> {
        if self.refreshes.iter().any(Refresh::is_active) {
            let message = "An Instance Refresh is already in progress and blocks this request.";
            return Err(Rejection::new("InstanceRefreshInProgress", message));
        }
        let desired = self.desired(&input["DesiredConfiguration"]["LaunchTemplate"])?;
        let is_set = |flag: &str| input["Preferences"][flag] == "true";
        if is_set("AutoRollback") && !self.is_reversible(desired.as_ref()) {
            return Err(invalid(
                "AutoRollback needs a desired configuration and a numbered version.",
            ));
        }
        let goal = desired.as_ref().unwrap_or(&self.launch);
        let due = self.instances.iter().filter(|it| !is_set("SkipMatching") || it.launch != *goal);
        let left: Vec<_> = due.map(|instance| instance.id.clone()).collect();
        let id = format!("{:032x}", fastrand::u128(..));
        self.refreshes.push(Refresh {
            id: id.clone(),
            status: "Pending",
            reason: None,
            desired,
            rolls_back: is_set("AutoRollback"),
            total: left.len(),
            left,
        });
        Ok(json!({ "InstanceRefreshId": id }))
    }

    /// Only the group's own launch template is known here.
    fn desired(&self, template: &Value) -> Reply<Option<Launch>> {
        let version = template["Version"].as_str().unwrap_or("$Default").to_owned();
        let Launch { id, name, .. } = &self.launch;
        match (template["LaunchTemplateId"].as_str(), template["LaunchTemplateName"].as_str()) {
            (None, None) => Ok(None),
            (Some(given), None) if given == id => {
                Ok(Some(Launch { version, ..self.launch.clone() }))
            }
            (None, Some(given)) if given == name => {
                Ok(Some(Launch { version, ..self.launch.clone() }))
            }
            (Some(_), Some(_)) => {
                Err(invalid("Give a launch template's id or its name, not both."))
            }
            _ => Err(invalid("The specified launch template does not exist.")),
        }
    }

    fn is_reversible(&self, desired: Option<&Launch>) -> bool {
        desired.is_some() && !self.launch.version.starts_with('$')
    }

    fn advancing(&mut self) -> Reply<&mut Refresh> {
        let latest = self.refreshes.last_mut();
        latest.filter(|refresh| matches!(refresh.status, "Pending" | "InProgress")).ok_or_else(
            || {
                Rejection::new(
                    "ActiveInstanceRefreshNotFound",
                    "No in progress Instance Refresh found.",
                )
            },
        )
    }

    pub(super) fn cancel(&mut self) -> Reply<Value> {
        let refresh = self.advancing()?;
        refresh.status = "Cancelling";
        Ok(json!({ "InstanceRefreshId": refresh.id }))
    }

    pub(super) fn roll_back(&mut self) -> Reply<Value> {
        let desired = self.advancing()?.desired.clone();
        if !self.is_reversible(desired.as_ref()) {
            return Err(Rejection::new("IrreversibleInstanceRefresh", "It cannot be rolled back."));
        }
        let refresh = self.advancing()?;
        refresh.status = "RollbackInProgress";
        Ok(json!({ "InstanceRefreshId": refresh.id }))
    }

    pub(super) fn advance_and_list(&mut self, rules: &RefreshRules) -> Value {
        self.advance(rules);
        let describe = |refresh: &Refresh| {
            let desired = refresh.desired.as_ref();
            json!({
                "InstanceRefreshId": refresh.id,
                "AutoScalingGroupName": self.name,
                "Status": refresh.status,
                "StatusReason": refresh.reason,
                "PercentageComplete": 100 - 100 * refresh.left.len() / refresh.total.max(1),
                "InstancesToUpdate": refresh.left.len(),
                "Preferences": { "AutoRollback": refresh.rolls_back },
                "DesiredConfiguration": desired.map(|it| json!({ "LaunchTemplate": it.describe() })),
            })
        };
        json!({ "InstanceRefreshes": self.refreshes.iter().rev().map(describe).collect::<Vec<_>>() })
    }

    fn advance(&mut self, rules: &RefreshRules) {
        let Some(refresh) = self.refreshes.last_mut() else { return };
        let goal = refresh.desired.clone().unwrap_or_else(|| self.launch.clone());
        match refresh.status {
            "Pending" => refresh.status = "InProgress",
            "Cancelling" => refresh.status = "Cancelled",
            "RollbackInProgress" => {
                match self.instances.iter_mut().find(|it| it.launch != self.launch) {
                    Some(instance) => *instance = Instance::of(&self.launch),
                    None => refresh.status = "RollbackSuccessful",
                }
            }
            "InProgress" if rules.hold_after == Some(refresh.total - refresh.left.len()) => {}
            "InProgress" => {
                let Some(old) = refresh.left.pop() else {
                    (refresh.status, self.launch) = ("Successful", goal);
                    return;
                };
                let new = Instance::of(&goal);
                if rules.broken_version.as_ref() == Some(&goal.version) {
                    refresh.reason = Some(format!("Instance {} failed its health checks.", new.id));
                    refresh.status =
                        if refresh.rolls_back { "RollbackInProgress" } else { "Failed" };
                }
                if let Some(instance) = self.instances.iter_mut().find(|it| it.id == old) {
                    *instance = new;
                }
            }
            _ => {}
        }
    }
}
