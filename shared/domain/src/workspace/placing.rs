//! Leaves a stack with `placement` on its chosen targets, and with it the stacks that need it there.

use std::collections::{BTreeMap, BTreeSet};

use super::inspect::{Inspected, Results};
use super::slots::{Slot, Slots};
use super::{Instance, Workspace};
use crate::config::site;
use crate::fleet::{Candidate, Choices, Placement};
use crate::ids::InstanceId;
use crate::problem::{Problem, Problems, quoted};

pub(super) struct Placer<'a> {
    pub(super) slots: &'a Slots<'a>,
    pub(super) results: &'a Results,
    pub(super) choices: &'a Choices,
}

/// What a pass over the instances, in apply order, has found.
#[derive(Default)]
struct Findings {
    placements: BTreeMap<String, Placement>,
    /// Those that are placed, or need one that is, each with the ones that it needs.
    movable: BTreeMap<InstanceId, Vec<InstanceId>>,
    dropped: BTreeSet<InstanceId>,
}

impl Placer<'_> {
    /// Takes out of `instances` those that were not chosen, and tells `workspace` of the rest.
    pub(super) fn place(
        &self,
        instances: &mut Vec<Instance>,
        workspace: &mut Workspace,
        problems: &mut Problems,
    ) {
        if self.slots.all.values().all(|slot| slot.placement().is_none()) {
            return;
        }
        let mut found = Findings::default();
        for instance in instances.iter() {
            self.consider(instance, &mut found, problems);
        }
        self.settle(instances, &mut found, problems);
        let mut stranded = BTreeMap::new();
        instances.retain_mut(|instance| {
            let is_dropped = found.dropped.contains(&instance.id);
            if is_dropped {
                stranded.insert(instance.id.stack().to_owned(), instance.location.clone());
            }
            instance.upstreams.retain(|upstream| !found.dropped.contains(upstream));
            !is_dropped
        });
        for Instance { id, identity, .. } in instances.iter() {
            stranded.remove(id.stack());
            if found.movable.contains_key(id) {
                workspace.copies.entry(id.stack().to_owned()).or_default().push(identity.clone());
            }
        }
        for (stack, at) in stranded {
            let help = "It needs a stack with `placement`, which is on none of its targets.";
            problems.add(at.warning(format!("{} goes nowhere", quoted(&stack))).with_help(help));
            workspace.empty_for_each.insert(stack);
        }
        workspace.placements = found.placements;
    }

    fn consider(&self, instance: &Instance, found: &mut Findings, problems: &mut Problems) {
        let id = &instance.id;
        let Some((slot, inspected)) = self.slots.all.get(id).zip(self.results.get(id)) else {
            return;
        };
        let is_uncertain = |up: &&InstanceId| {
            (found.movable.contains_key(*up) || found.dropped.contains(*up))
                && needs(instance, inspected, up)
        };
        let needed: Vec<_> = instance.upstreams.iter().filter(is_uncertain).cloned().collect();
        let mut follows = false;
        for upstream in needed.iter().filter(|upstream| found.movable.contains_key(*upstream)) {
            if upstream.target() == id.target() {
                follows = true;
            } else if self.slots.sole_instance(upstream.stack(), slot).as_ref() != Some(upstream) {
                problems.add(out_of_reach(slot, upstream));
            }
        }
        let is_stranded = needed.iter().any(|upstream| found.dropped.contains(upstream));
        let mut is_passed_over = false;
        if let Some(terms) = slot.placement() {
            let open = Placement { terms, candidates: Vec::new(), is_settled: false, waits: false };
            let placement = found.placements.entry(id.stack().to_owned()).or_insert(open);
            placement.candidates.extend(candidate(slot, inspected).filter(|_| !is_stranded));
            is_passed_over = self.choices.get(id.stack()).is_some_and(|it| !it.has(id.target()));
        }
        if is_stranded || is_passed_over {
            found.dropped.insert(id.clone());
        }
        if follows || slot.placement().is_some() {
            found.movable.insert(id.clone(), needed);
        }
    }

    /// Says of each placement whether its choice stands, and whether one can be made yet.
    fn settle(&self, instances: &[Instance], found: &mut Findings, problems: &mut Problems) {
        for (stack, Placement { terms, candidates, is_settled, .. }) in &mut found.placements {
            *is_settled = self.choices.get(stack).is_some_and(|choice| {
                let standing = candidates.iter().filter(|it| choice.has(&it.target)).count();
                standing == choice.chosen.len() && standing == terms.count.min(candidates.len())
            });
            let first = candidates.first().map(|it| InstanceId::of(stack, &it.target));
            // A stand-in may stand for enough.
            if let Some(slot) = first.and_then(|id| self.slots.all.get(&id))
                && candidates.len() < terms.count
                && !self.slots.has_stand_ins
            {
                let (count, qualified) = (terms.count, candidates.len());
                let message =
                    format!("`placement` asks for {count} targets, and finds {qualified}");
                problems.add(slot.stack.location.warning(message));
            }
        }
        let mut tentative = BTreeSet::new();
        for Instance { id, .. } in instances {
            let is_open = |upstream: &InstanceId| {
                let placement = found.placements.get(upstream.stack());
                tentative.contains(upstream) || placement.is_some_and(|it| !it.is_settled)
            };
            if found.movable.get(id).is_some_and(|needed| needed.iter().any(is_open)) {
                tentative.insert(id.clone());
            }
        }
        for id in tentative {
            found.placements.entry(id.stack().to_owned()).and_modify(|it| it.waits = true);
        }
    }
}

/// A glob in `depends_on` means whatever is there, so it ties a stack to no other.
fn needs(instance: &Instance, inspected: &Inspected, upstream: &InstanceId) -> bool {
    inspected.uses.iter().any(|used| used.instance == *upstream)
        || inspected.depends_on.iter().any(|(named, _)| named == upstream)
        || instance.imports_from.contains(upstream)
}

fn candidate(slot: &Slot<'_>, inspected: &Inspected) -> Option<Candidate> {
    Some(Candidate {
        target: slot.id.target().to_owned(),
        probe: inspected.result.as_ref().ok()?.probe.as_deref()?.clone(),
        is_plain: slot.target.cluster.as_ref().is_none_or(site::is_plain),
    })
}

fn out_of_reach(slot: &Slot<'_>, upstream: &InstanceId) -> Problem {
    let (ours, theirs) = (quoted(&slot.stack.name), quoted(upstream.as_str()));
    let problem =
        slot.stack.location.error(format!("{ours} needs {theirs}, which `placement` may move"));
    problem.with_help(
        "Name the stack without a target. That means the copy on the same target, or from another \
         target the only copy of a stack with `count: 1`.",
    )
}
