//! From a stack's config to its entry.

use std::collections::BTreeSet;

use minijinja::Value;
use stackhook_cloudformation::model::Template;
use stackhook_domain::model::path;
use stackhook_domain::problem::{Location, Problem, quoted};
use stackhook_domain::yaml::Node;

use super::jinja::{self, Manner};
use super::python;
use super::resolvers::Resolvers;
use crate::datum::{Datum, Members, Piece};
use crate::draft::{Draft, Stack, gap};
use crate::repository::{extension, top};
use crate::sources::inside;
use crate::sources::templates::{self, Omitted};

/// Sceptre acknowledges them all, whatever the template.
const CAPABILITIES: [&str; 2] = ["CAPABILITY_NAMED_IAM", "CAPABILITY_AUTO_EXPAND"];

/// `relative` is the path of the stack's config from `config`.
pub(super) fn fill(
    stack: &mut Stack,
    relative: &str,
    resolvers: &Resolvers<'_>,
    draft: &mut Draft,
) {
    resolvers.config.doubts.iter().for_each(|doubt| stack.doubt(doubt.clone()));
    let mut entry = Entry { stack, resolvers };
    entry.name(relative);
    let template = entry.template(draft);
    entry.parameters(template.as_ref());
    entry.tags();
    entry.stack.set("capabilities", Datum::list(CAPABILITIES));
    entry.options();
    entry.place();
    entry.dependencies();
    entry.habits();
}

struct Entry<'a> {
    stack: &'a mut Stack,
    resolvers: &'a Resolvers<'a>,
}

