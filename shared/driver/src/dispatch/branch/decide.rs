//! Decides what each instance of a branch's run needs next.

use std::collections::BTreeSet;

use stackhook_domain::ids::Identity;
use stackhook_domain::report::Gate;
use stackhook_domain::workspace::Workspace;

use super::entry::{Consent, Entry, Goal, Outcome, State};
use super::gates::Gatekeeper;
use super::need::Need;
use super::work::Job;
use super::{Basis, Branch, Run};
use crate::dispatch::checks::Checks;
use crate::dispatch::context::{Timers, look_again};
use crate::dispatch::crew::Origin;
use crate::dispatch::ledger::ancestors;
use crate::error::Result;
use crate::instance::Instances;

/// What stays the same while a pass decides.
pub(super) struct Setting<'a> {
    pub workspace: &'a Workspace,
    pub basis: &'a Basis,
    pub generation: u64,
}

impl Run<'_> {
    /// Decides and assigns, until nothing more can be done without waiting.
    pub(super) async fn advance(&self, state: &mut Branch, timers: &mut Timers) -> Result<()> {
        let mut keeper = Gatekeeper::default();
        loop {
            let parcels = self.ready_parcels(state).await?;
            let undecided = (state.entries.values()).any(|e| {
                state.may_start(e) && !matches!(e.state, State::Running | State::Resting(_))
            });
            let basis = state.basis.clone().filter(|_| undecided);
            let workspace = match &basis {
                Some(basis) => self.workspace(state, basis, timers).await?,
                None => None,
            };
            let mut ready = Vec::new();
            if let (Some(basis), Some(workspace)) = (&basis, &workspace) {
                let setting = Setting { workspace, basis, generation: state.generation };
                self.decide(state, &setting, &mut keeper, timers).await?;
                ready.extend(state.entries.iter().filter_map(
                    |(identity, entry)| match &entry.state {
                        State::Ready(assignment) if state.may_start(entry) => {
                            Some((entry.position, (identity, assignment)))
                        }
                        _ => None,
                    },
                ));
                ready.sort_by_key(|(position, _)| *position);
            }
            let origin = workspace.as_ref().zip(basis.as_ref()).map(|(workspace, basis)| Origin {
                workspace,
                commits: std::slice::from_ref(&basis.commit),
            });
            let parcels = parcels.iter().map(|(identity, assignment)| (identity, assignment));
            let ready = ready.into_iter().map(|(_, ready)| ready).chain(parcels).collect();
            let mut all_started = true;
            for (identity, started) in state.crew.assign(&self.cx, origin, ready).await? {
                if state.start_parcel(&identity, started.as_ref().err()) {
                    all_started &= started.is_ok();
                    continue;
                }
                let Some(entry) = state.entries.get_mut(&identity) else { continue };
                entry.state = State::Running;
                if let Err(cause) = started {
                    entry.last = Some((entry.asked, Outcome::Failed(cause)));
                    (entry.state, all_started) = (State::Undecided, false);
                }
            }
            if all_started {
                return Ok(());
            }
        }
    }

    /// The basis's workspace. If it no longer resolves, as after an upgrade, the head is read anew.
    pub(super) async fn workspace(
        &self,
        state: &mut Branch,
        basis: &Basis,
        timers: &mut Timers,
    ) -> Result<Option<std::sync::Arc<Workspace>>> {
        let workspace = self.workspace_of(basis).await?;
        if workspace.is_none() {
            (state.head, state.look) = (None, true);
            timers.at(look_again(self.cx.now(), state.moved));
        }
        Ok(workspace)
    }

    async fn decide(
        &self,
        state: &mut Branch,
        setting: &Setting<'_>,
        keeper: &mut Gatekeeper,
        timers: &mut Timers,
    ) -> Result<()> {
        let (mut seen, mut checks) = (BTreeSet::new(), Checks::default());
        loop {
            let mut free = state.sort_out_blocked(setting.basis);
            let may_start =
                |id: &Identity| state.entries.get(id).is_some_and(|e| state.may_start(e));
            free.retain(|identity| may_start(identity) && seen.insert(identity.clone()));
            if free.is_empty() {
                return Ok(());
            }
            let instances =
                free.iter().filter_map(|identity| setting.workspace.by_identity(identity));
            let upstreams = instances.flat_map(|instance| ancestors(setting.workspace, instance));
            let entries = free.iter().filter_map(|identity| state.entries.get(identity));
            let successors = entries.filter_map(|entry| setting.workspace.get(&entry.instance));
            let others = upstreams.chain(successors).map(|other| &other.identity);
            let pins = free.iter().filter_map(|identity| state.entries.get(identity)?.pin.as_ref());
            let others = others.chain(pins.flat_map(|pin| pin.upstreams.values()));
            let read = others.chain(&free).cloned().collect();
            let records = Instances::read(self.cx.platform, read).await?;
            for identity in free {
                let Some(entry) = state.entries.get(&identity) else { continue };
                let need = self.need(&identity, entry, setting, &records);
                let gate = match need {
                    Need::Nothing | Need::Rest(_) => None,
                    Need::Disown => entry.removal_gate(),
                    Need::Work(..) => keeper.gate(self, state, setting.workspace, entry).await?,
                };
                let (asked, next) = match need {
                    Need::Nothing => (None, None),
                    Need::Rest(stage) => (None, Some(State::Resting(stage))),
                    Need::Disown => (None, Some(self.disown(&identity, entry, gate).await?)),
                    Need::Work(input, subject) => {
                        let (record, trail) =
                            (records.get(&identity), state.trail(&identity, entry));
                        let restraint = keeper.restraint(self, entry).await?;
                        let job = Job { entry, record, input, subject, gate, restraint, trail };
                        (input, Some(self.work(&identity, job, setting, &mut checks).await?))
                    }
                };
                if let Some(State::Polling(_, since)) = next {
                    timers.at(look_again(self.cx.now(), since));
                }
                // A request may have applied it before its merge.
                state.note_breach(&identity, records.get(&identity).breach());
                let Some(entry) = state.entries.get_mut(&identity) else { continue };
                entry.asked = asked;
                entry.state = next.unwrap_or_else(|| State::Resting(entry.arrive()));
                if entry.has_failed() {
                    entry.intent.end_emergency();
                }
            }
        }
    }
}

impl Entry {
    /// What a removal that nobody has surely asked for waits at.
    pub(super) fn removal_gate(&self) -> Option<Gate> {
        match self.goal {
            _ if self.consent != Consent::None => None,
            Goal::Absent { vanished: true } => Some(Gate::Vanished),
            Goal::Unlisted => Some(Gate::Unlisted),
            _ => None,
        }
    }
}
