//! Waves in a branch's run: their order, their pauses and their confirmations. Pure.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use stackhook_domain::ids::Identity;
use stackhook_domain::report::{Gate, Stage, Wait};
use stackhook_domain::time::Timestamp;
use stackhook_domain::workspace::Wave;

use super::Branch;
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
            } else if entry.removal_gate().is_some() && entry.first.is_empty() {
                turns.vanished.add(wave, id, progress());
            }
            if entry.is_withdrawn() {
                turns.rolled_back.add(wave, id, Progress::Stopped(id.label().to_owned()));
            }
        }
        turns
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

    /// A commit that takes it out of its rollout, or into the first wave, lets it go.
    pub(super) fn join_wave(&mut self, wave: Option<&Wave>) {
        self.wave = wave.cloned();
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
