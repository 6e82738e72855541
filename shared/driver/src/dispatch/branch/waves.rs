//! Waves in a branch's run: their order, their pauses and their confirmations. Pure.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use stackhook_domain::ids::{Identity, InstanceId};
use stackhook_domain::report::{Gate, Stage, Wait};
use stackhook_domain::time::Timestamp;
use stackhook_domain::workspace::Wave;

use super::Branch;
use super::candidates::Move;
use super::entry::{Cause, Entry, Goal, State};
use crate::dispatch::conversation::Cue;
use crate::dispatch::sequence::{Progress, Waves};

/// What the applies of earlier waves have asked of an entry. It is kept with the one that waits,
/// since any commit makes the run forget those that are live.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Halt {
    until: Option<Timestamp>,
    /// Only a command written after this time confirms it.
    unconfirmed: Option<Timestamp>,
}

impl Halt {
    fn and(self, other: Self) -> Self {
        Self {
            until: self.until.max(other.until),
            unconfirmed: self.unconfirmed.max(other.unconfirmed),
        }
    }
}

/// For each rollout, what the entries of each wave still wait for.
pub(super) struct Halts(BTreeMap<String, BTreeMap<usize, Halt>>);

impl Halts {
    fn up_to(&self, wave: &Wave) -> Option<Halt> {
        self.0.get(&wave.rollout)?.range(..=wave.number).map(|(_, halt)| *halt).reduce(Halt::and)
    }
}

/// An instance that keeps the later waves from a change: it failed, or was rolled back.
pub(super) struct Failure {
    identity: Identity,
    instance: InstanceId,
    wave: Wave,
}

/// What keeps the entries of later waves back.
#[derive(Default)]
pub(super) struct Turns {
    waves: Waves,
    rolled_back: Waves,
    /// Those that vanished before they were live, and so have proved nothing.
    vanished: Waves,
}

impl Turns {
    pub(super) fn blocking(&self, entry: &Entry) -> Option<Stage> {
        let wave = entry.wave()?;
        let is_change =
            entry.pin.is_none() && entry.cause == Cause::Changed && !entry.intent.redeploy;
        if let Some(failed) = entry.stopped_by.as_ref().filter(|_| is_change) {
            return Some(Stage::Skipped(failed.label().to_owned()));
        }
        let withdrawn = self.rolled_back.blocking(wave).filter(|_| is_change);
        // Also the one that has taken a canary's place in the first wave.
        let unproved = || self.vanished.blocking_from(&wave.rollout, wave.number.max(1));
        self.waves.blocking(wave).or(withdrawn).or_else(unproved)
    }
}

impl Branch {
    pub(super) fn turns(&self) -> Turns {
        let mut turns = Turns::default();
        for (identity, entry) in &self.entries {
            let (Some(wave), id) = (entry.wave.as_ref(), &entry.instance) else { continue };
            let progress = || Progress::of(id, &entry.stage(identity, &self.crew));
            if entry.goal == Goal::Present {
                turns.waves.add(wave, id, progress());
            } else if entry.has_vanished() {
                turns.vanished.add(wave, id, progress());
            }
            if entry.is_withdrawn() {
                turns.rolled_back.add(wave, id, Progress::Stopped(id.label().to_owned()));
            }
        }
        turns
    }

    /// Those of the earliest waves come first.
    pub(super) fn wave_failures(&self) -> Vec<Failure> {
        let mut failures = Vec::new();
        for (identity, entry) in &self.entries {
            if let Some(wave) = entry.wave().filter(|_| entry.has_failed() || entry.is_withdrawn())
            {
                let (identity, instance) = (identity.clone(), entry.instance.clone());
                failures.push(Failure { identity, instance, wave: wave.clone() });
            }
        }
        failures.sort_by_key(|failure| failure.wave.number);
        failures
    }

