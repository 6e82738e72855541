//! The calls.

use serde_json::{Value, json};

use super::{CodeDeploy, Deployment, State, items, text};
use crate::aws::exchange::{Exchange, Rejection, Reply};
use crate::aws::lock;

/// Small, so that a client which does not follow the token is found out.
const PAGE: usize = 2;
const MAX_BATCH: usize = 25;

fn refusal(kind: &str, message: impl Into<String>) -> Rejection {
    Rejection::new(&format!("{kind}Exception"), message)
}

impl CodeDeploy {
    pub(super) async fn serve(&self, call: &Exchange) -> Reply<Value> {
        let input = &call.input;
        let scope = format!("arn:aws:codedeploy:{}:{}", call.cloud.region, call.cloud.account);
        let name = text(&input["applicationName"]);
        let group =
            input.get("currentDeploymentGroupName").unwrap_or(&input["deploymentGroupName"]);
        let application = format!("{scope}:application:{name}");
        let id = input.get("deploymentId").unwrap_or(&input["deploymentIds"][0]);
        let group = match lock(&self.state).deployment(text(id)) {
            Ok(deployment) => deployment.group.clone(),
            Err(_) => format!("{scope}:deploymentgroup:{name}/{}", text(group)),
        };
        let is_on_application = call.action.ends_with("Application");
        call.authorize(if is_on_application { &application } else { &group }).await?;
        if call.action == "CreateDeployment" {
            return self.create(call, &application, &group).await;
        }

        let state = &mut *lock(&self.state);
        match call.action.as_str() {
            "CreateApplication" => _ = state.applications.insert(application),
            "DeleteApplication" => _ = state.applications.remove(&application),
            "CreateDeploymentGroup" | "UpdateDeploymentGroup" => {
                state.application(&application)?;
                state.groups.insert(group, input.clone());
            }
            "DeleteDeploymentGroup" => {
                state.groups.remove(&group);
                state.deployments.retain(|deployment| deployment.group != group);
            }
            "StopDeployment" => {
                let deployment = state.deployment(text(id))?;
                if !deployment.is_active() {
                    return Err(refusal("DeploymentAlreadyCompleted", "It has already ended."));
                }
                deployment.stop = Some(input["autoRollbackEnabled"] == true);
                self.changed.notify_waiters();
                return Ok(json!({ "status": "Pending" }));
            }
            action => return state.read(action, input, &application, &group),
        }
        Ok(json!({}))
    }

    async fn create(&self, call: &Exchange, application: &str, group: &str) -> Reply<Value> {
        let settings = lock(&self.state).group(application, group)?.clone();
        let mut info = call.input.clone();
        for key in ["deploymentConfigName", "autoRollbackConfiguration"] {
            info[key] = call.input.get(key).unwrap_or(&settings[key]).clone();
        }
        let config =
            info["deploymentConfigName"].as_str().unwrap_or("CodeDeployDefault.OneAtATime");
        let known = ["OneAtATime", "HalfAtATime", "AllAtOnce"];
        if !config.strip_prefix("CodeDeployDefault.").is_some_and(|name| known.contains(&name)) {
            return Err(refusal(
                "DeploymentConfigDoesNotExist",
                format!("No such config: {config}"),
            ));
        }
        if info["revision"]["revisionType"] != "S3" || !info["revision"]["s3Location"].is_object() {
            return Err(refusal("InvalidRevision", "The revision must be in S3."));
        }
        let mut instances = Vec::new();
        for name in items(&settings["autoScalingGroups"]) {
            instances.extend(self.scaling.instances(&call.cloud, text(name)).await?);
        }

        let state = &mut *lock(&self.state);
        if let Some(active) = state.of(group).find(|deployment| deployment.is_active()) {
            let message = format!("The group already has an active Deployment '{}'", active.id());
            return Err(refusal("DeploymentLimitExceeded", message));
        }
        info["creator"] = "user".into();
        let id = state.begin(group, info, &instances);
        tokio::spawn(self.clone().roll_out(call.cloud.clone(), id.clone()));
        Ok(json!({ "deploymentId": id }))
    }
}

impl State {
    fn application(&self, arn: &str) -> Reply<()> {
        let missing = || refusal("ApplicationDoesNotExist", format!("No application found: {arn}"));
        self.applications.contains(arn).then_some(()).ok_or_else(missing)
    }

    fn group(&self, application: &str, arn: &str) -> Reply<&Value> {
        self.application(application)?;
        let missing = || refusal("DeploymentGroupDoesNotExist", format!("No group found: {arn}"));
        self.groups.get(arn).ok_or_else(missing)
    }

