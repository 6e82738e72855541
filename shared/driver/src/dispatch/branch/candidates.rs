//! Which instances a new head, a changed output or an ended hold brings into the run. Pure.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use stackhook_domain::ids::{Identity, InstanceId, Sha};
use stackhook_domain::report::Stage;
use stackhook_domain::rules::Rules;
use stackhook_domain::time::Timestamp;
use stackhook_domain::workspace::{Input, Instance, Workspace};

use super::Branch;
use super::entry::{Cause, Consent, Entry, Goal, Intent, State};
use super::fleet::Twins;
use crate::dispatch::charter::{Charter, has_moved};
use crate::dispatch::ledger::{Ledger, Line, upstreams};

/// Removals come after all that stays.
const AFTER_ALL: usize = usize::MAX;

/// A branch's step from one valid head to the next.
pub(super) struct Move<'a> {
    pub workspace: &'a Workspace,
    /// Only if a rule asks for approvals.
    pub old_workspace: Option<&'a Workspace>,
    pub before: &'a Ledger,
    pub after: &'a Ledger,
    /// The charters that the new head cannot loosen; its predecessor's comes first.
    pub charters: &'a [&'a Charter],
    pub head: &'a Sha,
    /// The new head's, and those of the invalid heads before it.
    pub generations: RangeInclusive<u64>,
    /// False if the head is the same, and only what it is read with differs.
    pub is_commit: bool,
    /// Whether a listing has changed the targets, and so may be why an instance is gone.
    pub was_relisted: bool,
    pub now: Timestamp,
}

impl Move<'_> {
    /// Whether the `for_each` or the selector that made `id` matches nothing now.
    fn has_emptied(&self, id: &InstanceId) -> bool {
        let key = |entry: &String| id.stack().strip_prefix(entry.as_str());
        self.workspace
            .empty_for_each
            .iter()
            .filter_map(key)
            .any(|key| key.is_empty() || key.starts_with('/'))
    }

    fn rules_of_removed(&self, id: &InstanceId) -> Rules {
        Charter::rules_of_removed(self.workspace, id, self.charters.first().copied(), self.charters)
    }

    /// Those of an instance's inputs, old and new, that differ. All, if that cannot be told.
    fn changed_inputs(&self, identity: &Identity, id: &InstanceId) -> BTreeSet<Input> {
        let versions = [Some(self.workspace), self.old_workspace].into_iter().flatten();
        let inputs = versions
            .filter_map(|workspace| workspace.by_identity(identity))
            .flat_map(|i| &i.inputs);
        let differs = |input: &&Input| {
            self.old_workspace.and_then(|old| old.fingerprint(input))
                != self.workspace.fingerprint(input)
        };
        let changed: BTreeSet<_> = inputs.filter(differs).cloned().collect();
        // It differs for a reason that no request can vouch for, such as another stack's name.
        if changed.is_empty() { [Input::Entry(id.stack().to_owned())].into() } else { changed }
    }
}

impl Branch {
    /// Brings in what differs between two heads, and says whether anything does.
    pub(super) fn take_in(&mut self, step: &Move<'_>) -> bool {
        let tracks = step.charters.iter().any(|charter| charter.asks_for_approvals())
            || self.basis.as_ref().is_some_and(|basis| basis.charter.asks_for_approvals());
        let mut reached = BTreeMap::<&InstanceId, BTreeSet<Input>>::new();
        let (twins, halts, failures) = (Twins::of(self, step), self.halts(), self.wave_failures());
        let ours =
            step.workspace.instances().iter().filter(|i| step.after.0.contains_key(&i.identity));
        for (position, instance) in ours.enumerate() {
            let identity = &instance.identity;
            let differs = step.before.differs(instance);
            let mut inherited =
                instance.upstreams.iter().filter_map(|id| reached.get(id)).peekable();
            let former = step.before.name_of(identity);
            let rules = || {
                step.charters
                    .iter()
                    .fold(instance.rules.clone(), |r, c| c.bind(&r, instance, former))
            };
            if differs || inherited.peek().is_some() {
                let mut inputs: BTreeSet<_> = inherited.flatten().cloned().collect();
                let twin = twins.find(instance).filter(|_| former.is_none());
                match twin {
                    Some((_, debt)) => inputs.extend(debt.inputs.iter().cloned()),
                    None if differs && tracks => {
                        inputs.extend(step.changed_inputs(identity, &instance.id))
                    }
                    None => {}
                }
                self.change(identity, &instance.id, rules(), &inputs, differs, step);
                if let Some((twin, debt)) = twin {
                    self.share_debt(identity, twin, debt);
                }
                reached.insert(&instance.id, inputs);
            } else if let Some(entry) = self.entries.get_mut(identity) {
                entry.rules =
                    Rules { windows: rules().windows, ..entry.rules.strictest(&instance.rules) };
                // A commit that only corrects who may act must be able to free what waits for them.
                let before = step.charters.first().map(|charter| charter.rules_for(&instance.id));
                if before.is_some_and(|before| before != instance.rules) {
                    let bind = |rules, charter: &&Charter| charter.bind(&rules, instance, former);
                    let now = step.charters.iter().skip(1).fold(instance.rules.clone(), bind);
                    (entry.rules.appliers, entry.rules.approvers) = (now.appliers, now.approvers);
                }
            }
            if let Some(entry) = self.entries.get_mut(identity) {
                entry.place(step.workspace, instance, position);
                if former.is_none() {
                    entry.join_halt(&halts);
                }
            }
            if differs {
                instance.inputs.iter().for_each(|input| self.pushed.add_input(input));
            }
        }
        let dependents = step.before.dependents();
        let gone: Vec<_> =
            step.before.0.iter().filter(|(id, _)| !step.after.0.contains_key(*id)).collect();
        for &(identity, line) in &gone {
            let first = dependents.get(identity).cloned().unwrap_or_default();
            self.take_out(identity, line, first, tracks, step);
        }
        self.review_removals(step);
        self.keep_stopped(&failures, step);
        !reached.is_empty() || !gone.is_empty()
    }

