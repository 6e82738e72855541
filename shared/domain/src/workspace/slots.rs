//! Which instances there are: each entry, times its `for_each`, times its targets.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use unicode_normalization::UnicodeNormalization;

use super::MAX_INSTANCES;
use crate::config::stack::Stack;
use crate::config::targets::{self, Declared};
use crate::config::{Config, OTHER_EXTENSION, passed_over, review};
use crate::digest::{Digest, Hasher};
use crate::fleet::{Choices, Terms};
use crate::ids::InstanceId;
use crate::model::glob::{Glob, Hidden};
use crate::model::{Checked, Files, path};
use crate::problem::{Problem, Problems, is_invisible, listed, quoted};
use crate::rules::Selector;
use crate::yaml::Node;

/// One match of a `for_each`.
#[derive(Clone)]
pub(super) struct Each {
    pub(super) key: String,
    /// From the entry's folder.
    pub(super) path: String,
}

/// An instance of which only the name is known yet.
pub(super) struct Slot<'c> {
    pub(super) id: InstanceId,
    pub(super) stack: &'c Stack,
    pub(super) target: &'c Declared,
    pub(super) each: Option<Each>,
    /// Whether its entry has other instances.
    pub(super) has_siblings: bool,
    /// The request whose review environment it is.
    pub(super) review: Option<u64>,
}

impl Slot<'_> {
    /// Its stack's `placement`, unless it is a request's copy.
    pub(super) fn placement(&self) -> Option<Terms> {
        self.stack.placement.filter(|_| self.review.is_none())
    }
}

/// A stack that is placed on one target, so that its name alone tells an instance.
struct Sole<'c> {
    /// Until one is chosen, the first that could be.
    target: &'c str,
    branch: &'c Option<String>,
}

/// All instances, by name.
pub(super) struct Slots<'c> {
    pub(super) all: BTreeMap<InstanceId, Slot<'c>>,
    pub(super) empty_for_each: BTreeSet<String>,
    /// False if a fault hid some instances, so that a name's absence proves nothing.
    pub(super) complete: bool,
    pub(super) has_stand_ins: bool,
    /// The stacks with `placement`, also those that have no target.
    pub(super) placed: BTreeSet<String>,
    soles: BTreeMap<String, Sole<'c>>,
}

impl<'c> Slots<'c> {
    /// `None` if there are too many. With `review`, that request's copies are among them.
    pub(super) fn of(
        config: &'c Config,
        review: Option<u64>,
        choices: &Choices,
        files: &mut Files<'_>,
        problems: &mut Problems,
    ) -> Option<Self> {
        let mut origins = config.targets.declared.values().filter_map(|it| it.origin.as_ref());
        let mut slots = Self {
            all: BTreeMap::new(),
            empty_for_each: BTreeSet::new(),
            complete: config.complete,
            has_stand_ins: origins.any(|origin| origin.since.is_none()),
            placed: BTreeSet::new(),
            soles: BTreeMap::new(),
        };
        for stack in config.stacks.values() {
            let targets = chosen_targets(config, stack, review, problems);
            let targets = problems.take(targets);
            let matches = match stack.node.get("for_each") {
                None => Some(vec![None]),
                Some(node) => {
                    let matches = for_each(stack, node, files, problems);
                    problems.take(matches).map(|matches| matches.into_iter().map(Some).collect())
                }
            };
            let (Some(targets), Some(matches)) = (targets, matches) else {
                slots.complete = false;
                continue;
            };
            let count = targets.len().saturating_mul(matches.len());
            if count.saturating_add(slots.all.len()) > MAX_INSTANCES {
                let message = format!(
                    "with the {count} of {}, there are more instances than the limit of 20,000",
                    quoted(&stack.name)
                );
                problems.add(stack.location.error(message).with_help("Split the repository."));
                return None;
            }
            if count == 0 {
                slots.empty_for_each.insert(stack.name.clone());
            }
            let own = targets.iter().filter(|(.., review)| review.is_none());
            let branches: BTreeSet<_> = own.clone().map(|&(_, target, _)| &target.branch).collect();
            if stack.placement.is_some() && branches.len() > 1 {
                let problem =
                    stack.location.error("`placement` needs targets that follow one branch");
                problems
                    .add(problem.with_help("Narrow `targets`, or write an entry for each branch."));
            }
            for each in matches {
                let name = each.as_ref().map_or_else(
                    || stack.name.clone(),
                    |each| format!("{}/{}", stack.name, each.key),
                );
                slots.placed.extend(stack.placement.map(|_| name.clone()));
                if let Some(Terms { count: 1, .. }) = stack.placement {
                    let is_chosen =
                        |it: &&(&str, _, _)| choices.get(&name).is_some_and(|c| c.has(it.0));
                    if let Some(&(target, declared, _)) =
                        own.clone().find(is_chosen).or(own.clone().next())
                    {
                        slots.soles.insert(name.clone(), Sole { target, branch: &declared.branch });
                    }
                }
                for &(target_name, target, review) in &targets {
                    let id = InstanceId::of(&name, target_name);
                    let (each, has_siblings) = (each.clone(), count > 1);
                    let slot = Slot { id, stack, target, each, has_siblings, review };
                    problems.take(slots.add(slot));
                }
            }
        }
        Some(slots)
    }

