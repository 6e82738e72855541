//! The acting half: each step observes, lets [`crate::decide`] decide, and acts a little.

mod compare;
mod deploy;
mod push;
mod refresh;
mod state;
#[cfg(test)]
mod stored;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use stackhook_aws::step::{failed, resume, settle};
use stackhook_aws::{Access, Fault, Outside, Target};
use stackhook_domain::drift::Drift;
use stackhook_domain::plan::{Outputs, Plan, Value};
use stackhook_driver::ports::engine::{
    Directive, Engine, Job, Live, Mode, Opaque, Outcome, Purpose, Retry, Step,
};

use self::state::State;
use crate::decide;
use crate::decide::values::{Certainty, Lookup};
use crate::model::spec::{Kind, Spec};

/// The first wait for something that stackhook started. The driver stretches it.
const POLL: Duration = Duration::from_millis(500);
/// The first wait for someone else's deployment.
const PATIENT_POLL: Duration = Duration::from_secs(2);

/// Deploys with CodeDeploy, and refreshes Auto Scaling groups.
pub struct Ec2 {
    access: Arc<Access>,
}

impl Ec2 {
    /// An engine that reaches its targets through `access`.
    pub fn new(access: Arc<Access>) -> Self {
        Self { access }
    }

    async fn advance(
        &self,
        job: &Job<'_>,
        state: State,
        directive: Directive,
    ) -> Result<Step, Fault> {
        let is_stopped = directive == Directive::Stop;
        if is_stopped && !state.may_be_running() {
            return Ok(Step::Ended(Outcome::Stopped));
        }
        if matches!(job.purpose, Purpose::PlanDelete | Purpose::Delete) {
            return Ok(match (state, directive) {
                (State::Leaving, Directive::Proceed) => {
                    Step::Ended(Outcome::Deleted { log: Vec::new() })
                }
                _ => planned(State::Leaving, decide::removal()),
            });
        }
        let work = Work { access: &self.access, target: self.access.target(job).await?, job };
        match (state, directive) {
            (State::Creating(order), _) => work.create(order, is_stopped).await,
            (State::Deploying(order, watch), _) => work.follow(order, watch, is_stopped).await,
            (State::Starting { wanted, after }, _) => work.start(wanted, after, is_stopped).await,
            (State::Refreshing(wanted, watch), _) => work.watch(wanted, watch, is_stopped).await,
            (State::InPlace(outputs), Directive::Proceed) => Ok(live(outputs, vec![], vec![])),
            (State::Pushing(order), Directive::Proceed) => work.push(order).await,
            (State::Ready(wanted), Directive::Proceed) => work.await_turn(wanted).await,
            _ => work.look().await,
        }
    }
}

#[async_trait]
impl Engine for Ec2 {
    fn key(&self) -> &'static str {
        crate::KEY
    }

    async fn step(
        &self,
        job: &Job<'_>,
        stored: Option<&Opaque>,
        directive: Directive,
    ) -> Result<Step, Retry> {
        let state = resume(stored, State::read)?.unwrap_or(State::Looking);
        let may_be_running = state.may_be_running();
        settle(self.advance(job, state, directive).await, may_be_running)
    }
}

/// One step of one job.
struct Work<'a> {
    access: &'a Access,
    target: Arc<Target>,
    job: &'a Job<'a>,
}

impl Work<'_> {
    /// Plans, or checks for drift.
    async fn look(&self) -> Result<Step, Fault> {
        let spec = Spec::decode(&self.job.desired.spec).map_err(Fault::permanent)?;
        let references = spec.references();
        let references: Vec<_> = references.iter().collect();
        let outside = Outside::look_up(&self.target, &references).await?;
        if !outside.missing().is_empty() && !self.job.upstream_pending {
            return Err(Fault::permanent(outside.missing().join("\n")));
        }
        let lookup = Lookup { supplied: &self.job.desired.values, outside };
        match &spec.kind {
            Kind::Release(release) => self.compare(release, &spec.suffix, &lookup).await,
            Kind::Refresh(refresh) => self.survey(refresh, &spec.suffix, &lookup).await,
        }
    }

    fn checks_drift(&self) -> bool {
        self.job.purpose == Purpose::CheckDrift
    }

    fn reads_outputs(&self) -> bool {
        self.job.purpose == Purpose::ReadOutputs
    }

    fn redeploys(&self) -> bool {
        self.job.mode == Mode::Redeploy
    }

    /// Whether what is not in AWS yet may be made by an upstream stack before the apply.
    fn may_appear(&self, name: Certainty) -> bool {
        self.job.purpose == Purpose::Plan && (self.job.upstream_pending || name != Certainty::Known)
    }

    /// What to do on finding the group in the middle of a change. A scan does not wait for it.
    fn busy(&self, group: &str, note: String) -> Step {
        if self.checks_drift() {
            return checked(Drift { unchecked: vec![group.to_owned()], ..Drift::default() });
        }
        wait_for_others(State::Looking, note)
    }

    /// Offers `plan`, which `next` carries out.
    fn offer(&self, plan: Plan, next: State, outputs: Outputs) -> Step {
        let state = match self.job.purpose {
            Purpose::Apply if plan.changes() => next,
            Purpose::Apply => State::InPlace(outputs),
            _ => State::Looking,
        };
        planned(state, plan)
    }

    fn no_group(&self, what: &str) -> Fault {
        Fault::permanent(format!(
            "There is no {what} in {} of account {}. Correct the name, or make the group in a \
             stack that this one depends on.",
            self.job.identity.region(),
            self.job.identity.account()
        ))
    }
}

fn output(name: &str, value: String) -> Outputs {
    [(name.to_owned(), value)].into()
}

fn planned(state: State, plan: Plan) -> Step {
    Step::Planned { state: state.stored(), plan }
}

fn act(state: State) -> Step {
    Step::Act(state.stored())
}

fn poll(state: State, note: Option<String>) -> Step {
    Step::Wait { state: state.stored(), after: POLL, note }
}

fn wait_for_others(state: State, note: String) -> Step {
    Step::Wait { state: state.stored(), after: PATIENT_POLL, note: Some(note) }
}

fn read(name: &str, live: Option<Value>) -> Step {
    Step::Ended(Outcome::Read(match live {
        Some(Value::Text(value)) => output(name, value),
        _ => Outputs::new(),
    }))
}

fn checked(drift: Drift) -> Step {
    Step::Ended(Outcome::Checked(drift))
}

fn live(outputs: Outputs, warnings: Vec<String>, log: Vec<String>) -> Step {
    Step::Ended(Outcome::Live(Live { outputs, warnings, log, ..Live::default() }))
}

/// The end of an operation whose deployment or refresh AWS would not start.
fn not_started(fault: &Fault) -> Step {
    let help = if fault.says("AccessDenied") {
        "\nAllow it in a policy of the installation's `ApplyPolicyArns`."
    } else if fault.says("ollback") {
        "\nTo go without a rollback, set `rollback: false`."
    } else {
        ""
    };
    failed(format!("{fault}{help}"))
}

/// A stop that AWS refuses does not end the following: it only becomes part of the note.
fn refusal(answer: Result<(), Fault>) -> Result<Option<String>, Fault> {
    match answer {
        Err(fault @ Fault::Permanent { .. }) => Ok(Some(format!("it cannot be stopped: {fault}"))),
        answer => answer.map(|()| None),
    }
}
