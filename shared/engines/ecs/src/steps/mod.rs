//! The acting half: each step observes, lets [`crate::decide`] decide, and acts a little.

mod before_deploy;
mod capacity;
mod evidence;
mod follow;
mod removal;
mod start;
mod state;
#[cfg(test)]
mod stored;
mod survey;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use stackhook_aws::step::{resume, settle};
use stackhook_aws::{Access, Fault};
use stackhook_domain::fleet::Survey;
use stackhook_domain::time::Timestamp;
use stackhook_driver::ports::engine::{
    Directive, Engine, Job, Opaque, Outcome, Purpose, Retry, Step,
};

use self::state::State;
use crate::api::Api;
use crate::decide::live::Service;
use crate::decide::memo::Memo;
use crate::model::{KEY, Spec};

/// The first wait for something that stackhook started. The driver stretches it.
const POLL: Duration = Duration::from_millis(250);
/// The first wait for someone else's deployment.
const PATIENT_POLL: Duration = Duration::from_secs(2);
/// How far ECS's clock may be behind ours.
const CLOCK_SLACK: Duration = Duration::from_secs(5);

/// Plans, deploys, deletes and checks ECS services.
pub struct Ecs {
    access: Arc<Access>,
}

impl Ecs {
    /// An engine that reaches its targets through `access`.
    pub fn new(access: Arc<Access>) -> Self {
        Self { access }
    }

    async fn work<'a>(&self, job: &'a Job<'a>) -> Result<Work<'a>, Fault> {
        let spec = Spec::decode(&job.desired.spec).map_err(Fault::permanent)?;
        let last = job.memo.map(Memo::read).transpose().map_err(Fault::permanent)?;
        let api = Api::new(self.access.target(job).await?, &spec.service);
        Ok(Work { job, spec, last, api })
    }
}

#[async_trait]
impl Engine for Ecs {
    fn key(&self) -> &'static str {
        KEY
    }

    async fn step(
        &self,
        job: &Job<'_>,
        stored: Option<&Opaque>,
        directive: Directive,
    ) -> Result<Step, Retry> {
        if job.purpose == Purpose::Survey {
            return match directive {
                Directive::Stop => Ok(STOPPED),
                _ => match capacity::measure(&self.access, job).await {
                    Ok(room) => Ok(Step::Ended(Outcome::Surveyed(Survey::Room(room)))),
                    Err(Fault::Passing(text)) => Err(Retry(text)),
                    Err(fault) => Ok(failed(fault.to_string(), Vec::new())),
                },
            };
        }
        let state = resume(stored, State::read)?.unwrap_or(State::Surveying);
        let may_be_running = state.may_be_running();
        let result = async { self.work(job).await?.step(state, directive).await };
        settle(result.await, may_be_running)
    }
}

/// One step of one job.
struct Work<'a> {
    job: &'a Job<'a>,
    spec: Spec,
    /// What the last successful apply left.
    last: Option<Memo>,
    api: Api,
}

impl Work<'_> {
    async fn step(&self, state: State, directive: Directive) -> Result<Step, Fault> {
        let stops = directive == Directive::Stop;
        match (state, directive) {
            (State::Preparing(preparation), _) => self.run_before_deploy(*preparation, stops).await,
            (State::Starting(attempt), _) => self.start(*attempt, stops).await,
            (State::Following(watch), _) => self.follow(*watch, stops).await,
            (State::Retreating(retreat), _) => self.retreat(*retreat).await,
            (State::Removing(cluster), Directive::Proceed | Directive::Stop)
                if self.job.purpose == Purpose::Delete =>
            {
                self.remove(cluster, stops).await
            }
            (_, Directive::Stop) => Ok(STOPPED),
            (State::Cleared(order), _) => self.aim(*order).await,
            (State::Planned(shown), Directive::Proceed) if self.job.purpose == Purpose::Apply => {
                self.plan(Some(shown)).await
            }
            _ => match self.job.purpose {
                Purpose::Plan | Purpose::Apply => self.plan(None).await,
                Purpose::PlanDelete | Purpose::Delete => self.plan_removal().await,
                Purpose::CheckDrift | Purpose::Survey => self.check_drift().await,
                Purpose::ReadOutputs => self.read_outputs().await,
            },
        }
    }

    /// What someone else is doing to the service that has to end first.
    fn others_work(&self, live: &Service) -> Option<String> {
        if live.is_draining() {
            return Some("the service is being deleted".to_owned());
        }
        let deployment = live.awaited(now(), self.spec.timeout)?;
        Some(format!("waiting for someone else's deployment ({})", live.counts(deployment)))
    }
}

const STOPPED: Step = Step::Ended(Outcome::Stopped);

fn now() -> Timestamp {
    Timestamp(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

fn act(state: State) -> Step {
    Step::Act(state.stored())
}

fn poll(state: State, note: impl Into<String>) -> Step {
    Step::Wait { state: state.stored(), after: POLL, note: Some(note.into()) }
}

fn wait_patiently(state: State, note: String) -> Step {
    Step::Wait { state: state.stored(), after: PATIENT_POLL, note: Some(note) }
}

fn failed(cause: String, log: Vec<String>) -> Step {
    Step::Ended(Outcome::Failed { cause, log })
}

/// A time as the config writes it.
fn spelled(time: Duration) -> String {
    format!("{:#}", jiff::SignedDuration::from_secs(time.as_secs().try_into().unwrap_or_default()))
}