impl<'a> Entry<'a> {
    /// The first of `keys` that is set. The later ones are older spellings.
    fn node(&self, keys: &[&str]) -> Option<&'a Node> {
        let config = self.resolvers.config;
        keys.iter().find_map(|key| config.get(key))
    }

    fn value(&mut self, keys: &[&str]) -> Option<(Datum, &'a Location)> {
        let node = self.node(keys)?;
        let value = self.stack.need(self.resolvers.resolve(node))?;
        (value != Datum::Null).then_some((value, &node.location))
    }

    /// A setting that must be known from the repository.
    fn text(&mut self, keys: &[&str]) -> Option<(String, &'a Location)> {
        let (value, at) = self.value(keys)?;
        let unknown =
            || gap(at, "this must be a text that is in the repository", "Write its value.");
        Some((self.stack.need(value.as_text().ok_or_else(unknown))?.to_owned(), at))
    }

    fn lacks(&mut self, key: &str) {
        let problem =
            gap(&self.stack.origin, format!("the stack has no `{key}`"), "Sceptre needs it too.");
        self.stack.set_aside(problem);
    }

    fn name(&mut self, relative: &str) {
        if let Some((name, _)) = self.text(&["stack_name"]) {
            return self.stack.set("name", name);
        }
        let Some((code, _)) = self.text(&["project_code"]) else {
            return self.lacks("project_code");
        };
        let own = relative.strip_suffix(".yaml").unwrap_or(relative).replace('/', "-");
        self.stack.set("name", format!("{code}-{own}"));
    }

    /// Sets `template`, and gives what it declares if that can be told.
    fn template(&mut self, draft: &mut Draft) -> Option<Template> {
        let Resolvers { repository, project, .. } = *self.resolvers;
        let Some((handler, at)) = self.value(&["template", "template_path"]) else {
            self.lacks("template");
            return None;
        };
        let field = |key: &str| match &handler {
            Datum::Map(members) => members.iter().find(|(name, _)| name == key)?.1.as_text(),
            other => other.as_text().filter(|_| key == "path"),
        };
        let (source, is_remote) =
            match (field("type").unwrap_or("file"), field("path"), field("url")) {
                ("file", Some(relative), _) => {
                    let usual = inside(&path::child(project, "templates"), relative, at);
                    // The oldest versions went from the project's folder.
                    let old = path::join(project, relative).filter(|old| repository.has(old));
                    let usual = self.stack.need(usual)?;
                    (old.filter(|_| !repository.has(&usual)).unwrap_or(usual), false)
                }
                ("s3", Some(object), _) => (format!("s3://{object}"), true),
                ("http", _, Some(url)) => (url.to_owned(), true),
                (kind, _, _) => {
                    let message =
                        format!("the template of the handler {} cannot be had", quoted(kind));
                    self.stack.set_aside(gap(
                        at,
                        message,
                        "Commit what `sceptre dump template` prints.",
                    ));
                    return None;
                }
            };
        self.stack.set("template", source.as_str());
        if extension(&source) == "py" {
            let help = "Commit what `sceptre dump template` prints, or make it in a `build`.";
            self.stack.set_aside(gap(at, "a Python template is a program, and is not run", help));
            return None;
        }
        let vars = if extension(&source) == "j2" { Some(self.user_data()?) } else { None };
        if is_remote {
            let help = "The installation must allow it, in `TemplateBuckets` or `TemplateHosts`.";
            self.stack.note(gap(at, "the template is not in the repository", help));
            return None;
        }
        match vars {
            Some(vars) => self.rendered(&source, &vars),
            None => {
                templates::claim(repository, &source, draft).remove(&source).map(|it| it.template)
            }
        }
    }

    /// Sets `template_vars`, and gives them with the text of any file.
    fn user_data(&mut self) -> Option<Datum> {
        let Some((vars, at)) = self.value(&["sceptre_user_data"]) else {
            return Some(Datum::Map(Members::new()));
        };
        self.stack.set("template_vars", vars.clone());
        let is_in_git = |piece: &&Piece| match piece {
            Piece::Text(_) => true,
            Piece::Reference(inside) => inside.starts_with("file."),
            Piece::Output { .. } => false,
        };
        if !vars.late_pieces().iter().all(is_in_git) {
            let message = "a template is rendered before any output is known";
            self.stack.set_aside(gap(at, message, "Pass the output as a parameter."));
            return None;
        }
        Some(vars)
    }

    /// Renders the template as Sceptre does, and tells if the engine would get another.
    fn rendered(&mut self, source: &str, vars: &Datum) -> Option<Template> {
        let [theirs, ours] = [Manner::Sceptre, Manner::Stackhook].map(|manner| {
            let context = Value::from_pairs([("sceptre_user_data", jinja::value(vars, manner))]);
            let text = jinja::render(self.resolvers.repository, source, &context, manner).ok()?;
            Template::read(source, text.as_bytes()).ok()
        });
        if theirs != ours {
            let message = "stackhook renders this otherwise: it loops over a map in the order of its \
                           keys, and prints `true` for `True`";
            let help = "Use a list or a text in `template_vars`, or expect that in the first plan.";
            self.stack.doubt(gap(&top(source), message, help));
        }
        ours
    }

    fn parameters(&mut self, template: Option<&Template>) {
        let (mut values, mut given, mut unknown) =
            (Members::new(), BTreeSet::new(), BTreeSet::new());
        let Some(node) = self.node(&["parameters"]) else {
            return templates::keep_parameters(
                self.stack,
                template,
                &given,
                unknown,
                Omitted::Reset,
            );
        };
        let mut resolved = Vec::new();
        match (&node.tag, node.as_map()) {
            // One at a time, so that a gap costs only its own parameter.
            (None, Some(pairs)) => {
                resolved.extend(pairs.iter().map(|it| {
                    (it.key.to_string(), self.resolvers.resolve(&it.value), &it.location)
                }))
            }
            _ => match self.value(&["parameters"]) {
                Some((Datum::Map(members), at)) => {
                    resolved.extend(members.into_iter().map(|(name, value)| (name, Ok(value), at)));
                }
                _ => self.stack.set_aside(node.expected("a map of parameters")),
            },
        }
        for (name, value, at) in resolved {
            let is_hidden =
                template.and_then(|it| it.parameters.get(&name)).is_some_and(|it| it.no_echo);
            match value.and_then(|value| parameter(value, at)) {
                Ok(Datum::Null) => continue,
                // A text that AWS hides is not copied into one more file.
                Ok(value) if is_hidden && value.late_pieces().is_empty() => {}
                Ok(value) => values.push((name.clone(), value)),
                Err(problem) => {
                    let message =
                        format!("{} keeps its live value: {}", quoted(&name), problem.message);
                    self.stack.note(Problem { message, ..problem });
                    unknown.insert(name);
                    continue;
                }
            }
            given.insert(name);
        }
        self.stack.set("parameters", Datum::Map(values));
        templates::keep_parameters(self.stack, template, &given, unknown, Omitted::Reset);
    }

    fn tags(&mut self) {
        let Some((tags, at)) = self.value(&["stack_tags"]) else { return };
        let printed = |(key, value): &(String, Datum)| {
            Some((key.clone(), Datum::joined(python::printed(value)?)?))
        };
        let tags: Option<Members> =
            if let Datum::Map(tags) = &tags { tags.iter().map(printed).collect() } else { None };
        match tags {
            Some(tags) => self.stack.set("tags", Datum::Map(tags)),
            None => self.stack.set_aside(gap(
                at,
                "these tags are not a map of texts",
                "Write them under `tags`.",
            )),
        }
    }

    fn options(&mut self) {
        if let Some((role, _)) = self.value(&["cloudformation_service_role", "role_arn"]) {
            self.stack.set_account_of(role.as_text().unwrap_or_default());
            self.stack.set("service_role", role);
        }
        if let Some((topics, _)) = self.value(&["notifications"]) {
            self.stack.set("notification_topics", topics);
        }
        if let Some((minutes, _)) = self.text(&["stack_timeout"]).filter(|(it, _)| it != "0") {
            self.stack.set("timeout", format!("{minutes}m"));
        }
    }

    fn place(&mut self) {
        match self.text(&["region"]) {
            Some((region, at)) => self.stack.set_region(&region, at),
            None => self.lacks("region"),
        }
        if let Some(node) = self.node(&["sceptre_role", "iam_role"]) {
            let role = self.resolvers.resolve(node).ok();
            self.stack.set_account_of(role.as_ref().and_then(Datum::as_text).unwrap_or_default());
            if self.stack.place.account.is_none() {
                let help = "Set the target's `account`, unless stackhook runs there.";
                self.stack.doubt(gap(
                    &node.location,
                    "the account of this role is not known",
                    help,
                ));
            }
        }
        if let Some((profile, at)) = self.text(&["profile"]) {
            self.stack.set_profile(&profile, at);
        }
    }

    fn dependencies(&mut self) {
        let Some(node) = self.node(&["dependencies"]) else { return };
        let used: BTreeSet<String> =
            self.stack.upstreams().into_iter().map(str::to_owned).collect();
        for item in self.stack.need(node.items()).unwrap_or_default() {
            let name =
                self.stack.need(item.text().and_then(|path| self.resolvers.stack(path, item)));
            let name = name.filter(|name| !used.contains(name) && *name != self.stack.name);
            self.stack.depends_on.extend(name);
        }
    }

    /// The keys that say how Sceptre behaves, and not what it deploys.
    fn habits(&mut self) {
        let config = self.resolvers.config;
        let set = |key: &str| {
            let node = config.get(key)?;
            let value = python::datum(node);
            let is_usual = value.is_empty()
                || value == Datum::Bool(false)
                || node.as_str() == Some("ROLLBACK");
            (!is_usual).then_some(&node.location)
        };
        for key in ["ignore", "obsolete"] {
            if let Some(at) = set(key) {
                let message = format!("`sceptre launch` passes over a stack with `{key}`");
                self.stack.set_aside(gap(
                    at,
                    message,
                    "Bring the stack back if stackhook should deploy it.",
                ));
            }
        }
        let doubts = [
            (
                "protect",
                "Sceptre refuses to change this stack",
                "The rule `apply: manual` comes closest.",
            ),
            (
                "hooks",
                "hooks are not run",
                "Use `build` for what they make, and `verify` for checks.",
            ),
            (
                "j2_environment",
                "Jinja's options are not used",
                "Check the values and the first plan.",
            ),
        ];
        for (key, message, help) in doubts {
            set(key).into_iter().for_each(|at| self.stack.doubt(gap(at, message, help)));
        }
        for at in ["on_failure", "disable_rollback"].into_iter().filter_map(set) {
            self.stack.note(gap(
                at,
                "stackhook always rolls a failure back",
                "Check that this suits the stack.",
            ));
        }
    }
}

/// A value as Sceptre sends it. The engine joins lists as Sceptre does.
fn parameter(value: Datum, at: &Location) -> Result<Datum, Problem> {
    let is_single = |value: &Datum| !matches!(value, Datum::Null | Datum::List(_) | Datum::Map(_));
    match &value {
        Datum::List(items) if items.is_empty() => Ok("".into()),
        Datum::List(items) if items.iter().all(is_single) => Ok(value),
        Datum::List(_) | Datum::Map(_) => {
            Err(gap(at, "it is no text and no list of texts", "Write its value."))
        }
        _ => Ok(value),
    }
}
