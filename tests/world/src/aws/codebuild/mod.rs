//! CodeBuild's builds. The emulator keeps the projects, and runs nothing.
//!
//! Every image is this machine, except one on a host under `.invalid`, which cannot be pulled.

mod machine;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use async_trait::async_trait;
use hyper::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::exchange::{Caller, Exchange, Rejection, Reply};
use super::service::Service;
use super::signing::Unsigned;
use super::{AwsControl, lock};
use crate::installation::STACK;
use machine::{Failure, Machine};

const TOKEN_LASTS: Duration = Duration::from_secs(5 * 60);
const PAGE: usize = 100;

#[derive(Default)]
pub(super) struct CodeBuild {
    /// Oldest first.
    builds: Mutex<Vec<Arc<Build>>>,
    /// What IAM said of a function, an action and a project.
    judged: Mutex<HashMap<[String; 3], bool>>,
}

struct Build {
    id: String,
    /// What `StartBuild` was given.
    input: Value,
    started: Instant,
    /// As the API shows it.
    shown: Mutex<Value>,
    /// The status with which it is to end now.
    end: watch::Sender<Option<&'static str>>,
}

#[derive(Serialize, Deserialize)]
enum Order {
    List { repo: String },
    Kill { id: String },
}

/// One build, as a test sees it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BuildSummary {
    /// `PROJECT:UUID`.
    pub id: String,
    /// The instance that it is for, such as `db@default`.
    pub instance: String,
    /// Whether it is not over yet.
    pub running: bool,
}

impl AwsControl {
    /// Every build for the repository of this name or path, oldest first.
    pub async fn all_builds_of(&self, repo: &str) -> Result<Vec<BuildSummary>> {
        self.steer("codebuild", Order::List { repo: repo.to_lowercase() }).await
    }

    /// The ids of that repository's builds that are not over.
    pub async fn builds_of(&self, repo: &str) -> Result<Vec<String>> {
        let builds = self.all_builds_of(repo).await?.into_iter();
        Ok(builds.filter(|build| build.running).map(|build| build.id).collect())
    }

    /// Takes a build's machine away: all that runs in it is killed.
    pub async fn kill_build(&self, id: &str) -> Result<()> {
        self.steer("codebuild", Order::Kill { id: id.to_owned() }).await
    }
}

#[async_trait]
impl Service for CodeBuild {
    fn name(&self) -> &'static str {
        "codebuild"
    }

    /// A start is known by its `REPO INSTANCE`.
    fn resource(&self, input: &Value) -> Option<String> {
        subject(input).map(str::to_owned)
    }

    async fn answer(&self, call: &Exchange) -> Reply {
        let output = match call.action.as_str() {
            "StartBuild" => json!({ "build": self.start(call).await?.show() }),
            "BatchGetBuilds" => self.get(call).await?,
            "ListBuildsForProject" => self.list(call).await?,
            "StopBuild" => {
                let id = text(&call.input["id"]);
                self.authorize(call, project_of(id)).await?;
                let build = self.find(id).ok_or_else(|| not_found("Build", id))?;
                build.end.send_replace(Some("STOPPED"));
                json!({ "build": build.show() })
            }
            _ => return call.forward().await,
        };
        Ok(call.reply(&output))
    }

    async fn steer(&self, order: Value) -> Result<Value> {
        match serde_json::from_value(order)? {
            Order::List { repo } => {
                let summary = |build: &Arc<Build>| {
                    let (path, instance) = subject(&build.input)?.split_once(' ')?;
                    let running = build.show()["buildComplete"] != true;
                    (path == repo || path.ends_with(&format!("/{repo}"))).then(|| BuildSummary {
                        id: build.id.clone(),
                        instance: instance.to_owned(),
                        running,
                    })
                };
                Ok(json!(lock(&self.builds).iter().filter_map(summary).collect::<Vec<_>>()))
            }
            Order::Kill { id } => {
                self.find(&id).context("no such build")?.end.send_replace(Some("FAULT"));
                Ok(Value::Null)
            }
        }
    }
}

impl CodeBuild {
    fn find(&self, id: &str) -> Option<Arc<Build>> {
        lock(&self.builds).iter().find(|build| build.id == id).cloned()
    }

    /// The emulator does not see that a call on a build is one on its project.
    async fn authorize(&self, call: &Exchange, project: &str) -> Reply<()> {
        let (region, account) = (&call.cloud.region, &call.cloud.account);
        let arn = format!("arn:aws:codebuild:{region}:{account}:project/{project}");
        let (Caller::Other, Some(function)) = (&call.caller, call.request.app_id()) else {
            return call.authorize(&arn).await;
        };
        let question = [function, format!("codebuild:{}", call.action), arn];
        let known = lock(&self.judged).get(&question).copied();
        let [function, action, arn] = &question;
        let allowed = match known {
            Some(allowed) => allowed,
            None => call.cloud.allows(&role_of(call, function).await?, action, arn).await?,
        };
        let why = format!("{function} is not authorized to perform: {action} on resource: {arn}");
        lock(&self.judged).insert(question, allowed);
        if allowed { Ok(()) } else { Err(Rejection::new("AccessDeniedException", why)) }
    }

    async fn project(&self, call: &Exchange) -> Reply<Value> {
        let name = text(&call.input["projectName"]);
        self.authorize(call, name).await?;
        let names = json!({ "names": [name] });
        let found = call.cloud.json("codebuild", "CodeBuild_20161006.BatchGetProjects", &names);
        found.await?["projects"].get(0).cloned().ok_or_else(|| not_found("Project", name))
    }

