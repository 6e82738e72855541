//! `ecspresso.yml`, and task definitions that nothing names.

use stackhook_domain::model::path;
use stackhook_domain::problem::{Location, quoted};
use stackhook_domain::yaml::{self, Node};

use super::inside;
use crate::Given;
use crate::datum::inside_quotes;
use crate::draft::{Draft, Stack, gap, unread};
use crate::repository::{Repository, extension, stem, top};

const KEYS: [&str; 10] = [
    "cluster",
    "codedeploy",
    "filter_command",
    "plugins",
    "region",
    "required_version",
    "service",
    "service_definition",
    "task_definition",
    "timeout",
];

const JSONNET: &str = "Jsonnet is a program, and is not run";
const RENDER: &str = "Commit what `ecspresso render` prints, and name that.";

pub(super) fn read(repository: &Repository<'_>, given: &Given, draft: &mut Draft) {
    for file in repository.paths().filter(|file| stem(file).starts_with("ecspresso")) {
        match extension(file) {
            "jsonnet" => draft.note(gap(&top(file), JSONNET, RENDER)),
            // A workflow may be called after the tool too.
            "yml" | "yaml" | "json" if repository.glance(file).contains("task_definition") => {
                add(repository, given, file, draft);
            }
            _ => {}
        }
    }
    for file in repository.paths().filter(|file| extension(file) == "json") {
        if draft.claimed.contains(file)
            || !repository.glance(file).contains("\"containerDefinitions\"")
        {
            continue;
        }
        let Ok(root) = repository.yaml(file) else { continue };
        if root.get("taskDefinition").unwrap_or(&root).get("containerDefinitions").is_some() {
            let mut stack = draft.begin(stem(file), "ecs", &top(file));
            let message = "nothing in the repository says which service runs this task definition";
            stack.set_aside(gap(&top(file), message, "Add its `cluster` and `service`."));
            stack.set("task_definition", file);
            draft.stacks.push(stack);
        }
    }
}

fn add(repository: &Repository<'_>, given: &Given, file: &str, draft: &mut Draft) {
    let Some((text, start)) = draft.take(repository.text(file)) else { return };
    // The name is in the file, whose gaps are found first.
    let mut gaps = Draft::default().begin("", "ecs", &start);
    let filled = translate(&text, &start, given, &mut gaps);
    let root = match yaml::parse(file, filled.as_bytes()) {
        Ok(root) if gaps.is_active() => root,
        Err(problem) if gaps.is_active() => return draft.note(problem),
        _ => return draft.notes.append(&mut gaps.notes),
    };
    let setting = |key: &str| {
        let node = root.get(key)?;
        Some((node.as_str().filter(|text| !text.is_empty())?, &node.location))
    };
    let Some((service, at)) = setting("service") else {
        draft
            .claimed
            .extend(setting("task_definition").and_then(|it| path::join(path::parent(file), it.0)));
        let help = "A task with no service belongs in a CloudFormation stack.";
        return draft.note(gap(&start, "this names no `service`", help));
    };
    let Stack { standing, notes, .. } = gaps;
    let mut stack = Stack { standing, notes, ..draft.begin(service, "ecs", at) };
    match (setting("region"), given.environment.get("AWS_REGION")) {
        (Some((region, at)), _) => stack.set_region(region, at),
        (None, Some(region)) => stack.set_region(region, &start),
        (None, None) => {}
    }
    stack.set("cluster", setting("cluster").map_or("default", |(cluster, _)| cluster));
    stack.set("service", service);
    for key in ["task_definition", "service_definition"] {
        if let Some((relative, at)) = setting(key)
            && let Some(path) = stack.need(inside(path::parent(file), relative, at))
        {
            let path = definition(repository, given, path, &mut stack, draft);
            stack.set(key, path);
        }
    }
    stack.set("timeout", setting("timeout").map_or("10m", |(timeout, _)| timeout));
    if let Some(Node { location, .. }) = root.get("codedeploy") {
        let help = "Move the service to ECS's own blue/green deployments first.";
        stack.set_aside(gap(location, "services that CodeDeploy controls are not deployed", help));
    }
    stack.notes.extend(unread(&root, "ecspresso", &KEYS));
    draft.stacks.push(stack);
}

