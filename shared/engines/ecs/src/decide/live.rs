//! What ECS says of services, deployments, revisions and tasks.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use stackhook_domain::time::Timestamp;

use crate::json::{self, at, items, short, text};
use crate::model::shapes;

/// Settings that ECS describes on a deployment, and not on its service.
const ON_THE_DEPLOYMENT: [&str; 3] =
    ["serviceConnectConfiguration", "volumeConfigurations", "vpcLatticeConfigurations"];

/// Seconds since the epoch.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub(crate) struct Moment(f64);

impl Moment {
    pub(crate) fn timestamp(self) -> Timestamp {
        Timestamp((self.0 * 1000.0) as u64)
    }
}

/// A service that is not deleted.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Service {
    pub(crate) service_arn: String,
    pub(crate) status: String,
    pub(crate) task_definition: String,
    pub(crate) desired_count: u64,
    pub(crate) running_count: u64,
    pub(crate) deployments: Vec<Deployment>,
    /// Newest first.
    pub(crate) events: Vec<Event>,
    /// What a service definition could set.
    #[serde(skip)]
    pub(crate) settings: Value,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Deployment {
    pub(crate) id: String,
    pub(crate) status: String,
    pub(crate) task_definition: String,
    /// Empty behind a Classic Load Balancer.
    pub(crate) rollout_state: String,
    pub(crate) rollout_state_reason: String,
    pub(crate) desired_count: u64,
    pub(crate) running_count: u64,
    pub(crate) pending_count: u64,
    pub(crate) failed_tasks: u64,
    pub(crate) created_at: Moment,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Event {
    pub(crate) created_at: Moment,
    pub(crate) message: String,
}

impl Service {
    pub(crate) fn read(described: &Value) -> Result<Self, serde_json::Error> {
        let mut whole = described.clone();
        let mut deployments = items(described, "deployments").iter();
        if let Some(primary) = deployments.find(|it| text(it, "status") == "PRIMARY") {
            for key in ON_THE_DEPLOYMENT {
                json::set(&mut whole, key, at(primary, key).clone());
            }
        }
        let settings = shapes::settable(&whole, shapes::SERVICE);
        Ok(Self { settings, ..Self::deserialize(described)? })
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.status == "DRAINING"
    }

    pub(crate) fn primary(&self) -> Option<&Deployment> {
        self.deployments.iter().find(|deployment| deployment.status == "PRIMARY")
    }

    pub(crate) fn deployment(&self, id: &str) -> Option<&Deployment> {
        self.deployments.iter().find(|deployment| deployment.id == id)
    }

    /// The deployment that is under way.
    pub(crate) fn rollout(&self) -> Option<&Deployment> {
        self.primary().filter(|primary| match primary.rollout_state.as_str() {
            "" => self.deployments.len() > 1 || primary.running_count < primary.desired_count,
            state => state != "COMPLETED" && state != "FAILED",
        })
    }

    /// The deployment that failed, or that has got nowhere for longer than `patience`. Without a
    /// circuit breaker ECS would try it for ever, and the fix could never be deployed.
    pub(crate) fn wreck(&self, now: Timestamp, patience: Duration) -> Option<&Deployment> {
        let is_stuck = |it: &&Deployment| {
            let is_failing = it.failed_tasks > 0 || (it.running_count == 0 && it.desired_count > 0);
            is_failing && now.since(it.created_at.timestamp()) > patience
        };
        self.primary().filter(|it| it.has_failed()).or(self.rollout().filter(is_stuck))
    }

    /// The deployment that has to end before another starts.
    pub(crate) fn awaited(&self, now: Timestamp, patience: Duration) -> Option<&Deployment> {
        self.rollout().filter(|_| self.wreck(now, patience).is_none())
    }

    /// The tasks of `deployment`, and those that it replaces, in words.
    pub(crate) fn counts(&self, deployment: &Deployment) -> String {
        let Deployment { running_count, desired_count, .. } = deployment;
        let others = self.deployments.iter().filter(|other| other.id != deployment.id);
        let more = [
            (deployment.pending_count, "starting"),
            (deployment.failed_tasks, "failed"),
            (others.map(|other| other.running_count).sum(), "old"),
        ];
        let revision = short(&deployment.task_definition);
        let mut words = vec![format!("{running_count} of {desired_count} tasks run {revision}")];
        words.extend(more.iter().filter(|(n, _)| *n > 0).map(|(n, what)| format!("{n} {what}")));
        words.join(", ")
    }

    /// The events from `since` on, oldest first.
    pub(crate) fn events_since(&self, since: Timestamp) -> impl Iterator<Item = &str> {
        let events = self.events.iter().rev();
        events.filter(move |it| it.created_at.timestamp() >= since).map(|it| it.message.as_str())
    }
}

impl Deployment {
    pub(crate) fn has_failed(&self) -> bool {
        self.rollout_state == "FAILED"
    }
}

/// ECS's lasting record of a deployment, which outlives its entry in the service.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Record {
    pub(crate) service_deployment_arn: String,
    pub(crate) target_service_revision_arn: String,
    pub(crate) status: String,
    pub(crate) status_reason: String,
    pub(crate) created_at: Moment,
}

impl Record {
    pub(crate) fn is_going_forward(&self) -> bool {
        matches!(self.status.as_str(), "PENDING" | "IN_PROGRESS")
    }

    pub(crate) fn is_rolled_back(&self) -> bool {
        self.status.starts_with("ROLLBACK")
    }

    pub(crate) fn is_abandoned(&self) -> bool {
        self.is_rolled_back() || self.status.starts_with("STOP")
    }

    pub(crate) fn has_ended(&self) -> bool {
        ["SUCCESSFUL", "STOPPED", "FAILED"].iter().any(|end| self.status.ends_with(end))
    }
}

/// A registered task definition.
#[derive(Clone, Debug)]
pub(crate) struct Revision {
    pub(crate) arn: String,
    /// Whether new tasks can be started from it.
    pub(crate) is_active: bool,
    /// What a task definition could set.
    pub(crate) definition: Value,
}

impl Revision {
    /// From the answer to `DescribeTaskDefinition`.
    pub(crate) fn read(answer: &Value) -> Self {
        let described = at(answer, "taskDefinition");
        let mut definition = shapes::settable(described, shapes::TASK);
        json::set(&mut definition, "tags", items(answer, "tags"));
        let arn = text(described, "taskDefinitionArn").to_owned();
        Self { arn, is_active: text(described, "status") == "ACTIVE", definition }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Task {
    pub(crate) task_arn: String,
    pub(crate) task_definition_arn: String,
    pub(crate) last_status: String,
    pub(crate) stop_code: String,
    pub(crate) stopped_reason: String,
    pub(crate) created_at: Moment,
    pub(crate) containers: Vec<Container>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Container {
    pub(crate) name: String,
    pub(crate) exit_code: Option<i64>,
    pub(crate) reason: String,
    pub(crate) runtime_id: String,
}

impl Task {
    pub(crate) fn has_stopped(&self) -> bool {
        matches!(self.last_status.as_str(), "STOPPED" | "DELETED")
    }

    /// Whether `container` ran to its end. One that is stopped from outside may also exit with 0.
    pub(crate) fn has_succeeded(&self, container: &str) -> bool {
        self.stop_code == "EssentialContainerExited"
            && self.containers.iter().any(|it| it.name == container && it.exit_code == Some(0))
    }
}