    /// Brings the removals that are still to come up to date with where things are now.
    fn review_removals(&mut self, step: &Move<'_>) {
        for entry in self.entries.values_mut() {
            let id = &entry.instance;
            // Its target is listed again and does not want it, so it is an ordinary removal.
            if entry.goal == Goal::Unlisted && step.workspace.targets.contains_key(id.target()) {
                entry.rules.removed = step.rules_of_removed(id).removed;

                (entry.goal, entry.state) = (Goal::Absent { vanished: true }, State::Undecided);
                entry.consent = Consent::None;
            }
            // A placed stack's old copy waits for those that it has now, which may have moved again.
            if matches!(entry.goal, Goal::Absent { .. }) && step.workspace.get(id).is_none() {
                entry.first.extend_from_slice(step.workspace.movable_copies(id.stack()));
                entry.first.sort();
                entry.first.dedup();
            }
        }
    }

    fn take_out(
        &mut self,
        identity: &Identity,
        line: &Line,
        mut first: Vec<Identity>,
        tracks: bool,
        step: &Move<'_>,
    ) {
        let id = &line.instance;
        let goal = match step.workspace.by_identity(identity) {
            // Its target follows another branch now, which takes it over as it is.
            Some(instance) if instance.id.target() == id.target() => {
                self.unsettle(identity, true);
                self.entries.remove(identity);
                return;
            }
            Some(_) => Goal::Elsewhere,
            None if step.workspace.targets.contains_key(id.target())
                && !self.follows(id.target()) =>
            {
                Goal::Elsewhere
            }
            None if step
                .charters
                .first()
                .is_some_and(|it| it.has_lost(id.target(), step.workspace)) =>
            {
                Goal::Unlisted
            }
            None => {
                // An entry that could never be listed may well stand for its target.
                let is_blind = !self.discovery_failures(true).is_empty();
                Goal::Absent { vanished: is_blind || step.was_relisted || step.has_emptied(id) }
            }
        };
        let rules = step.rules_of_removed(id);
        let removed = rules.removed;
        let inputs = if tracks { step.changed_inputs(identity, id) } else { BTreeSet::new() };
        // Under a new physical name, the new one is made before the old one goes.
        first.extend(step.workspace.get(id).map(|successor| successor.identity.clone()));

        // Giving it up changes nothing, so there is nothing to wait for.
        first.retain(|other| other != identity && goal != Goal::Unlisted);
        let entry = self.change(identity, id, rules, &inputs, true, step);
        (entry.goal, entry.first, entry.position) = (goal, first, AFTER_ALL);
        // What it had while it was to stay says `keep` by default.
        if has_moved(step.workspace, id) {
            entry.rules.removed = removed;
        }
    }

