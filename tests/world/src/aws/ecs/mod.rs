//! ECS as AWS behaves. The emulator keeps the clusters and the logs; all else is served here.
//!
//! Time passes with reads: each `DescribeServices` or `DescribeTasks` moves what it names a step on.
//! A word in a container's image or command decides its fate: `crash` exits with 1, `missing`
//! cannot be pulled, and `hang` never starts, or as a one-off task never ends.

mod client;
mod definitions;
mod machines;
mod region;
mod rollouts;
mod services;
mod tasks;

use std::collections::BTreeMap;

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Mutex;

pub use self::client::{EcsClient, RolloutRules};
pub use self::machines::Machine;
use self::region::Region;
use super::exchange::{Cloud, Exchange, Rejection, Reply};
use super::service::Service;

const TARGET: &str = "AmazonEC2ContainerServiceV20141113";

#[derive(Default)]
pub(super) struct Ecs {
    regions: Mutex<BTreeMap<(String, String), Region>>,
    /// By how the names of their services start.
    rules: std::sync::Mutex<BTreeMap<String, RolloutRules>>,
    /// By cluster.
    machines: std::sync::Mutex<BTreeMap<String, Vec<Machine>>>,
}

#[derive(Serialize, Deserialize)]
enum Order {
    Rules(String, RolloutRules),
    Machines(String, Vec<Machine>),
}

#[async_trait]
impl Service for Ecs {
    fn name(&self) -> &'static str {
        "ecs"
    }

    fn resource(&self, input: &Value) -> Option<String> {
        let named =
            [&input["service"], &input["serviceName"], &input["services"][0], &input["family"]];
        let name = named.into_iter().chain([&input["taskDefinition"]]).find_map(Value::as_str)?;
        Some(short(name).to_owned())
    }

    async fn answer(&self, call: &Exchange) -> Reply {
        if machines::SERVED.contains(&call.action.as_str()) {
            let cluster = text(&call.input["cluster"]);
            call.authorize("*").await?;
            require_cluster(&call.cloud, cluster).await?;
            let all = super::lock(&self.machines).get(short(cluster)).cloned().unwrap_or_default();
            return Ok(call.reply(&machines::serve(&call.action, &call.input, &all)));
        }
        if !region::SERVED.contains(&call.action.as_str()) {
            return call.forward().await;
        }
        call.authorize("*").await?;
        let Cloud { account, region, .. } = &call.cloud;
        let name = self.resource(&call.input).unwrap_or_default();
        let rules = (super::lock(&self.rules).iter().rev())
            .find_map(|(prefix, rules)| name.starts_with(prefix).then_some(*rules))
            .unwrap_or_default();
        let mut regions = self.regions.lock().await;
        let here = regions.entry((account.clone(), region.clone()));
        let here = here.or_insert_with(|| Region::new(account, region));
        if let Some(cluster) = call.input["cluster"].as_str() {
            require_cluster(&call.cloud, cluster).await?;
            if call.action == "DescribeServices" && !here.knows(cluster, &name) {
                import(&call.cloud, here, cluster, &name).await?;
            }
        }
        let output = here.serve(&call.action, &call.input, rules);
        for log in std::mem::take(&mut here.tasks.unsent) {
            log.send(&call.cloud).await?;
        }
        Ok(call.reply(&output?))
    }

    async fn steer(&self, order: Value) -> Result<Value> {
        match serde_json::from_value(order)? {
            Order::Rules(prefix, rules) => _ = super::lock(&self.rules).insert(prefix, rules),
            Order::Machines(cluster, all) => _ = super::lock(&self.machines).insert(cluster, all),
        }
        Ok(Value::Null)
    }
}

async fn emulator(cloud: &Cloud, action: &str, input: Value) -> Result<Value> {
    cloud.json("ecs", &format!("{TARGET}.{action}"), &input).await
}

async fn require_cluster(cloud: &Cloud, cluster: &str) -> Reply<()> {
    let described = emulator(cloud, "DescribeClusters", json!({ "clusters": [cluster] })).await?;
    if described["clusters"][0]["status"] == "ACTIVE" {
        return Ok(());
    }
    Err(Rejection::new("ClusterNotFoundException", "Cluster not found."))
}

/// Takes over a service that a CloudFormation stack made inside the emulator.
async fn import(cloud: &Cloud, region: &mut Region, cluster: &str, name: &str) -> Reply<()> {
    let input = json!({ "cluster": cluster, "services": [name] });
    let service = emulator(cloud, "DescribeServices", input).await?["services"][0].clone();
    if service["status"] == "ACTIVE" {
        let input = json!({ "taskDefinition": service["taskDefinition"] });
        let mut definition = emulator(cloud, "DescribeTaskDefinition", input).await?;
        region.import(cluster, &service, definition["taskDefinition"].take())?;
    }
    Ok(())
}

/// What follows the last `/` of an ARN, or the name itself.
fn short(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Gives `value` each member of `defaults` that it lacks, at any depth.
fn fill(value: &mut Value, defaults: &Value) {
    let (Some(members), Some(defaults)) = (value.as_object_mut(), defaults.as_object()) else {
        return;
    };
    for (key, default) in defaults {
        fill(members.entry(key).or_insert_with(|| default.clone()), default);
    }
}

/// Those of `keys` that `value` has.
fn pick(value: &Value, keys: &[&str]) -> Value {
    let present = keys.iter().filter(|key| !value[**key].is_null());
    present.map(|key| (*key, value[*key].clone())).collect()
}

fn now() -> f64 {
    jiff::Timestamp::now().as_millisecond() as f64 / 1000.0
}

fn invalid(message: impl Into<String>) -> Rejection {
    Rejection::new("InvalidParameterException", message)
}