    pub(super) fn deployment(&mut self, id: &str) -> Reply<&mut Deployment> {
        let found = self.deployments.iter_mut().find(|deployment| deployment.id() == id);
        found.ok_or_else(|| refusal("DeploymentDoesNotExist", format!("No deployment found: {id}")))
    }

    /// A group's deployments, newest first.
    fn of<'a>(&'a self, group: &'a str) -> impl Iterator<Item = &'a Deployment> {
        self.deployments.iter().rev().filter(move |deployment| deployment.group == group)
    }

    fn last_success<'a>(&'a self, group: &'a str) -> Option<&'a Deployment> {
        self.of(group).find(|deployment| deployment.info["status"] == "Succeeded")
    }

    /// Records a deployment, and gives its id.
    pub(super) fn begin(&mut self, group: &str, mut info: Value, instances: &[String]) -> String {
        let id = format!("d-{:09X}", fastrand::u64(..1 << 36));
        info["deploymentId"] = id.clone().into();
        info["status"] = "Created".into();
        info["createTime"] = json!(jiff::Timestamp::now().as_millisecond() as f64 / 1e3);
        info["previousRevision"] = json!(self.last_success(group).map(|it| &it.info["revision"]));
        let target =
            |instance| json!({ "deploymentId": id, "targetId": instance, "status": "Pending" });
        let targets = instances.iter().map(target).collect();
        self.deployments.push(Deployment { group: group.to_owned(), info, targets, stop: None });
        id
    }

    fn read(
        &mut self,
        action: &str,
        input: &Value,
        application: &str,
        group: &str,
    ) -> Reply<Value> {
        let id = text(&input["deploymentId"]);
        let batch = items(input.get("deploymentIds").unwrap_or(&input["targetIds"]));
        if action.starts_with("Batch") && !(1..=MAX_BATCH).contains(&batch.len()) {
            return Err(refusal("BatchLimitExceeded", "Name 1 to 25 items."));
        }
        let allows = |filter: &Value, value| filter.is_null() || items(filter).contains(value);
        Ok(match action {
            "GetDeploymentGroup" => {
                self.group(application, group)?;
                let brief = |Deployment { info, .. }: &Deployment| {
                    let keys = ["deploymentId", "status", "createTime"];
                    keys.into_iter().map(|key| (key, info[key].clone())).collect::<Value>()
                };
                json!({ "deploymentGroupInfo": {
                    "applicationName": input["applicationName"],
                    "deploymentGroupName": input["deploymentGroupName"],
                    "computePlatform": "Server",
                    "lastSuccessfulDeployment": self.last_success(group).map(brief),
                    "lastAttemptedDeployment": self.of(group).next().map(brief),
                }})
            }
            "ListDeployments" => {
                self.group(application, group)?;
                let since = input["createTimeRange"]["start"].as_f64();
                let found = self.of(group).filter(|Deployment { info, .. }| {
                    allows(&input["includeOnlyStatuses"], &info["status"])
                        && info["createTime"].as_f64() >= since
                });
                page("deployments", found.map(Deployment::id).collect(), input)
            }
            "GetDeployment" => json!({ "deploymentInfo": self.deployment(id)?.describe() }),
            "BatchGetDeployments" => {
                let found = self.deployments.iter().filter(|it| batch.contains(&it.id().into()));
                json!({ "deploymentsInfo": found.map(Deployment::describe).collect::<Value>() })
            }
            "ListDeploymentTargets" => {
                let targets = self.deployment(id)?.targets.iter();
                let found = targets
                    .filter(|it| allows(&input["targetFilters"]["TargetStatus"], &it["status"]));
                page("targetIds", found.map(|target| text(&target["targetId"])).collect(), input)
            }
            "BatchGetDeploymentTargets" => {
                let targets = self.deployment(id)?.targets.iter();
                let found = targets.filter(|target| batch.contains(&target["targetId"]));
                let wrap =
                    |it| json!({ "deploymentTargetType": "InstanceTarget", "instanceTarget": it });
                json!({ "deploymentTargets": found.map(wrap).collect::<Value>() })
            }
            _ => return Err(refusal("UnknownOperation", format!("The stand-in has no {action}."))),
        })
    }
}

fn page(name: &str, all: Vec<&str>, input: &Value) -> Value {
    let start = text(&input["nextToken"]).parse().unwrap_or(0);
    let next = (start + PAGE < all.len()).then(|| (start + PAGE).to_string());
    json!({ name: all.into_iter().skip(start).take(PAGE).collect::<Vec<_>>(), "nextToken": next })
}
