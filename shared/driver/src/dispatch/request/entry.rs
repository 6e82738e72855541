//! One instance that a request affects.

use serde::{Deserialize, Serialize};
use stackhook_domain::digest::Digest;
use stackhook_domain::ids::{Identity, InstanceId};
use stackhook_domain::plan::Plan;
use stackhook_domain::policy;
use stackhook_domain::reference::Reference;
use stackhook_domain::report::{Row, Stage, Wait, answer};
use stackhook_domain::rules::Rules;
use stackhook_domain::time::Timestamp;

use super::RequestRecord;
use super::waves::Turn;
use crate::dispatch::context::Context;
use crate::dispatch::crew::{Assignment, Crew};
use crate::history::Trail;
use crate::operation::Ending;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Entry {
    pub instance: InstanceId,
    /// Its place in the apply order.
    pub position: usize,
    pub upstreams: Vec<Identity>,
    pub cause: Cause,
    /// `None` for one that the request removes.
    pub source: Option<Digest>,
    pub rules: Rules,
    /// The secrets that its plan job gets only once the request is approved.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub new_secrets: Vec<Reference>,
    /// What the operation in flight was asked.
    pub asked: Option<Question>,
    pub answer: Option<Answer>,
    pub state: State,
    /// Who gave the command to apply it, and whether as an emergency.
    #[serde(default)]
    pub trail: Trail,
    #[serde(default, skip_serializing_if = "Turn::is_any")]
    pub turn: Turn,
    /// The token of its last operation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operation: Option<Digest>,
}

/// Why the request affects it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Cause {
    /// It changes its sources, or removes it.
    Changed,
    /// It changes an upstream, which may or may not matter.
    Upstream,
    /// It applied a change that it no longer has.
    TakenBack,
}

