//! Decides what each instance of a branch's run needs next.

use std::collections::BTreeSet;

use stackhook_domain::digest::Digest;
use stackhook_domain::ids::{Identity, InstanceId};
use stackhook_domain::report::{Gate, Stage, Wait};
use stackhook_domain::rules::Removed;
use stackhook_domain::workspace::{Instance, Workspace};

use super::entry::{Cause, Consent, Entry, Goal, Outcome, State};
use super::gates::Gatekeeper;
use super::pins::Pin;
use super::{Basis, Branch, Run};
use crate::dispatch::checks::{Checks, Clearance};
use crate::dispatch::context::{Timers, look_again};
use crate::dispatch::crew::{Assignment, Origin, Subject};
use crate::dispatch::inputs;
use crate::dispatch::ledger::ancestors;
use crate::error::Result;
use crate::history::Trail;
use crate::instance::{self, InstanceRecord, Instances, Owner};
use crate::names;
use crate::operation::{Permit, Task, Terms};
use crate::ports::engine::{Mode, Purpose};
use crate::record::update;

/// What an instance's record says of it.
enum Need {
    /// It is as it should be.
    Nothing,
    Rest(Stage),
    /// It is to be left as it is, with no owner.
    Disown,
    /// It is to be applied at this input digest, or deleted.
    Work(Option<Digest>, Subject),
}

