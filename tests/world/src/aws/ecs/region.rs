//! ECS in one account and region: each action, by its name.

use serde_json::{Value, json};

use super::definitions::Definitions;
use super::rollouts::Service;
use super::services::merged;
use super::tasks::Tasks;
use super::{RolloutRules, invalid, items, pick, short, text};
use crate::aws::exchange::{Rejection, Reply};

pub(super) const SERVED: [&str; 18] = [
    "CreateService",
    "DeleteService",
    "DeregisterTaskDefinition",
    "DescribeServiceRevisions",
    "DescribeServices",
    "DescribeTaskDefinition",
    "DescribeTasks",
    "ListServiceDeployments",
    "ListServices",
    "ListTaskDefinitions",
    "ListTasks",
    "RegisterTaskDefinition",
    "RunTask",
    "StopServiceDeployment",
    "StopTask",
    "TagResource",
    "UntagResource",
    "UpdateService",
];

pub(super) struct Region {
    /// How its ARNs start.
    arns: String,
    definitions: Definitions,
    services: Vec<Service>,
    pub(super) tasks: Tasks,
}

fn cluster(input: &Value) -> &str {
    short(input["cluster"].as_str().unwrap_or("default"))
}

impl Region {
    pub(super) fn new(account: &str, region: &str) -> Self {
        let arns = format!("arn:aws:ecs:{region}:{account}");
        Self {
            arns,
            definitions: Definitions::default(),
            services: Vec::new(),
            tasks: Tasks::default(),
        }
    }

    fn position(&self, cluster: &str, name: &str) -> Option<usize> {
        self.services.iter().position(|it| it.cluster == short(cluster) && it.name == short(name))
    }

    pub(super) fn knows(&self, cluster: &str, name: &str) -> bool {
        self.position(cluster, name).is_some()
    }

    /// The service that `input` names under `service`.
    fn named(&self, input: &Value) -> Reply<usize> {
        let found = self.position(cluster(input), text(&input["service"]));
        found.ok_or_else(|| Rejection::new("ServiceNotFoundException", "Service not found."))
    }

    pub(super) fn serve(
        &mut self,
        action: &str,
        input: &Value,
        rules: RolloutRules,
    ) -> Reply<Value> {
        let changed = match action {
            "RegisterTaskDefinition" => return self.definitions.register(&self.arns, input),
            "DescribeTaskDefinition" => return self.definitions.describe(input),
            "DeregisterTaskDefinition" => return self.definitions.deregister(input),
            "ListTaskDefinitions" => return Ok(self.definitions.list(input)),
            "RunTask" => {
                let definition = self.definitions.active(&input["taskDefinition"])?;
                return self.tasks.run(&self.arns, definition, input);
            }
            "DescribeTasks" => return Ok(self.tasks.describe(input)),
            "ListTasks" => return self.tasks.list(input),
            "StopTask" => return self.tasks.stop(input),
            "DescribeServices" => return Ok(self.describe(input, rules)),
            "ListServices" => return Ok(self.list(input)),
            "ListServiceDeployments" => return self.records(input, rules),
            "DescribeServiceRevisions" => return Ok(self.revisions(input)),
            "StopServiceDeployment" => return self.stop(input),
            "TagResource" | "UntagResource" => return self.retag(input),
            "CreateService" => self.create(input)?,
            "UpdateService" => self.update(input, rules)?,
            "DeleteService" => self.delete(input)?,
            _ => return Err(Rejection::new("UnknownOperationException", action)),
        };
        Ok(json!({ "service": self.services[changed].describe(rules) }))
    }

    fn create(&mut self, input: &Value) -> Reply<usize> {
        let name = text(&input["serviceName"]);
        let definition = self.definitions.active(&input["taskDefinition"])?;
        if input["desiredCount"].is_null() && input["schedulingStrategy"] != "DAEMON" {
            return Err(invalid("DesiredCount is missing."));
        }
        let settings = merged(&json!({}), input, definition)?;
        if let Some(index) = self.position(cluster(input), name) {
            let Service { status, token, .. } = &self.services[index];
            match *status {
                "INACTIVE" => _ = self.services.remove(index),
                "DRAINING" => {
                    return Err(invalid("Unable to Start a service that is still Draining."));
                }
                _ if !token.is_null() && *token == input["clientToken"] => return Ok(index),
                _ => return Err(invalid("Creation of service was not idempotent.")),
            }
        }
        let mut service = Service {
            arns: self.arns.clone(),
            cluster: cluster(input).to_owned(),
            name: name.to_owned(),
            token: input["clientToken"].clone(),
            status: "ACTIVE",
            settings,
            deployments: Vec::new(),
            records: Vec::new(),
            events: Vec::new(),
            stale: Vec::new(),
        };
        service.deploy(definition);
        self.services.push(service);
        Ok(self.services.len() - 1)
    }

