//! The acting half: each step observes, lets [`crate::decide`] decide, and acts a little.

mod draft;
mod drift;
mod follow;
mod outputs;
mod remote;
mod removal;
mod review;
mod state;
#[cfg(test)]
mod stored;
mod templates;
mod tidy;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use stackhook_aws::step::{failed, resume, settle};
use stackhook_aws::{Access, Fault, Masker, Outside, Versions};
use stackhook_driver::ports::engine::{
    Directive, Engine, Job, Opaque, Outcome, Purpose, Retry, Step,
};
use tokio::sync::{Mutex, OnceCell};

use self::state::{Draft, State};
use crate::api::Api;
use crate::decide::memo::Memo;
use crate::decide::names::{Names, SCRATCH_PREFIX};
use crate::decide::stack::{Stack, Status};
use crate::decide::wanted::{Lookup, Wanted};
use crate::model::{KEY, Spec, Template};

/// The first wait for something that stackhook started. The driver stretches it.
const POLL: Duration = Duration::from_millis(250);
/// The first wait for someone else's operation.
const PATIENT_POLL: Duration = Duration::from_secs(2);

/// Plans, applies, deletes and checks CloudFormation stacks.
pub struct CloudFormation {
    access: Arc<Access>,
    /// For each resource type asked about, the properties that can replace it.
    schemas: Mutex<BTreeMap<String, Option<BTreeSet<String>>>>,
}

impl CloudFormation {
    /// An engine that reaches its targets through `access`.
    pub fn new(access: Arc<Access>) -> Self {
        Self { access, schemas: Mutex::default() }
    }

    async fn work<'a>(&'a self, job: &'a Job<'a>) -> Result<Work<'a>, Fault> {
        let name = job.identity.name();
        if name.to_ascii_lowercase().starts_with(SCRATCH_PREFIX) {
            return Err(Fault::permanent(format!(
                "The name `{name}` cannot be used: plans make and delete the stacks whose names \
                 start with `{SCRATCH_PREFIX}`. Give the stack another `name`."
            )));
        }
        Ok(Work {
            engine: self,
            job,
            spec: Spec::decode(&job.desired.spec).map_err(Fault::permanent)?,
            memo: job.memo.and_then(Memo::read),
            api: Api(self.access.target(job).await?),
            outside: OnceCell::new(),
        })
    }
}

#[async_trait]
impl Engine for CloudFormation {
    fn key(&self) -> &'static str {
        KEY
    }

    async fn step(
        &self,
        job: &Job<'_>,
        stored: Option<&Opaque>,
        directive: Directive,
    ) -> Result<Step, Retry> {
        let state =
            resume(stored, State::read)?.unwrap_or_else(|| State::Drafting(Draft::default()));
        let may_be_running = matches!(state, State::Ready(_) | State::Following(_));
        let result = match self.work(job).await {
            Ok(work) => work.step(state, directive).await.map_err(|fault| work.masked(fault)),
            Err(fault) => Err(fault),
        };
        settle(result, may_be_running)
    }

    async fn document(&self, job: &Job<'_>, _: &Opaque) -> Result<Option<Opaque>, Retry> {
        if matches!(job.purpose, Purpose::Delete | Purpose::PlanDelete) {
            return Ok(None);
        }
        let retry = |fault: Fault| Retry(fault.to_string());
        let packaged = self.work(job).await.map_err(retry)?.package().await.map_err(retry)?;
        let source = crate::decide::source::source(&packaged.package);
        source.map(Some).ok_or_else(|| Retry("the template cannot be read for its policies".into()))
    }
}

/// Each is `None` if a secret that it would have to mask can no longer be had.
struct Maskers {
    /// Outputs can hold only what is deployed.
    outputs: Option<Masker>,
    /// Events can also quote what was deployed before.
    events: Option<Masker>,
}

/// One step of one job.
struct Work<'a> {
    engine: &'a CloudFormation,
    job: &'a Job<'a>,
    spec: Spec,
    memo: Option<Memo>,
    api: Api,
    outside: OnceCell<Outside>,
}

