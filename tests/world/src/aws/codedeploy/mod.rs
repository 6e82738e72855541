//! CodeDeploy for EC2, in place. A group's instances are those of its Auto Scaling groups.

mod agent;
mod api;
mod rollout;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::autoscaling::AutoScaling;
use super::control::AwsControl;
use super::exchange::{Exchange, Reply};
use super::lock;
use super::service::Service;
use crate::process::Scratch;

const NAME: &str = "codedeploy";

#[derive(Clone)]
pub(super) struct CodeDeploy {
    scaling: AutoScaling,
    state: Arc<Mutex<State>>,
    /// Wakes the deployments that are held.
    changed: Arc<Notify>,
}

/// Applications and groups go by their ARNs.
#[derive(Default)]
struct State {
    applications: BTreeSet<String>,
    /// The input that each was made or last updated with.
    groups: BTreeMap<String, Value>,
    /// Oldest first.
    deployments: Vec<Deployment>,
    /// By application: after how many instances its deployments wait.
    holds: BTreeMap<String, usize>,
    /// Has a folder for each instance, which stands for its disk.
    disks: Option<Scratch>,
}

#[derive(Clone)]
struct Deployment {
    group: String,
    /// Its `DeploymentInfo`, but for the overview.
    info: Value,
    /// Each an `InstanceTarget`.
    targets: Vec<Value>,
    /// Set by a stop: whether it asked for a rollback.
    stop: Option<bool>,
}

impl Deployment {
    fn id(&self) -> &str {
        text(&self.info["deploymentId"])
    }

    fn is_active(&self) -> bool {
        matches!(text(&self.info["status"]), "Created" | "InProgress")
    }

    fn count(&self, status: &str) -> usize {
        self.targets.iter().filter(|target| target["status"] == status).count()
    }

    fn describe(&self) -> Value {
        let mut info = self.info.clone();
        for status in ["Pending", "InProgress", "Succeeded", "Failed", "Skipped", "Ready"] {
            info["deploymentOverview"][status] = self.count(status).into();
        }
        info
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[derive(Serialize, Deserialize)]
enum Order {
    Hold(String, Option<usize>),
    Deployments(String),
    Read(String, String),
}

impl AwsControl {
    /// Makes an application's deployments wait after this many instances; `None` lets them go on.
    /// A rollback is never held.
    pub async fn hold_deployments(&self, application: &str, after: Option<usize>) -> Result<()> {
        self.steer(NAME, Order::Hold(application.into(), after)).await
    }

    /// An application's deployments, oldest first, each like `user Succeeded`.
    pub async fn deployments(&self, application: &str) -> Result<Vec<String>> {
        self.steer(NAME, Order::Deployments(application.into())).await
    }

    /// The text at `path` on each instance of an application's last deployment; empty if absent.
    pub async fn instance_files(&self, application: &str, path: &str) -> Result<Vec<String>> {
        self.steer(NAME, Order::Read(application.into(), path.into())).await
    }
}

impl CodeDeploy {
    pub(super) fn new(scaling: AutoScaling) -> Self {
        Self { scaling, state: Arc::default(), changed: Arc::default() }
    }
}

#[async_trait]
impl Service for CodeDeploy {
    fn name(&self) -> &'static str {
        NAME
    }

    fn resource(&self, input: &Value) -> Option<String> {
        input["applicationName"].as_str().map(str::to_owned)
    }

    async fn answer(&self, call: &Exchange) -> Reply {
        let mut output = self.serve(call).await?;
        without_nulls(&mut output);
        Ok(call.reply(&output))
    }

    async fn steer(&self, order: Value) -> Result<Value> {
        let state = &mut *lock(&self.state);
        let of = |application: String| {
            state.deployments.iter().filter(move |it| it.info["applicationName"] == *application)
        };
        Ok(match serde_json::from_value(order)? {
            Order::Deployments(application) => {
                let summary = |it: &Deployment| {
                    format!("{} {}", text(&it.info["creator"]), text(&it.info["status"]))
                };
                of(application).map(summary).collect()
            }
            Order::Read(application, path) => {
                let targets = of(application).next_back().into_iter().flat_map(|it| &it.targets);
                let read = |target: &Value| {
                    let disk = state.disks.as_ref()?.path().join(text(&target["targetId"]));
                    std::fs::read_to_string(agent::inside(&disk, &path).ok()?).ok()
                };
                targets.map(|target| read(target).unwrap_or_default()).collect()
            }
            Order::Hold(application, after) => {
                state.holds.remove(&application);
                state.holds.extend(after.map(|after| (application, after)));
                self.changed.notify_waiters();
                json!(null)
            }
        })
    }
}

fn without_nulls(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(without_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(without_nulls),
        _ => {}
    }
}
