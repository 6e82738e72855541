//! The `CI_AWS_*` variables of GitLab's templates for ECS and EC2.

use std::collections::{BTreeMap, BTreeSet};

use stackhook_domain::model::path;
use stackhook_domain::problem::{Location, Problem, quoted};
use stackhook_domain::yaml::{self, Node};

use super::templates::{self, Omitted};
use super::{inside, variables};
use crate::Given;
use crate::datum::Datum;
use crate::draft::{Draft, Stack, gap};
use crate::repository::{Repository, line_with, top};

const PIPELINE: &str = ".gitlab-ci.yml";

const ECS: [&str; 5] = [
    "CI_AWS_ECS_CLUSTER",
    "CI_AWS_ECS_SERVICE",
    "CI_AWS_ECS_TASK_DEFINITION",
    "CI_AWS_ECS_TASK_DEFINITION_FILE",
    "CI_AWS_ECS_WAIT_FOR_ROLLOUT_COMPLETE_DISABLED",
];
const STACK: [&str; 2] = ["CI_AWS_CF_CREATE_STACK_FILE", "CI_AWS_CF_STACK_NAME"];
const RELEASE: [&str; 2] = ["CI_AWS_EC2_DEPLOYMENT_FILE", "CI_AWS_S3_PUSH_FILE"];
const REGIONS: [&str; 2] = ["AWS_REGION", "AWS_DEFAULT_REGION"];

/// What shows that a pipeline deploys to AWS, although its variables are in the project's settings.
const SIGNS: [&str; 3] =
    ["AWS/Deploy-ECS", "AWS/CF-Provision-and-Deploy-EC2", "AUTO_DEVOPS_PLATFORM_TARGET"];

const FROM_SETTINGS: &str = "Copy it from the project's settings with `--env NAME=VALUE`.";

/// The variables of a job, each with its place.
#[derive(Clone, Default)]
struct Variables(BTreeMap<String, (String, Location)>);

pub(super) fn read(repository: &Repository<'_>, given: &Given, draft: &mut Draft) {
    if !repository.has(PIPELINE) {
        return;
    }
    let documents = documents(repository, draft);
    let (mut global, mut settings) = (Variables::default(), Variables::default());
    documents.iter().rev().for_each(|document| global.add(document));
    let text = repository.glance(PIPELINE);
    let sign = SIGNS.iter().find(|sign| text.contains(**sign));
    let at = sign.map_or_else(|| top(PIPELINE), |sign| line_with(&text, sign, &top(PIPELINE)));
    for (name, value) in &given.environment {
        settings.0.insert(name.clone(), (value.clone(), at.clone()));
    }

    let jobs = documents.iter().flat_map(|document| document.as_map().unwrap_or_default());
    let mut scopes = vec![("", global.clone())];
    for job in jobs {
        let mut own = Variables::default();
        own.add(&job.value);
        if own.0.keys().any(|name| name.starts_with("CI_AWS_")) {
            let all = global.0.clone().into_iter().chain(own.0);
            scopes.push((&*job.key, Variables(all.collect())));
        }
    }
    let (has_jobs, before) = (scopes.len() > 1, draft.stacks.len());
    let mut seen = BTreeMap::<Vec<_>, Option<String>>::new();
    for (job, mut variables) in scopes {
        // As in GitLab, the project's settings win.
        variables.0.extend(settings.0.clone());
        let is_part = job.is_empty() && has_jobs;
        let region = REGIONS.iter().find_map(|name| variables.get(name).ok());
        let mut is_elsewhere = false;
        let mut is_new = |names: &[&'static str], key: &str| {
            let values: Vec<_> =
                names.iter().map(|name| (*name, variables.get(name).ok())).collect();
            let is_meant = names.iter().any(|name| variables.0.contains_key(*name));
            let is_whole = !is_part || variables.0.contains_key(key);
            if !is_meant || !is_whole {
                return false;
            }
            let is_first = !seen.contains_key(&values);
            is_elsewhere |= *seen.entry(values).or_insert_with(|| region.clone()) != region;
            is_first
        };
        let (ecs, stack) =
            (is_new(&ECS, "CI_AWS_ECS_SERVICE"), is_new(&STACK, "CI_AWS_CF_STACK_NAME"));
        let release = is_new(&RELEASE, "CI_AWS_EC2_DEPLOYMENT_FILE");
        if is_elsewhere {
            let message = format!("the job {} uses the same names in another region", quoted(job));
            let help = "If it deploys there, add a target with that `region` to its stacks.";
            draft.note(gap(&variables.place(&REGIONS), message, help));
        }
        if ecs {
            service(&variables, job, draft);
        }
        let machines = stack.then(|| machines(repository, &variables, draft));
        if release {
            deployment(repository, &variables, machines, draft);
        }
        let known = [&ECS[..], &STACK, &RELEASE].concat();
        for (name, (_, at)) in &variables.0 {
            if name.starts_with("CI_AWS_") && !known.contains(&name.as_str()) {
                let message = format!("the variable {} has no counterpart", quoted(name));
                draft.note(gap(at, message, "Check that you can do without it."));
            }
        }
    }
    if draft.stacks.len() == before && sign.is_some() {
        let help = "Copy each from the project's settings with `--env NAME=VALUE`.";
        draft.note(gap(&at, "the pipeline's `CI_AWS_*` variables are not in the repository", help));
    }
}