    /// Adds a service of the emulator's, at rest.
    pub(super) fn import(
        &mut self,
        cluster: &str,
        described: &Value,
        definition: Value,
    ) -> Reply<()> {
        let keys =
            ["family", "containerDefinitions", "cpu", "memory", "networkMode", "executionRoleArn"];
        let filled = |value: &Value, keys: &[&str]| {
            let mut picked = pick(value, keys);
            picked
                .as_object_mut()
                .into_iter()
                .for_each(|it| it.retain(|_, v| *v != "" && *v != json!({})));
            picked
        };
        let registered = self.definitions.register(&self.arns, &filled(&definition, &keys))?;
        let mut input = filled(
            described,
            &["serviceName", "desiredCount", "launchType", "networkConfiguration"],
        );
        input["cluster"] = cluster.into();
        input["taskDefinition"] = registered["taskDefinition"]["taskDefinitionArn"].clone();
        let index = self.create(&input)?;
        for _ in 0..=input["desiredCount"].as_u64().unwrap_or_default() {
            self.services[index].tick(&mut self.tasks, RolloutRules::default());
        }
        Ok(())
    }

    fn update(&mut self, input: &Value, rules: RolloutRules) -> Reply<usize> {
        let index = self.named(input)?;
        let service = &mut self.services[index];
        let definition = match input.get("taskDefinition") {
            Some(name) => self.definitions.active(name)?.clone(),
            None => self.definitions.describe(&pick(&service.settings, &["taskDefinition"]))?["taskDefinition"].take(),
        };
        let before = service.describe(rules);
        service.update(input, &definition)?;
        service.stale = vec![before; rules.stale_reads as usize];
        Ok(index)
    }

    fn delete(&mut self, input: &Value) -> Reply<usize> {
        let index = self.named(input)?;
        let service = &mut self.services[index];
        service.require_active()?;
        if input["force"] != true && service.settings["desiredCount"] != 0 {
            return Err(invalid("The service cannot be stopped while it is scaled above 0."));
        }
        service.status = "DRAINING";
        Ok(index)
    }

    fn describe(&mut self, input: &Value, rules: RolloutRules) -> Value {
        let (mut services, mut failures) = (Vec::new(), Vec::new());
        for name in items(&input["services"]) {
            let Some(index) = self.position(cluster(input), text(name)) else {
                failures.push(json!({ "arn": name, "reason": "MISSING" }));
                continue;
            };
            let service = &mut self.services[index];
            let mut described = service.stale.pop().unwrap_or_else(|| {
                service.tick(&mut self.tasks, rules);
                service.describe(rules)
            });
            if items(&input["include"]).is_empty() {
                described.as_object_mut().and_then(|members| members.remove("tags"));
            }
            services.push(described);
        }
        json!({ "services": services, "failures": failures })
    }

    fn list(&self, input: &Value) -> Value {
        let listed = self
            .services
            .iter()
            .filter(|it| it.cluster == cluster(input) && it.status != "INACTIVE");
        json!({ "serviceArns": listed.map(|it| it.arn("service")).collect::<Vec<_>>() })
    }

    fn records(&self, input: &Value, rules: RolloutRules) -> Reply<Value> {
        let service = &self.services[self.named(input)?];
        let after = input["createdAt"]["after"].as_f64().unwrap_or_default();
        let records =
            service.records.iter().rev().filter(|it| it.created >= after && !rules.classic);
        let briefs = records.map(|it| {
            json!({
                "serviceDeploymentArn": format!("{}/{}", service.arn("service-deployment"), it.number),
                "targetServiceRevisionArn": format!("{}/{}", service.arn("service-revision"), it.number),
                "createdAt": it.created,
                "status": it.status,
                "statusReason": it.reason,
            })
        });
        Ok(json!({ "serviceDeployments": briefs.collect::<Vec<_>>() }))
    }

    fn revisions(&self, input: &Value) -> Value {
        let revisions = items(&input["serviceRevisionArns"]).iter().filter_map(|arn| {
            let record = self.services.iter().find_map(|service| service.record(arn))?;
            Some(json!({ "serviceRevisionArn": arn, "taskDefinition": record.task_definition }))
        });
        json!({ "serviceRevisions": revisions.collect::<Vec<_>>(), "failures": [] })
    }

    fn stop(&mut self, input: &Value) -> Reply<Value> {
        let arn = &input["serviceDeploymentArn"];
        let is_going =
            |it: &&mut Service| it.record(arn).is_some_and(|it| it.status == "IN_PROGRESS");
        let Some(service) = self.services.iter_mut().find(is_going) else {
            return Err(Rejection::new(
                "ConflictException",
                "The service deployment is not in progress.",
            ));
        };
        if input["stopType"] != "ROLLBACK"
            || !service.roll_back("Service deployment rolled back by user.")
        {
            return Err(invalid("There is no service revision to roll back to."));
        }
        Ok(json!({ "serviceDeploymentArn": arn }))
    }

    fn retag(&mut self, input: &Value) -> Reply<Value> {
        let service = self.services.iter_mut().find(|it| input["resourceArn"] == it.arn("service"));
        service.ok_or_else(|| invalid("The stand-in tags only services."))?.retag(input);
        Ok(json!({}))
    }
}
