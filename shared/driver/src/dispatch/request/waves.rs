//! Waves before the merge: which of them `stackhook apply` can honour. Pure.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use stackhook_domain::ids::Identity;
use stackhook_domain::workspace::{Wave, Workspace};

use super::entry::Entry;
use crate::dispatch::ledger::Ledger;

/// What a `rollout` means for applying an instance before the merge.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Turn {
    #[default]
    Any,
    In(Wave),
    AfterMerge,
}

impl Turn {
    pub(super) fn is_any(&self) -> bool {
        *self == Self::Any
    }
}

/// Gives each entry its turn. A pause or a confirmation would keep holds for long, and a rollout
/// that the request changes may be looser than its branch's, so those wait for the merge.
pub(super) fn assign(
    entries: &mut BTreeMap<Identity, Entry>,
    workspace: &Workspace,
    base: &Ledger,
) {
    let wave_of = |identity: &Identity| workspace.by_identity(identity)?.wave.as_ref();
    let own = workspace.instances().iter().filter_map(|instance| instance.wave.as_ref());
    let changed = base.0.iter().filter_map(|(identity, line)| {
        line.wave.as_ref().filter(|wave| wave_of(identity) != Some(*wave))
    });
    let barred: BTreeSet<&String> =
        own.filter(|wave| wave.halts()).chain(changed).map(|wave| &wave.rollout).collect();
    for (identity, entry) in entries.iter_mut() {
        let Some(instance) = workspace.by_identity(identity) else { continue };
        let former = base.0.get(identity).and_then(|line| line.wave.as_ref());
        let was_barred = former.is_some_and(|wave| barred.contains(&wave.rollout));
        entry.turn = match was_barred || barred.contains(&instance.entry) {
            true => Turn::AfterMerge,
            false => instance.wave.clone().map_or(Turn::Any, Turn::In),
        };
    }
}

impl Entry {
    pub(super) fn wave(&self) -> Option<&Wave> {
        if let Turn::In(wave) = &self.turn { Some(wave) } else { None }
    }

    pub(super) fn is_in_wave_before(&self, other: &Self) -> bool {
        self.wave().zip(other.wave()).is_some_and(|(ours, theirs)| ours.precedes(theirs))
    }
}