    /// The one instance of `stack`, if that is placed on one target, of the same branch as `user`.
    pub(super) fn sole_instance(&self, stack: &str, user: &Slot<'_>) -> Option<InstanceId> {
        let sole = self
            .soles
            .get(stack)
            .filter(|sole| user.review.is_none() && *sole.branch == user.target.branch)?;
        Some(InstanceId::of(stack, sole.target))
    }

    /// Stands for all that [`Slots::sole_instance`] says.
    pub(super) fn fingerprint_of_soles(&self) -> Digest {
        let add =
            |all: Hasher, (stack, sole): (&String, &Sole<'_>)| all.field(stack).field(sole.target);
        self.soles.iter().fold(Hasher::new("soles"), add).finish()
    }

    fn add(&mut self, slot: Slot<'c>) -> Result<(), Problem> {
        match self.all.entry(slot.id.clone()) {
            Entry::Vacant(place) => _ = place.insert(slot),
            Entry::Occupied(first) => {
                let message = format!("the stack {} is defined twice", quoted(slot.id.stack()));
                let help = format!("It also comes from {}.", first.get().stack.location);
                return Err(slot.stack.location.error(message).with_help(help));
            }
        }
        Ok(())
    }
}

/// Each target of `stack`, with the request whose copy goes there.
fn chosen_targets<'c>(
    config: &'c Config,
    stack: &'c Stack,
    review: Option<u64>,
    problems: &mut Problems,
) -> Checked<Vec<(&'c str, &'c Declared, Option<u64>)>> {
    let all = &config.targets;
    let mut names = match (stack.node.get("targets"), &all.only_one) {
        (Some(node), _) => {
            all.choose(&targets::selector(node)?, node, problems).ok_or_else(Vec::<Problem>::new)?
        }
        (None, Some(only)) => {
            let only = Selector::Names(vec![only.clone()]);
            all.choose(&only, &stack.node, problems).ok_or_else(Vec::<Problem>::new)?
        }
        (None, None) => {
            let message =
                format!("the stack {} does not say which targets it goes to", quoted(&stack.name));
            let help =
                format!("Give it `targets: all`, or a list from {}.", listed(all.entry_names()));
            return Err(stack.location.error(message).with_help(help).into());
        }
    };
    let reviewed =
        stack.node.get("review_env").map(|node| review::target(node, all)).transpose()?;
    let reviewed = reviewed.filter(|_| review.is_some());
    names.extend(reviewed.filter(|target| !names.contains(target)));
    let place =
        |name| Some((name, all.declared.get(name)?, review.filter(|_| reviewed == Some(name))));
    Ok(names.into_iter().filter_map(place).collect())
}

fn for_each(
    stack: &Stack,
    node: &Node,
    files: &mut Files<'_>,
    warnings: &mut Problems,
) -> Checked<Vec<Each>> {
    let patterns = node.items()?;
    if patterns.is_empty() {
        return Err(node
            .error("`for_each` is empty")
            .with_help("Give it a glob, like `tenants/*.yaml`.")
            .into());
    }
    let mut problems = Problems::default();
    let mut paths = BTreeMap::<String, String>::new();
    for pattern in patterns {
        let (text, at) = (pattern.text()?, &pattern.location);
        if text.contains("${{") {
            return Err(at.error("`for_each` cannot have references").into());
        }
        let glob = Glob::new(stack.folder(), text, at)?;
        let matches = glob.search(files, Hidden::Skip, at)?;
        if matches.is_empty() && glob.is_literal() {
            files.find(stack.folder(), text, at)?;
        }
        if matches.is_empty() {
            let warning = at.warning(format!("`for_each` matches nothing: {}", quoted(text)));
            warnings.add(warning.with_help("Any instances that it had count as removed."));
        }
        for found in matches {
            let key = glob.key(&found);
            let key: String = if key.is_ascii() { key } else { key.nfc().collect() };
            if key.is_empty() || key.contains(is_invisible) {
                problems.add(
                    at.error(format!("{} cannot name a stack", quoted(&found.path)))
                        .with_help("Rename it."),
                );
            }
            let first = paths.entry(key.clone()).or_insert_with(|| found.path.clone());
            if *first != found.path {
                let (first, second, key) = (quoted(first), quoted(&found.path), quoted(&key));
                let problem = at.error(format!("{first} and {second} both give the key {key}"));
                problems.add(problem.with_help("Rename one, or narrow the glob."));
            }
        }
    }
    let matched: BTreeSet<&String> = paths.values().collect();
    for (found, at) in passed_over(files, patterns) {
        if !matched.contains(&found.path) {
            let warning = at.warning(format!("`for_each` leaves out {}", quoted(&found.path)));
            warnings.add(warning.with_help(OTHER_EXTENSION));
        }
    }
    let each =
        |(key, path): (String, String)| Each { key, path: path::relative(stack.folder(), &path) };
    problems.or(paths.into_iter().map(each).collect())
}
