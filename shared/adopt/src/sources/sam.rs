//! `samconfig.toml`: a stack for each environment that deploys.

use std::collections::{BTreeMap, BTreeSet};

use stackhook_cloudformation::model::{ParameterFile, Said, Template, split_words};
use stackhook_domain::model::path;
use stackhook_domain::problem::{Problem, quoted};
use stackhook_domain::yaml::{Node, Pair};

use super::templates::{self, Omitted, name_of};
use super::{inside, parameter_files};
use crate::datum::Datum;
use crate::draft::{Draft, Stack, gap};
use crate::repository::{Repository, extension, stem, top};

pub(super) const TEMPLATES: [&str; 3] = ["template.yaml", "template.yml", "template.json"];

/// What is carried over.
const READ: [&str; 10] = [
    "capabilities",
    "notification_arns",
    "parameter_overrides",
    "profile",
    "region",
    "role_arn",
    "stack_name",
    "tags",
    "template",
    "template_file",
];

/// What only steers the SAM CLI's own uploads and questions.
const IDLE: [&str; 13] = [
    "beta_features",
    "confirm_changeset",
    "debug",
    "fail_on_empty_changeset",
    "force_upload",
    "guided",
    "max_wait_duration",
    "no_progressbar",
    "resolve_image_repos",
    "resolve_s3",
    "s3_bucket",
    "s3_prefix",
    "use_json",
];

/// One environment's settings for `sam deploy`.
type Settings<'a> = BTreeMap<&'a str, &'a Pair>;

pub(super) fn read(repository: &Repository<'_>, draft: &mut Draft) {
    let is_config = |file: &&str| {
        stem(file).starts_with("samconfig") && ["toml", "yaml", "yml"].contains(&extension(file))
    };
    for file in repository.paths().filter(is_config) {
        draft.claimed.insert(file.to_owned());
        let read = repository.bytes(file, &top(file)).and_then(|it| ParameterFile::read(file, &it));
        let Some(config) = draft.take(read) else { continue };
        for environment in config.root().as_map().unwrap_or_default() {
            let section =
                |command: &str| environment.value.get(command)?.get("parameters")?.as_map();
            let pairs = ["global", "deploy"].into_iter().filter_map(section).flatten();
            let settings: Settings<'_> = pairs.map(|pair| (&*pair.key, pair)).collect();
            if settings.contains_key("stack_name") || section("deploy").is_some() {
                add(repository, file, environment, &settings, draft);
            }
        }
    }
}

fn add(
    repository: &Repository<'_>,
    file: &str,
    environment: &Pair,
    settings: &Settings<'_>,
    draft: &mut Draft,
) {
    let text = |key: &str| {
        let node = &settings.get(key)?.value;
        Some((node.as_str().filter(|text| !text.is_empty())?, &node.location))
    };
    let suffix = Some(&*environment.key).filter(|name| *name != "default");
    let with_suffix = |name: &str| match suffix {
        Some(suffix) if !name.contains(suffix) => format!("{name}-{suffix}"),
        _ => name.to_owned(),
    };
    let mut stack = match text("stack_name") {
        Some((name, at)) => templates::begin_named(draft, &with_suffix(name), name, at),
        None => {
            let name = with_suffix(&name_of(&path::child(path::parent(file), "template")));
            let why = "this environment has no `stack_name`";
            templates::begin_unnamed(draft, name.trim_matches('-'), &environment.location, why)
        }
    };
    let path = template(repository, file, settings, &mut stack);
    let family = templates::claim(repository, &path, draft);
    stack.set("template", path.as_str());
    if let Some(nested) = family.keys().find(|other| **other != path) {
        let message = format!("the nested {} moves to stackhook's bucket", quoted(nested));
        stack.note(gap(&top(&path), message, "Expect that update in the first plan."));
    }
    let template = family.get(&path).map(|outline| &outline.template);
    if let Some(said) = stack.need(parameter_files::read(repository, file, Some(&*environment.key)))
    {
        values(&mut stack, (file, suffix), &said, template);
    }

    let listed = |key: &str| settings.get(key).map_or(Ok(Vec::new()), |pair| words(&pair.value));
    let capabilities = stack.need(listed("capabilities")).filter(|given| !given.is_empty());
    stack.set(
        "capabilities",
        capabilities.map_or_else(|| templates::capabilities(&family), Datum::list),
    );
    let topics = stack.need(listed("notification_arns"));
    stack.set("notification_topics", Datum::list(topics.unwrap_or_default()));
    if let Some((role, _)) = text("role_arn") {
        stack.set("service_role", role);
        stack.set_account_of(role);
    }
    if let Some((region, at)) = text("region") {
        stack.set_region(region, at);
    }
    if let Some((profile, at)) = text("profile") {
        stack.set_profile(profile, at);
    }
    for (key, pair) in settings.iter().filter(|(key, _)| !READ.contains(key) && !IDLE.contains(key))
    {
        let is_usual = matches!(pair.value.as_str(), Some("false" | "ROLLBACK" | ""))
            || pair.value.as_list().is_some_and(<[Node]>::is_empty);
        if !is_usual {
            let message = format!("SAM's {} has no counterpart", quoted(key));
            stack.note(gap(&pair.location, message, "Check that you can do without it."));
        }
    }
    draft.stacks.push(stack);
}

