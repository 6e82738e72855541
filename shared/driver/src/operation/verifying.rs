//! The end of an apply that has `verify`: it keeps its lock until the instance has proved healthy.

use std::time::Duration;

use stackhook_domain::plan::Plan;
use stackhook_domain::time::Timestamp;

use super::watch::{self, Verdict, Watch};
use super::{Ending, Order, Phase, Progress};
use crate::history::Kind;
use crate::ports::engine::{Job, Outcome, Retry, Step};
use crate::ports::monitor::Monitor;

/// How long past its end a watch may go on, for a last answer or through an outage.
const OVERTIME: Duration = Duration::from_secs(5 * 60);

/// What a look at an operation came to.
pub(super) enum Seen {
    /// The engine's word stands.
    Step(Step),
    /// It is deployed, and is to be looked at again after this long.
    Watching(Box<Watch>, Duration),
    Bad(Ending),
}

/// Holds back the success of an apply that has to be verified. A rollback never is: the alarms
/// that caused it are still on.
pub(super) fn after(
    step: Step,
    job: &Job<'_>,
    order: &Order,
    progress: &Progress,
    now: Timestamp,
) -> Seen {
    let verified = order.permit().is_some_and(|permit| permit.trail.kind != Kind::Rollback);
    let in_wave = order.permit().and_then(|permit| permit.terms.watch.as_ref());
    let (Step::Ended(Outcome::Live(live)), Some(verify), Some(plan), true) =
        (&step, in_wave.or(job.desired.verify.as_ref()), progress.phase.begun(), verified)
    else {
        return Seen::Step(step);
    };
    let text = |expr: &_| watch::render(expr, job.instance, &live.outputs, &job.desired.values);
    match Watch::new(verify, live, text, progress.began.unwrap_or(now), now) {
        Ok(watch) => Seen::Watching(Box::new(watch), Duration::ZERO),
        Err(cause) => Seen::Bad(unverified(&cause, Some(plan))),
    }
}

impl Progress {
    pub(super) fn keep_watching(&mut self, watch: Watch, now: Timestamp) {
        self.deadline = watch.until + OVERTIME;
        (self.note, self.faults, self.watch) = (Some(watch.note(now)), 0, Some(watch));
    }
}

/// The ending of an apply that is deployed, and of which nothing more is known.
fn unverified(cause: &str, plan: Option<&Plan>) -> Ending {
    Ending::Failed {
        cause: format!("It is deployed, but was not verified. {cause}"),
        plan: plan.cloned(),
    }
}

pub(super) async fn look(
    monitor: Option<&dyn Monitor>,
    job: &Job<'_>,
    phase: &Phase,
    mut watch: Watch,
    now: Timestamp,
) -> Result<Seen, Retry> {
    let (Phase::Executing(plan), Some(monitor)) = (phase, monitor) else {
        let cause =
            if monitor.is_some() { "It was cancelled." } else { "Nothing here can watch it." };
        return Ok(Seen::Bad(unverified(cause, phase.begun())));
    };
    let alarms = monitor.alarms(job, &watch.alarms).await?;
    let answer = match &watch.url {
        Some(url) => monitor.probe(url).await,
        None => Ok(()),
    };
    Ok(match watch.judge(&alarms, answer, now) {
        Verdict::Pending(pause) => Seen::Watching(Box::new(watch), pause),
        Verdict::Healthy => Seen::Step(Step::Ended(Outcome::Live(watch.live))),
        Verdict::Blind(cause) => Seen::Bad(unverified(&cause, Some(plan))),
        Verdict::Unhealthy(cause) => Seen::Bad(Ending::Unhealthy {
            cause: format!("It was deployed, and is not healthy. {cause}"),
            plan: plan.clone(),
            roll_back: watch.roll_back,
        }),
    })
}
