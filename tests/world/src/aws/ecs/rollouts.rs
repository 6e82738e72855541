//! One service: how its deployments go forward, fail and roll back.

use serde_json::{Value, json};

use super::tasks::{Fate, Tasks};
use super::{RolloutRules, fill, now, pick, short, text};

/// How many tasks must fail before the circuit breaker trips, for a small service.
const THRESHOLD: u64 = 3;

/// What a deployment fixes, and a rollback restores. A change to any of it starts a deployment.
pub(super) const REVISED: [&str; 9] = [
    "capacityProviderStrategy",
    "loadBalancers",
    "networkConfiguration",
    "platformVersion",
    "serviceConnectConfiguration",
    "serviceRegistries",
    "taskDefinition",
    "volumeConfigurations",
    "vpcLatticeConfigurations",
];

/// What ECS describes on a deployment alone.
const ON_THE_DEPLOYMENT: [&str; 3] =
    ["serviceConnectConfiguration", "volumeConfigurations", "vpcLatticeConfigurations"];

pub(super) struct Service {
    /// How its region's ARNs start.
    pub arns: String,
    pub cluster: String,
    pub name: String,
    pub token: Value,
    pub status: &'static str,
    pub settings: Value,
    /// The primary one first.
    pub deployments: Vec<Deployment>,
    /// Oldest first.
    pub records: Vec<Record>,
    pub events: Vec<Value>,
    /// What the next reads show in its place.
    pub stale: Vec<Value>,
}

pub(super) struct Deployment {
    number: u64,
    revised: Value,
    definition: Value,
    state: &'static str,
    reason: String,
    running: u64,
    pending: u64,
    failed: u64,
    created: f64,
}

pub(super) struct Record {
    pub number: u64,
    pub task_definition: Value,
    pub status: &'static str,
    pub reason: String,
    pub created: f64,
}

impl Service {
    pub(super) fn arn(&self, kind: &str) -> String {
        format!("{}:{kind}/{}/{}", self.arns, self.cluster, self.name)
    }

    fn desired(&self) -> u64 {
        if self.status == "ACTIVE" {
            self.settings["desiredCount"].as_u64().unwrap_or(1)
        } else {
            0
        }
    }

    fn event(&mut self, what: &str) {
        let message = format!("(service {}) {what}", self.name);
        self.events.insert(
            0,
            json!({ "id": self.events.len().to_string(), "createdAt": now(), "message": message }),
        );
        self.events.truncate(100);
    }

    /// Ends the record that is open, if its status is `from`.
    fn conclude(&mut self, from: &str, to: &'static str, reason: &str) {
        for record in self.records.iter_mut().filter(|record| record.status == from) {
            record.status = to;
            if !reason.is_empty() {
                record.reason = reason.to_owned();
            }
        }
    }

    /// Starts a deployment of the present settings.
    pub(super) fn deploy(&mut self, definition: &Value) {
        self.conclude("IN_PROGRESS", "STOPPED", "Replaced by a new service deployment.");
        self.conclude("ROLLBACK_IN_PROGRESS", "ROLLBACK_FAILED", "");
        let (number, created) = (fastrand::u64(..), now());
        let task_definition = definition["taskDefinitionArn"].clone();
        self.records.push(Record {
            number,
            task_definition,
            status: "IN_PROGRESS",
            reason: String::new(),
            created,
        });
        let deployment = Deployment {
            number,
            revised: pick(&self.settings, &REVISED),
            definition: definition.clone(),
            state: "IN_PROGRESS",
            reason: format!("ECS deployment ecs-svc/{number} in progress."),
            running: 0,
            pending: 0,
            failed: 0,
            created,
        };
        self.deployments.insert(0, deployment);
    }

    /// Makes the last completed deployment the primary one again. False if there is none.
    pub(super) fn roll_back(&mut self, reason: &str) -> bool {
        let Some(index) = self.deployments.iter().position(|it| it.state == "COMPLETED") else {
            return false;
        };
        let mut old = self.deployments.remove(index);
        old.state = "IN_PROGRESS";
        old.reason = format!("Rolling back to deployment ecs-svc/{}.", old.number);
        // Its tasks are checked anew, so that going back takes time too.
        old.running = old.running.saturating_sub(1);
        if let Some(settings) = self.settings.as_object_mut() {
            settings.retain(|key, _| !REVISED.contains(&key.as_str()));
        }
        fill(&mut self.settings, &old.revised);
        self.event(&format!("rolling back to deployment ecs-svc/{}.", old.number));
        self.conclude("IN_PROGRESS", "ROLLBACK_IN_PROGRESS", reason);
        self.deployments.insert(0, old);
        true
    }

