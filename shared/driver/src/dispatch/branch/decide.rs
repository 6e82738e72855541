//! Decides what each instance of a branch's run needs next.

use std::collections::BTreeSet;

use stackhook_domain::digest::Digest;
use stackhook_domain::ids::Identity;
use stackhook_domain::report::{Gate, Stage, Wait};
use stackhook_domain::rules::Removed;
use stackhook_domain::workspace::{Instance, Workspace};

use super::entry::{Cause, Consent, Entry, Goal, Outcome, State};
use super::gates::Gatekeeper;
use super::{Basis, Branch, Run};
use crate::dispatch::checks::{Checks, Clearance};
use crate::dispatch::context::{Timers, look_again};
use crate::dispatch::crew::{Assignment, Origin, Subject};
use crate::dispatch::inputs;
use crate::dispatch::ledger::ancestors;
use crate::dispatch::sequence::{Progress, blocked_by, blocked_targets};
use crate::error::Result;
use crate::instance::{self, InstanceRecord, Instances, Owner};
use crate::names;
use crate::operation::{Permit, Task};
use crate::ports::engine::Purpose;
use crate::record::update;

/// What an instance's record says of it.
enum Need {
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
            let undecided = state
                .entries
                .values()
                .any(|e| !matches!(e.state, State::Running | State::Resting(_)));
            let may_start = state.broken.is_empty() && state.expected.is_none();
            let basis = state.basis.clone().filter(|_| undecided && may_start);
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
                        State::Ready(assignment) => Some((entry.position, (identity, assignment))),
                        _ => None,
                    },
                ));
                ready.sort_by_key(|(position, _)| *position);
            }
            let origin = workspace.as_ref().zip(basis.as_ref()).map(|(workspace, basis)| Origin {
                workspace,
                commits: std::slice::from_ref(&basis.commit),
            });
            let ready = ready.into_iter().map(|(_, ready)| ready).collect();
            let mut all_started = true;
            for (identity, started) in state.crew.assign(&self.cx, origin, ready).await? {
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
        let workspace = self.workspace_if_readable(&basis.commit).await?;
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
            free.retain(|identity| seen.insert(identity.clone()));
            if free.is_empty() {
                return Ok(());
            }
            let instances =
                free.iter().filter_map(|identity| setting.workspace.by_identity(identity));
            let upstreams = instances.flat_map(|instance| ancestors(setting.workspace, instance));
            let read = upstreams.map(|upstream| &upstream.identity).chain(&free).cloned().collect();
            let records = Instances::read(self.cx.platform, read).await?;
            for identity in free {
                let Some(entry) = state.entries.get(&identity) else { continue };
                let need = self.need(&identity, entry, setting, &records);
                let gate = match need {
                    Need::Rest(_) => None,
                    Need::Disown => entry.vanished().then_some(Gate::Vanished),
                    Need::Work(..) => keeper.gate(self, state, setting.workspace, entry).await?,
                };
                let (asked, next) = match need {
                    Need::Rest(stage) => (None, State::Resting(stage)),
                    Need::Disown => (None, self.disown(&identity, entry, gate).await?),
                    Need::Work(input, subject) => {
                        let job =
                            Job { entry, record: records.get(&identity), input, subject, gate };
                        (input, self.work(&identity, job, setting, &mut checks).await?)
                    }
                };
                if let State::Polling(_, since) = next {
                    timers.at(look_again(self.cx.now(), since));
                }
                state
                    .entries
                    .entry(identity)
                    .and_modify(|entry| (entry.asked, entry.state) = (asked, next));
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
        let upstreams =
            instance.map(|instance| ancestors(setting.workspace, instance)).unwrap_or_default();
        let identities =
            [identity].into_iter().chain(upstreams.iter().map(|upstream| &upstream.identity));
        if let Some(request) = identities.filter_map(|id| records.get(id).held_by(repo)).next() {
            // When the hold ends, the instance and its dependents are rechecked anyway.
            let waits = entry.cause == Cause::Changed;
            return Need::Rest(if waits {
                Stage::Waiting(Wait::Hold(request))
            } else {
                Stage::UpToDate
            });
        }
        let Some(instance) = instance else {
            let version = record.last_version().filter(|_| record.is_owned_by(repo, &self.name));
            let deletes =
                entry.rules.removed == Removed::Delete && matches!(entry.goal, Goal::Absent { .. });
            return match version {
                Some(version) if deletes => Need::Work(None, Subject::Deployed(version.clone())),
                Some(_) => Need::Disown,
                None => Need::Rest(entry.live_stage()),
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
        let values = inputs::values(workspace, instance, &entry.change.commit, None, output);
        if let Some(cause) = inputs::missing(&values) {
            return Need::Rest(Stage::Failed(cause));
        }
        let input = inputs::digest(workspace, instance, &values);
        let ours = record.is_owned_by(self.cx.repo(), &self.name);
        if ours && record.applied == Some(input) && record.queue.is_empty() {
            return Need::Rest(entry.live_stage());
        }
        Need::Work(Some(input), Subject::Wanted { commit: entry.change.commit.clone(), values })
    }

    async fn work(
        &self,
        identity: &Identity,
        job: Job<'_>,
        setting: &Setting<'_>,
        checks: &mut Checks,
    ) -> Result<State> {
        let Job { entry, record, input, subject, gate } = job;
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
        let instance = setting.workspace.by_identity(identity).filter(|_| input.is_some());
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
        let permit = Permit {
            trail: Default::default(),
            owner: self.owner(entry),
            origin: instance::Origin::Branch { generation: setting.generation },
            input,
            baseline: None,
            confirm: entry.rules.confirm,
            shown: entry.shown.clone(),
            adopt: entry.consent != Consent::None && !entry.shown.is_empty(),
            gate,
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

/// An instance that is due.
struct Job<'a> {
    entry: &'a Entry,
    record: &'a InstanceRecord,
    input: Option<Digest>,
    subject: Subject,
    gate: Option<Gate>,
}

impl Entry {
    fn live_stage(&self) -> Stage {
        if matches!(self.last, Some((_, Outcome::Applied))) {
            Stage::Applied
        } else {
            Stage::UpToDate
        }
    }

    pub(super) fn vanished(&self) -> bool {
        self.goal == Goal::Absent { vanished: true } && self.consent == Consent::None
    }
}

impl Branch {
    /// Says what each undecided entry waits for within the run, and returns those that wait for
    /// nothing. One entry's wait can change another's, so it goes on until none does.
    fn sort_out_blocked(&mut self, basis: &Basis) -> Vec<Identity> {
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
            let open = self.ordered().into_iter().filter(|(_, entry)| {
                matches!(
                    entry.state,
                    State::Undecided | State::Blocked(_) | State::Polling(..) | State::Ready(_)
                )
            });
            let verdict = |(identity, entry): (&Identity, &Entry)| {
                let blocked = blocked_by(entry.first.iter().filter_map(progress));
                let blocked = blocked.or_else(|| targets.get(entry.instance.target()).cloned());
                let busy = self.crew.has(identity).then(|| self.crew.stage(identity));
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
