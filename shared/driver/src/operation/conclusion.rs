//! The end of an operation: what it means, and how it is recorded.

use stackhook_domain::ids::Repo;
use stackhook_domain::plan::{Outputs, Plan, Value};
use stackhook_domain::policy::Ruling;
use stackhook_domain::time::Timestamp;

use super::{Ending, KEPT, Operation, Order, Phase, judge};
use crate::error::{Error, Result};
use crate::history::{self, Account, Deed, Entry, Kind, Verdict};
use crate::instance::InstanceRecord;
use crate::notification::{Notification, announce};
use crate::platform::ATTEMPTS;
use crate::ports::engine::{Live, Mode, Outcome};
use crate::ports::store::Written;
use crate::record::{Leased, Next, Snapshot, put_object};
use crate::{Platform, names};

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

impl Conclusion {
    /// An ending that rests on nothing seen of the instance.
    pub(super) fn unobserved(ending: Ending) -> Self {
        Self { ending, observed: Observed::Nothing, log: Vec::new() }
    }

    /// What the engine's last word means in this phase.
    pub(super) fn of(phase: &Phase, outcome: Outcome) -> Self {
        let plan = phase.begun().cloned();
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
            (_, Outcome::Surveyed(survey), _) => {
                (Ending::Surveyed(survey), Observed::Nothing, Vec::new())
            }
            (_, Outcome::Read(outputs), _) => {
                (Ending::Read(outputs), Observed::Nothing, Vec::new())
            }
            (_, Outcome::Stopped, _) => (Ending::Stopped, Observed::Nothing, Vec::new()),
            (_, Outcome::Live(_) | Outcome::Deleted { .. }, None) => {
                (Ending::failed("the engine ended without a plan"), Observed::Nothing, Vec::new())
            }
        };
        Self { ending, observed, log }
    }

    /// Stores the result, and in one write ends the operation and releases its lock.
    /// `known` is its instance as it was last written, which spares a read.
    pub(super) async fn store(
        self,
        platform: &Platform,
        order: &Order,
        operation: &mut Leased<Operation>,
        mut known: Option<Snapshot<InstanceRecord>>,
    ) -> Result<()> {
        let entry = self.entry(order, &operation.state, platform.now());
        let object = match &entry {
            Some(entry) => put_on_record(platform, order.run.repo(), entry).await?,
            None => self.keep_account(platform, order).await?,
        };
        let ending = self.ending.abridged(&platform.objects.address(&object));
        for attempt in 0..ATTEMPTS {
            platform.yield_to_rivals(attempt).await;
            let (mut ending, mut writes, mut woken) = (ending.clone(), Vec::new(), Vec::new());
            if let Some(permit) = order.permit() {
                let mut instance = match known.take() {
                    Some(instance) => instance,
                    None => Snapshot::read(platform, names::instance(&order.identity)).await?,
                };
                let record = &mut instance.value;
                match (&self.observed, &mut ending) {
                    (Observed::Live(live), Ending::Applied { outputs_changed, plan }) => {
                        let now = platform.now();
                        // A heal is not judged, and what was said of its version still stands.
                        let rulings = match (order.mode, &record.deployment) {
                            (Mode::Heal, Some(healed)) => healed.rulings.clone(),
                            _ => plan.rulings.iter().map(Ruling::brief).collect(),
                        };
                        *outputs_changed = judge::succeed(record, order, permit, live, now);
                        if let Some(deployment) = &mut record.deployment {
                            deployment.record = Some(object.clone());
                            deployment.rulings = rulings;
                        }
                    }
                    (Observed::Gone, _) => record.forget_deployment(),
                    _ => {}
                }
                record.queue.retain(|claim| claim.operation != order.id);
                woken.extend(record.lock_holder().map(|next| next.operation.key()));
                writes.push(instance.write(platform)?);
            }
            let open = std::mem::replace(&mut operation.state, Operation::Ended(Box::new(ending)));
            let written = operation.finish_with(&writes, Next::Over(KEPT)).await;
            if matches!(written, Ok(Written::Yes)) {
                log_end(entry.as_ref());
                return platform.wake(woken.into_iter().chain([order.run.key()])).await;
            }
            operation.state = open;
            _ = written?;
        }
        Err(Error::Contended(names::show(&names::instance(&order.identity))))
    }

    fn outputs(&self) -> Option<&Outputs> {
        if let Observed::Live(live) = &self.observed { Some(&live.outputs) } else { None }
    }

    /// The history's entry. An apply that stood back before it changed anything has none.
    fn entry(&self, order: &Order, operation: &Operation, now: Timestamp) -> Option<Entry> {
        let (permit, progress) = (order.permit()?, operation.progress());
        let (verdict, detail, plan) = match &self.ending {
            Ending::Applied { plan, .. } => (Verdict::Succeeded, None, Some(plan)),
            Ending::Failed { cause, plan } => (Verdict::Failed, Some(cause.clone()), plan.as_ref()),
            Ending::Unhealthy { cause, plan, .. } => {
                (Verdict::Failed, Some(cause.clone()), Some(plan))
            }
            Ending::Stopped => (Verdict::Cancelled, None, Some(progress?.phase.begun()?)),
            _ => return None,
        };
        let mut trail = permit.trail.clone();
        if permit.input.is_none() && trail.kind == Kind::Apply {
            trail.kind = Kind::Delete;
        }
        let deed = Deed {
            identity: order.identity.clone(),
            branch: permit.owner.branch.clone(),
            plan: plan.cloned(),
            outputs: self.outputs().cloned(),
            log: self.log.clone(),
            version: order.version.clone(),
            input: permit.input,
        };
        Some(Entry {
            id: order.id.token(),
            trail,
            instance: Some(order.version.instance.clone()),
            started: progress.and_then(|progress| progress.began).unwrap_or(now),
            ended: now,
            verdict,
            detail,
            operation: Some(deed),
        })
    }

    /// Stores what an operation outside the history has found, and gives the object's name.
    async fn keep_account(&self, platform: &Platform, order: &Order) -> Result<String> {
        let name = order.id.result(order.run.repo());
        if !matches!(
            self.ending,
            Ending::UpToDate
                | Ending::Stopped
                | Ending::Outdated
                | Ending::Held(_)
                | Ending::Deferred(_)
                | Ending::Surveyed(_)
                | Ending::Read(_)
        ) {
            let account = Account {
                instance: order.version.instance.clone(),
                identity: order.identity.clone(),
                commit: order.version.commit.clone(),
                ended: platform.now(),
                result: self.ending.clone(),
                outputs: self.outputs().cloned(),
                log: self.log.clone(),
            };
            put_object(platform, &name, &account).await?;
        }
        Ok(name)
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

/// Both come before the operation ends, so that a crash repeats them rather than loses them.
async fn put_on_record(platform: &Platform, repo: &Repo, entry: &Entry) -> Result<String> {
    let object = history::write(platform, repo, entry).await?;
    let news = Notification::of_entry(repo, entry).into_iter().collect();
    // A full outbox must not keep a lock.
    if let Err(error) = announce(platform, repo, news).await {
        tracing::error!(metric = "NotDelivered", %error, "the operation is not announced");
    }
    Ok(object)
}

fn log_end(entry: Option<&Entry>) {
    let Some(Entry { trail, verdict, started, ended, .. }) = entry else {
        return tracing::info!("the operation has ended");
    };
    let (kind, result) = (trail.kind.word(), verdict.word());
    let metric = if *verdict == Verdict::Failed { "FailedApplySeconds" } else { "ApplySeconds" };
    let seconds = ended.since(*started).as_secs_f64();
    tracing::info!(metric, seconds, kind, result, "the operation has ended");
}
