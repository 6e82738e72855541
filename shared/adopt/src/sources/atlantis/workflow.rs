//! What the steps of a project's workflow give to Terraform.

use std::collections::BTreeMap;

use stackhook_domain::problem::{Location, Problem, quoted};
use stackhook_domain::yaml::Node;

use super::{list, setting};
use crate::draft::{Stack, gap, unread};
use crate::repository::Repository;
use crate::sources::inside;

/// Arguments that change nothing of what is deployed.
const IDLE: [&str; 7] = [
    "-compact-warnings",
    "-input",
    "-lock",
    "-lock-timeout",
    "-no-color",
    "-parallelism",
    "-reconfigure",
];

#[derive(Default)]
pub(super) struct Steps {
    pub(super) var_files: Vec<String>,
    pub(super) vars: BTreeMap<String, String>,
    pub(super) backend_config: BTreeMap<String, String>,
    pub(super) env: BTreeMap<String, String>,
}

pub(super) fn read(
    repository: &Repository<'_>,
    root: &Node,
    project: &Node,
    folder: &str,
    stack: &mut Stack,
) -> Steps {
    let mut reader = Reader { repository, folder, stack, steps: Steps::default() };
    let named = setting(project, "workflow");
    let name = named.map_or("default", |(name, _)| name);
    match (root.get("workflows").and_then(|workflows| workflows.get(name)), named) {
        (Some(workflow), _) => reader.workflow(workflow),
        (None, Some((_, at))) if name != "default" => {
            let message = format!("the workflow {} is on the Atlantis server", quoted(name));
            let help = "Write what its steps give under `var_files`, `backend_config` and `env`.";
            reader.stack.doubt(gap(at, message, help));
        }
        (None, _) => {}
    }
    reader.steps
}

struct Reader<'a> {
    repository: &'a Repository<'a>,
    folder: &'a str,
    stack: &'a mut Stack,
    steps: Steps,
}

impl Reader<'_> {
    fn workflow(&mut self, workflow: &Node) {
        self.stack.notes.extend(unread(workflow, "Atlantis", &["apply", "plan"]));
        for stage in ["plan", "apply"] {
            let Some(node) = workflow.get(stage).filter(|it| it.get("steps").is_some()) else {
                continue;
            };
            let steps = list(node, "steps");
            if !steps.iter().any(|step| step.as_str() == Some(stage) || step.get(stage).is_some()) {
                let message =
                    format!("this workflow has commands of its own in place of `{stage}`");
                let help =
                    "stackhook runs the tool itself. Write what they do as keys, or as `setup`.";
                self.stack.set_aside(gap(&node.location, message, help));
            }
            for step in steps.iter().flat_map(|step| step.as_map().unwrap_or_default()) {
                match (&*step.key, setting(&step.value, "name"), setting(&step.value, "value")) {
                    ("init" | "plan" | "apply", _, _) => {
                        self.arguments(list(&step.value, "extra_args"))
                    }
                    ("env", Some((name, _)), Some((value, _))) => {
                        self.steps.env.insert(name.to_owned(), value.to_owned());
                    }
                    (kind, _, _) => {
                        let message = format!("this {} step is not carried over", quoted(kind));
                        let help = "If the code needs it, write it under `setup` or `env`.";
                        self.stack.doubt(gap(&step.location, message, help));
                    }
                }
            }
        }
    }

    fn arguments(&mut self, arguments: &[Node]) {
        let mut arguments = arguments.iter().peekable();
        while let Some(node) = arguments.next() {
            let (text, at) = (node.as_str().unwrap_or_default(), &node.location);
            let (option, value) = text.split_once(['=', ' ']).unwrap_or_else(|| {
                let next =
                    arguments.next_if(|next| next.as_str().is_some_and(|it| !it.starts_with('-')));
                (text, next.and_then(Node::as_str).unwrap_or_default())
            });
            let option = format!("-{}", option.trim_start_matches('-'));
            let result = self.argument(&option, unquoted(value), at);
            self.stack.need(result);
        }
    }

    fn argument(&mut self, option: &str, value: &str, at: &Location) -> Result<(), Problem> {
        match (option, value.split_once('=')) {
            _ if IDLE.contains(&option) => {}
            _ if value.contains(['$', '`']) => {
                let message = format!("a shell works out the value of {}", quoted(option));
                return Err(gap(at, message, "Write that value in the config."));
            }
            ("-var-file", _) => self.steps.var_files.push(inside(self.folder, value, at)?),
            ("-var", Some((name, value))) => {
                _ = self.steps.vars.insert(name.into(), unquoted(value).into())
            }
            ("-backend-config", Some((name, value))) => self.backend(name, unquoted(value), at),
            ("-backend-config", None) => self.backend_file(&inside(self.folder, value, at)?)?,
            _ => {
                let message = format!("the argument {} is not carried over", quoted(option));
                self.stack.doubt(gap(at, message, "Pass it in `env`, as `TF_CLI_ARGS_plan` does."));
            }
        }
        Ok(())
    }

    fn backend(&mut self, name: &str, value: &str, at: &Location) {
        if ["password", "secret_key", "token", "access_key"].iter().any(|it| name.ends_with(it)) {
            let message = format!("the backend's {} is a secret, and is not copied", quoted(name));
            let problem =
                gap(at, message, "Refer to a secret in `env`, under the backend's variable.");
            return self.stack.doubt(Problem { source_line: None, ..problem });
        }
        self.steps.backend_config.insert(name.to_owned(), value.to_owned());
    }

    /// Lines of `name = "value"`.
    fn backend_file(&mut self, file: &str) -> Result<(), Problem> {
        let (text, start) = self.repository.text(file)?;
        for (number, line) in (1..).zip(text.lines().map(str::trim)) {
            if line.is_empty() || line.starts_with('#') || line.starts_with("//") {
                continue;
            }
            let at = start.at(number, 1);
            let pair = line.split_once('=').and_then(|(name, value)| {
                let value = match value.trim().strip_prefix('"') {
                    Some(rest) => rest.split_once('"')?.0,
                    None => value
                        .split_whitespace()
                        .next()
                        .filter(|it| it.chars().all(char::is_alphanumeric))?,
                };
                (!value.contains(['\\', '$'])).then(|| (name.trim(), value))
            });
            let help = "Write it under `backend_config`.";
            let (name, value) =
                pair.ok_or_else(|| gap(&at, "this is not `name = \"value\"`", help))?;
            self.backend(name, value, &at);
        }
        Ok(())
    }
}

/// Atlantis hands its arguments to a shell, which takes quotes off.
fn unquoted(text: &str) -> &str {
    let inside = |quote: char| text.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or_else(|| inside('\'')).unwrap_or(text)
}
