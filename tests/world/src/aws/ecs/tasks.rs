//! Tasks: the one-off ones, and those that a deployment lost.

use anyhow::Result;
use serde_json::{Value, json};

use super::{fill, invalid, items, now, short, text};
use crate::aws::exchange::{Cloud, Rejection, Reply};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Runs,
    Crashes,
    IsMissing,
    Hangs,
}

impl Fate {
    fn of(container: &Value) -> Self {
        let said = format!("{} {}", container["image"], container["command"]);
        let has = |word| said.split(|c: char| !c.is_ascii_alphabetic()).any(|it| it == word);
        let fates = [("missing", Self::IsMissing), ("crash", Self::Crashes), ("hang", Self::Hangs)];
        fates.into_iter().find(|(word, _)| has(*word)).map_or(Self::Runs, |(_, fate)| fate)
    }

    pub(super) fn of_task(definition: &Value) -> Self {
        let mut fates = items(&definition["containerDefinitions"]).iter().map(Self::of);
        fates.find(|fate| *fate != Self::Runs).unwrap_or(Self::Runs)
    }
}

/// What a container wrote.
pub(super) struct Log {
    group: String,
    stream: String,
    lines: Vec<String>,
}

impl Log {
    pub(super) async fn send(&self, cloud: &Cloud) -> Result<()> {
        let call = async |action: &str, input: Value| {
            cloud.json("logs", &format!("Logs_20140328.{action}"), &input).await
        };
        // This fails if the group is there already.
        _ = call("CreateLogGroup", json!({ "logGroupName": self.group })).await;
        let mut input = json!({ "logGroupName": self.group, "logStreamName": self.stream });
        call("CreateLogStream", input.clone()).await?;
        let times = jiff::Timestamp::now().as_millisecond() - 1000..;
        let events = self
            .lines
            .iter()
            .zip(times)
            .map(|(line, at)| json!({ "message": line, "timestamp": at }));
        input["logEvents"] = events.collect();
        call("PutLogEvents", input).await.map(drop)
    }
}

struct Task {
    described: Value,
    /// With its overrides.
    definition: Value,
    /// What `RunTask` was given.
    request: Value,
}

#[derive(Default)]
pub(super) struct Tasks {
    all: Vec<Task>,
    pub(super) unsent: Vec<Log>,
}

impl Tasks {
    fn add(&mut self, arns: &str, definition: Value, request: &Value) -> usize {
        let (cluster, id) =
            (short(text(&request["cluster"])), format!("{:032x}", fastrand::u128(..)));
        let containers = items(&definition["containerDefinitions"]).iter();
        let mut described = json!({
            "taskArn": format!("{arns}:task/{cluster}/{id}"),
            "clusterArn": format!("{arns}:cluster/{cluster}"),
            "taskDefinitionArn": definition["taskDefinitionArn"],
            "createdAt": now(),
            "lastStatus": "PROVISIONING",
            "desiredStatus": "RUNNING",
            "containers": containers.map(|it| json!({ "name": it["name"] })).collect::<Vec<_>>(),
        });
        fill(&mut described, &super::pick(request, &["group", "startedBy", "overrides"]));
        self.all.push(Task { described, definition, request: request.clone() });
        self.all.len() - 1
    }

    /// A task of a service that stops as soon as it starts.
    pub(super) fn lose(&mut self, arns: &str, definition: &Value, request: &Value) {
        let index = self.add(arns, definition.clone(), request);
        self.end(index);
    }

    pub(super) fn run(&mut self, arns: &str, definition: &Value, input: &Value) -> Reply<Value> {
        let token = &input["clientToken"];
        if let Some(task) =
            self.all.iter().find(|it| !token.is_null() && it.request["clientToken"] == *token)
        {
            if task.request != *input {
                return Err(Rejection::new("ConflictException", "The client token is in use."));
            }
            return Ok(json!({ "tasks": [task.described], "failures": [] }));
        }
        if definition["networkMode"] == "awsvpc" && input["networkConfiguration"].is_null() {
            return Err(invalid(
                "Network Configuration must be provided when networkMode 'awsvpc' is specified.",
            ));
        }
        let mut definition = definition.clone();
        for changes in items(&input["overrides"]["containerOverrides"]) {
            let mut containers =
                definition["containerDefinitions"].as_array_mut().into_iter().flatten();
            let container = containers.find(|it| it["name"] == changes["name"]);
            let container = container
                .ok_or_else(|| invalid("Override for a container that is not defined."))?;
            container["command"] = changes["command"].clone();
            // An image that cannot serve may still run another command.
            container["image"] =
                text(&container["image"]).replace("crash", "").replace("hang", "").into();
        }
        let index = self.add(arns, definition, input);
        Ok(json!({ "tasks": [self.all[index].described], "failures": [] }))
    }