impl Work<'_> {
    async fn step(&self, state: State, directive: Directive) -> Result<Step, Fault> {
        use Directive::{Prepare, Proceed, Stop};
        let stopped = Ok(Step::Ended(Outcome::Stopped));
        match (state, directive) {
            (State::Following(watch), _) => self.follow(watch, directive).await,
            (State::Ready(task), Proceed) => self.begin(task).await,
            (State::Ready(task), Stop) => self.withdraw(task).await,
            (State::InPlace { round, stack, finish }, Proceed) => {
                self.confirm(round, &stack, finish).await
            }
            (State::Absent, Proceed) => Ok(Step::Ended(Outcome::Deleted { log: Vec::new() })),
            (State::Drafting(draft), Stop) if self.makes_change_sets() => self.abandon(draft).await,
            (State::Drafting(draft), Prepare | Proceed) => match self.job.purpose {
                Purpose::Plan | Purpose::Apply => self.draft(draft).await,
                Purpose::PlanDelete | Purpose::Delete => self.plan_removal().await,
                Purpose::CheckDrift => self.begin_scan().await,
                Purpose::ReadOutputs => self.read_outputs().await,
                Purpose::Survey => {
                    Err(Fault::permanent("CloudFormation has no cluster to measure."))
                }
            },
            (State::Scanning(scan), Prepare | Proceed) => self.scan(scan).await,
            (_, Stop) | (State::Shown, Proceed) => stopped,
            // Asked for a plan that was given already: its round's change set is found again.
            (State::Ready(state::Task { round, .. }) | State::InPlace { round, .. }, Prepare) => {
                Ok(act(State::Drafting(Draft { round, ..Draft::default() })))
            }
            (State::Shown | State::Absent, Prepare) => Ok(act(State::Drafting(Draft::default()))),
        }
    }

    fn makes_change_sets(&self) -> bool {
        matches!(self.job.purpose, Purpose::Plan | Purpose::Apply)
    }

    fn name(&self) -> &str {
        self.job.identity.name()
    }

    fn names(&self, round: u32) -> Names<'_> {
        Names { token: self.job.token, stack: self.name(), round }
    }

    /// The outside values and secrets as they are now. They are read once a step at most.
    async fn outside(&self) -> Result<&Outside, Fault> {
        let look_up = || async {
            let references: Vec<_> = self.spec.references().collect();
            let mut outside = Outside::look_up(&self.api.0, &references).await?;
            if let Some(memo) = &self.memo {
                outside.recall(&self.api.0, &memo.outside).await?;
            }
            Ok(outside)
        };
        self.outside.get_or_try_init(look_up).await
    }

    fn wanted(&self, outside: &Outside, template: &Template, live: Option<&Stack>) -> Wanted {
        let lookup = Lookup {
            identity: self.job.identity,
            supplied: &self.job.desired.values,
            outside: &|reference| outside.value(reference).map(str::to_owned),
            versions: &outside.versions(),
        };
        Wanted::new(&self.spec, template, live, &lookup)
    }

    /// Masks the secrets of the last apply, and of one that has `deployed` these versions.
    async fn maskers(&self, deployed: Option<&Versions>) -> Result<Maskers, Fault> {
        let secrets: Vec<_> = self.spec.references().filter(|one| one.is_secret()).collect();
        let mut outside = match Outside::look_up(&self.api.0, &secrets).await {
            Err(Fault::Permanent { .. }) => Outside::default(),
            other => other?,
        };
        let earlier = self.memo.as_ref().map(|memo| &memo.outside);
        let (mut has_latest, mut has_all) = (true, true);
        for versions in earlier.into_iter().chain(deployed) {
            has_latest = outside.recall(&self.api.0, versions).await?;
            has_all &= has_latest;
        }
        let masker = || outside.masker().clone();
        Ok(Maskers { outputs: has_latest.then(masker), events: has_all.then(masker) })
    }

    /// A call can quote only the secrets that this step has sent.
    fn masked(&self, fault: Fault) -> Fault {
        match self.outside.get() {
            Some(outside) => fault.reworded(|text| outside.masker().mask(text)),
            None => fault,
        }
    }
}

fn act(state: State) -> Step {
    Step::Act(state.stored())
}

fn poll(state: State) -> Step {
    Step::Wait { state: state.stored(), after: POLL, note: None }
}

fn wait_for_others(state: State, status: &Status) -> Step {
    let note = format!("someone else is changing the stack ({status})");
    Step::Wait { state: state.stored(), after: PATIENT_POLL, note: Some(note) }
}
