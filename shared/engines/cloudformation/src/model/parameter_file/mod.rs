//! A stack's parameters and tags, merged from its files and its entry.

mod alone;
mod formats;
mod syntax;
mod words;

use std::collections::BTreeMap;

use stackhook_domain::expr::Expr;
use stackhook_domain::model::{Checked, Entry, Files, path};
use stackhook_domain::problem::{Location, Problem, quoted};
use stackhook_domain::yaml::Node;

pub use self::alone::{ParameterFile, Said};
pub use self::formats::GIT_SYNC_KEYS;
use self::formats::Item;
use self::syntax::Parsed;
pub use self::words::split as split_words;
use super::checks::Given;
use super::findings::Findings;
use super::keys::PARAMETER_FILE;
use super::settings::{joined, stack_policy};

/// How many files one entry may read, those that others pull in included.
const MAX_FILES: usize = 100;

/// What the files and the entry come to. A later file wins, and the entry wins over all.
#[derive(Default)]
pub(super) struct Values {
    pub(super) parameters: BTreeMap<String, Given>,
    pub(super) tags: BTreeMap<String, Given>,
    pub(super) stack_policy: Option<String>,
}

/// Reads `parameter_files`, `parameters` and `tags`. `kept` is `None` if it could not be read.
pub(super) fn merge(
    entry: &Entry<'_>,
    kept: Option<&BTreeMap<String, Location>>,
    files: &mut Files<'_>,
) -> Checked<Values> {
    let (values, previous, findings) = Default::default();
    let mut merger = Merger { entry, files, values, previous, findings, opened: 0 };
    let listed = entry.block.get("parameter_files").map(Node::items).transpose()?;
    for item in listed.unwrap_or_default() {
        let read = merger.listed_file(item);
        merger.findings.take(read);
    }
    let Merger { mut values, mut previous, mut findings, .. } = merger;

    for (key, merged) in [("parameters", &mut values.parameters), ("tags", &mut values.tags)] {
        let pairs = findings.take(entry.block.get(key).map(Node::pairs).transpose());
        for pair in pairs.flatten().unwrap_or_default() {
            if let Some(value) = findings.take(joined(&pair.value)) {
                merged.insert(pair.key.to_string(), Given { value, at: pair.location.clone() });
            }
        }
    }
    previous.retain(|name, _| {
        let is_set = entry.block.get("parameters").is_some_and(|set| set.get(name).is_some());
        !is_set && kept.is_some_and(|kept| !kept.contains_key(name))
    });
    findings.extend(previous.iter().map(|(name, at)| not_kept(name, at)));
    findings.finish().map(|_| values)
}

fn not_kept(name: &str, at: &Location) -> Problem {
    at.error(format!("{} has `UsePreviousValue`, but is not in `keep_parameters`", quoted(name)))
        .with_help("Give it a value, or list it under the stack's `keep_parameters`.")
}

struct Merger<'m, 'a> {
    entry: &'m Entry<'m>,
    files: &'m mut Files<'a>,
    values: Values,
    /// The parameters whose last word was `UsePreviousValue`.
    previous: BTreeMap<String, Location>,
    findings: Findings,
    opened: usize,
}

impl Merger<'_, '_> {
    /// A path, or a map of `path` and `environment`.
    fn listed_file(&mut self, item: &Node<Expr>) -> Checked<()> {
        if item.as_map().is_none() {
            return self.file(self.entry.folder, item.text()?, None, &item.location);
        }
        self.findings.extend(PARAMETER_FILE.unknown_keys(item));
        let path = item.get("path").ok_or_else(|| item.error("a parameter file needs a `path`"))?;
        let environment = item.get("environment").map(Node::text).transpose()?;
        self.file(self.entry.folder, path.text()?, environment, &item.location)
    }

    fn file(
        &mut self,
        folder: &str,
        relative: &str,
        environment: Option<&str>,
        at: &Location,
    ) -> Checked<()> {
        self.opened += 1;
        if self.opened > MAX_FILES {
            let problem = at.error(format!("more parameter files than the limit of {MAX_FILES}"));
            return Err(problem.with_help("Check that no file includes itself.").into());
        }
        let file = self.files.file(folder, relative, at)?;
        let parsed = self.files.parsed(&file, at, |bytes| Ok(Parsed::read(&file.path, bytes)?))?;
        for item in formats::items(&parsed.0, environment, at)? {
            let applied = self.apply(item, path::parent(&file.path));
            self.findings.take(applied);
        }
        Ok(())
    }

    fn apply(&mut self, item: Item, folder: &str) -> Checked<()> {
        let mut given = |node: &Node, at| -> Checked<Given> {
            Ok(Given { value: joined(&self.entry.expander.expand(node, self.files)?)?, at })
        };
        match item {
            Item::Parameter(pair) => {
                let given = given(&pair.value, pair.location)?;
                self.previous.remove(&*pair.key);
                self.values.parameters.insert(pair.key.to_string(), given);
            }
            Item::Tag(pair) => {
                let given = given(&pair.value, pair.location)?;
                self.values.tags.insert(pair.key.to_string(), given);
            }
            Item::Previous(name, at) => _ = self.previous.insert(name, at),
            Item::Policy(policy) => self.values.stack_policy = Some(stack_policy(&policy)?),
            Item::Include(path, at) => self.file(folder, &path, None, &at)?,
        }
        Ok(())
    }
}
