//! Sets a task going, and follows it to its end.

use std::time::{Duration, SystemTime};

use stackhook_aws::{Fault, Masker};
use stackhook_driver::ports::engine::{Directive, Live, Outcome, Step};

use super::state::{Aim, Draft, Finish, Interruption, State, Task, Watch};
use super::{Maskers, Work, act, failed, poll};
use crate::api::is_wrong_status;
use crate::decide::change_set::Progress;
use crate::decide::ending::{Verdict, judge, way_forward};
use crate::decide::names::Place;
use crate::decide::plan::wanted_policy;
use crate::decide::stack::{Mark, Stack, Standing, Status};
use crate::decide::trail::{Event, Trail, conceal, culprit, stack_reason};
use crate::decide::unquotable::Unquotable;

/// How often an unmoved stack is taken for a stale read before its events are asked.
const STALE_READS: u32 = 2;
/// A deployment that touches no resource ends at once.
const FIRST_LOOK: Duration = Duration::from_millis(50);
/// How deep a failure is followed into nested stacks.
const DEEPEST_NESTING: usize = 8;

/// Keeps secrets out of one stack's events.
#[derive(Clone)]
struct Censor<'a> {
    masker: Option<&'a Masker>,
    unquotable: Unquotable,
}

impl Censor<'_> {
    fn conceal(&self, events: &mut [Event]) {
        conceal(events, self.masker);
        self.unquotable.conceal(events);
    }
}