/// What stays the same while a pass decides.
struct Setting<'a> {
    workspace: &'a Workspace,
    basis: &'a Basis,
    generation: u64,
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

    fn need(
        &self,
        identity: &Identity,
        entry: &Entry,
        setting: &Setting<'_>,
        records: &Instances,
    ) -> Need {
        let (repo, record) = (self.cx.repo(), records.get(identity));
        let instance =
            setting.workspace.by_identity(identity).filter(|_| entry.goal == Goal::Present);
        let dependent = instance.filter(|_| !entry.is_rolling_back());
        let upstreams =
            dependent.map(|instance| ancestors(setting.workspace, instance)).unwrap_or_default();
        let identities =
            [identity].into_iter().chain(upstreams.iter().map(|upstream| &upstream.identity));
        let mut holders = identities.filter_map(|id| records.get(id).held_by(repo));
        if let Some(request) = holders.next().filter(|_| !entry.intent.emergency) {
            // When the hold ends, the instance and its dependents are rechecked anyway.
            let waits = entry.cause == Cause::Changed;
            return Need::Rest(if waits {
                Stage::Waiting(Wait::Hold(request))
            } else {
                Stage::UpToDate
            });
        }
        let Some(instance) = instance else {
            if let Some(pin) = &entry.pin {
                return need_of_pin(pin, record, records);
            }
            let version = record.last_version().filter(|_| record.is_owned_by(repo, &self.name));
            // What its entry took over under a new name may be this one, spelled another way. And
            // what only a request has taken over was never the branch's to delete.
            let successor = setting.workspace.get(&entry.instance);
            let is_spared = successor.is_some_and(|it| records.get(&it.identity).adopted)
                || (record.adopted && record.good_versions().next().is_none());
            let deletes = entry.rules.removed == Removed::Delete
                && matches!(entry.goal, Goal::Absent { .. })
                && !is_spared;
            return match version {
                Some(version) if deletes => {
                    Need::Work(None, Subject::Deployed(version.renamed(&entry.instance)))
                }
                Some(_) => Need::Disown,
                None => Need::Nothing,
            };
        };
        self.need_of_present(instance, entry, setting, records)
    }

    fn need_of_present(
        &self,
        instance: &Instance,
        entry: &Entry,
        setting: &Setting<'_>,
        records: &Instances,
    ) -> Need {
        let Setting { workspace, basis, .. } = setting;
        let (identity, record) = (&instance.identity, records.get(&instance.identity));
        let refusal =
            self.cx.forbids(identity).or_else(|| record.refusal(identity, &self.owner(entry)));
        if let Some(cause) =
            refusal.or_else(|| basis.charter.disorder(instance.id.target(), &basis.targets))
        {
            return Need::Rest(Stage::Failed(cause));
        }
        let elsewhere = instance.upstreams.iter().filter(|id| !basis.targets.contains(id.target()));
        let mut elsewhere = elsewhere.filter_map(|id| workspace.get(id));
        if let Some(upstream) = elsewhere.find(|up| records.get(&up.identity).deployment.is_none())
        {
            return Need::Rest(Stage::Waiting(Wait::OtherBranch(upstream.id.clone())));
        }
        let output =
            |upstream: &_, key: &_| inputs::deployed(records, self.cx.repo(), upstream, key);
        // A redeploy keeps the commit, which may name an image.
        let deployed = record.deployment.as_ref().map(|deployment| &deployment.version);
        let again = deployed.filter(|it| entry.intent.redeploy && it.source == instance.source);
        let stored = entry.pin.as_ref().map(|pin| &pin.version).or(again);
        let commit = stored.map_or(&entry.change.commit, |version| &version.commit);
        let place = |id: &InstanceId| match &entry.pin {
            Some(pin) => pin.upstream(workspace, id),
            None => Some(&workspace.get(id)?.identity),
        };
        let values = match &entry.pin {
            Some(pin) => inputs::restated(&pin.values, |id, key| {
                records.get(place(id)?).output(key).cloned()
            }),
            None => inputs::values(workspace, instance, commit, None, output),
        };
        if let Some(cause) = inputs::missing(&values) {
            return Need::Rest(Stage::Failed(cause));
        }
        let source = stored.map_or(instance.source, |version| version.source);
        let input = inputs::digest_at(source, &values, place);
        let ours = record.is_owned_by(self.cx.repo(), &self.name);
        if ours && record.applied == Some(input) && record.is_at_rest() && !entry.intent.redeploy {
            return Need::Nothing;
        }
        let subject = match stored {
            Some(version) => Subject::Restored { version: version.renamed(&instance.id), values },
            None => Subject::Wanted { commit: commit.clone(), values },
        };
        Need::Work(Some(input), subject)
    }

    async fn work(
        &self,
        identity: &Identity,
        job: Job<'_>,
        setting: &Setting<'_>,
        checks: &mut Checks,
    ) -> Result<State> {
        let Job { entry, record, input, subject, gate, restraint, trail } = job;
        let last = entry
            .last
            .as_ref()
            .filter(|(asked, outcome)| *asked == input || *outcome == Outcome::Cancelled)
            .map(|(_, outcome)| outcome);
        let changes = entry.plan.as_ref().is_none_or(|plan| plan.changes());
        let permitted =
            entry.plan.as_ref().is_some_and(|plan| entry.shown.permits(plan, entry.rules.confirm));
        let rest = |stage| Ok(State::Resting(stage));
        match (last, &gate) {
            (Some(Outcome::Failed(cause)), _) => return rest(Stage::Failed(cause.clone())),
            (Some(Outcome::Cancelled), _) => return rest(Stage::Cancelled),
            (Some(Outcome::Previewed | Outcome::Unconfirmed(_)), Some(gate)) if changes => {
                return rest(Stage::Gated(gate.clone()));
            }
            (Some(Outcome::Unconfirmed(gate @ Gate::Adoption)), _) => {
                return rest(Stage::Gated(gate.clone()));
            }
            (Some(Outcome::Unconfirmed(gate @ Gate::Unshown(_))), _) if !permitted => {
                return rest(Stage::Gated(gate.clone()));
            }
            // People at a gate are shown a plan. It is made under the plan role.
            (None | Some(Outcome::Applied), Some(_)) => {
                let purpose = if input.is_some() { Purpose::Plan } else { Purpose::PlanDelete };
                let memo = record.deployment.as_ref().map(|deployment| deployment.memo.clone());
                let task = Task::Read { purpose, memo, upstream_pending: false };
                return Ok(State::Ready(Assignment { task, subject }));
            }
            _ => {}
        }
        if let Some(wait) = restraint {
            return rest(Stage::Waiting(wait));
        }
        let is_new = matches!(subject, Subject::Wanted { .. });
        let instance = setting.workspace.by_identity(identity).filter(|_| is_new);
        let wait_for = instance.and_then(|instance| instance.wait_for.as_ref());
        let since = if let State::Polling(_, since) = entry.state { since } else { self.cx.now() };
        match checks
            .clearance(&self.cx, wait_for, &entry.change.commit, self.cx.now().since(since))
            .await?
        {
            Clearance::Denied(cause) => return rest(Stage::Failed(cause)),
            Clearance::Awaiting(names) => return Ok(State::Polling(Wait::Checks(names), since)),
            Clearance::Clear => {}
        }
        let in_wave = setting
            .workspace
            .by_identity(identity)
            .filter(|_| entry.wave().is_some() && entry.pin.is_none());
        let permit = Permit {
            trail,
            owner: self.owner(entry),
            origin: instance::Origin::Branch { generation: setting.generation },
            input,
            baseline: None,
            confirm: entry.rules.confirm,
            shown: entry.shown.clone(),
            adopt: entry.consent != Consent::None && !entry.shown.is_empty(),
            gate,
            terms: Terms { watch: in_wave.and_then(Instance::watch_in_wave), ..entry.terms() },
        };
        Ok(State::Ready(Assignment { task: Task::Change(Box::new(permit)), subject }))
    }

    /// The rule `removed: keep`.
    async fn disown(
        &self,
        identity: &Identity,
        entry: &Entry,
        gate: Option<Gate>,
    ) -> Result<State> {
        if let Some(gate) = gate {
            return Ok(State::Resting(Stage::Gated(gate)));
        }
        let repo = self.cx.repo();
        let since = if let State::Polling(_, since) = entry.state { since } else { self.cx.now() };
        update(self.cx.platform, &names::instance(identity), |record: &mut InstanceRecord| {
            if let Some(request) = record.held_by(repo) {
                return State::Resting(Stage::Waiting(Wait::Hold(request)));
            } else if let Some(holder) = record.lock_holder() {
                return State::Polling(holder.seen_as.clone(), since);
            } else if record.is_owned_by(repo, &self.name) {
                record.disown();
            }
            State::Resting(Stage::Kept)
        })
        .await
    }

    fn owner(&self, entry: &Entry) -> Owner {
        let (repo, branch) = (self.cx.repo().clone(), self.name.clone());
        Owner { repo, branch, target: entry.instance.target().to_owned() }
    }
}

/// For an instance that a work tree made, and that no commit has.
fn need_of_pin(pin: &Pin, record: &InstanceRecord, records: &Instances) -> Need {
    let values = inputs::restated(&pin.values, |id, key| {
        records.get(pin.upstreams.get(id)?).output(key).cloned()
    });
    let input = inputs::digest_at(pin.version.source, &values, |id| pin.upstreams.get(id));
    if record.applied == Some(input) && record.is_at_rest() {
        return Need::Nothing;
    }
    Need::Work(Some(input), Subject::Restored { version: pin.version.clone(), values })
}

/// An instance that is due.
struct Job<'a> {
    entry: &'a Entry,
    record: &'a InstanceRecord,
    input: Option<Digest>,
    subject: Subject,
    gate: Option<Gate>,
    restraint: Option<Wait>,
    trail: Trail,
}

impl Entry {
    fn terms(&self) -> Terms {
        Terms {
            mode: if self.intent.redeploy { Mode::Redeploy } else { Mode::Change },
            windows: self.rules.windows.clone(),
            urgent: self.intent.is_urgent(),
            breaks_hold: self.intent.emergency,
            pinned: self.pin.is_some(),
            ..Terms::default()
        }
    }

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
