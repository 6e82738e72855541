//! What ties instances together: references, `depends_on`, imports, and the order of targets.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::expand::ANYWHERE;
use super::inspect::{Inspected, Results, Valid};
use super::slots::{Slot, Slots};
use crate::config::targets::{Targets, follow_different_branches};
use crate::graph;
use crate::ids::InstanceId;
use crate::pattern::Pattern;
use crate::problem::{Location, Problem, Problems, listed, nearest, quoted};

/// The most dependencies that a repository may have. Only `depends_on` between two large
/// `for_each` entries comes near.
const MAX_DEPENDENCIES: usize = 1_000_000;

/// After this many problems here, no more are looked for.
const ENOUGH_PROBLEMS: usize = 200;

/// One instance's place in the graph.
pub(super) struct Linked<'a> {
    pub(super) slot: &'a Slot<'a>,
    /// Each with the place that causes it.
    pub(super) upstreams: BTreeMap<&'a InstanceId, &'a Location>,
    pub(super) imports_from: BTreeSet<InstanceId>,
}

/// An exported name, in its account and region.
type Export<'a> = (&'a str, &'a str, &'a str);

pub(super) struct Linker<'a> {
    pub(super) slots: &'a Slots<'a>,
    pub(super) results: &'a Results,
    pub(super) targets: &'a Targets,
}

