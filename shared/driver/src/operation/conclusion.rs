//! The end of an operation: what it means, and how it is recorded.

use serde::Serialize;
use stackhook_domain::ids::{Identity, InstanceId, Sha};
use stackhook_domain::plan::{Outputs, Plan, Value};
use stackhook_domain::time::Timestamp;

use super::stint::Stint;
use super::{Ending, KEPT, Operation, Phase, judge};
use crate::error::{Error, Result};
use crate::names;
use crate::platform::ATTEMPTS;
use crate::ports::engine::{Live, Outcome};
use crate::ports::store::Written;
use crate::record::{Next, put_object};

pub(super) struct Conclusion {
    ending: Ending,
    observed: Observed,
    log: Vec<String>,
}

/// What was seen of the instance at the end.
enum Observed {
    Nothing,
    Live(Live),
    Gone,
}

/// What is kept of an operation in the bucket.
#[derive(Serialize)]
struct Account<'a> {
    instance: &'a InstanceId,
    identity: &'a Identity,
    commit: &'a Sha,
    ended: Timestamp,
    result: &'a Ending,
    outputs: Option<&'a Outputs>,
    log: &'a [String],
}

impl Conclusion {
    /// An ending that rests on nothing seen of the instance.
    pub(super) fn unobserved(ending: Ending) -> Self {
        Self { ending, observed: Observed::Nothing, log: Vec::new() }
    }

    /// What the engine's last word means in this phase.
    pub(super) fn of(phase: &Phase, outcome: Outcome) -> Self {
        let plan = match phase {
            Phase::Executing(plan) | Phase::Cancelling(plan) => Some(plan.clone()),
            Phase::Preparing | Phase::Withdrawing(_) => None,
        };
        let applied = |mut plan: Plan, warnings: &[String]| {
            plan.warnings.extend_from_slice(warnings);
            Ending::Applied { plan, outputs_changed: true }
        };
        let (ending, observed, log) = match (phase, outcome, plan) {
            (Phase::Withdrawing(ending), ..) => (ending.clone(), Observed::Nothing, Vec::new()),
            (_, Outcome::Live(mut live), Some(mut plan)) => {
                reveal_outputs(&mut plan, &live.outputs);
                let log = std::mem::take(&mut live.log);
                (applied(plan, &live.warnings), Observed::Live(live), log)
            }
            (_, Outcome::Deleted { log }, Some(plan)) => (applied(plan, &[]), Observed::Gone, log),
            (_, Outcome::Failed { cause, log }, plan) => {
                (Ending::Failed { cause, plan }, Observed::Nothing, log)
            }
            (_, Outcome::Checked(drift), _) => {
                (Ending::Checked(drift), Observed::Nothing, Vec::new())
            }
            (_, Outcome::Stopped, _) => (Ending::Stopped, Observed::Nothing, Vec::new()),
            (_, Outcome::Live(_) | Outcome::Deleted { .. }, None) => {
                (Ending::failed("the engine ended without a plan"), Observed::Nothing, Vec::new())
            }
        };
        Self { ending, observed, log }
    }
}

/// Puts the real values in place of those that only the apply could tell.
fn reveal_outputs(plan: &mut Plan, outputs: &Outputs) {
    for output in plan.outputs.iter_mut().filter(|output| output.after == Value::Unknown) {
        if let Some(value) = outputs.get(&output.path) {
            output.after = Value::Text(value.clone());
        }
    }
    plan.outputs
        .retain(|output| !matches!(output.after, Value::Text(_)) || output.before != output.after);
}

impl Stint<'_> {
    /// Stores the result, and in one write ends the operation and releases its lock.
    pub(super) async fn conclude(&mut self, conclusion: Conclusion) -> Result<()> {
        let Conclusion { ending, observed, log } = conclusion;
        let order = &self.order;
        let result = order.id.result(order.run.repo());
        if !matches!(
            ending,
            Ending::UpToDate | Ending::Stopped | Ending::Outdated | Ending::Held(_)
        ) {
            let account = Account {
                instance: &order.version.instance,
                identity: &order.identity,
                commit: &order.version.commit,
                ended: self.platform.now(),
                result: &ending,
                outputs: if let Observed::Live(live) = &observed {
                    Some(&live.outputs)
                } else {
                    None
                },
                log: &log,
            };
            put_object(self.platform, &result, &account).await?;
        }
        let ending = ending.abridged(&self.platform.objects.address(&result));
        for attempt in 0..ATTEMPTS {
            self.platform.yield_to_rivals(attempt).await;
            let (mut ending, mut writes, mut woken) = (ending.clone(), Vec::new(), Vec::new());
            if let Some(permit) = self.order.permit() {
                let mut instance = self.instance().await?;
                let record = &mut instance.value;
                match (&observed, &mut ending) {
                    (Observed::Live(live), Ending::Applied { outputs_changed, .. }) => {
                        let now = self.platform.now();
                        *outputs_changed = judge::succeed(record, &self.order, permit, live, now);
                    }
                    (Observed::Gone, _) => record.forget_deployment(),
                    _ => {}
                }
                record.queue.retain(|claim| claim.operation != self.order.id);
                woken.extend(record.lock_holder().map(|next| next.operation.key()));
                writes.push(instance.write(self.platform)?);
            }
            let open =
                std::mem::replace(&mut self.record.state, Operation::Ended(Box::new(ending)));
            let written = self.record.finish_with(&writes, Next::Over(KEPT)).await;
            if matches!(written, Ok(Written::Yes)) {
                tracing::info!("the operation has ended");
                return self.platform.wake(woken.into_iter().chain([self.order.run.key()])).await;
            }
            self.record.state = open;
            _ = written?;
        }
        Err(Error::Contended(names::show(&names::instance(&self.order.identity))))
    }
}
