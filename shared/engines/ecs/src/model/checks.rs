//! What ECS would refuse. It runs on what Git tells, and again once the references have values.

use std::collections::BTreeSet;

use serde_json::Value;
use stackhook_domain::problem::{listed, quoted};

use super::size;
use crate::json::{UNKNOWN, at, items, text};

const MAX_TASK_BYTES: usize = 64 * 1024;
const MAX_CONTAINERS: usize = 10;

pub(crate) struct Flaw {
    /// Where in the document, such as `containerDefinitions/0/memory`.
    pub(crate) path: String,
    pub(crate) message: String,
    pub(crate) help: String,
    /// Otherwise it is a warning, and ECS has the last word.
    pub(crate) is_error: bool,
}

fn error(path: impl Into<String>, message: impl Into<String>, help: impl Into<String>) -> Flaw {
    Flaw { path: path.into(), message: message.into(), help: help.into(), is_error: true }
}

fn warning(path: impl Into<String>, message: &str, help: &str) -> Flaw {
    Flaw { is_error: false, ..error(path, message, help) }
}

/// The flaws of a task definition, for a service with these `settings`.
pub(crate) fn task(task: &Value, settings: Option<&Value>) -> Vec<Flaw> {
    let mut flaws = Vec::new();
    if task.to_string().len() > MAX_TASK_BYTES {
        let help = "Move variables to `environmentFiles`.";
        flaws.push(error("", "the task definition is over ECS's limit of 64 KB", help));
    }
    containers(task, &mut flaws);
    sizes(task, &mut flaws);
    let declared = items(task, "requiresCompatibilities").iter().any(|it| it == "FARGATE");
    if declared || settings.is_some_and(runs_on_fargate) {
        fargate(task, &mut flaws);
    }
    flaws
}

fn runs_on_fargate(settings: &Value) -> bool {
    let mut providers = items(settings, "capacityProviderStrategy").iter();
    text(settings, "launchType") == "FARGATE"
        || providers.any(|one| matches!(text(one, "capacityProvider"), "FARGATE" | "FARGATE_SPOT"))
}

pub(crate) fn is_essential(container: &Value) -> bool {
    at(container, "essential") != false
}

pub(super) fn container_names(task: &Value) -> impl Iterator<Item = &str> {
    items(task, "containerDefinitions").iter().map(|container| text(container, "name"))
}

fn containers(task: &Value, flaws: &mut Vec<Flaw>) {
    let all = items(task, "containerDefinitions");
    if !(1..=MAX_CONTAINERS).contains(&all.len()) {
        let message = format!("the task definition has {} containers", all.len());
        let help = format!("List 1 to {MAX_CONTAINERS} under `containerDefinitions`.");
        return flaws.push(error("containerDefinitions", message, help));
    }
    if !all.iter().any(is_essential) {
        let help = "Set `essential` to `true` on one.";
        flaws.push(error("containerDefinitions", "no container is essential", help));
    }
    let mut names = BTreeSet::new();
    for (index, container) in all.iter().enumerate() {
        let (path, name) = (format!("containerDefinitions/{index}"), text(container, "name"));
        if name.is_empty() || name == UNKNOWN || !names.insert(name) {
            let help = "Give each container its own, with no reference that is looked up later.";
            flaws.push(error(&path, "the container needs a `name` of its own", help));
        } else if text(container, "image").is_empty() {
            let help = "Set `image` here, or under `images` in the config.";
            flaws.push(error(&path, format!("the container {} has no image", quoted(name)), help));
        }
        for (index, ports) in items(container, "portMappings").iter().enumerate() {
            let [host, own] = ["hostPort", "containerPort"].map(|key| at(ports, key).as_u64());
            let differ = host.zip(own).is_some_and(|(host, own)| host != 0 && host != own);
            if differ && matches!(text(task, "networkMode"), "awsvpc" | "host") {
                flaws.push(warning(
                    format!("{path}/portMappings/{index}/hostPort"),
                    "in this `networkMode`, ECS refuses a `hostPort` unlike the `containerPort`",
                    "Remove `hostPort`.",
                ));
            }
        }
    }
}

fn sizes(task: &Value, flaws: &mut Vec<Flaw>) {
    let (cpu, memory) = (size::cpu(text(task, "cpu")), size::memory(text(task, "memory")));
    for (key, read, like) in
        [("cpu", cpu, "`512` or `1 vCPU`"), ("memory", memory, "`512` or `2 GB`")]
    {
        let written = text(task, key);
        if read.is_none() && !written.is_empty() && written != UNKNOWN {
            let message = format!("{} is not an amount of `{key}`", quoted(written));
            flaws.push(error(key, message, format!("Write it like {like}.")));
        }
    }
    let all = items(task, "containerDefinitions");
    let asked: u64 = all.iter().filter_map(|container| at(container, "cpu").as_u64()).sum();
    if let Some(cpu) = cpu.filter(|cpu| asked > *cpu) {
        let message = format!("the containers ask for {asked} CPU units, and the task has {cpu}");
        flaws.push(error("cpu", message, "Raise the task's `cpu`, or lower theirs."));
    }
    for (index, container) in all.iter().enumerate() {
        let path = format!("containerDefinitions/{index}");
        let [hard, soft] = ["memory", "memoryReservation"].map(|key| at(container, key));
        let limits =
            [("memory", hard, memory), ("memoryReservation", soft, hard.as_u64().or(memory))];
        for (key, asked, limit) in limits {
            if let Some((asked, limit)) = asked.as_u64().zip(limit).filter(|(a, limit)| a > limit) {
                let message =
                    format!("the container's `{key}` of {asked} is over the limit of {limit}");
                flaws.push(error(format!("{path}/{key}"), message, "Lower it, or raise `memory`."));
            }
        }
        if [hard, soft, at(task, "memory")].iter().all(|value| value.is_null()) {
            let help = "Set `memory` on the task, or `memory` or `memoryReservation` here.";
            flaws.push(error(path, "the container has no memory", help));
        }
    }
}