impl<'a> Linker<'a> {
    /// Every instance, in apply order if no error is reported.
    pub(super) fn link(&self, problems: &mut Problems) -> Vec<Linked<'a>> {
        let with_result = |slot: &'a Slot<'a>| Some((slot, self.valid(&slot.id)?));
        let valid: Vec<_> = self.slots.all.values().filter_map(with_result).collect();
        Self::check_identities(&valid, problems);
        let exports = Self::exports(&valid, problems);
        let mut matches = BTreeMap::new();
        let mut found = BTreeSet::new();
        let mut linked = Vec::new();
        let mut dependencies = 0;
        for slot in self.slots.all.values() {
            let mut links =
                Linked { slot, upstreams: BTreeMap::new(), imports_from: BTreeSet::new() };
            if let Some(inspected) =
                self.results.get(&slot.id).filter(|_| found.len() < ENOUGH_PROBLEMS)
            {
                found.extend(self.link_uses(inspected, &mut links));
                found.extend(self.link_depends_on(inspected, &mut matches, &mut links));
                Self::link_imports(inspected, &exports, &mut links);
            }
            dependencies += links.upstreams.len();
            if dependencies > MAX_DEPENDENCIES {
                let problem = slot
                    .stack
                    .location
                    .error("there are more dependencies than the limit of 1,000,000");
                problems.add(
                    problem.with_help(
                        "Depend on the matching stack alone, like `db/${{ each.key }}`.",
                    ),
                );
                return Vec::new();
            }
            linked.push(links);
        }
        problems.add(Vec::from_iter(found));
        self.ordered(linked, problems)
    }

    fn valid(&self, id: &InstanceId) -> Option<&'a Valid> {
        self.results.get(id)?.result.as_ref().ok()
    }

    fn check_identities(all: &[(&'a Slot<'a>, &'a Valid)], problems: &mut Problems) {
        let mut owners = BTreeMap::new();
        for &(slot, valid) in all {
            let first: &Slot<'_> = owners.entry(&valid.identity).or_insert(slot);
            // Two stacks whose selectors ask a stand-in for different tags may never meet.
            let may_not_meet = first.id.target() == slot.id.target()
                && first.stack.name != slot.stack.name
                && slot.target.has_open_labels();
            if first.id == slot.id || may_not_meet {
                continue;
            }
            let (ours, theirs) = (quoted(slot.id.label()), quoted(first.id.label()));
            let name = quoted(valid.identity.name());
            let message = format!(
                "{theirs} and {ours} have one physical name, {name}, in the same account and region"
            );
            let key = valid.name_key;
            let help = if first.id.stack() == slot.id.stack() {
                format!("Put `${{{{ target.name }}}}` in its {key}.")
            } else if first.stack.name == slot.stack.name {
                format!("Put `${{{{ each.key }}}}` in its {key}, and keep the keys distinct.")
            } else {
                format!("Give one of them another {key}; the first is at {}.", first.stack.location)
            };
            problems.add(slot.stack.location.error(message).with_help(help));
        }
    }

    fn exports(
        all: &[(&'a Slot<'a>, &'a Valid)],
        problems: &mut Problems,
    ) -> BTreeMap<Export<'a>, &'a Slot<'a>> {
        let mut exports = BTreeMap::new();
        for &(slot, valid) in all {
            let Valid { identity, inspection, .. } = valid;
            for name in &inspection.exports {
                let first: &Slot<'_> = exports
                    .entry((identity.account(), identity.region(), name.as_str()))
                    .or_insert(slot);
                // Only a warning: a condition in the template may leave one of the two out.
                if first.id != slot.id {
                    let (ours, theirs) = (quoted(slot.id.label()), quoted(first.id.label()));
                    let warning = slot
                        .stack
                        .location
                        .warning(format!("{theirs} and {ours} both export {}", quoted(name)));
                    problems.add(warning.with_help("Only one stack in an account and region can."));
                }
            }
        }
        exports
    }

    fn link_uses(&self, inspected: &'a Inspected, links: &mut Linked<'a>) -> Vec<Problem> {
        let mut problems = Vec::new();
        for used in inspected.uses.iter() {
            if problems.len() >= ENOUGH_PROBLEMS {
                break;
            }
            let Some(upstream) = self.slots.all.get(&used.instance) else {
                problems.extend(self.unknown(&used.instance, &used.at));
                continue;
            };
            problems.extend(self.connect(links, upstream, &used.at).err());
            let declared =
                self.valid(&upstream.id).and_then(|valid| valid.inspection.outputs.as_ref());
            if let (Some(key), Some(declared)) = (&used.output, declared)
                && !declared.contains(key)
            {
                problems.push(undeclared(upstream, key, declared, &used.at));
            }
        }
        problems
    }

    fn link_depends_on(
        &self,
        inspected: &'a Inspected,
        known: &mut BTreeMap<&'a InstanceId, Rc<[&'a Slot<'a>]>>,
        links: &mut Linked<'a>,
    ) -> Vec<Problem> {
        let mut problems = Vec::new();
        for (wanted, at) in &inspected.depends_on {
            if problems.len() >= ENOUGH_PROBLEMS {
                break;
            }
            if let Some(upstream) = self.slots.all.get(wanted) {
                problems.extend(self.connect(links, upstream, at).err());
                continue;
            }
            let matches = match known.entry(wanted) {
                Entry::Occupied(matches) => matches.get().clone(),
                Entry::Vacant(place) => {
                    let matches = self.matching(wanted, at).map_err(|found| problems.extend(found));
                    place.insert(matches.unwrap_or_default().into()).clone()
                }
            };
            // A glob such as `*` means the others: an entry's own instances would form a cycle.
            let own = links.slot;
            let is_other = |slot: &&&Slot<'_>| {
                slot.stack.name != own.stack.name || slot.id.target() != own.id.target()
            };
            let connected =
                matches.iter().filter(is_other).try_for_each(|slot| self.connect(links, slot, at));
            problems.extend(connected.err());
        }
        problems
    }

    /// The instances that a glob, or the name of a `for_each` entry, stands for.
    fn matching(
        &self,
        wanted: &InstanceId,
        at: &Location,
    ) -> Result<Vec<&'a Slot<'a>>, Option<Problem>> {
        let pattern = Pattern::new(wanted.stack()).map_err(|cause| at.error(cause))?;
        let prefix = wanted.stack().split(['*', '?', '[', '{', '\\']).next().unwrap_or_default();
        let candidates = self.slots.all.range(InstanceId::new(prefix)..).map(|(_, slot)| slot);
        let matches: Vec<_> = candidates
            .take_while(|slot| slot.id.as_str().starts_with(prefix))
            .filter(|slot| {
                slot.id.target() == wanted.target() && pattern.matches_stack(slot.id.stack())
            })
            .collect();
        let names_empty_entry = |entry: &String| {
            pattern.matches(entry)
                || (pattern.is_glob() && prefix.starts_with(&format!("{entry}/")))
        };
        if matches.is_empty() && !self.slots.empty_for_each.iter().any(names_empty_entry) {
            return Err(self.unknown(wanted, at));
        }
        Ok(matches)
    }

    fn link_imports(
        inspected: &'a Inspected,
        exports: &BTreeMap<Export<'a>, &'a Slot<'a>>,
        links: &mut Linked<'a>,
    ) {
        let Ok(Valid { identity, inspection, .. }) = &inspected.result else { return };
        for name in &inspection.imports {
            if let Some(upstream) =
                exports.get(&(identity.account(), identity.region(), name.as_str()))
                && upstream.id != links.slot.id
                && !follow_different_branches(upstream.target, links.slot.target)
            {
                links.upstreams.entry(&upstream.id).or_insert(&links.slot.stack.location);
                links.imports_from.insert(upstream.id.clone());
            }
        }
    }

    fn connect(
        &self,
        links: &mut Linked<'a>,
        upstream: &'a Slot<'a>,
        at: &'a Location,
    ) -> Result<(), Problem> {
        if follow_different_branches(links.slot.target, upstream.target) {
            let (ours, theirs) = (links.slot.id.target(), upstream.id.target());
            return Err(at.error(format!(
                "a stack on `{ours}` cannot depend on one on `{theirs}`, which follows another branch"
            )));
        }
        links.upstreams.entry(&upstream.id).or_insert(at);
        Ok(())
    }

    /// Why there is no instance `wanted`; `None` if another fault may have hidden it.
    fn unknown(&self, wanted: &InstanceId, at: &Location) -> Option<Problem> {
        if !self.slots.complete {
            return None;
        }
        let (name, target) = (wanted.stack(), wanted.target());
        let slots = || self.slots.all.values();
        if let Some((_, other)) = name.rsplit_once('@') {
            if other == ANYWHERE {
                let problem = at.error(format!("{} is not one instance", quoted(name)));
                return Some(problem.with_help(
                    "`@*` takes a stack with `placement: { count: 1 }` that has a target on this branch.",
                ));
            } else if self.targets.may_have(other) {
                let problem =
                    at.error(format!("{} is discovered, so it may vanish", quoted(other)));
                let help =
                    "Only a stack on the same target can need one there. Leave the target out.";
                return Some(problem.with_help(help));
            }
            return Some(
                at.error(format!("unknown target {}", quoted(other)))
                    .suggesting(other, self.targets.entry_names()),
            );
        }
        let mut of_entry =
            slots().filter(|slot| slot.id.stack() == name || slot.stack.name == name);
        if let Some(member) = of_entry.clone().find(|slot| slot.id.target() == target) {
            let problem =
                at.error(format!("{} has `for_each`, so it is many stacks", quoted(name)));
            return Some(
                problem.with_help(format!("Name one, like {}.", quoted(member.id.stack()))),
            );
        }
        if let Some(elsewhere) = of_entry.next() {
            let problem = at
                .error(format!("the stack {} does not go to the target `{target}`", quoted(name)));
            let example = quoted(&format!("{name}@{}", elsewhere.id.target()));
            return Some(
                problem.with_help(format!("Add it there, or name its target: {example}.")),
            );
        }
        let names: BTreeSet<&str> =
            slots().flat_map(|slot| [slot.id.stack(), &slot.stack.name]).collect();
        Some(at.error(format!("unknown stack {}", quoted(name))).suggesting(name, names))
    }

    /// Each target is a node too, which depends on its instances and stands for "all are live".
    fn ordered(&self, linked: Vec<Linked<'a>>, problems: &mut Problems) -> Vec<Linked<'a>> {
        let ids: Vec<&InstanceId> = linked.iter().map(|links| &links.slot.id).collect();
        let targets: Vec<&str> = self.targets.names().collect();
        let of_target = |name: &str| Some(ids.len() + targets.binary_search(&name).ok()?);
        let mut members = BTreeMap::<&str, Vec<usize>>::new();
        let mut edges: Vec<Vec<usize>> = Vec::new();
        for (index, links) in linked.iter().enumerate() {
            let upstreams = links.upstreams.keys().filter_map(|id| ids.binary_search(id).ok());
            edges.push(
                upstreams
                    .chain(links.slot.target.after.keys().filter_map(|name| of_target(name)))
                    .collect(),
            );
            members.entry(links.slot.id.target()).or_default().push(index);
        }
        for (name, target) in &self.targets.declared {
            let own = members.remove(name.as_str()).unwrap_or_default();
            edges.push(target.after.keys().filter_map(|name| of_target(name)).chain(own).collect());
        }

        match graph::depths(&edges) {
            Ok(depths) => {
                let mut ranked: Vec<_> = depths.into_iter().zip(linked).collect();
                ranked.sort_by_cached_key(|(depth, links)| {
                    // A newly discovered target comes last, so that it takes no canary's place.
                    let since = links.slot.target.origin.as_ref().map(|origin| origin.since);
                    (*depth, links.slot.id.stack(), since, links.slot.id.target())
                });
                ranked.into_iter().map(|(_, links)| links).collect()
            }
            Err(cycles) => {
                let members = |cycle: &Vec<usize>| {
                    cycle.iter().map(|node| linked.get(*node)).collect::<Vec<_>>()
                };
                problems.add(Vec::from_iter(
                    cycles.iter().filter_map(|cycle| circular(&members(cycle))),
                ));
                linked
            }
        }
    }
}

/// `cycle` has `None` where it passes through a target's `after`.
fn circular(cycle: &[Option<&Linked<'_>>]) -> Option<Problem> {
    let steps = cycle.iter().zip(cycle.iter().skip(1));
    let at = steps
        .into_iter()
        .find_map(|(from, to)| from.as_ref()?.upstreams.get(&to.as_ref()?.slot.id))?;
    let names: Vec<&str> =
        cycle.iter().map(|step| step.map_or("(after)", |links| links.slot.id.label())).collect();
    let problem =
        at.error(format!("stacks depend on each other in a cycle: {}", graph::arrows(&names)));
    Some(problem.with_help("Take out one of these references, imports or `depends_on`."))
}

pub(super) fn undeclared(
    upstream: &Slot<'_>,
    key: &str,
    declared: &BTreeSet<String>,
    at: &Location,
) -> Problem {
    let names = || declared.iter().map(String::as_str);
    let help = match nearest(key, names()) {
        _ if declared.is_empty() => "It declares no outputs.".to_owned(),
        Some(near) => format!("Did you mean {}? It declares {}.", quoted(near), listed(names())),
        None => format!("It declares {}.", listed(names())),
    };
    at.error(format!("the stack {} has no output {}", quoted(upstream.id.stack()), quoted(key)))
        .with_help(help)
}
