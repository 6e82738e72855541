//! `stackhook.yaml` and the files that it includes, read but not yet expanded into instances.

mod discover;
mod document;
pub(crate) mod duration;
pub(crate) mod fingerprint;
mod placement;
pub(crate) mod policies;
pub(crate) mod review;
pub(crate) mod rollout;
pub(crate) mod rules;
mod selector;
pub(crate) mod site;
pub(crate) mod stack;
pub(crate) mod targets;
pub(crate) mod verify;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::digest::Digest;
use crate::model::glob::{Glob, Hidden, Match, other_extension};
use crate::model::{Checked, FileRef, Files, path};
use crate::problem::{Location, Problems, quoted};
use crate::yaml::Node;
use document::Document;
pub(crate) use document::ROOT;
use rules::WrittenRule;
use stack::Stack;
use targets::Targets;

/// The config's name, at the root of a repository.
pub const FILE_NAME: &str = "stackhook.yaml";

/// Everything that the config files say.
pub(crate) struct Config {
    pub(crate) targets: Arc<Targets>,
    pub(crate) stacks: BTreeMap<String, Arc<Stack>>,
    pub(crate) rules: Arc<[WrittenRule]>,
    pub(crate) policies: Arc<policies::Written>,
    pub(crate) atlantis_comments: bool,
    /// False if a fault hid some stacks, so that a name's absence proves nothing.
    pub(crate) complete: bool,
}

/// Gives the content to use in place of a config file's own, and a digest that stands for it.
pub(crate) type Substitute<'s> =
    dyn FnMut(&FileRef, &mut Files<'_>) -> Checked<Option<(Node, Digest)>> + 's;

/// Reads the config files of one commit.
pub(crate) struct Loader<'l, 'a> {
    pub(crate) files: &'l mut Files<'a>,
    /// The keys of the engines.
    pub(crate) engines: &'l [&'static str],
    pub(crate) substitute: &'l mut Substitute<'l>,
    pub(crate) problems: &'l mut Problems,
}

/// Whether a file of this name is the config, or was surely meant to be.
pub fn is_config_name(name: &str) -> bool {
    let plain = name.trim().trim_start_matches('.');
    [FILE_NAME, "stackhook.yml"].iter().any(|spelling| plain.eq_ignore_ascii_case(spelling))
}

/// What to do about a result of [`passed_over`].
pub(crate) const OTHER_EXTENSION: &str = "Only its extension differs. Rename it, or match both.";

/// The files that `patterns` would match with `.yml` for `.yaml`, or the other way round.
pub(crate) fn passed_over<'n>(
    files: &mut Files<'_>,
    patterns: &'n [Node],
) -> Vec<(Match, &'n Location)> {
    let mut search = |pattern: &Node| {
        let (text, at) = (other_extension(pattern.as_str()?)?, &pattern.location);
        let glob = Glob::new(path::parent(at.file()), &text, at).ok()?;
        glob.search(files, Hidden::Skip, at).ok().filter(|_| !glob.is_literal())
    };
    let with_place = |pattern: &'n Node| {
        search(pattern).into_iter().flatten().map(|found| (found, &pattern.location))
    };
    patterns.iter().flat_map(with_place).collect()
}

impl Loader<'_, '_> {
    /// The config, as far as it can be read; `None` if the root file cannot.
    pub(crate) fn load(mut self) -> Option<Config> {
        let tree = self.files.root().tree;
        let exists = tree.entries.contains_key(FILE_NAME);
        for name in tree.entries.keys().filter(|name| is_config_name(name) && *name != FILE_NAME) {
            let at = Location::start_of(name, "");
            let message = format!("{} is not read: the config is `{FILE_NAME}`", quoted(name));
            self.problems.add(match exists {
                true => at.warning(message).with_help("Remove it, or name it under `include`."),
                false => at.error(message).with_help("Rename it."),
            });
        }
        if !exists {
            return None;
        }

        let at = Location::start_of(FILE_NAME, "");
        let file = self.problems.take(self.files.file("", FILE_NAME, &at))?;
        let root = self.document(&file, &at)?;
        self.problems.add(root.root_problems());
        let mut config = Config {
            targets: root.targets.clone(),
            stacks: BTreeMap::new(),
            rules: root.rules.clone(),
            policies: root.policies.clone(),
            atlantis_comments: root.atlantis_comments,
            complete: true,
        };
        self.add_stacks(&mut config, &root);

        let mut seen = BTreeSet::from([file.path]);
        for pattern in &root.include {
            let matches = self.included(pattern);
            config.complete &= matches.is_some();
            for found in matches.unwrap_or_default() {
                let added = self.include(&found, &pattern.location, &mut seen, &mut config);
                config.complete &= added.is_some();
            }
        }
        for (found, at) in passed_over(self.files, &root.include) {
            if !seen.contains(&found.path) {
                let message = format!("`include` leaves out {}", quoted(&found.path));
                // Under that name it is surely a config, whose stacks would read as removed.
                let is_config = is_config_name(path::file_name(&found.path));
                let problem = if is_config { at.error(message) } else { at.warning(message) };
                self.problems.add(problem.with_help(OTHER_EXTENSION));
            }
        }
        Some(config)
    }

    fn document(&mut self, file: &FileRef, at: &Location) -> Option<Arc<Document>> {
        let engines = self.engines;
        let document = match self.problems.take((self.substitute)(file, self.files))? {
            Some((node, origin)) => Document::read(node, origin, engines).map(Arc::new),
            None => self.files.parsed(file, at, |bytes| {
                let origin = Digest::of(format!("{}:{}", file.file.hash, file.path));
                Document::read(crate::yaml::parse(&file.path, bytes)?, origin, engines)
            }),
        };
        let document = self.problems.take(document)?;
        self.problems.add(document.problems.clone());
        Some(document)
    }

    fn included(&mut self, pattern: &Node) -> Option<Vec<Match>> {
        let (at, folder) = (&pattern.location, path::parent(pattern.location.file()));
        let text = self.problems.take(pattern.text())?;
        let glob = self.problems.take(Glob::new(folder, text, at))?;
        let mut matches = self.problems.take(glob.search(self.files, Hidden::Skip, at))?;
        if matches.is_empty() && glob.is_literal() {
            self.problems.take(self.files.file(folder, text, at))?;
        }
        matches.retain(|found| found.path != FILE_NAME);
        if matches.is_empty() {
            let help = "Correct it, or take it out if its stacks are meant to be removed.";
            let problem = at.error(format!("`include` matches no file: {}", quoted(text)));
            self.problems.add(problem.with_help(help));
            return None;
        }
        Some(matches)
    }

    fn include(
        &mut self,
        found: &Match,
        at: &Location,
        seen: &mut BTreeSet<String>,
        config: &mut Config,
    ) -> Option<()> {
        let file = self.problems.take(self.files.file("", &found.path, at))?;
        if seen.insert(file.path.clone()) {
            let document = self.document(&file, at)?;
            self.problems.add(document.included_problems());
            self.add_stacks(config, &document);
        }
        Some(())
    }

    fn add_stacks(&mut self, config: &mut Config, document: &Document) {
        config.complete &= document.complete;
        for stack in &document.stacks {
            match config.stacks.entry(stack.name.clone()) {
                Entry::Vacant(place) => _ = place.insert(stack.clone()),
                Entry::Occupied(first) => {
                    let problem = stack
                        .location
                        .error(format!("the stack {} is defined twice", quoted(&stack.name)));
                    self.problems
                        .add(problem.with_help(format!("It is also at {}.", first.get().location)));
                }
            }
        }
    }
}
