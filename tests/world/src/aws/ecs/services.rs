//! What ECS makes of a request to create or update a service.

use serde_json::{Value, json};

use super::rollouts::{REVISED, Service};
use super::{fill, invalid, items, pick};
use crate::aws::exchange::{Rejection, Reply};

/// Parts of a request that are no setting.
const NOT_KEPT: [&str; 6] =
    ["clientToken", "cluster", "forceNewDeployment", "role", "service", "serviceName"];

/// `settings` with the fields of `input`, and with ECS's defaults.
pub(super) fn merged(settings: &Value, input: &Value, definition: &Value) -> Reply<Value> {
    let mut settings = settings.clone();
    for (key, value) in input.as_object().into_iter().flatten() {
        if !NOT_KEPT.contains(&key.as_str()) {
            let mut value = value.clone();
            if key == "deploymentConfiguration" {
                fill(&mut value, &settings[key]);
            }
            settings[key] = value;
        }
    }
    settings["taskDefinition"] = definition["taskDefinitionArn"].clone();
    let defaults = json!({
        "availabilityZoneRebalancing": "ENABLED",
        "deploymentConfiguration": {
            "bakeTimeInMinutes": 0,
            "deploymentCircuitBreaker": { "enable": false, "rollback": false },
            "maximumPercent": 200,
            "minimumHealthyPercent": 100,
            "strategy": "ROLLING",
        },
        "deploymentController": { "type": "ECS" },
        "enableECSManagedTags": false,
        "enableExecuteCommand": false,
        "healthCheckGracePeriodSeconds": 0,
        "loadBalancers": [],
        "placementConstraints": [],
        "placementStrategy": [],
        "propagateTags": "NONE",
        "schedulingStrategy": "REPLICA",
        "serviceRegistries": [],
    });
    fill(&mut settings, &defaults);
    if items(&settings["capacityProviderStrategy"]).is_empty() {
        fill(&mut settings, &json!({ "launchType": "EC2" }));
    } else if let Some(members) = settings.as_object_mut() {
        members.remove("launchType");
    }
    if settings["launchType"] == "FARGATE" {
        fill(&mut settings, &json!({ "platformVersion": "LATEST" }));
    }
    if let Some(network) = settings.pointer_mut("/networkConfiguration/awsvpcConfiguration") {
        fill(network, &json!({ "assignPublicIp": "DISABLED", "securityGroups": [] }));
        // ECS does not keep their order.
        let subnets = network["subnets"].as_array_mut().into_iter();
        subnets.for_each(|it| it.sort_by_key(|subnet| std::cmp::Reverse(subnet.to_string())));
    }
    check(&settings, definition)?;
    Ok(settings)
}

fn check(settings: &Value, definition: &Value) -> Reply<()> {
    if (definition["networkMode"] == "awsvpc") == settings["networkConfiguration"].is_null() {
        return Err(invalid(
            "Network Configuration must be provided when, and only when, networkMode 'awsvpc' is specified.",
        ));
    }
    for balancer in items(&settings["loadBalancers"]) {
        let mut containers = items(&definition["containerDefinitions"]).iter();
        if !containers.any(|it| it["name"] == balancer["containerName"]) {
            let name = &balancer["containerName"];
            return Err(invalid(format!(
                "The container {name} does not exist in the task definition."
            )));
        }
    }
    let percent = |key: &str| settings["deploymentConfiguration"][key].as_u64();
    if percent("maximumPercent") <= percent("minimumHealthyPercent") {
        return Err(invalid("maximumPercent must be greater than minimumHealthyPercent."));
    }
    Ok(())
}

impl Service {
    pub(super) fn require_active(&self) -> Reply<()> {
        match self.status {
            "ACTIVE" => Ok(()),
            _ => Err(Rejection::new("ServiceNotActiveException", "Service was not ACTIVE.")),
        }
    }

    /// What the request omits stays.
    pub(super) fn update(&mut self, input: &Value, definition: &Value) -> Reply<()> {
        self.require_active()?;
        let forces = input["forceNewDeployment"] == true;
        let settings = merged(&self.settings, input, definition)?;
        if settings["capacityProviderStrategy"] != self.settings["capacityProviderStrategy"]
            && !forces
        {
            return Err(invalid(
                "When changing the capacity provider strategy, you must force a new deployment.",
            ));
        }
        let is_revised = pick(&settings, &REVISED) != pick(&self.settings, &REVISED);
        self.settings = settings;
        if forces || is_revised {
            self.deploy(definition);
        }
        Ok(())
    }

    pub(super) fn retag(&mut self, input: &Value) {
        let new = items(&input["tags"]);
        let stays = |tag: &&Value| {
            !items(&input["tagKeys"]).contains(&tag["key"])
                && new.iter().all(|it| it["key"] != tag["key"])
        };
        self.settings["tags"] =
            items(&self.settings["tags"]).iter().filter(stays).chain(new).cloned().collect();
    }
}