    /// One step of time.
    pub(super) fn tick(&mut self, tasks: &mut Tasks, rules: RolloutRules) {
        if self.status != "ACTIVE" {
            self.deployments.retain(|deployment| deployment.running > 0);
            self.deployments.iter_mut().for_each(|deployment| deployment.running = 0);
            self.status = if self.deployments.is_empty() { "INACTIVE" } else { "DRAINING" };
            self.conclude("IN_PROGRESS", "STOPPED", "The service was deleted.");
            return;
        }
        let desired = self.desired();
        let primary = &mut self.deployments[0];
        match (primary.state, Fate::of_task(&primary.definition)) {
            ("FAILED", _) => {}
            ("COMPLETED", _) => primary.running = desired.min(primary.running + 1),
            _ if rules.hold && primary.running > 0 => {}
            _ if primary.running >= desired => self.complete(),
            (_, Fate::Hangs) if primary.pending == 0 => {
                primary.pending = desired;
                self.event("was unable to place a task because no container instance met all of its requirements.");
            }
            (_, Fate::Hangs) => {}
            (_, Fate::Runs) => {
                primary.running += 1;
                primary.pending = desired - primary.running;
                self.event("has started 1 tasks.");
            }
            (_, Fate::Crashes | Fate::IsMissing) => self.lose_task(tasks),
        }
    }

    fn complete(&mut self) {
        self.deployments.truncate(1);
        let primary = &mut self.deployments[0];
        (primary.state, primary.pending) = ("COMPLETED", 0);
        primary.reason = format!("ECS deployment ecs-svc/{} completed.", primary.number);
        self.conclude("IN_PROGRESS", "SUCCESSFUL", "");
        self.conclude("ROLLBACK_IN_PROGRESS", "ROLLBACK_SUCCESSFUL", "");
        self.event("has reached a steady state.");
    }

    /// Without a circuit breaker this goes on for ever.
    fn lose_task(&mut self, tasks: &mut Tasks) {
        let breaker = self.settings["deploymentConfiguration"]["deploymentCircuitBreaker"].clone();
        let primary = &mut self.deployments[0];
        primary.failed += 1;
        if primary.failed <= THRESHOLD {
            let (group, starter) =
                (format!("service:{}", self.name), format!("ecs-svc/{}", primary.number));
            let request = json!({ "cluster": self.cluster, "group": group, "startedBy": starter });
            tasks.lose(&self.arns, &primary.definition, &request);
        }
        if breaker["enable"] == true && primary.failed >= THRESHOLD {
            let reason = "ECS deployment circuit breaker: tasks failed to start.";
            (primary.state, primary.reason) = ("FAILED", reason.to_owned());
            self.event("deployment failed: tasks failed to start.");
            if breaker["rollback"] != true || !self.roll_back(reason) {
                self.conclude("IN_PROGRESS", "STOPPED", reason);
            }
        }
    }

    pub(super) fn describe(&self, rules: RolloutRules) -> Value {
        let deployments = self.deployments.iter().enumerate().map(|(index, it)| {
            let mut described = json!({
                "id": format!("ecs-svc/{}", it.number),
                "status": if index == 0 { "PRIMARY" } else { "ACTIVE" },
                "desiredCount": if index == 0 { self.desired() } else { it.running },
                "runningCount": it.running,
                "pendingCount": it.pending,
                "failedTasks": it.failed,
                "createdAt": it.created,
            });
            fill(&mut described, &pick(&it.revised, &["taskDefinition", "networkConfiguration"]));
            fill(&mut described, &pick(&it.revised, &ON_THE_DEPLOYMENT));
            if !rules.classic {
                fill(
                    &mut described,
                    &json!({ "rolloutState": it.state, "rolloutStateReason": it.reason }),
                );
            }
            described
        });
        let mut described = json!({
            "serviceArn": self.arn("service"),
            "serviceName": self.name,
            "clusterArn": format!("{}:cluster/{}", self.arns, self.cluster),
            "status": self.status,
            "desiredCount": self.desired(),
            "runningCount": self.deployments.iter().map(|it| it.running).sum::<u64>(),
            "pendingCount": self.deployments.iter().map(|it| it.pending).sum::<u64>(),
            "roleArn": "arn:aws:iam::000000000000:role/aws-service-role/ecs.amazonaws.com/AWSServiceRoleForECS",
            "deployments": deployments.collect::<Vec<_>>(),
            "events": self.events,
        });
        fill(&mut described, &self.settings);
        if let Some(members) = described.as_object_mut() {
            members
                .retain(|key, _| !ON_THE_DEPLOYMENT.contains(&key.as_str()) && key != "monitoring");
        }
        described
    }

    /// The record that an ARN of a deployment or of a service revision names.
    pub(super) fn record(&self, arn: &Value) -> Option<&Record> {
        self.records.iter().find(|record| record.number.to_string() == short(text(arn)))
    }
}
