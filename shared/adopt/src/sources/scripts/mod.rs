//! The commands in scripts, makefiles and pipelines that deploy a template. They are only read.
//!
//! Nothing else in a repository of loose templates has the names of its stacks.

mod command;

use std::collections::{BTreeMap, BTreeSet};

use stackhook_cloudformation::model::Template;
use stackhook_domain::model::path;
use stackhook_domain::problem::{Problem, quoted};

use self::command::{Command, commands};
use super::{parameter_files, sam, templates};
use crate::datum::Datum;
use crate::draft::{Draft, Place, Stack, gap};
use crate::repository::{Repository, extension, line_with, top};

const TEMPLATE: [&str; 4] = ["--template-file", "--template-body", "--template", "-t"];
const PARAMETERS: [&str; 2] = ["--parameter-overrides", "--parameters"];
const OTHERS: [&str; 7] = [
    "--capabilities",
    "--notification-arns",
    "--profile",
    "--region",
    "--role-arn",
    "--stack-name",
    "--tags",
];

/// How the options start that only steer the tool's own uploads, questions and output.
const IDLE: [&str; 8] =
    ["--confirm-", "--debug", "--fail-on-", "--no-", "--output", "--query", "--resolve-", "--s3-"];

/// For a command without this option: what else in its file may say where it deploys.
const SURROUNDINGS: [(&str, &str, [&str; 3]); 2] = [
    ("--region", "region", ["AWS_REGION", "AWS_DEFAULT_REGION", "aws-region"]),
    ("--profile", "account", ["AWS_PROFILE", "role-to-assume", "assume-role"]),
];

/// What makes a command run in another folder.
const MOVES: [&str; 3] = ["cd", "pushd", "working-directory:"];

pub(super) fn read(repository: &Repository<'_>, draft: &mut Draft) {
    let is_script = |file: &&str| {
        ["sh", "bash", "mk", "yaml", "yml"].contains(&extension(file))
            || ["Makefile", "makefile", "justfile", "Jenkinsfile"].contains(&path::file_name(file))
    };
    let adopted: BTreeSet<String> = (draft.stacks.iter().flat_map(|stack| &stack.block))
        .filter_map(|(key, value)| value.as_text().filter(|_| key == "name").map(str::to_owned))
        .collect();
    let mut seen = BTreeMap::new();
    for file in repository.paths().filter(is_script) {
        let text = repository.glance(file);
        // A template may hold a script for its own machines.
        if !text.contains("--stack-name") || text.contains("AWS::") {
            continue;
        }
        let Some((text, _)) = draft.take(repository.text(file)) else { continue };
        // A command's line may have a password in it, so no note quotes it.
        for command in commands(&text, &top(file)) {
            let Some(word) = command.first(&["--stack-name"]) else { continue };
            let help = "Set `name` on the stack that it deploys.";
            match &word.value {
                Ok(name) if adopted.contains(name) => doubt_adopted(&command, name, draft),
                Ok(name) => add(repository, &command, &text, name, &mut seen, draft),
                Err(_) => {
                    let message =
                        format!("the stack's name {} is not known", quoted(&word.written));
                    draft.note(gap(&command.at, message, help));
                }
            }
        }
    }
}

/// A command's options win over those of the file that the stack `name` was made from.
fn doubt_adopted(command: &Command, name: &str, draft: &mut Draft) {
    let mut options = PARAMETERS.iter().chain(&OTHERS).filter(|it| **it != "--stack-name");
    if !options.any(|option| command.options.contains_key(*option)) {
        return;
    }
    for stack in &mut draft.stacks {
        if stack.block.iter().any(|(key, value)| key == "name" && value.as_text() == Some(name)) {
            stack.doubt(other_settings(command, name));
        }
    }
}

fn other_settings(command: &Command, name: &str) -> Problem {
    let message = format!("this deploys {} too, with settings that are not copied", quoted(name));
    gap(&command.at, message, "Check which are live. For another account, write a second stack.")
}