/// The pipeline, and then the local files that it includes.
fn documents(repository: &Repository<'_>, draft: &mut Draft) -> Vec<Node> {
    let (mut documents, mut seen) = (Vec::new(), BTreeSet::new());
    let mut pending = vec![PIPELINE.to_owned()];
    while let Some(file) = pending.pop() {
        if !repository.has(&file) || !seen.insert(file.clone()) {
            continue;
        }
        let read =
            repository.bytes(&file, &top(&file)).and_then(|it| yaml::parse_stream(&file, &it));
        for document in draft.take(read).map(|(documents, _)| documents).unwrap_or_default() {
            let includes = document.get("include").into_iter();
            for include in includes.flat_map(|it| it.as_list().unwrap_or(std::slice::from_ref(it)))
            {
                let local = include.get("local").unwrap_or(include).as_str();
                pending.extend(local.and_then(|it| path::join("", it.trim_start_matches('/'))));
            }
            documents.push(document);
        }
    }
    documents
}

impl Variables {
    fn add(&mut self, scope: &Node) {
        for pair in scope.get("variables").and_then(Node::as_map).unwrap_or_default() {
            if let Some(value) = pair.value.get("value").unwrap_or(&pair.value).as_str() {
                self.0.insert(pair.key.to_string(), (value.to_owned(), pair.location.clone()));
            }
        }
    }

    /// Where the first of `names` that is set stands.
    fn place(&self, names: &[&str]) -> Location {
        let found = names.iter().find_map(|name| self.0.get(*name));
        found.map_or_else(|| top(PIPELINE), |(_, at)| at.clone())
    }

    fn get(&self, name: &str) -> Result<String, Problem> {
        let Some((text, at)) = self.0.get(name) else {
            let at = self.place(&[&ECS[..], &STACK, &RELEASE].concat());
            return Err(gap(&at, format!("`{name}` is not in the repository"), FROM_SETTINGS));
        };
        let value_of = |name: &str| match name {
            "CI_PROJECT_DIR" => Some("."),
            _ => self.0.get(name).map(|(value, _)| value.as_str()),
        };
        variables::expand(text, value_of).map_err(|unknown| {
            gap(
                at,
                format!("`{name}` needs {}, which is not known", quoted(&unknown)),
                FROM_SETTINGS,
            )
        })
    }

    fn file(&self, name: &str) -> Result<String, Problem> {
        inside("", &self.get(name)?, &self.place(&[name]))
    }

    fn locate(&self, stack: &mut Stack) {
        if let Some(name) = REGIONS.iter().find(|it| self.0.contains_key(**it))
            && let Some(region) = stack.need(self.get(name))
        {
            stack.set_region(&region, &self.place(&[*name]));
        }
    }
}

