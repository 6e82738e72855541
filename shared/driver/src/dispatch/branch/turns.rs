//! What each instance of a branch's run waits for within that run. Pure.

use stackhook_domain::ids::Identity;

use super::entry::{Entry, Goal, State};
use super::{Basis, Branch};
use crate::dispatch::sequence::{Progress, blocked_by, blocked_targets};

impl Branch {
    /// A rollback needs neither a valid head nor word from the request behind it.
    pub(super) fn may_start(&self, entry: &Entry) -> bool {
        entry.intent.restores || (self.broken.is_empty() && self.expected.is_none())
    }

    /// Says what each undecided entry waits for within the run, and returns those that wait for
    /// nothing. One entry's wait can change another's, so it goes on until none does.
    pub(super) fn sort_out_blocked(&mut self, basis: &Basis) -> Vec<Identity> {
        self.lift_stops();
        let mut free = Vec::new();
        for _ in 0..2 * self.entries.len() + 2 {
            let progress = |identity: &Identity| {
                let entry = self.entries.get(identity)?;
                Some((
                    &entry.instance,
                    Progress::of(&entry.instance, &entry.stage(identity, &self.crew)),
                ))
            };
            // A removal waits for what depended on it, which may be on a later target.
            let counted = self.entries.iter().filter(|(_, entry)| entry.goal == Goal::Present);
            let mut all: Vec<_> = counted.filter_map(|(identity, _)| progress(identity)).collect();
            all.extend(self.entries.values().map(|entry| (&entry.instance, Progress::Live)));
            let targets = blocked_targets(&basis.charter, all);
            let withdrawn = self.rolled_back_earlier(&basis.charter);
            let turns = self.turns();
            let open = self.ordered().into_iter().filter(|(_, entry)| {
                matches!(
                    entry.state,
                    State::Undecided | State::Blocked(_) | State::Polling(..) | State::Ready(_)
                )
            });
            let verdict = |(identity, entry): (&Identity, &Entry)| {
                let blocked = if entry.intent.restores {
                    // It waits only for the rest of the rollback, and only while that moves.
                    let moves =
                        |up: &Entry| up.intent.restores && !matches!(up.state, State::Resting(_));
                    let first =
                        entry.first.iter().filter(|id| self.entries.get(*id).is_some_and(moves));
                    blocked_by(first.filter_map(progress))
                } else {
                    blocked_by(entry.first.iter().filter_map(progress))
                        .or_else(|| targets.get(entry.instance.target()).cloned())
                        .or_else(|| withdrawn.get(identity).cloned())
                        .or_else(|| turns.blocking(entry))
                };
                let busy = self.crew.has(identity) || self.is_awaited(identity);
                let busy = busy.then(|| self.crew.stage(identity));
                (identity.clone(), busy.or(blocked))
            };
            let mut changed = false;
            free.clear();
            for (identity, blocked) in open.map(verdict).collect::<Vec<_>>() {
                let Some(entry) = self.entries.get_mut(&identity) else { continue };
                let next = match (blocked, &entry.state) {
                    (Some(stage), _) => State::Blocked(stage),
                    (None, State::Ready(_)) => continue,
                    (None, State::Blocked(_)) => State::Undecided,
                    (None, _) => {
                        free.push(identity);
                        continue;
                    }
                };
                changed |= entry.state != next;
                entry.state = next;
            }
            if !changed {
                break;
            }
        }
        free
    }
}
