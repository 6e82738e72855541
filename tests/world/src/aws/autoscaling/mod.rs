//! Auto Scaling groups that have instances, and instance refreshes that take time.
//!
//! The emulator keeps each group's settings. A refresh replaces one instance each time it is read.

mod fleet;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::fleet::RefreshRules;
use self::fleet::{Fleet, Launch};
use super::control::AwsControl;
use super::exchange::{Cloud, Exchange, Rejection, Reply};
use super::lock;
use super::service::Service;
use super::wire::between;

const NAME: &str = "autoscaling";
const REFRESH_ACTIONS: [&str; 4] = [
    "CancelInstanceRefresh",
    "DescribeInstanceRefreshes",
    "RollbackInstanceRefresh",
    "StartInstanceRefresh",
];

#[derive(Clone, Default)]
pub(super) struct AutoScaling(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// By the group's ARN, which differs when a group is made again.
    fleets: BTreeMap<String, Fleet>,
    rules: BTreeMap<String, RefreshRules>,
}

#[derive(Serialize, Deserialize)]
enum Order {
    SetRules(String, RefreshRules),
    Versions(String),
    Refreshes(String),
}

impl AwsControl {
    /// Sets how refreshes of the Auto Scaling group with this name behave from now on.
    pub async fn set_refresh_rules(&self, group: &str, rules: RefreshRules) -> Result<()> {
        self.steer(NAME, Order::SetRules(group.into(), rules)).await
    }

    /// The launch template version of each instance of a group that has been described.
    pub async fn instance_versions(&self, group: &str) -> Result<Vec<String>> {
        self.steer(NAME, Order::Versions(group.into())).await
    }

    /// The status of each refresh of a group, oldest first.
    pub async fn refreshes(&self, group: &str) -> Result<Vec<String>> {
        self.steer(NAME, Order::Refreshes(group.into())).await
    }
}

impl AutoScaling {
    /// Does `work` on the group called `name`, brought in line with the emulator's settings.
    async fn with<T>(
        &self,
        cloud: &Cloud,
        name: &str,
        work: impl FnOnce(&mut Fleet, &RefreshRules) -> T,
    ) -> Result<Option<T>> {
        let fields = [
            ("Action", "DescribeAutoScalingGroups"),
            ("Version", "2011-01-01"),
            ("AutoScalingGroupNames.member.1", name),
        ];
        let answer = cloud.query(NAME, &fields).await?;
        let text = answer.text();
        let Some(arn) = between(text, "<AutoScalingGroupARN>", "<") else { return Ok(None) };
        let capacity = between(text, "<DesiredCapacity>", "<").unwrap_or_default().parse()?;
        // The group's own template comes after those of its instances.
        let own = text.rsplit("<LaunchTemplate>").next().unwrap_or_default();
        let field = |tag| between(own, tag, "<").unwrap_or_default().to_owned();
        let launch = Launch {
            id: field("<LaunchTemplateId>"),
            name: field("<LaunchTemplateName>"),
            version: field("<Version>"),
        };
        let State { fleets, rules } = &mut *lock(&self.0);
        let fleet = fleets.entry(arn.to_owned()).or_insert_with(|| Fleet::new(name, arn));
        fleet.conform(launch, capacity);
        Ok(Some(work(fleet, &rules.get(name).cloned().unwrap_or_default())))
    }

    /// The ids of the instances of the group called `name`.
    pub(super) async fn instances(&self, cloud: &Cloud, name: &str) -> Result<Vec<String>> {
        Ok(self.with(cloud, name, |fleet, _| fleet.ids()).await?.unwrap_or_default())
    }

    async fn refresh(&self, call: &Exchange) -> Reply<Value> {
        let name = call.input["AutoScalingGroupName"].as_str().unwrap_or_default();
        let arn = self.with(&call.cloud, name, |fleet, _| fleet.arn.clone()).await?;
        let is_read = call.action.starts_with("Describe");
        call.authorize(arn.as_deref().filter(|_| !is_read).unwrap_or("*")).await?;
        let answer = self.with(&call.cloud, name, |fleet, rules| match call.action.as_str() {
            "StartInstanceRefresh" => fleet.start(&call.input),
            "CancelInstanceRefresh" => fleet.cancel(),
            "RollbackInstanceRefresh" => fleet.roll_back(),
            _ => Ok(fleet.advance_and_list(rules)),
        });
        let absent = format!("AutoScalingGroup name not found - {name}");
        answer.await?.ok_or_else(|| Rejection::new("ValidationError", absent))?
    }
}

#[async_trait]
impl Service for AutoScaling {
    fn name(&self) -> &'static str {
        NAME
    }

    fn resource(&self, input: &Value) -> Option<String> {
        let listed = input["AutoScalingGroupNames"]["member"]["1"].as_str();
        input["AutoScalingGroupName"].as_str().or(listed).map(str::to_owned)
    }

    async fn answer(&self, call: &Exchange) -> Reply {
        if REFRESH_ACTIONS.contains(&call.action.as_str()) {
            return Ok(call.reply(&self.refresh(call).await?));
        }
        let names = call.input["AutoScalingGroupNames"]["member"].as_object();
        let Some(names) = names.filter(|_| call.action == "DescribeAutoScalingGroups") else {
            return call.forward().await;
        };
        call.authorize("*").await?;
        let mut groups = Vec::new();
        for name in names.values().filter_map(Value::as_str) {
            groups.extend(self.with(&call.cloud, name, |fleet, _| fleet.describe()).await?);
        }
        Ok(call.reply(&json!({ "AutoScalingGroups": groups })))
    }

    async fn steer(&self, order: Value) -> Result<Value> {
        let state = &mut *lock(&self.0);
        let of = |name: &str, list: fn(&Fleet) -> Vec<String>| {
            let fleets = state.fleets.values().filter(|fleet| fleet.name == name);
            Value::from(fleets.flat_map(list).collect::<Vec<_>>())
        };
        Ok(match serde_json::from_value(order)? {
            Order::Versions(group) => of(&group, Fleet::versions),
            Order::Refreshes(group) => of(&group, Fleet::statuses),
            Order::SetRules(group, rules) => {
                state.rules.insert(group, rules);
                Value::Null
            }
        })
    }
}
