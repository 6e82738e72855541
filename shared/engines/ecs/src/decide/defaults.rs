//! What ECS fills in. Both sides of a comparison get it.

use serde_json::{Value, json};

use crate::json::{at, fill, items_mut, set, text};
use crate::model::size;

pub(super) fn filled_task(task: &Value) -> Value {
    let mut task = task.clone();
    fill(&mut task, &json!({ "networkMode": "bridge", "enableFaultInjection": false }));
    let amounts =
        [("cpu", size::cpu(text(&task, "cpu"))), ("memory", size::memory(text(&task, "memory")))];
    for (key, amount) in amounts {
        amount.into_iter().for_each(|amount| set(&mut task, key, amount.to_string()));
    }
    let shares_ports = matches!(text(&task, "networkMode"), "awsvpc" | "host");
    for container in items_mut(&mut task, "containerDefinitions") {
        fill(container, &json!({ "cpu": 0, "essential": true, "versionConsistency": "enabled" }));
        fill_if_set(
            container,
            "/healthCheck",
            &json!({ "interval": 30, "timeout": 5, "retries": 3 }),
        );
        fill_if_set(container, "/restartPolicy", &json!({ "restartAttemptPeriod": 300 }));
        for ports in items_mut(container, "portMappings") {
            fill(ports, &json!({ "protocol": "tcp", "hostPort": 0 }));
            let own = at(ports, "containerPort").clone();
            if shares_ports && at(ports, "hostPort") == 0 {
                set(ports, "hostPort", own);
            }
        }
    }
    for volume in items_mut(&mut task, "volumes") {
        fill_if_set(volume, "/efsVolumeConfiguration", &json!({ "rootDirectory": "/" }));
        fill_if_set(
            volume,
            "/dockerVolumeConfiguration",
            &json!({ "scope": "task", "driver": "local" }),
        );
    }
    task
}

/// An update keeps what it is not told of, so each default is also what resets its field.
pub(super) fn filled_service(settings: &Value) -> Value {
    let mut settings = settings.clone();
    let (most, least) = if is_daemon(&settings) { (100, 0) } else { (200, 100) };
    let defaults = json!({
        "capacityProviderStrategy": [],
        "deploymentConfiguration": {
            "alarms": { "alarmNames": [], "enable": false, "rollback": false },
            "deploymentCircuitBreaker": { "enable": false, "rollback": false },
            "lifecycleHooks": [],
            "maximumPercent": most,
            "minimumHealthyPercent": least,
            "strategy": "ROLLING",
        },
        "enableECSManagedTags": false,
        "enableExecuteCommand": false,
        "healthCheckGracePeriodSeconds": 0,
        "loadBalancers": [],
        "monitoring": { "metricConfigurations": [] },
        "placementConstraints": [],
        "placementStrategy": [],
        "propagateTags": "NONE",
        "schedulingStrategy": "REPLICA",
        "serviceConnectConfiguration": { "enabled": false },
        "serviceRegistries": [],
        "volumeConfigurations": [],
        "vpcLatticeConfigurations": [],
    });
    fill(&mut settings, &defaults);
    let network = "/networkConfiguration/awsvpcConfiguration";
    fill_if_set(&mut settings, network, &json!({ "assignPublicIp": "DISABLED" }));
    for provider in items_mut(&mut settings, "capacityProviderStrategy") {
        fill(provider, &json!({ "base": 0, "weight": 0 }));
    }
    settings
}

pub(super) fn is_daemon(settings: &Value) -> bool {
    text(settings, "schedulingStrategy") == "DAEMON"
}

fn fill_if_set(value: &mut Value, pointer: &str, defaults: &Value) {
    value.pointer_mut(pointer).into_iter().for_each(|inner| fill(inner, defaults));
}

/// Parts of a service whose default depends on more than its definition. They are compared only
/// where the definition sets them.
pub(super) const LEFT_TO_ECS: [&str; 15] = [
    "availabilityZoneRebalancing",
    "bakeTimeInMinutes",
    "canaryConfiguration",
    "discoveryName",
    "dnsName",
    "earlySuccessCriteria",
    "launchType",
    "linearConfiguration",
    "managedEBSVolume",
    "namespace",
    "platformVersion",
    "resetOnHealthyTask",
    "targetType",
    "thresholdConfiguration",
    "timeoutConfiguration",
];
