//! Starts an operation's job, and follows it to its end.

use std::time::Duration;

use stackhook_aws::step::{failed, settle};
use stackhook_aws::{Fault, Versions};
use stackhook_domain::drift::{Change, Drift, Drifted};
use stackhook_domain::fleet::Survey;
use stackhook_domain::report::{log_link, with_log};
use stackhook_domain::time::Timestamp;
use stackhook_driver::ports::engine::{self, Directive, Job, Live, Opaque, Outcome, Retry, Step};
use stackhook_order::layout::Mailbox;
use stackhook_order::{BUILD, Document, Ending, Grant, Purpose, Report, Spec, Verdict};

use crate::holder::Before;
use crate::launcher::{Launch, Run, Status};
use crate::state::{Following, Memo, State};
use crate::{Jobs, now};

/// A session lasts an hour, and tools ask for the next one up to 15 minutes early.
const RENEW_AFTER: Duration = Duration::from_secs(20 * 60);
const WHILE_STARTING: Duration = Duration::from_secs(1);
const WHILE_RUNNING: Duration = Duration::from_millis(150);
/// A job keeps within this by itself, unless a request's code wrote its report.
const LONGEST_CAUSE: usize = 16 * 1024;
/// How long a new build may be unknown to those who ask for it.
const UNSEEN: Duration = Duration::from_secs(60);

/// One step's view of an operation.
pub(crate) struct Operation<'a> {
    pub jobs: &'a Jobs,
    pub job: &'a Job<'a>,
    pub purpose: Purpose,
    pub mailbox: Mailbox,
}

impl Jobs {
    pub(crate) fn mailbox(&self, token: &str) -> Mailbox {
        Mailbox(format!("jobs/{}/runs/{token}/", self.settings.lane))
    }

    pub(crate) async fn step(
        &self,
        job: &Job<'_>,
        state: Option<&Opaque>,
        directive: Directive,
    ) -> Result<Step, Retry> {
        let purpose = match job.purpose {
            engine::Purpose::Plan => Purpose::Plan,
            engine::Purpose::PlanDelete => Purpose::PlanDelete,
            engine::Purpose::Apply => Purpose::Apply,
            engine::Purpose::Delete => Purpose::Delete,
            engine::Purpose::CheckDrift => Purpose::CheckDrift,
            engine::Purpose::Survey => Purpose::Survey,
            engine::Purpose::ReadOutputs => Purpose::ReadOutputs,
        };
        let operation = Operation { jobs: self, job, purpose, mailbox: self.mailbox(job.token) };
        let stepped = match (state.map(State::decode).transpose(), directive) {
            // During an upgrade, the next worker may be one that can read it.
            (Err(unreadable), _) => Err(Fault::Passing(unreadable)),
            (Ok(None), Directive::Stop) | (Ok(Some(State::Planned)), _) => {
                Ok(Step::Ended(Outcome::Stopped))
            }
            (Ok(None), _) => Ok(Step::Act(State::Starting(now()).encode())),
            (Ok(Some(State::Starting(since))), Directive::Stop) => operation.abandon(since).await,
            (Ok(Some(State::Starting(since))), _) => operation.start(since).await,
            (Ok(Some(State::Following(following))), _) => {
                let followed = operation.follow(following, directive).await;
                // The lock must not be given up while the tool may be changing the instance.
                followed
                    .map_err(|fault| if purpose.writes() { fault.into_passing() } else { fault })
            }
        };
        settle(stepped, false)
    }
}

