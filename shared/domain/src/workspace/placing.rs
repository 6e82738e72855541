//! Leaves a stack with `placement` on its chosen targets, and with it the stacks that need it there.

use std::collections::{BTreeMap, BTreeSet};

use super::inspect::{Inspected, Results};
use super::slots::{Slot, Slots};
use super::{Instance, Workspace};
use crate::config::site;
use crate::fleet::{Candidate, Choices, Placement};
use crate::ids::InstanceId;
use crate::problem::{Location, Problem, Problems, quoted};

pub(super) struct Placer<'a> {
    pub(super) slots: &'a Slots<'a>,
    pub(super) results: &'a Results,
    pub(super) choices: &'a Choices,
}

/// Takes out the instances that need a placed stack on a target where that could never go.
pub(super) fn strand(slots: &mut Slots<'_>, results: &mut Results, problems: &mut Problems) {
    if slots.placed.is_empty() {
        return;
    }
    let mut users = BTreeMap::<&InstanceId, Vec<&InstanceId>>::new();
    let is_own = |id: &InstanceId| slots.all.get(id).is_some_and(|slot| slot.review.is_none());
    for (id, inspected) in results.iter().filter(|(id, _)| is_own(id)) {
        for named in inspected.named().filter(|named| named.target() == id.target()) {
            users.entry(named).or_default().push(id);
        }
    }
    let is_out =
        |id: &&InstanceId| slots.placed.contains(id.stack()) && !slots.all.contains_key(*id);
    let mut open: Vec<_> = users.keys().copied().filter(is_out).collect();
    let mut stranded = Vec::new();
    while let Some(id) = open.pop() {
        let users = users.remove(id).unwrap_or_default();
        stranded.extend(users.iter().map(|&user| user.clone()));
        open.extend(users);
    }
    let mut stacks = BTreeMap::new();
    for slot in stranded.iter().filter_map(|id| slots.all.remove(id)) {
        results.remove(&slot.id);
        stacks.insert(slot.id.stack().to_owned(), &slot.stack.location);
    }
    slots.all.keys().for_each(|id| _ = stacks.remove(id.stack()));
    for (stack, at) in stacks {
        problems.add(goes_nowhere(&stack, at));
        slots.empty_for_each.insert(stack);
    }
}

fn goes_nowhere(stack: &str, at: &Location) -> Problem {
    at.warning(format!("{} goes nowhere", quoted(stack))).with_help(
        "It needs a stack with `placement`, which is on none of its targets. To use that from \
         another target, name it as `NAME@*`.",
    )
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
            problems.add(goes_nowhere(&stack, &at));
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
            match upstream.target() == id.target() {
                _ if inspected.anywhere.contains(upstream) => {}
                true => follows = true,
                false => problems.add(out_of_reach(upstream, &slot.stack.location)),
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
    inspected.named().any(|named| named == upstream) || instance.imports_from.contains(upstream)
}

fn candidate(slot: &Slot<'_>, inspected: &Inspected) -> Option<Candidate> {
    Some(Candidate {
        target: slot.id.target().to_owned(),
        probe: inspected.result.as_ref().ok()?.probe.as_deref()?.clone(),
        is_plain: slot.target.cluster.as_ref().is_none_or(site::is_plain),
    })
}

fn out_of_reach(upstream: &InstanceId, at: &Location) -> Problem {
    let problem =
        at.error(format!("this needs {}, which `placement` may move", quoted(upstream.as_str())));
    problem.with_help(
        "Name it with no target for the copy on the same one. With `count: 1`, `NAME@*` is the only \
         copy, wherever it is.",
    )
}