    async fn start(&self, call: &Exchange) -> Reply<Arc<Build>> {
        let (project, input) = (self.project(call).await?, &call.input);
        let mut builds = lock(&self.builds);
        let same_token = |build: &&Arc<Build>| {
            !input["idempotencyToken"].is_null()
                && build.input["idempotencyToken"] == input["idempotencyToken"]
                && build.started.elapsed() < TOKEN_LASTS
        };
        if let Some(earlier) = builds.iter().find(same_token) {
            let why = "The idempotency token was used before, with other parameters";
            let same = (earlier.input == *input).then(|| Arc::clone(earlier));
            return same.ok_or_else(|| Rejection::new("InvalidInputException", why));
        }
        let id = format!("{}:{:032x}", text(&project["name"]), fastrand::u128(..));
        let mut environment = project["environment"].clone();
        let lists = [&environment["environmentVariables"], &input["environmentVariablesOverride"]];
        let variables: Vec<_> = lists.into_iter().filter_map(Value::as_array).flatten().collect();
        environment["environmentVariables"] = json!(variables);
        if let Some(image) = input.get("imageOverride") {
            environment["image"] = image.clone();
        }
        let machine = Machine {
            cloud: call.cloud.clone(),
            endpoint: format!("http://{}", call.request.header("host").unwrap_or_default()),
            id: id.clone(),
            role: text(&project["serviceRole"]).to_owned(),
            environment: environment.clone(),
            source: text(&input["sourceLocationOverride"]).to_owned(),
            buildspec: text(&input["buildspecOverride"]).to_owned(),
        };
        let shown = json!({
            "id": id,
            "projectName": project["name"],
            "startTime": seconds_now(),
            "buildStatus": "IN_PROGRESS",
            "buildComplete": false,
            "currentPhase": "SUBMITTED",
            "environment": environment,
        });
        let (input, started, end) = (input.clone(), Instant::now(), watch::Sender::new(None));
        let build = Arc::new(Build { id, input, started, shown: Mutex::new(shown), end });
        builds.push(Arc::clone(&build));
        tokio::spawn(Arc::clone(&build).run(machine));
        Ok(build)
    }

    async fn get(&self, call: &Exchange) -> Reply<Value> {
        let (mut builds, mut unknown) = (Vec::new(), Vec::new());
        for id in call.input["ids"].as_array().into_iter().flatten().map(text) {
            self.authorize(call, project_of(id)).await?;
            match self.find(id) {
                Some(build) => builds.push(build.show()),
                None => unknown.push(id),
            }
        }
        Ok(json!({ "builds": builds, "buildsNotFound": unknown }))
    }

    async fn list(&self, call: &Exchange) -> Reply<Value> {
        let project = self.project(call).await?;
        let builds = lock(&self.builds);
        let ids = builds.iter().rev().map(|build| build.id.as_str());
        let ids = ids.filter(|id| project_of(id) == project["name"]);
        let from = call.input["nextToken"].as_str();
        let mut ids = ids.skip_while(|id| from.is_some_and(|from| from != *id));
        let page: Vec<_> = ids.by_ref().take(PAGE).collect();
        Ok(json!({ "ids": page, "nextToken": ids.next() }))
    }
}

impl Build {
    fn show(&self) -> Value {
        lock(&self.shown).clone()
    }

    async fn run(self: Arc<Self>, machine: Machine) {
        let minutes = self.input["timeoutInMinutesOverride"].as_u64().unwrap_or(60);
        let mut end = self.end.subscribe();
        let ended = async {
            let asked = async { end.wait_for(Option::is_some).await.ok().and_then(|end| *end) };
            let asked = tokio::time::timeout(Duration::from_secs(minutes * 60), asked).await;
            asked.ok().flatten().unwrap_or("TIMED_OUT")
        };
        lock(&self.shown)["currentPhase"] = "BUILD".into();
        let failure = machine.run(ended).await.err();
        let mut shown = lock(&self.shown);
        shown["buildStatus"] = failure.as_ref().map_or("SUCCEEDED", |it| it.status).into();
        if let Some(Failure { status, phase, code, message }) = failure {
            let status = if phase == "BUILD" { status } else { "CLIENT_ERROR" };
            let contexts = json!([{ "statusCode": code, "message": message }]);
            shown["phases"] =
                json!([{ "phaseType": phase, "phaseStatus": status, "contexts": contexts }]);
        }
        shown["currentPhase"] = "COMPLETED".into();
        shown["endTime"] = seconds_now().into();
        shown["buildComplete"] = true.into();
    }
}

async fn role_of(call: &Exchange, function: &str) -> Result<String> {
    let path = format!("/2015-03-31/functions/{STACK}-{function}/configuration");
    let (headers, body) = Default::default();
    let ask = Unsigned { service: "lambda", method: Method::GET, path, headers, body };
    let settings: Value = serde_json::from_slice(&call.cloud.send(ask).await?.body)?;
    Ok(text(&settings["Role"]).rsplit('/').next().unwrap_or_default().to_owned())
}

fn subject(input: &Value) -> Option<&str> {
    let mut variables = input["environmentVariablesOverride"].as_array()?.iter();
    variables.find(|variable| variable["name"] == "STACKHOOK_JOB_FOR")?["value"].as_str()
}

fn project_of(id: &str) -> &str {
    id.split(':').next().unwrap_or_default()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn seconds_now() -> f64 {
    jiff::Timestamp::now().as_duration().as_secs_f64()
}

fn not_found(kind: &str, name: &str) -> Rejection {
    Rejection::new("ResourceNotFoundException", format!("{kind} cannot be found: {name}"))
}