fn service(variables: &Variables, job: &str, draft: &mut Draft) {
    let at = variables.place(&[
        "CI_AWS_ECS_SERVICE",
        "CI_AWS_ECS_CLUSTER",
        "CI_AWS_ECS_TASK_DEFINITION_FILE",
    ]);
    let name = variables.get("CI_AWS_ECS_SERVICE");
    let mut stack = draft.begin(name.as_deref().unwrap_or(job), "ecs", &at);
    for (key, value) in [("cluster", variables.get("CI_AWS_ECS_CLUSTER")), ("service", name)] {
        let value = stack.need(value);
        stack.set(key, value.map_or(Datum::Null, Datum::from));
    }
    match (
        variables.file("CI_AWS_ECS_TASK_DEFINITION_FILE"),
        variables.get("CI_AWS_ECS_TASK_DEFINITION"),
    ) {
        (Ok(file), _) => {
            draft.claimed.insert(file.clone());
            stack.set("task_definition", file);
        }
        (Err(_), Ok(family)) if !variables.0.contains_key("CI_AWS_ECS_TASK_DEFINITION_FILE") => {
            let message = format!("the task definition {} is only in AWS", quoted(&family));
            let help =
                "Commit what `aws ecs describe-task-definition` prints, as `task_definition`.";
            stack.set_aside(gap(&variables.place(&["CI_AWS_ECS_TASK_DEFINITION"]), message, help));
        }
        (Err(problem), _) => stack.set_aside(problem),
    }
    let help =
        "Name it under `images`, with `${{ commit.sha }}`, and `wait_for` the job that builds it.";
    stack.doubt(gap(
        &at,
        "the pipeline puts the image that it built into the task definition",
        help,
    ));
    variables.locate(&mut stack);
    draft.stacks.push(stack);
}

/// Gives the stack's name in the config.
fn machines(repository: &Repository<'_>, variables: &Variables, draft: &mut Draft) -> String {
    let at = variables.place(&STACK);
    let mut stack = match variables.get("CI_AWS_CF_STACK_NAME") {
        Ok(name) => templates::begin_named(draft, &name, &name, &at),
        Err(problem) => templates::begin_unnamed(draft, "machines", &at, &problem.message),
    };
    if let Some(file) = stack.need(variables.file("CI_AWS_CF_CREATE_STACK_FILE")) {
        let family = templates::claim(repository, &file, draft);
        let template = family.get(&file).map(|outline| &outline.template);
        // The input of `CreateStack` may name the template beside it.
        let input = repository.yaml(&file).ok();
        let body =
            input.as_ref().and_then(|it| it.get("TemplateBody")?.as_str()?.strip_prefix("file://"));
        if let Some(beside) = body.and_then(|body| path::join(path::parent(&file), body)) {
            templates::claim(repository, &beside, draft);
        }
        stack.set("template", file.as_str());
        templates::keep_parameters(
            &mut stack,
            template,
            &BTreeSet::new(),
            BTreeSet::new(),
            Omitted::Reset,
        );
        stack.set("capabilities", templates::capabilities(&family));
        let help = "The first plan shows every change to the file since then.";
        stack.note(gap(&at, "the pipeline never updated the stack once it was created", help));
    }
    variables.locate(&mut stack);
    let name = stack.name.clone();
    draft.stacks.push(stack);
    name
}

fn deployment(
    repository: &Repository<'_>,
    variables: &Variables,
    machines: Option<String>,
    draft: &mut Draft,
) {
    let at = variables.place(&RELEASE);
    let file = variables.file("CI_AWS_EC2_DEPLOYMENT_FILE");
    let field =
        |file: &str, key: &str| Some(repository.yaml(file).ok()?.get(key)?.as_str()?.to_owned());
    let application = file.as_ref().ok().and_then(|file| field(file, "applicationName"));
    let mut stack = draft.begin(application.as_deref().unwrap_or("release"), "ec2", &at);
    stack.depends_on.extend(machines);
    let mut files = Vec::from_iter(stack.need(file).map(|file| ("deployment_file", file)));
    if variables.0.contains_key("CI_AWS_S3_PUSH_FILE")
        && let Some(push) = stack.need(variables.file("CI_AWS_S3_PUSH_FILE"))
    {
        let source = field(&push, "source").and_then(|source| path::join("", &source));
        if source.is_some_and(|source| repository.below(&source).next().is_none()) {
            let message = "the folder that the pipeline pushes is not in the repository";
            let help = "Let the pipeline go on pushing it, and `wait_for` that job.";
            stack.doubt(gap(&top(&push), message, help));
        } else {
            let help = "So the first plan has a deployment of the same files.";
            stack.note(gap(
                &top(&push),
                "stackhook pushes each bundle under a key of its own",
                help,
            ));
            files.insert(0, ("push_file", push));
        }
    }
    stack.set("codedeploy", Datum::map(files));
    variables.locate(&mut stack);
    draft.stacks.push(stack);
}
