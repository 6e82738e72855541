//! From the sources to a change set.

use stackhook_aws::{Fault, Outside};
use stackhook_domain::digest::Hasher;
use stackhook_driver::ports::engine::{Mode, Purpose, Step};

use super::review::Subject;
use super::state::{Draft, State};
use super::{Work, act, poll, wait_for_others};
use crate::api::{Proposal, is_wrong_status};
use crate::decide::change_set::{
    ChangeSet, Progress, blamed, blames_name, explain_failure, lacks_upstream,
};
use crate::decide::ending::way_forward;
use crate::decide::names::Place;
use crate::decide::removal;
use crate::decide::stack::{Stack, Standing};
use crate::decide::unquotable::Unquotable;
use crate::decide::wanted::Wanted;

/// How often a change set may turn out void before the stack counts as too restless to plan.
const MOST_ROUNDS: u32 = 25;
/// How deep a failure is followed into nested change sets.
const DEEPEST_NESTING: usize = 8;

impl Work<'_> {
    /// Works toward a plan. If there can be none, nothing is left behind.
    pub(super) async fn draft(&self, draft: Draft) -> Result<Step, Fault> {
        match self.try_draft(draft).await {
            Err(cause @ Fault::Permanent { .. }) => self.give_up(draft, cause).await,
            other => other,
        }
    }

    async fn try_draft(&self, draft: Draft) -> Result<Step, Fault> {
        if draft.round >= MOST_ROUNDS {
            return Err(Fault::permanent(format!(
                "The stack or its values changed under {MOST_ROUNDS} plans in a row. Try again \
                 when it is left alone."
            )));
        }
        let at = self.names(draft.round).change_set(draft.place);
        let mut made = None;
        if draft.proposed {
            match self.api.proposed(&at, draft.creates).await? {
                None => return self.start_over(draft, draft.place).await,
                Some(set) if set.progress == Progress::Pending => {
                    return Ok(poll(State::Drafting(draft)));
                }
                set => made = set,
            }
        }

        // Whatever fills or deletes an empty stack makes its change sets void. If this read
        // is too early to show that, the execution is refused and the stack is planned again.
        let is_empty = draft.creates
            && draft.place == Place::Real
            && made.as_ref().is_some_and(|set| set.progress == Progress::Available);
        let stack = if is_empty { None } else { self.api.stack(self.name()).await? };
        let standing = stack.as_ref().map_or(Standing::Vacant, |stack| stack.status.standing());
        if let Some(stack) = &stack {
            if standing == Standing::Busy {
                return Ok(wait_for_others(State::Drafting(draft), &stack.status));
            }
            self.admit(stack, standing)?;
        }
        let stack = stack.filter(|_| standing != Standing::Vacant);
        let live = stack.as_ref().filter(|_| standing != Standing::Wrecked);

        let outside = self.outside().await?;
        let packaged = self.package_for(live).await?;
        let wanted = self.wanted(outside, &packaged.package.template, live);
        let obstacle = self.obstacle(outside, &wanted, standing)?;
        let place = match standing {
            Standing::Vacant if self.job.purpose == Purpose::Plan => Place::Scratch,
            Standing::Wrecked => Place::Scratch,
            _ => Place::Real,
        };
        if obstacle.is_none() && place != draft.place {
            return self.start_over(draft, place).await;
        }
        let remains = match &stack {
            Some(stack) if standing == Standing::Wrecked => self.inventory(&stack.id).await?,
            _ => Vec::new(),
        };
        let package = &packaged.package;
        let (stack, earlier) = (stack.as_ref(), packaged.live.as_deref());
        let subject = Subject { draft, stack, earlier, remains, package, wanted: &wanted };
        if let Some(why) = obstacle {
            return self.review_sources(subject, why).await;
        }

        // An earlier attempt may have made the change set from other values, or on another stack.
        let basis = live.map(|stack| format!("{} {:?}", stack.id, stack.updated));
        let inputs =
            Hasher::new("change set").field(wanted.stamp()).field(basis.unwrap_or_default());
        let description =
            format!("Made by stackhook from {}", inputs.field(packaged.recipe).finish());
        let creates = live.is_none();
        let pending = State::Drafting(Draft { proposed: true, creates, ..draft });
        if made.is_none() {
            self.upload(&packaged).await?;
            let proposal = Proposal {
                creates,
                // The wreck still holds the names that the new stack will have.
                validates: subject.remains.is_empty(),
                reverts_drift: self.job.mode == Mode::Heal && live.is_some(),
                opens_nested: !draft.sealed,
                description: &description,
                spec: &self.spec,
                package,
                parameters: wanted.sent_parameters(),
                options: &wanted.options(),
            };
            match self.api.propose(&at, &proposal).await {
                Ok(()) => {
                    made = self.api.proposed(&at, creates).await?;
                    if made.is_none() {
                        // The read may be stale, and so would those of a clean-up be.
                        return Ok(poll(pending));
                    }
                }
                Err(fault)
                    if is_wrong_status(&fault) || fault.says("already exists and cannot") => {}
                Err(Fault::Permanent { text, .. }) => return self.rejected(subject, text).await,
                Err(passing) => return Err(passing),
            }
        }
        let Some(set) = made.filter(|set| set.description == description) else {
            return self.start_over(draft, place).await;
        };
        match &set.progress {
            Progress::Pending => Ok(poll(pending)),
            Progress::Executed | Progress::Void => self.start_over(draft, place).await,
            Progress::Available | Progress::Empty => self.review(subject, set).await,
            Progress::Failed(reason) => {
                let is_nested = blamed(reason).is_some_and(|blamed| blamed != set.id);
                let (reason, objections) = self.root_cause(&set, reason).await?;
                // CloudFormation cannot plan some sound nested stacks, such as one that
                // selects from a sibling's output.
                if is_nested && objections.is_empty() && !draft.sealed {
                    return self.start_over(Draft { sealed: true, ..draft }, place).await;
                }
                let unquotable = Unquotable::of(&self.spec, live, Some(&package.template));
                let unquotable = if is_nested { unquotable.anywhere() } else { unquotable };
                let objections: Vec<_> =
                    objections.into_iter().map(|one| unquotable.objection(one)).collect();
                self.rejected(subject, explain_failure(&reason, &objections)).await
            }
        }
    }

    /// Refuses a stack that stackhook cannot bring to its desired state.
    fn admit(&self, stack: &Stack, standing: Standing) -> Result<(), Fault> {
        let refusal = match (&stack.parent, standing) {
            (Some(parent), _) => Some(format!(
                "The stack `{}` is nested in {parent}, and may be changed only through that one.",
                self.name()
            )),
            (None, Standing::NeedsPerson) => Some(way_forward(&stack.status, self.name())),
            (None, Standing::Wrecked) => removal::protection(stack, self.name()),
            (None, _) => None,
        };
        refusal.map_or(Ok(()), |text| Err(Fault::permanent(text)))
    }

    /// Why no change set can be made yet, although a plan can.
    fn obstacle(
        &self,
        outside: &Outside,
        wanted: &Wanted,
        standing: Standing,
    ) -> Result<Option<String>, Fault> {
        let missing = outside.missing().join(" ");
        if !missing.is_empty() && !self.job.upstream_pending {
            return Err(Fault::permanent(missing));
        }
        if self.job.purpose == Purpose::Apply && !wanted.is_certain() {
            let text = "An output that the stack uses is not known yet. Apply its upstream first.";
            return Err(Fault::permanent(text));
        }
        Ok(if standing == Standing::Stuck {
            Some(
                "the stack's last rollback failed (UPDATE_ROLLBACK_FAILED), so an apply first \
                 continues that rollback."
                    .to_owned(),
            )
        } else if !missing.is_empty() {
            Some(not_yet(&missing))
        } else if !wanted.is_complete() {
            Some("it uses an output that exists only once its upstream is applied.".to_owned())
        } else {
            None
        })
    }

    /// Fails for `reason`, unless that may be gone by the time of the apply.
    async fn rejected(&self, subject: Subject<'_>, reason: String) -> Result<Step, Fault> {
        let scratch = self.names(subject.draft.round).change_set(Place::Scratch).stack;
        let why = if self.job.upstream_pending && lacks_upstream(&reason) {
            not_yet(&reason)
        } else if blames_name(&reason, &scratch) {
            format!(
                "a new stack is planned under a scratch name, and this one depends on its own. {}.",
                reason.trim_end_matches('.')
            )
        } else {
            return Err(Fault::permanent(reason.replace(&scratch, self.name())));
        };
        self.review_sources(subject, why).await
    }

    /// Why a change set failed: the reason of the innermost one, and what validation objects to.
    async fn root_cause(
        &self,
        set: &ChangeSet,
        reason: &str,
    ) -> Result<(String, Vec<String>), Fault> {
        let (mut id, mut reason) = (set.id.clone(), reason.to_owned());
        for _ in 0..DEEPEST_NESTING {
            let Some(nested) = blamed(&reason).filter(|nested| *nested != id) else { break };
            match self.api.describe(None, nested, false).await? {
                Some(ChangeSet { id: inner, progress: Progress::Failed(why), .. }) => {
                    (id, reason) = (inner, why);
                }
                _ => break,
            }
        }
        let is_early = reason.contains("Validation") || reason.contains("validation");
        let objections = if is_early { self.api.objections(&id).await? } else { Vec::new() };
        Ok((reason, objections))
    }

    /// Clears this round away and saves the next, so that a stop always knows where to look.
    pub(super) async fn start_over(&self, draft: Draft, place: Place) -> Result<Step, Fault> {
        // A change set that an attempt left on the real stack went with it, or goes with the wreck.
        let is_untouched = !draft.proposed && (draft.place, place) == (Place::Real, Place::Scratch);
        if !is_untouched && !self.tidy(draft).await? {
            return Ok(poll(State::Drafting(draft)));
        }
        let agreed = draft.agreed && place == Place::Real;
        Ok(act(State::Drafting(Draft {
            place,
            agreed,
            sealed: draft.sealed,
            ..Draft::after(draft.round)
        })))
    }
}

fn not_yet(reason: &str) -> String {
    format!("an upstream stack may yet supply what is missing. {}.", reason.trim_end_matches('.'))
}