/// The template in the repository: what is deployed is often a build's copy of it.
fn template(
    repository: &Repository<'_>,
    file: &str,
    settings: &Settings<'_>,
    stack: &mut Stack,
) -> String {
    let folder = path::parent(file);
    let usual = TEMPLATES.map(|name| path::child(folder, name));
    let usual = usual.into_iter().find(|path| repository.has(path));
    let named = settings.get("template_file").or(settings.get("template"));
    let Some(Pair { value, .. }) = named.copied() else {
        return usual.unwrap_or_else(|| path::child(folder, "template.yaml"));
    };
    let written = value.as_str().unwrap_or_default();
    let named = stack.need(inside(folder, written, &value.location)).unwrap_or_default();
    match usual {
        Some(usual) if !repository.has(&named) => {
            let message = format!("{} is not in the repository", quoted(written));
            let help = format!("Check that it is made from {}, which is used.", quoted(&usual));
            stack.doubt(gap(&value.location, message, help));
            usual
        }
        _ => named,
    }
}

/// Names the samconfig as a parameter file, so that both tools go on reading the same values.
fn values(
    stack: &mut Stack,
    (file, environment): (&str, Option<&str>),
    said: &Said,
    template: Option<&Template>,
) {
    let declared = |pair: &Pair| template?.parameters.get(&*pair.key);
    let strays: Vec<_> = said
        .parameters
        .iter()
        .filter(|pair| template.is_some() && declared(pair).is_none())
        .collect();
    if strays.is_empty() || !said.includes.is_empty() {
        let named = match environment {
            Some(environment) => Datum::map([("path", file), ("environment", environment)]),
            None => file.into(),
        };
        stack.set("parameter_files", Datum::list([named]));
    } else {
        for Pair { key, location, .. } in strays {
            let message =
                format!("SAM ignores {}, which the template does not declare", quoted(key));
            let note = gap(location, message, "The other values were copied into the config.");
            // The same line may have a hidden value.
            stack.note(Problem { source_line: None, ..note });
        }
        let is_public = |pair: &&Pair| declared(pair).is_some_and(|parameter| !parameter.no_echo);
        stack.set("parameters", copied(said.parameters.iter().filter(is_public)));
        stack.set("tags", copied(said.tags.iter()));
    }
    let given = parameter_files::names(said);
    templates::keep_parameters(stack, template, &given, BTreeSet::new(), Omitted::Kept);
}

/// The last value of each name. A list is joined with commas.
fn copied<'a>(pairs: impl Iterator<Item = &'a Pair>) -> Datum {
    let joined = |node: &Node| {
        node.items()
            .unwrap_or_default()
            .iter()
            .filter_map(Node::as_str)
            .collect::<Vec<_>>()
            .join(",")
    };
    Datum::map(pairs.map(|pair| (&*pair.key, joined(&pair.value))).collect::<BTreeMap<_, _>>())
}

/// The words of a text, or of a list of texts.
fn words(node: &Node) -> Result<Vec<String>, Problem> {
    let each = node.items()?.iter().map(|item| split_words(item.text()?, &item.location));
    Ok(each.collect::<Result<Vec<_>, _>>()?.concat())
}