fn fargate(task: &Value, flaws: &mut Vec<Flaw>) {
    if !["awsvpc", UNKNOWN].contains(&text(task, "networkMode")) {
        let help = "Set `networkMode` to `awsvpc`.";
        flaws.push(error("networkMode", "Fargate has only one network mode", help));
    }
    let (cpu, memory) = (text(task, "cpu"), text(task, "memory"));
    if cpu.is_empty() || memory.is_empty() {
        let help = "Set both on the task, such as `256` and `512`.";
        flaws.push(error("", "a Fargate task needs `cpu` and `memory`", help));
    } else if let Some((cpu, memory)) = size::cpu(cpu).zip(size::memory(memory))
        && let Some(help) = size::instead_on_fargate(cpu, memory)
    {
        let message = format!("Fargate has no task with `cpu` {cpu} and `memory` {memory}");
        flaws.push(error("memory", message, help));
    }
    let needs_role = |container: &Value| {
        text(container, "logConfiguration/logDriver") == "awslogs"
            || !items(container, "secrets").is_empty()
    };
    let has_role = !text(task, "executionRoleArn").is_empty();
    if !has_role && items(task, "containerDefinitions").iter().any(needs_role) {
        let message = "on Fargate, ECS refuses `awslogs` and `secrets` without an execution role";
        flaws.push(warning("", message, "Set `executionRoleArn`."));
    }
}

/// The flaws of a service definition that runs `task`.
pub(crate) fn service(settings: &Value, task: &Value) -> Vec<Flaw> {
    let mut flaws = Vec::new();
    let has = |key| !at(settings, key).is_null();
    if has("launchType") && !items(settings, "capacityProviderStrategy").is_empty() {
        let message = "a service cannot have both `launchType` and `capacityProviderStrategy`";
        flaws.push(error("launchType", message, "Remove one."));
    }
    if !["", "ECS", UNKNOWN].contains(&text(settings, "deploymentController/type")) {
        let message = "stackhook follows only deployments that ECS itself controls";
        let help = "Use `ECS`; its `deploymentConfiguration.strategy` has `BLUE_GREEN`.";
        flaws.push(error("deploymentController/type", message, help));
    }
    match (text(task, "networkMode"), has("networkConfiguration")) {
        ("awsvpc", false) => flaws.push(error(
            "",
            "tasks in the `awsvpc` network mode need subnets",
            "Set `networkConfiguration.awsvpcConfiguration.subnets`.",
        )),
        ("awsvpc" | UNKNOWN, _) | (_, false) => {}
        (_, true) => flaws.push(error(
            "networkConfiguration",
            "`networkConfiguration` is only for the `awsvpc` network mode",
            "Remove it, or set `networkMode` in the task definition.",
        )),
    }
    if at(settings, "desiredCount").as_i64().is_some_and(|count| count < 0) {
        flaws.push(error("desiredCount", "`desiredCount` is negative", "Set it to 0 or more."));
    }
    for (index, balancer) in items(settings, "loadBalancers").iter().enumerate() {
        flaws.extend(load_balancer(balancer, task, &format!("loadBalancers/{index}")));
    }
    flaws
}

fn load_balancer(balancer: &Value, task: &Value, path: &str) -> Option<Flaw> {
    let name = Some(text(balancer, "containerName")).filter(|name| *name != UNKNOWN)?;
    let mut containers = items(task, "containerDefinitions").iter();
    let Some(container) = containers.find(|container| text(container, "name") == name) else {
        let message = format!("the task definition has no container {}", quoted(name));
        let help = format!("It has {}.", listed(container_names(task)));
        return Some(error(format!("{path}/containerName"), message, help));
    };
    let port = at(balancer, "containerPort").as_u64()?;
    // A port that is unknown, or a range, may be the one.
    let mut mappings = items(container, "portMappings").iter();
    let maps =
        mappings.any(|ports| at(ports, "containerPort").as_u64().is_none_or(|it| it == port));
    (!maps).then(|| {
        let message = format!("the container {} does not map the port {port}", quoted(name));
        error(format!("{path}/containerPort"), message, "Add it to its `portMappings`.")
    })
}