/// All that a plan depends on. While this stays the same, so does the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Question {
    /// `None` plans its deletion.
    pub input: Option<Digest>,
    /// What is applied.
    pub baseline: Option<Digest>,
    pub upstream_pending: bool,
    /// Whether stackhook has deployed it before.
    pub managed: bool,
    /// Whether a rollback has pinned it.
    #[serde(default)]
    pub pinned: bool,
    /// Whether it is made without the new secrets.
    #[serde(default)]
    pub withheld: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Answer {
    pub question: Question,
    pub plan: Result<Plan, String>,
    /// Since when the comment shows it, by the forge's clock.
    pub shown: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum State {
    /// Whether it needs a new plan has to be decided.
    Undecided,
    /// An apply has had its lock since this time, so a plan would soon be stale.
    Locked(Wait, Timestamp),
    Ready(Assignment),
    Planning,
    /// Its answer is current.
    Answered,
    /// The changes upstream do not reach it.
    Unaffected,
    /// These commits allow no plan, and it stands like this.
    Barred(Stage),
    /// As things are deployed it gets no plan, and stands like this.
    Settled(Stage),
    /// A command has it applied before the merge.
    Early(Early),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Early {
    /// It waits, as the stage says, for `first` or for its target's turn or its checks.
    Queued {
        stage: Stage,
        first: Vec<Identity>,
        since: Timestamp,
    },
    Ready(Assignment),
    Applying,
    Ended(Stage),
}

impl Entry {
    pub(super) fn needs_workspace(&self) -> bool {
        matches!(
            self.state,
            State::Undecided
                | State::Locked(..)
                | State::Ready(_)
                | State::Early(Early::Queued { .. } | Early::Ready(_))
        )
    }

    /// Whether those downstream can be planned.
    pub(super) fn is_decided(&self) -> bool {
        !matches!(
            self.state,
            State::Undecided | State::Locked(..) | State::Ready(_) | State::Planning
        )
    }

    /// Whether the request has made it live.
    pub(super) fn is_applied(&self) -> bool {
        matches!(&self.state, State::Early(Early::Ended(stage)) if stage.is_good())
    }

    pub(super) fn is_applying(&self) -> bool {
        matches!(self.state, State::Early(Early::Queued { .. } | Early::Ready(_) | Early::Applying))
    }

    /// Whether `stackhook apply` is about it. Removals happen only on the merge.
    pub(super) fn awaits_apply(&self) -> bool {
        self.source.is_some()
            && self.cause != Cause::TakenBack
            && self.state != State::Unaffected
            && !self.is_applied()
            && !self.is_applying()
    }

    /// The plan that stands, or that is being applied.
    pub(super) fn plan(&self) -> Option<&Plan> {
        let stands = matches!(self.state, State::Answered | State::Early(_));
        self.answer.as_ref().filter(|_| stands)?.plan.as_ref().ok()
    }

    pub(super) fn assignment(&self) -> Option<&Assignment> {
        match &self.state {
            State::Ready(assignment) | State::Early(Early::Ready(assignment)) => Some(assignment),
            _ => None,
        }
    }

    /// Its assignment has become an operation, or never can.
    pub(super) fn start(&mut self, started: Result<(), String>) {
        self.state = match (&self.state, started) {
            (State::Early(_), Ok(())) => State::Early(Early::Applying),
            (State::Early(_), Err(cause)) => State::Early(Early::Ended(Stage::Failed(cause))),
            (_, Ok(())) => State::Planning,
            (_, Err(cause)) => State::Settled(Stage::Failed(cause)),
        };
    }

    /// Has it decided anew, unless it is being applied or was. The plan of a change that was taken
    /// back stays, as the record of what the branch then does.
    pub(super) fn reconsider(&mut self) {
        let is_record = self.cause == Cause::TakenBack && self.state == State::Answered;
        if !is_record
            && !matches!(
                self.state,
                State::Early(_) | State::Barred(_) | State::Settled(Stage::Cancelled)
            )
        {
            self.state = State::Undecided;
        }
    }

    pub(super) fn stage(&self, identity: &Identity, crew: &Crew) -> Option<Stage> {
        Some(match &self.state {
            State::Unaffected => return None,
            State::Undecided | State::Ready(_) => Stage::Planning(None),
            State::Locked(wait, _) => Stage::Waiting(wait.clone()),
            State::Planning | State::Early(Early::Applying) => crew.stage(identity),
            State::Answered => match self.answer.as_ref().map(|answer| &answer.plan) {
                Some(Err(cause)) => Stage::Failed(cause.clone()),
                Some(Ok(plan)) => {
                    policy::refusal(&plan.rulings).map_or(Stage::Planned, Stage::Failed)
                }
                None => Stage::Planned,
            },
            State::Early(Early::Ready(_)) => Stage::Waiting(Wait::Turn),
            State::Barred(stage)
            | State::Settled(stage)
            | State::Early(Early::Queued { stage, .. } | Early::Ended(stage)) => stage.clone(),
        })
    }

    fn conclude_apply(&mut self, ending: Ending) {
        const UNSHOWN: &str = "The apply found this plan, which is not the one that was shown.";
        let mut replan = |plan: Plan, note: Option<&str>| {
            if let Some(answer) = &mut self.answer {
                let warnings = plan.warnings.into_iter().chain(note.map(str::to_owned)).collect();
                answer.plan = Ok(Plan { warnings, ..plan });
                answer.shown = answer.shown.filter(|_| note.is_none());
            }
        };
        self.state = State::Early(Early::Ended(match ending {
            Ending::Applied { plan, .. } => {
                replan(plan, None);
                Stage::Applied
            }
            Ending::UpToDate => Stage::UpToDate,
            Ending::Unconfirmed { plan, gate } => {
                replan(plan, Some(UNSHOWN));
                Stage::Gated(gate)
            }
            // The comment and a waiver go by the plan, so it must be the one that was denied.
            Ending::Failed { cause, plan: Some(plan) }
                if policy::refusal(&plan.rulings).is_some() =>
            {
                replan(plan, Some(UNSHOWN));
                Stage::Failed(cause)
            }
            Ending::Failed { cause, .. } | Ending::Unhealthy { cause, roll_back: false, .. } => {
                Stage::Failed(cause)
            }
            Ending::Unhealthy { cause, .. } => {
                Stage::Failed(format!("It goes back to the branch's state. {cause}"))
            }
            Ending::Deferred(wait) => Stage::Failed(format!(
                "Nothing was changed: an apply {}. Ask again then.",
                wait.describe(str::to_owned, '#')
            )),
            Ending::Outdated => return self.state = State::Undecided,
            _ => Stage::Cancelled,
        }));
    }

    fn conclude_plan(&mut self, ending: Ending) {
        let plan = match ending {
            Ending::Planned(plan) => Some(Ok(plan)),
            Ending::Failed { cause, .. } => Some(Err(cause)),
            _ => None,
        };
        let answered = self.asked.take().zip(plan);
        let next = if answered.is_some() { State::Answered } else { State::Undecided };
        if let Some((question, plan)) = answered {
            let plan = plan.map(|plan| self.annotated(plan, question));
            self.answer = Some(Answer { question, plan, shown: None });
        }
        if self.state == State::Planning {
            self.state = next;
        }
    }

    fn annotated(&self, mut plan: Plan, question: Question) -> Plan {
        if !question.managed && plan.effect.alters_existing() {
            let note = "It exists already and is not managed by stackhook. As adopting it changes \
                        it, that happens only after someone confirms it with a command.";
            plan.warnings.push(note.into());
        }
        if question.pinned && self.cause == Cause::Changed {
            let note = "It is pinned by a rollback or by an apply from a work tree. Merging ends the \
                        pin, and so also brings back what that replaced, unless this request \
                        changes it.";
            plan.warnings.push(note.into());
        }
        if self.cause == Cause::TakenBack {
            let note = "The request no longer changes it, so it goes back to the branch's state.";
            plan.warnings.push(note.into());
        }
        plan
    }
}

impl RequestRecord {
    /// Takes in how the operation on `identity` ended.
    pub(super) fn conclude(&mut self, cx: &Context<'_>, identity: &Identity, ending: Ending) {
        let Some(entry) = self.entries.get_mut(identity) else { return };
        if entry.state != State::Early(Early::Applying) {
            return entry.conclude_plan(ending);
        }
        if let (Ending::Outdated, Some((cue, _))) = (&ending, self.last_apply) {
            self.replies.push(cx, cue, &answer::Answer::Outdated(entry.instance.clone()));
        }
        let rolls_back = matches!(ending, Ending::Unhealthy { roll_back: true, .. });
        entry.conclude_apply(ending);
        // With its hold gone, the branch puts its own state back.
        self.give_up(rolls_back.then(|| identity.clone()));
        let dependents =
            self.entries.values_mut().filter(|entry| entry.upstreams.contains(identity));
        dependents.for_each(Entry::reconsider);
    }

    /// The instances that people are shown, in apply order.
    pub(super) fn rows(&self) -> Vec<(Identity, Row)> {
        let mut entries: Vec<_> = self.entries.iter().collect();
        entries.sort_by_key(|(_, entry)| entry.position);
        let row = |(identity, entry): (&Identity, &Entry)| {
            let upstreams =
                entry.upstreams.iter().filter_map(|upstream| self.entries.get(upstream));
            let stage = entry.stage(identity, &self.crew)?;
            let row = Row {
                instance: entry.instance.clone(),
                plan: entry.plan().filter(|_| stage != Stage::UpToDate).cloned(),
                stage,
                upstreams: upstreams.map(|upstream| upstream.instance.clone()).collect(),
            };
            Some((identity.clone(), row))
        };
        entries.into_iter().filter_map(row).collect()
    }
}