fn add(
    repository: &Repository<'_>,
    command: &Command,
    script: &str,
    name: &str,
    seen: &mut BTreeMap<(String, Place), usize>,
    draft: &mut Draft,
) {
    let at = &command.at;
    let path = match command.first(&TEMPLATE) {
        Some(word) => word.value.as_ref().ok().and_then(|it| command.file(repository, it)),
        None if command.is_sam => sam::TEMPLATES.iter().find_map(|it| command.file(repository, it)),
        None => None,
    };
    let Some(path) = path else {
        let message =
            format!("the template of the stack {} is not in the repository", quoted(name));
        return draft.note(gap(at, message, "Set this `name` on the stack of its source."));
    };
    let mut stack = templates::begin_named(draft, name, name, at);
    let is_namesake =
        |other: &str| other != path && path::file_name(other) == path::file_name(&path);
    if script.split_whitespace().any(|word| MOVES.contains(&word))
        && repository.paths().any(is_namesake)
    {
        let message = format!("the script changes folder, and may not mean {}", quoted(&path));
        stack.doubt(gap(at, message, "Check `template`."));
    }
    let family = templates::claim(repository, &path, draft);
    stack.set("template", path.as_str());
    let template = family.get(&path).map(|outline| &outline.template);
    parameters(repository, command, template, &mut stack, draft);

    let mut tags = BTreeMap::new();
    for tag in command.values("--tags", &mut stack) {
        let long = tag.strip_prefix("Key=").and_then(|rest| rest.split_once(",Value="));
        match long.or_else(|| tag.split_once('=')) {
            Some((key, value)) => _ = tags.insert(key.to_owned(), value.to_owned()),
            None => {
                let message = format!("the tags in {} are not read", quoted(&tag));
                stack.doubt(gap(at, message, "Write them under `tags`, or an apply removes them."));
            }
        }
    }
    stack.set("tags", Datum::map(tags));
    stack.set("capabilities", templates::capabilities(&family));
    let capabilities = command.values("--capabilities", &mut stack);
    if !capabilities.is_empty() {
        stack.set("capabilities", Datum::list(capabilities));
    }
    let topics = command.values("--notification-arns", &mut stack);
    stack.set("notification_topics", Datum::list(topics));
    if let Some(role) = command.values("--role-arn", &mut stack).first() {
        stack.set("service_role", role.as_str());
        stack.set_account_of(role);
    }
    if let Some(region) = command.values("--region", &mut stack).first() {
        stack.set_region(region, at);
    }
    if let Some(profile) = command.values("--profile", &mut stack).first() {
        stack.set_profile(profile, at);
    }
    for (option, key, words) in SURROUNDINGS {
        if !command.options.contains_key(option)
            && let Some(word) = words.into_iter().find(|word| script.contains(*word))
        {
            let message = format!("`{word}` may say where {} is, and is not read", quoted(name));
            let help = format!("Set the target's `{key}`, unless stackhook runs there.");
            stack.doubt(gap(&line_with(script, word, at), message, help));
        }
    }
    let read = [&TEMPLATE[..], &PARAMETERS, &OTHERS].concat();
    for option in command.options.keys().filter(|option| !read.contains(&option.as_str())) {
        if !IDLE.iter().any(|idle| option.starts_with(idle)) {
            let message = format!("the option {} has no counterpart", quoted(option));
            stack.note(gap(at, message, "Check that you can do without it."));
        }
    }
    // One script often has both `create-stack` and `update-stack`.
    let index = *seen.entry((name.to_owned(), stack.place.clone())).or_insert(draft.stacks.len());
    match draft.stacks.get_mut(index) {
        None => draft.stacks.push(stack),
        Some(first) if first.block != stack.block || first.standing < stack.standing => {
            first.doubt(other_settings(command, name));
        }
        Some(_) => {}
    }
}

fn parameters(
    repository: &Repository<'_>,
    command: &Command,
    template: Option<&Template>,
    stack: &mut Stack,
    draft: &mut Draft,
) {
    let (mut files, mut values) = (Vec::new(), BTreeMap::new());
    let (mut given, mut unknown) = (BTreeSet::new(), BTreeSet::new());
    let declared = |name: &str| template?.parameters.get(name);
    for word in command.words(&PARAMETERS) {
        let text = word.value.as_ref().unwrap_or(&word.written);
        let long = text.strip_prefix("ParameterKey=").and_then(|rest| rest.split_once(','));
        let pair = match long {
            Some((name, rest)) => Some((name, rest.strip_prefix("ParameterValue="))),
            None => text.split_once('=').map(|(name, value)| (name, Some(value))),
        };
        if let Some(file) = command.file(repository, text).filter(|_| text.starts_with("file://")) {
            if let Some(said) = stack.need(parameter_files::read(repository, &file, None)) {
                given.extend(parameter_files::names(&said));
                unknown.extend(said.previous);
            }
            draft.claimed.insert(file.clone());
            files.push(file);
        } else if let Some((name, value)) = pair.filter(|(name, _)| declared(name).is_some()) {
            let is_hidden = declared(name).is_some_and(|parameter| parameter.no_echo);
            match value.filter(|_| word.value.is_ok()) {
                Some(value) if !is_hidden => {
                    _ = values.insert(name.to_owned(), value.replace("\\,", ","))
                }
                None if !is_hidden => {
                    let message =
                        format!("the value of {} is not known, so it is kept", quoted(name));
                    stack.note(gap(&command.at, message, "Write it under `parameters`."));
                    unknown.insert(name.to_owned());
                }
                _ => {}
            }
            given.insert(name.to_owned());
        } else {
            let shown = quoted(pair.map_or(text.as_str(), |(name, _)| name));
            let message = format!("{shown} is no parameter of the template, and no file");
            stack.doubt(gap(&command.at, message, "Write what it stands for under `parameters`."));
        }
    }
    stack.set("parameter_files", Datum::list(files));
    stack.set("parameters", Datum::map(values));
    templates::keep_parameters(stack, template, &given, unknown, command.omitted);
}
