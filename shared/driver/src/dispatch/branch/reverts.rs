//! Tells a merged change that became live from one that a later commit took back. Pure.

use serde::{Deserialize, Serialize};
use stackhook_domain::digest::Digest;
use stackhook_domain::ids::{Identity, Sha};

use super::Branch;
use super::candidates::Move;
use super::entry::Entry;

/// The generations in which the branch wanted an instance to be other than it had been.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Detour {
    /// Its source digest before them; `None` if it was not in the config.
    from: Option<Digest>,
    since: u64,
    /// The generation that went back to that digest, if one has.
    until: Option<u64>,
}

impl Entry {
    /// Notes that `step` changes its own sources.
    pub(super) fn note_detour(&mut self, identity: &Identity, step: &Move<'_>) {
        let [from, to] = [step.before, step.after].map(|it| Some(it.0.get(identity)?.source));
        let generation = *step.generations.start();
        self.detour = Some(match self.detour.filter(|detour| detour.until.is_none()) {
            Some(detour) => Detour { until: (detour.from == to).then_some(generation), ..detour },
            None => Detour { from, since: generation, until: None },
        });
    }
}

impl Branch {
    /// Whether a later commit has taken back what `merge` did to `entry`.
    pub(super) fn has_reverted(&self, entry: &Entry, merge: &Sha) -> bool {
        let Some(Detour { since, until: Some(until), .. }) = entry.detour else { return false };
        let landed = self.recent.iter().rfind(|landed| landed.commit == *merge);
        landed.is_none_or(|landed| (since..until).contains(&landed.generation))
    }
}