impl Work<'_> {
    /// Starts `task`. Its token makes a second attempt harmless.
    pub(super) async fn begin(&self, task: Task) -> Result<Step, Fault> {
        let (id, token) = (&task.before.id, self.token(&task));
        let draft = Draft { round: task.round, proposed: true, ..Draft::default() };
        let at = self.names(task.round).change_set(Place::Real);
        let result = match task.aim {
            Aim::Deploy(_) => {
                let rolls_back = task.before.status.standing() != Standing::Halfway;
                self.api.execute(&at, &token, rolls_back).await
            }
            Aim::Remove | Aim::Clear => self.api.delete(id, &token).await,
            Aim::Unstick => self.api.continue_rollback(id, &token).await,
        };
        let refusal = match result {
            Ok(()) => return Ok(watch(task)),
            Err(passing @ Fault::Passing(_)) => return Err(passing),
            Err(refusal) => refusal,
        };
        if self.has_begun(&task).await? {
            return Ok(watch(task));
        }
        let is_void = is_wrong_status(&refusal)
            || ["InvalidChangeSetStatus", "ChangeSetNotFound"].iter().any(|code| refusal.is(code))
            || refusal.says("does not exist");
        match task.aim {
            Aim::Deploy(_) if is_void && !self.tidy(draft).await? => Ok(poll(State::Ready(task))),
            _ if is_void => Ok(act(State::Drafting(Draft::after(task.round)))),
            Aim::Deploy(_) => self.give_up(draft, refusal).await,
            _ => Ok(failed(refusal.to_string())),
        }
    }

    /// Obeys a stop that comes after the plan. A step that died may have begun its task.
    pub(super) async fn withdraw(&self, task: Task) -> Result<Step, Fault> {
        if self.has_begun(&task).await? {
            return Ok(watch(task));
        }
        let draft = Draft { round: task.round, ..Draft::default() };
        if matches!(task.aim, Aim::Deploy(_)) && !self.tidy(draft).await? {
            return Ok(poll(State::Ready(task)));
        }
        Ok(Step::Ended(Outcome::Stopped))
    }

    async fn has_begun(&self, task: &Task) -> Result<bool, Fault> {
        if let Aim::Deploy(_) = task.aim {
            let at = self.names(task.round).change_set(Place::Real);
            match self.api.change_set(&at).await?.map(|set| set.progress) {
                Some(Progress::Executed) => return Ok(true),
                Some(_) => return Ok(false),
                None => {}
            }
        }
        Ok(self.trail(task).await?.is_some())
    }

    fn token(&self, task: &Task) -> String {
        self.names(task.round).request(task.aim.operation().word(), &task.before.id)
    }

    /// The events of `task`, if it has begun.
    async fn trail(&self, task: &Task) -> Result<Option<Trail>, Fault> {
        let (token, statuses) = (self.token(task), task.aim.operation().starts());
        let is_start = |event: &Event| event.starts(&token, statuses);
        let is_older = |event: &Event| task.before.updated.is_some_and(|then| event.at < then);
        let events = self.api.events(&task.before.id, |e| is_start(e) || is_older(e)).await?;
        Ok(events.first().is_some_and(is_start).then(|| Trail::new(events)))
    }

    pub(super) async fn follow(&self, mut watch: Watch, order: Directive) -> Result<Step, Fault> {
        let Task { round, before, aim } = &watch.task;
        let stack = self.api.stack(&before.id).await?.unwrap_or_else(|| Stack {
            id: before.id.clone(),
            status: Status::new(Status::DELETED),
            updated: before.updated,
            ..Stack::default()
        });
        if !stack.status.is_final() {
            return self.while_running(watch, &stack, order).await;
        }
        let now = stack.mark();
        let is_stale = now == *before && watch.looks < STALE_READS;
        let mut trail = if is_stale { None } else { self.trail(&watch.task).await? };
        let verdict = judge(aim.operation(), before, &now, trail.as_ref(), watch.looks);
        if verdict == Verdict::LookAgain {
            watch.looks = watch.looks.saturating_add(1);
            return Ok(poll(State::Following(watch)));
        }

        let deployed =
            if let Aim::Deploy(finish) = aim { Some(&finish.memo.outside) } else { None };
        let Maskers { outputs, events: masker } = self.maskers(deployed).await?;
        let unquotable = match aim {
            Aim::Deploy(finish) => finish.unquotable.clone(),
            _ => Unquotable::of(&self.spec, Some(&stack), None),
        };
        let censor = Censor { masker: masker.as_ref(), unquotable };
        trail.iter_mut().for_each(|trail| censor.conceal(&mut trail.events));
        let log = trail.iter().flat_map(|trail| &trail.events).map(Event::line).collect();
        let outcome = match (verdict, aim) {
            (Verdict::Succeeded, Aim::Deploy(finish)) => {
                let warnings = trail.iter().flat_map(|t| t.left_behind(masker.as_ref())).collect();
                let live = Live { warnings, log, ..Live::default() };
                self.finish(&stack, finish.clone(), outputs.as_ref(), live).await?
            }
            (Verdict::Succeeded, Aim::Remove) => Outcome::Deleted { log },
            (Verdict::Succeeded, _) if order == Directive::Stop => Outcome::Stopped,
            (Verdict::Succeeded, Aim::Clear | Aim::Unstick) => {
                let agreed = *aim == Aim::Clear;
                return Ok(act(State::Drafting(Draft { agreed, ..Draft::after(*round) })));
            }
            (Verdict::Failed(end), _)
                if watch.interrupted == Some(Interruption::Stop) && !end.is_failed() =>
            {
                Outcome::Stopped
            }
            (Verdict::Failed(end), _) => {
                self.explain(&watch, trail.as_ref(), &end, &censor, log).await?
            }
            (Verdict::Overtaken | Verdict::LookAgain, _) => {
                let cause = format!(
                    "Someone else changed the stack during the apply or straight after it, so it \
                     may not be as the repository says. It is {} now. Apply again.",
                    stack.status
                );
                Outcome::Failed { cause, log }
            }
        };
        Ok(Step::Ended(outcome))
    }

    /// Waits, and cuts a deployment short if it is stopped or late. A deletion cannot be.
    async fn while_running(
        &self,
        mut watch: Watch,
        stack: &Stack,
        order: Directive,
    ) -> Result<Step, Fault> {
        let task = &watch.task;
        let is_update = stack.status.is("UPDATE_IN_PROGRESS");
        let is_first =
            stack.status.is("CREATE_IN_PROGRESS") && task.before.status.is(Status::EMPTY);
        if !matches!(task.aim, Aim::Deploy(_)) || !(is_update || is_first) {
            return Ok(poll(State::Following(watch)));
        }
        if watch.interrupted.is_none() {
            let spent = Duration::from_secs(seconds_now().saturating_sub(watch.began));
            watch.interrupted = match order {
                Directive::Stop => Interruption::Stop,
                _ if self.spec.timeout.is_some_and(|limit| spent > limit) => Interruption::Timeout,
                _ => return Ok(poll(State::Following(watch))),
            }
            .into();
            return Ok(act(State::Following(watch)));
        }
        // What runs now may be someone else's, begun after ours ended.
        if self.trail(task).await?.is_some_and(|trail| trail.end.is_none()) {
            let token = self.names(task.round).request("cancel", &stack.id);
            let result = if is_update {
                self.api.cancel_update(&stack.id, &token).await
            } else {
                self.api.delete(&stack.id, &token).await
            };
            // A refusal means that it has moved on; either way it is followed to its end.
            if let Err(passing @ Fault::Passing(_)) = result {
                return Err(passing);
            }
        }
        Ok(poll(State::Following(watch)))
    }

    /// Ends an apply that had nothing to deploy, if the stack is still as it was planned.
    pub(super) async fn confirm(
        &self,
        round: u32,
        planned: &Mark,
        finish: Finish,
    ) -> Result<Step, Fault> {
        let stack = self.api.stack(&planned.id).await?;
        let Some(stack) = stack.filter(|stack| stack.mark() == *planned) else {
            return Ok(act(State::Drafting(Draft::after(round))));
        };
        let masker = self.maskers(Some(&finish.memo.outside)).await?.outputs;
        Ok(Step::Ended(self.finish(&stack, finish, masker.as_ref(), Live::default()).await?))
    }

    /// Sets what change sets cannot. That comes last, so an update is judged by the old policy.
    async fn finish(
        &self,
        stack: &Stack,
        finish: Finish,
        masker: Option<&Masker>,
        mut live: Live,
    ) -> Result<Outcome, Fault> {
        let Finish { mut memo, secret_outputs, sets_policy, .. } = finish;
        let switch = async {
            let policy = wanted_policy(&self.spec, self.memo.as_ref());
            if let Some(policy) = policy.filter(|_| sets_policy) {
                self.api.set_policy(&stack.id, policy).await?;
            }
            match self.spec.termination_protection.filter(|&on| on != stack.protected) {
                Some(on) => self.api.set_protection(&stack.id, on).await,
                None => Ok(()),
            }
        };
        match switch.await {
            Err(Fault::Permanent { text, .. }) => {
                let cause = format!("The resources are deployed, but an option is not. {text}");
                return Ok(Outcome::Failed { cause, log: live.log });
            }
            other => other?,
        }
        let (outputs, warnings) = secret_outputs.sift(stack, masker);
        memo.updated = stack.updated;
        memo.role = Some(stack.options.role.clone().unwrap_or_default());
        live.warnings.extend(warnings);
        let memo = serde_json::to_value(memo).unwrap_or_default();
        Ok(Outcome::Live(Live { outputs, memo, ..live }))
    }

    /// The failure of a task that ended in `end`.
    async fn explain(
        &self,
        watch: &Watch,
        trail: Option<&Trail>,
        end: &Status,
        censor: &Censor<'_>,
        mut log: Vec<String>,
    ) -> Result<Outcome, Fault> {
        let events = trail.map(|trail| trail.events.as_slice()).unwrap_or_default();
        let first = self.first_failure(events, censor, &mut log).await?;
        let mut sentences = Vec::new();
        match (watch.interrupted, self.spec.timeout) {
            (Some(Interruption::Timeout), Some(limit)) => sentences.push(format!(
                "The deployment was cut short after its `timeout` of {}m",
                limit.as_secs() / 60
            )),
            _ => sentences.extend(first.clone().or(stack_reason(events).map(str::to_owned))),
        }
        if let Some(trail) = trail.filter(|_| end.is_failed()) {
            let second = self.first_failure(trail.rollback(), censor, &mut Vec::new()).await?;
            let second = second.filter(|second| Some(second) != first.as_ref());
            sentences.extend(second.map(|second| format!("Then, in the rollback, {second}")));
        }
        let sentences = sentences.iter().map(|text| format!("{}. ", text.trim_end_matches('.')));
        let cause = sentences.collect::<String>() + &way_forward(end, self.name());
        Ok(Outcome::Failed { cause, log })
    }

    /// The first resource to fail and its reason, looked for in nested stacks too.
    async fn first_failure(
        &self,
        events: &[Event],
        censor: &Censor<'_>,
        log: &mut Vec<String>,
    ) -> Result<Option<String>, Fault> {
        let mut censor = censor.clone();
        let since = events.first().map_or(0, |event| event.at);
        let (mut events, mut path, mut found) = (events.to_vec(), Vec::new(), None);
        for _ in 0..DEEPEST_NESTING {
            let Some((event, nested)) = culprit(&events) else { break };
            path.push(event.name.clone());
            let reason = event.reason.as_deref().unwrap_or("no reason was given");
            found = Some(format!("{} ({}) failed: {reason}", path.join("/"), event.kind));
            let Some(nested) = nested.map(str::to_owned) else { break };
            censor.unquotable = censor.unquotable.inside(&event.name);
            events = self.api.events(&nested, |event| event.at < since).await?;
            events.retain(|event| event.at >= since);
            censor.conceal(&mut events);
            log.extend(events.iter().map(|event| format!("{}: {}", path.join("/"), event.line())));
        }
        Ok(found)
    }
}

fn watch(task: Task) -> Step {
    let watch = Watch { task, began: seconds_now(), looks: 0, interrupted: None };
    Step::Wait { state: State::Following(watch).stored(), after: FIRST_LOOK, note: None }
}

fn seconds_now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs())
}