    /// Lets the task's containers meet their fate.
    fn end(&mut self, index: usize) {
        let Task { described, definition, .. } = &mut self.all[index];
        let id = short(text(&described["taskArn"])).to_owned();
        let fate = Fate::of_task(definition);
        let (code, reason) = if fate == Fate::IsMissing {
            (
                "TaskFailedToStart",
                "CannotPullContainerError: pull image manifest has been retried 5 time(s): not found",
            )
        } else {
            ("EssentialContainerExited", "Essential container in task exited")
        };
        mark_stopped(described, code, reason);
        let containers = items(&definition["containerDefinitions"]).iter().enumerate();
        for (index, container) in containers.filter(|_| fate != Fate::IsMissing) {
            let crashes = Fate::of(container) == Fate::Crashes;
            let shown = &mut described["containers"][index];
            shown["runtimeId"] = format!("{id}-{index}").into();
            shown["exitCode"] = json!(if crashes {
                1
            } else if fate == Fate::Crashes {
                143
            } else {
                0
            });
            let option = |name: &str| container["logConfiguration"]["options"][name].as_str();
            let Some(group) = option("awslogs-group") else { continue };
            let stream = match option("awslogs-stream-prefix") {
                Some(prefix) => format!("{prefix}/{}/{id}", text(&container["name"])),
                None => format!("{id}-{index}"),
            };
            self.unsent.push(Log {
                group: group.to_owned(),
                stream,
                lines: output(container, crashes),
            });
        }
    }

    pub(super) fn describe(&mut self, input: &Value) -> Value {
        let (mut tasks, mut failures) = (Vec::new(), Vec::new());
        for arn in items(&input["tasks"]) {
            let Some(index) = self.position(arn) else {
                failures.push(json!({ "arn": arn, "reason": "MISSING" }));
                continue;
            };
            let Task { described, definition, .. } = &mut self.all[index];
            match text(&described["lastStatus"]) {
                "PROVISIONING" => described["lastStatus"] = "RUNNING".into(),
                "RUNNING" if Fate::of_task(definition) != Fate::Hangs => self.end(index),
                _ => {}
            }
            tasks.push(self.all[index].described.clone());
        }
        json!({ "tasks": tasks, "failures": failures })
    }

    /// The containers shut down in good order, with 0.
    pub(super) fn stop(&mut self, input: &Value) -> Reply<Value> {
        let index = self
            .position(&input["task"])
            .ok_or_else(|| invalid("The referenced task was not found."))?;
        let described = &mut self.all[index].described;
        if described["lastStatus"] != "STOPPED" {
            mark_stopped(described, "UserInitiated", text(&input["reason"]));
            for container in described["containers"].as_array_mut().into_iter().flatten() {
                container["exitCode"] = json!(0);
            }
        }
        Ok(json!({ "task": described }))
    }

    pub(super) fn list(&self, input: &Value) -> Reply<Value> {
        let filters = super::pick(input, &["serviceName", "family", "desiredStatus"]);
        if !input["startedBy"].is_null() && filters != json!({}) {
            return Err(invalid("cannot specify startedBy with other arguments"));
        }
        let listed = self.all.iter().filter(|Task { described, definition, .. }| {
            let is =
                |key: &str, value: &str| input[key].as_str().is_none_or(|it| short(it) == value);
            described["desiredStatus"] == input["desiredStatus"].as_str().unwrap_or("RUNNING")
                && is("cluster", short(text(&described["clusterArn"])))
                && is("family", text(&definition["family"]))
                && is("startedBy", short(text(&described["startedBy"])))
                && is("serviceName", text(&described["group"]).trim_start_matches("service:"))
        });
        Ok(json!({ "taskArns": listed.map(|it| &it.described["taskArn"]).collect::<Vec<_>>() }))
    }

    fn position(&self, name: &Value) -> Option<usize> {
        self.all.iter().position(|it| short(text(&it.described["taskArn"])) == short(text(name)))
    }
}

fn mark_stopped(described: &mut Value, code: &str, reason: &str) {
    let values = [
        ("lastStatus", "STOPPED"),
        ("desiredStatus", "STOPPED"),
        ("stopCode", code),
        ("stoppedReason", reason),
    ];
    values.into_iter().for_each(|(key, value)| described[key] = value.into());
}

/// A container that crashes says its variable `LAST_WORDS`.
fn output(container: &Value, crashes: bool) -> Vec<String> {
    let mut lines: Vec<_> =
        (1..=30).map(|number| format!("loading module {number} of 30")).collect();
    let words = items(&container["environment"]).iter().find(|it| it["name"] == "LAST_WORDS");
    let words = words.map_or("cannot open the database", |it| text(&it["value"]));
    lines.push(if crashes { format!("fatal: {words}") } else { "done".to_owned() });
    lines
}
