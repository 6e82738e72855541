//! What is done about an instance that is due: a plan for a gate, an apply, or giving it up.

use stackhook_domain::digest::Digest;
use stackhook_domain::ids::Identity;
use stackhook_domain::report::{Gate, Stage, Wait};
use stackhook_domain::workspace::Instance;

use super::Run;
use super::decide::Setting;
use super::entry::{Consent, Entry, Outcome, State};
use crate::dispatch::checks::{Checks, Clearance};
use crate::dispatch::crew::{Assignment, Subject};
use crate::error::Result;
use crate::history::Trail;
use crate::instance::{self, InstanceRecord, Owner};
use crate::names;
use crate::operation::{Permit, Task, Terms};
use crate::ports::engine::{Mode, Purpose};
use crate::record::update;

/// An instance that is due.
pub(super) struct Job<'a> {
    pub entry: &'a Entry,
    pub record: &'a InstanceRecord,
    pub input: Option<Digest>,
    pub subject: Subject,
    pub gate: Option<Gate>,
    pub restraint: Option<Wait>,
    pub trail: Trail,
}

impl Run<'_> {
    pub(super) async fn work(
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
    pub(super) async fn disown(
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

    pub(super) fn owner(&self, entry: &Entry) -> Owner {
        let (repo, branch) = (self.cx.repo().clone(), self.name.clone());
        Owner { repo, branch, target: entry.instance.target().to_owned() }
    }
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
}