/// The path to name: the file's own, or that of a copy with references in place of its templates.
fn definition(
    repository: &Repository<'_>,
    given: &Given,
    path: String,
    stack: &mut Stack,
    draft: &mut Draft,
) -> String {
    draft.claimed.insert(path.clone());
    if extension(&path) == "jsonnet" {
        stack.set_aside(gap(&top(&path), JSONNET, RENDER));
        return path;
    }
    let Some((text, start)) = stack.need(repository.text(&path)) else { return path };
    if !text.contains("{{") {
        return path;
    }
    let name = format!("{}.stackhook.{}", stem(&path), extension(&path));
    let copy = path::child(path::parent(&path), &name);
    draft.claimed.insert(copy.clone());
    if repository.tree.get(&copy).is_some() {
        let message = format!("{} exists, and is used as it is", quoted(&copy));
        stack.doubt(gap(&start, message, "Check that it is this file, with references."));
    } else {
        let translated = translate(&text, &start, given, stack);
        draft.files.insert(copy.clone(), translated);
    }
    copy
}

/// `text` with a value or a reference for each `{{ … }}`. One that has neither stays.
fn translate(text: &str, start: &Location, given: &Given, stack: &mut Stack) -> String {
    let mut translated = String::new();
    for (number, line) in (1..).zip(text.split_inclusive('\n')) {
        let mut rest = line;
        while let Some((before, after)) = rest.split_once("{{") {
            translated.push_str(before);
            let Some((action, after)) = after.split_once("}}") else {
                let message = "a `{{` is not closed on its line";
                stack.set_aside(gap(
                    &start.at(number, 1),
                    message,
                    "Write its value in its place.",
                ));
                translated.push_str("{{");
                rest = after;
                break;
            };
            match value(action, &start.at(number, 1), given, stack) {
                Some(value) => translated.push_str(&value),
                None => translated.extend(["{{", action, "}}"]),
            }
            rest = after;
        }
        translated.push_str(rest);
    }
    translated
}

fn value(action: &str, at: &Location, given: &Given, stack: &mut Stack) -> Option<String> {
    let escaped = action
        .trim_end()
        .strip_suffix("json_escape")
        .and_then(|it| it.trim_end().strip_suffix('|'));
    let mut words = Vec::new();
    let mut rest = escaped.unwrap_or(action).trim();
    while let Some(first) = rest.chars().next() {
        let in_quotes = rest.strip_prefix(['`', '"']).and_then(|inside| inside.split_once(first));
        let (word, after) = in_quotes.or_else(|| rest.split_once(' ')).unwrap_or((rest, ""));
        words.push(word);
        rest = after.trim_start();
    }
    let literal = |text: &str| {
        let text = if escaped.is_some() { inside_quotes(text) } else { text.to_owned() };
        text.replace("${{", "$${{")
    };
    let help = "Give it with `--env NAME=VALUE`, or write a reference such as `${{ commit.sha }}`.";
    match words.as_slice() {
        ["env" | "must_env", name, ..] if given.environment.contains_key(*name) => {
            given.environment.get(*name).map(|value| literal(value))
        }
        ["env", name, fallback @ ..] if fallback.len() < 2 => {
            let message = format!("{} is not known, so its fallback is used", quoted(name));
            stack.doubt(gap(at, message, help));
            Some(literal(fallback.first().copied().unwrap_or_default()))
        }
        ["must_env", name] => {
            stack.set_aside(gap(at, format!("{} is not known", quoted(name)), help));
            None
        }
        ["cfn_output", name, key] => Some(format!("${{{{ external.{name}.outputs.{key} }}}}")),
        ["ssm", path] => Some(format!("${{{{ ssm.{path} }}}}")),
        _ => {
            let message = format!("no reference stands for {}", quoted(action.trim()));
            let help = "Write its value, or an output such as `${{ stacks.NAME.outputs.KEY }}`.";
            stack.set_aside(gap(at, message, help));
            None
        }
    }
}