    /// Where `step` has taken one of `failures` out of its wave, the later waves stay stopped
    /// unless it has changed them. Targets that join such a rollout are stopped with them.
    pub(super) fn keep_stopped(&mut self, failures: &[Failure], step: &Move<'_>) {
        let mut departed = BTreeMap::new();
        for failure in failures {
            if !self.entries.get(&failure.identity).is_some_and(|it| it.guards(&failure.wave)) {
                departed.entry(&failure.wave.rollout).or_insert(failure);
            }
        }
        let mut stopped = BTreeMap::new();
        for (identity, entry) in self.entries.iter_mut().filter(|(_, entry)| !entry.is_live()) {
            let Some(rollout) = entry.wave().map(|wave| wave.rollout.clone()) else { continue };
            if let Some((old, new)) = step.before.0.get(identity).zip(step.after.0.get(identity))
                && old.source == new.source
                && let Some(wave) = &old.wave
                && let Some(failure) = departed.get(&wave.rollout)
                && failure.wave.precedes(wave)
            {
                entry.stopped_by = Some(failure.instance.clone());
            }
            stopped.extend(entry.stopped_by.clone().map(|failed| (rollout, failed)));
        }
        for (identity, entry) in &mut self.entries {
            if !step.before.0.contains_key(identity) {
                entry.stopped_by = entry.wave().and_then(|it| stopped.get(&it.rollout)).cloned();
            }
        }
    }

    /// An instance that has succeeded after all stops nothing, whichever wave it is in by now.
    pub(super) fn lift_stops(&mut self) {
        if self.entries.values().all(|entry| entry.stopped_by.is_none()) {
            return;
        }
        let live = self.entries.values().filter(|entry| entry.is_live() && entry.pin.is_none());
        let live = live.filter(|entry| entry.goal == Goal::Present);
        let live: BTreeSet<InstanceId> = live.map(|entry| entry.instance.clone()).collect();
        for entry in self.entries.values_mut() {
            entry.stopped_by.take_if(|failed| live.contains(&*failed));
        }
    }

    pub(super) fn halts(&self) -> Halts {
        let mut halts = BTreeMap::<String, BTreeMap<usize, Halt>>::new();
        for entry in self.entries.values().filter(|entry| !entry.is_live()) {
            if let Some((wave, halt)) = entry.wave().zip(entry.halt) {
                let waves = halts.entry(wave.rollout.clone()).or_default();
                let so_far = waves.entry(wave.number).or_default();
                *so_far = halt.and(*so_far);
            }
        }
        Halts(halts)
    }

    /// Starts the pause, and asks for the confirmation, that follow the apply of `identity`.
    pub(super) fn halt_after(&mut self, identity: &Identity, now: Timestamp) {
        let wave = self.entries.get(identity).and_then(Entry::wave).filter(|wave| wave.halts());
        let Some(wave) = wave.cloned() else { return };
        for entry in self.entries.values_mut() {
            if !entry.is_live() && entry.wave.as_ref().is_some_and(|later| wave.precedes(later)) {
                let halt = entry.halt.get_or_insert_default();
                halt.until = halt.until.max(wave.pause.map(|pause| now + pause));
                halt.unconfirmed = halt.unconfirmed.max(wave.confirm.then_some(now));
            }
        }
    }
}

impl Entry {
    /// Removals and rollbacks are in no wave.
    pub(super) fn wave(&self) -> Option<&Wave> {
        self.wave.as_ref().filter(|_| self.goal == Goal::Present && !self.intent.restores)
    }

    fn has_vanished(&self) -> bool {
        self.removal_gate().is_some() && self.first.is_empty()
    }

    /// Whether those that came after `former`, its wave until now, still wait for it.
    fn guards(&self, former: &Wave) -> bool {
        self.has_vanished() || self.wave().is_some_and(|wave| wave.number <= former.number)
    }

    /// A commit that takes it out of its rollout, or into the first wave, lets it go.
    pub(super) fn join_wave(&mut self, wave: Option<&Wave>) {
        self.wave = wave.cloned();
        self.stopped_by.take_if(|_| wave.is_none());
        if wave.is_none_or(|wave| wave.number == 0) {
            self.halt = None;
            if self.state == State::Resting(Stage::Gated(Gate::Wave)) {
                self.state = State::Undecided;
            }
        }
    }

    /// An instance that is new in the middle of a rollout waits with the others of its wave.
    pub(super) fn join_halt(&mut self, halts: &Halts) {
        self.halt = self.halt.or_else(|| halts.up_to(self.wave()?));
    }

    pub(super) fn pause(&self, now: Timestamp) -> Option<Wait> {
        self.wave().and(self.halt)?.until.filter(|until| now < *until).map(Wait::Pause)
    }

    pub(super) fn wave_gate(&self) -> Option<Gate> {
        self.wave().and(self.halt)?.unconfirmed.map(|_| Gate::Wave)
    }

    pub(super) fn confirm_wave(&mut self, cue: Cue) {
        if let Some(halt) = &mut self.halt {
            halt.unconfirmed.take_if(|since| cue.follows(*since));
        }
    }
}