impl Operation<'_> {
    pub(crate) fn is_build(&self) -> bool {
        self.job.identity.engine() == BUILD
    }

    pub(crate) fn memo(&self) -> Result<Option<Memo>, Fault> {
        self.job.memo.map(Memo::decode).transpose().map_err(Fault::permanent)
    }

    /// On a user's machine, the command says where the log is.
    fn log_link(&self) -> Option<String> {
        let (bucket, region) = (&self.jobs.bucket, self.jobs.access.home_region());
        (!bucket.is_local()).then(|| log_link(bucket.name(), region, self.job.log))
    }

    fn failed_with_log(&self, cause: String) -> Step {
        failed(self.log_link().map(|link| with_log(&cause, &link)).unwrap_or(cause))
    }

    fn spec(&self) -> Result<Spec, Fault> {
        Spec::decode(&self.job.desired.spec).map_err(Fault::permanent)
    }

    fn launch<'a>(&'a self, spec: &'a Spec, since: Timestamp) -> Launch<'a> {
        Launch {
            token: self.job.token,
            subject: format!("{} {}", self.job.repo, self.job.instance),
            mailbox: &self.mailbox,
            image: spec.common.image.as_deref(),
            network: spec.common.site.network.as_deref(),
            since,
            deadline: self.job.deadline,
        }
    }

    async fn start(&self, since: Timestamp) -> Result<Step, Fault> {
        let (spec, bucket) = (self.spec()?, &self.jobs.bucket);
        let vanished = match self.before().await? {
            Before::Over(vanished) => vanished,
            Before::Running(run) => {
                let note = Some(format!("waiting for the earlier job {run} to end"));
                let state = State::Starting(since).encode();
                return Ok(Step::Wait { state, after: WHILE_STARTING, note });
            }
        };
        let supplies = self.supplies(&spec).await?;
        if !supplies.missing.is_empty() && !self.job.upstream_pending {
            return Ok(failed(supplies.missing.join("\n")));
        }
        let (versions, warnings) = (supplies.versions.clone(), supplies.warnings());
        let stage = async { bucket.put(&self.mailbox.sources(), self.sources().await?).await };
        let granted = now();
        let (order, grant, ()) =
            futures::try_join!(self.order(supplies, since, vanished), self.grant(), stage)?;

        let run = self.jobs.launcher.start(&self.launch(&spec, since)).await?;
        let following = Following {
            run: run.id.clone(),
            running: false,
            granted,
            told: None,
            versions,
            warnings,
        };
        futures::try_join!(self.hold(&run.id, since, vanished), self.send_grant(&run, grant))?;
        self.send_sealed(&run, self.mailbox.order(), &order).await?;
        Ok(Step::Act(State::Following(following).encode()))
    }

    async fn send_grant(&self, to: &Run, grant: Option<Grant>) -> Result<(), Fault> {
        let Some(grant) = grant else { return Ok(()) };
        self.send_sealed(to, self.mailbox.grant(), &grant).await
    }

    async fn send_sealed(
        &self,
        to: &Run,
        key: String,
        document: &impl Document,
    ) -> Result<(), Fault> {
        self.jobs.bucket.put(&key, to.key.seal(document).map_err(Fault::Passing)?).await
    }

    /// A job that has had no verdict has changed nothing.
    async fn abandon(&self, since: Timestamp) -> Result<Step, Fault> {
        if let Some(run) = self.jobs.launcher.find(&self.launch(&self.spec()?, since)).await? {
            self.jobs.launcher.kill(&run.id).await?;
        }
        Ok(Step::Ended(Outcome::Stopped))
    }

    async fn follow(&self, mut state: Following, directive: Directive) -> Result<Step, Fault> {
        let (bucket, launcher) = (&self.jobs.bucket, &self.jobs.launcher);
        if directive == Directive::Stop && !self.purpose.writes() {
            return launcher.kill(&state.run).await.map(|()| Step::Ended(Outcome::Stopped));
        }
        let verdict = match directive {
            Directive::Prepare => None,
            Directive::Proceed => Some(Verdict::Proceed),
            Directive::Stop => Some(Verdict::Stop),
        };
        if let Some(verdict) = verdict.filter(|_| verdict != state.told) {
            bucket.put(&self.mailbox.verdict(), verdict.to_bytes()).await?;
            state.told = Some(verdict);
            return Ok(Step::Act(State::Following(state).encode()));
        }

        // In this order: once the build is over, the report is the last.
        let run = launcher.look(&state.run).await?;
        let note = match bucket.read(&self.mailbox.report()).await? {
            Some(Report::Ended { ending, may_hold_lock }) => {
                if !may_hold_lock {
                    self.release().await?;
                }
                return Ok(self.ended(ending, state));
            }
            Some(Report::Planned(mut plan))
                if directive == Directive::Prepare && !self.is_build() =>
            {
                plan.warnings.splice(..0, state.warnings.clone());
                plan.log = self.log_link();
                let next =
                    if self.purpose.writes() { State::Following(state) } else { State::Planned };
                return Ok(Step::Planned { state: next.encode(), plan });
            }
            Some(Report::Note(note)) if self.purpose.writes() => Some(note),
            _ => None,
        };
        match run {
            Some(Run { status: Status::Over { how, .. }, .. }) => Ok(self.vanished(&state, how)),
            Some(run) => self.keep_going(state, &run, note).await,
            None if now().since(state.granted) < UNSEEN => {
                Err(Fault::Passing(format!("the build {} is not listed yet", state.run)))
            }
            None => Ok(self.vanished(&state, format!("The build {} is gone.", state.run))),
        }
    }

    async fn keep_going(
        &self,
        mut state: Following,
        run: &Run,
        note: Option<String>,
    ) -> Result<Step, Fault> {
        let running = run.status == Status::Running;
        if !running && state.told == Some(Verdict::Stop) {
            self.jobs.launcher.kill(&run.id).await?;
        }
        if now().since(state.granted) > RENEW_AFTER {
            state.granted = now();
            self.send_grant(run, self.grant().await?).await?;
            return Ok(Step::Act(State::Following(state).encode()));
        }
        // Acting makes the driver's waits short again.
        if running && !std::mem::replace(&mut state.running, true) {
            return Ok(Step::Act(State::Following(state).encode()));
        }
        let queued = (run.status == Status::Queued).then(|| "queued in CodeBuild".to_owned());
        let after = match running {
            // There a look costs no call, and itself waits for the job.
            _ if self.jobs.bucket.is_local() => Duration::ZERO,
            true => WHILE_RUNNING,
            false => WHILE_STARTING,
        };
        Ok(Step::Wait { state: State::Following(state).encode(), after, note: note.or(queued) })
    }

    fn vanished(&self, state: &Following, mut cause: String) -> Step {
        if state.told.is_none() {
            return failed(cause);
        }
        cause += "\nThe instance may be partly changed. Apply it again: the next job clears this \
                  one's state lock, and goes on from the saved state.";
        self.failed_with_log(cause)
    }

    /// A job that only reads may have run a request's code, so its word never counts as an apply.
    fn ended(&self, ending: Ending, state: Following) -> Step {
        let Following { versions, told, run, .. } = state;
        Step::Ended(match (ending, self.purpose) {
            (Ending::Failed(mut cause), _) => {
                cause.truncate(cause.floor_char_boundary(LONGEST_CAUSE));
                return self.failed_with_log(cause);
            }
            (Ending::Applied(_), _) if self.is_build() => Outcome::Live(Live::default()),
            (Ending::Applied(applied), Purpose::Apply) => Outcome::Live(Live {
                outputs: applied.outputs,
                memo: Memo { versions, tool: applied.memo }.encode(),
                warnings: applied.warnings,
                ..Live::default()
            }),
            (Ending::Applied(read), Purpose::ReadOutputs) => Outcome::Read(read.outputs),
            (Ending::Applied(applied), Purpose::Delete) => {
                Outcome::Deleted { log: applied.warnings }
            }
            (Ending::Checked(drift), Purpose::CheckDrift) => {
                Outcome::Checked(self.with_changed_values(drift, &versions))
            }
            (Ending::Measured(room), Purpose::Survey) => Outcome::Surveyed(Survey::Room(room)),
            (Ending::Stopped, _) if told == Some(Verdict::Stop) => Outcome::Stopped,
            (Ending::Stopped, _) => {
                return failed(format!("The build {run} was stopped from outside stackhook."));
            }
            (Ending::Applied(_) | Ending::Checked(_) | Ending::Measured(_), _) => {
                return failed("The job reported an end that is not that of its order.".to_owned());
            }
        })
    }

    fn with_changed_values(&self, mut drift: Drift, now: &Versions) -> Drift {
        // The job would not have started with a memo that cannot be read.
        let changes =
            self.memo().ok().flatten().map(|memo| memo.versions.changes(now)).unwrap_or_default();
        if !changes.is_empty() {
            drift.resources.push(Drifted {
                name: self.job.identity.name().to_owned(),
                resource_type: self.job.identity.engine().to_owned(),
                change: Change::Modified(changes),
            });
        }
        drift
    }
}
