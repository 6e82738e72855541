//! A stack's config: its groups' files from the top down, and then the files of its own name.

use std::collections::BTreeMap;

use minijinja::Value;
use stackhook_domain::model::path;
use stackhook_domain::problem::{Problem, listed, quoted};
use stackhook_domain::yaml::{self, Node, Pair};

use super::jinja::{self, Absences, Manner};
use super::python;
use crate::Given;
use crate::datum::{Datum, Members};
use crate::draft::gap;
use crate::repository::{Repository, line_with};
use crate::sources::upward;

pub(super) const GROUP_FILE: &str = "config.yaml";

const GIVE: &str = "If Sceptre is given it, run again with `--var`, `--var-file` or `--env`.";

/// The keys that `KEY_inheritance` can have merged.
const MERGEABLE: [&str; 5] =
    ["dependencies", "hooks", "parameters", "sceptre_user_data", "stack_tags"];

#[derive(Clone, Default)]
pub(super) struct Config {
    pub(super) keys: BTreeMap<String, Node>,
    /// Where rendering went on without a value that Sceptre may have had.
    pub(super) doubts: Vec<Problem>,
}

impl Config {
    pub(super) fn get(&self, key: &str) -> Option<&Node> {
        self.keys.get(key).filter(|node| !node.is_null())
    }

    /// Lets the keys of `child` win, or join those that are there.
    fn overlay(&mut self, mut child: Self) {
        for key in MERGEABLE {
            let switch = format!("{key}_inheritance");
            let strategy = child.get(&switch).or(self.get(&switch)).and_then(Node::as_str);
            let merges = strategy.map_or(key == "dependencies", |strategy| strategy == "merge");
            if merges && let (Some(parent), Some(own)) = (self.get(key), child.keys.get_mut(key)) {
                own.value = merged(parent, own);
            }
        }
        self.keys.append(&mut child.keys);
        self.doubts.append(&mut child.doubts);
    }

    fn members(&self) -> Members {
        self.keys.iter().map(|(key, node)| (key.clone(), python::datum(node))).collect()
    }
}

fn merged(parent: &Node, child: &Node) -> yaml::Value {
    match (&parent.value, &child.value) {
        (yaml::Value::List(first), yaml::Value::List(second)) => {
            yaml::Value::List(first.iter().chain(second.iter()).cloned().collect())
        }
        (yaml::Value::Map(first), yaml::Value::Map(second)) => {
            let winner =
                |pair: &Pair| second.iter().find(|it| it.key == pair.key).unwrap_or(pair).clone();
            let added = second.iter().filter(|pair| parent.get(&pair.key).is_none()).cloned();
            yaml::Value::Map(first.iter().map(winner).chain(added).collect())
        }
        (inherited, yaml::Value::Null) => inherited.clone(),
        (_, own) => own.clone(),
    }
}

/// Reads the configs of one project.
pub(super) struct Cascade<'a> {
    repository: &'a Repository<'a>,
    /// The project's `config` folder.
    root: &'a str,
    vars: Members,
    environment: Members,
    groups: BTreeMap<String, Result<Config, Problem>>,
}

impl<'a> Cascade<'a> {
    pub(super) fn new(repository: &'a Repository<'a>, root: &'a str, given: &Given) -> Self {
        let mut vars = Members::new();
        for pair in given.var_files.iter().flat_map(|file| file.as_map().unwrap_or_default()) {
            put(&mut vars, &[&*pair.key], python::datum(&pair.value));
        }
        for (name, value) in &given.vars {
            put(
                &mut vars,
                &name.splitn(yaml::MAX_DEPTH, '.').collect::<Vec<_>>(),
                value.as_str().into(),
            );
        }
        let environment =
            given.environment.iter().map(|(name, it)| (name.clone(), it.as_str().into()));
        Self { repository, root, vars, environment: environment.collect(), groups: BTreeMap::new() }
    }

    /// The config of the stack at `relative`, such as `dev/vpc.yaml`.
    pub(super) fn stack(&mut self, relative: &str) -> Result<Config, Problem> {
        let folder = path::parent(relative);
        let group = match self.groups.get(folder) {
            Some(group) => group.clone(),
            None => self.read(folder, GROUP_FILE, None),
        };
        self.groups.insert(folder.to_owned(), group.clone());
        self.read(folder, path::file_name(relative), Some(&group?))
    }

    /// The files called `name` in `folder` and above it, on top of `group`.
    fn read(&self, folder: &str, name: &str, group: Option<&Config>) -> Result<Config, Problem> {
        let mut base = group.cloned().unwrap_or_default();
        let mut own = Config::default();
        for above in upward(folder).collect::<Vec<_>>().into_iter().rev() {
            let file = path::child(self.root, &path::child(above, name));
            if !self.repository.has(&file) {
                continue;
            }
            let mut members = vec![("stack_group_path".to_owned(), folder.into())];
            members.extend(base.members());
            if group.is_some() {
                members.push(("stack_group_config".to_owned(), Datum::Map(members.clone())));
            }
            members.extend(own.members());
            members.push(("command_path".to_owned(), Datum::list(folder.split('/'))));
            own.overlay(self.file(&file, &members)?);
        }
        base.overlay(own);
        Ok(base)
    }

    fn file(&self, file: &str, members: &Members) -> Result<Config, Problem> {
        let (source, start) = self.repository.text(file)?;
        let absences = Absences::default();
        let outside = [("var", &self.vars), ("environment_variable", &self.environment)];
        let inherited =
            members.iter().map(|(key, it)| (key.as_str(), jinja::value(it, Manner::Sceptre)));
        let context = Value::from_pairs(
            outside.map(|(key, it)| (key, absences.watch(it))).into_iter().chain(inherited),
        );
        let rendered = jinja::render(self.repository, file, &context, Manner::Sceptre);
        let absent = absences.take();
        let rendered = rendered.map_err(|problem| match absent.is_empty() {
            true => problem,
            false => {
                let names = listed(absent.iter().map(String::as_str));
                problem.with_help(format!("Give {names} with `--var`, `--var-file` or `--env`."))
            }
        })?;

        let mut doubts = Vec::new();
        for name in &absent {
            let message = format!("{} is not given, so this is read without it", quoted(name));
            let uses = [format!(".{name}"), format!("'{name}'"), format!("\"{name}\"")];
            let written = uses.iter().find(|it| source.contains(it.as_str())).unwrap_or(name);
            doubts.push(gap(&line_with(&source, written, &start), message, GIVE));
        }
        if source.contains("command_path") {
            let message = "`command_path` is taken to be the stack's group";
            let help = "Check that Sceptre is run with that.";
            doubts.push(gap(&line_with(&source, "command_path", &start), message, help));
        }
        let root = jinja::parse(&rendered, &source, &start)?;
        let keys = root.pairs()?.iter().map(|pair| (pair.key.to_string(), pair.value.clone()));
        Ok(Config { keys: keys.collect(), doubts })
    }
}

/// Sets the value that `way` leads to, and makes the maps on the way.
fn put(members: &mut Members, way: &[&str], value: Datum) {
    let Some((key, deeper)) = way.split_first() else { return };
    let earlier = members.iter().position(|(name, _)| name == key).map(|at| members.remove(at).1);
    let value = match earlier {
        _ if deeper.is_empty() => value,
        earlier => {
            let mut inner =
                if let Some(Datum::Map(inner)) = earlier { inner } else { Members::new() };
            put(&mut inner, deeper, value);
            Datum::Map(inner)
        }
    };
    members.push(((*key).to_owned(), value));
}