    /// Notes that `step` changes an instance, or with `own` false only an upstream of it.
    fn change(
        &mut self,
        identity: &Identity,
        id: &InstanceId,
        rules: Rules,
        inputs: &BTreeSet<Input>,
        own: bool,
        step: &Move<'_>,
    ) -> &mut Entry {
        self.unsettle(identity, own);
        if own {
            self.pushed.add_instance(identity);
        }
        let fresh = || Entry::new(id.clone(), step.head, step.now, rules.clone());
        let entry = self.entries.entry(identity.clone()).or_insert_with(fresh);
        // Windows that piled up might never be open together.
        entry.rules = Rules { windows: rules.windows.clone(), ..entry.rules.strictest(&rules) };
        if own || !entry.is_rolling_back() {
            entry.intent = Intent { redeploy: entry.intent.redeploy && !own, ..Intent::default() };
        }
        entry.consent = Consent::None;
        if step.is_commit {
            entry.shown.end_waivers();
        }
        entry.change.since = step.now;
        entry.change.inputs.extend(inputs.iter().cloned());
        if !inputs.is_empty() {
            entry.change.generations.extend(step.generations.clone());
        }
        if own {
            (entry.cause, entry.change.commit) = (Cause::Changed, step.head.clone());
            (entry.last, entry.pin, entry.stopped_by) = (None, None, None);
            entry.set_plan(None);
            entry.note_detour(identity, step);
        }
        entry
    }

    /// Drops the entries that are live. Should one change again, its past allows nothing more.
    pub(super) fn forget_live(&mut self) {
        self.record_results();
        self.entries.retain(|_, entry| !entry.is_live() || entry.pin.is_some());
        let Some(basis) = &self.basis else { return };
        for entry in self.entries.values_mut().filter(|entry| entry.is_live()) {
            let (instance, rules) = (&entry.instance, basis.charter.rules_for(&entry.instance));
            *entry = Entry {
                position: entry.position,
                first: std::mem::take(&mut entry.first),
                state: entry.state.clone(),
                pin: entry.pin.take(),
                wave: entry.wave.take(),
                ..Entry::new(instance.clone(), &basis.commit, entry.change.since, rules)
            };
        }
    }

    /// A commit that changes no instance is a way to try again.
    pub(super) fn retry_failures(&mut self) {
        for entry in self.entries.values_mut() {
            if matches!(entry.state, State::Blocked(Stage::Skipped(_))) {
                entry.intent.end_emergency();
            }
            if matches!(entry.state, State::Resting(Stage::Failed(_))) {
                (entry.last, entry.state) = (None, State::Undecided);
            }
        }
    }

    pub(super) fn follows(&self, target: &str) -> bool {
        self.basis.as_ref().is_some_and(|basis| basis.targets.contains(target))
    }

    /// Brings in `roots` and all that is downstream of them, without a change in Git.
    /// `changed` are those among them whose inputs are known to differ.
    pub(super) fn reconsider(
        &mut self,
        workspace: &Workspace,
        roots: &BTreeSet<Identity>,
        changed: &BTreeSet<Identity>,
        now: Timestamp,
    ) {
        let basis = self.basis.as_ref().filter(|_| !roots.is_empty());
        let Some(commit) = basis.map(|basis| basis.commit.clone()) else { return };
        self.record_results();
        let mut reached = BTreeSet::new();
        let ours: Vec<_> =
            workspace.instances().iter().filter(|i| self.follows(i.id.target())).collect();
        for (position, instance) in ours.into_iter().enumerate() {
            let identity = &instance.identity;
            if roots.contains(identity) || instance.upstreams.iter().any(|id| reached.contains(id))
            {
                reached.insert(&instance.id);
                let fresh =
                    || Entry::new(instance.id.clone(), &commit, now, instance.rules.clone());
                let entry = self.entries.entry(identity.clone()).or_insert_with(fresh);
                if entry.is_live() {
                    *entry = Entry { pin: entry.pin.take(), ..fresh() };
                }
                entry.place(workspace, instance, position);
                entry.state = State::Undecided;
                if changed.contains(identity) {
                    entry.cause = Cause::Changed;
                }
            }
        }
    }

    /// Brings in something that a request or a work tree created, and that the branch does not
    /// have. If it has a pin, it goes back to that.
    pub(super) fn reconsider_stray(
        &mut self,
        identity: &Identity,
        id: &InstanceId,
        first: Vec<Identity>,
        now: Timestamp,
    ) {
        let Some(basis) = &self.basis else { return };
        let fresh = || Entry {
            goal: Goal::Absent { vanished: false },
            position: AFTER_ALL,
            first,
            ..Entry::new(id.clone(), &basis.commit, now, basis.charter.rules_for(id))
        };
        self.entries.entry(identity.clone()).or_insert_with(fresh).state = State::Undecided;
    }
}

impl Entry {
    fn place(&mut self, workspace: &Workspace, instance: &Instance, position: usize) {
        self.instance = instance.id.clone();
        self.join_wave(instance.wave.as_ref());
        (self.goal, self.position, self.first) =
            (Goal::Present, position, upstreams(workspace, instance));
    }
}
