//! Looks at what is live, to plan or to check for drift, and registers a plan's revision.

use serde_json::json;
use stackhook_aws::{Fault, Outside};
use stackhook_domain::digest::Digest;
use stackhook_domain::plan::Plan;
use stackhook_domain::problem::quoted;
use stackhook_driver::ports::engine::{Outcome, Purpose, Step};

use super::state::{Preparation, State};
use super::{Work, act, now, wait_patiently};
use crate::decide::change::{Change, Survey};
use crate::decide::live::{Revision, Service};
use crate::decide::memo::Memo;
use crate::decide::order::Order;
use crate::decide::task_differences;
use crate::decide::wanted::{Lookup, Wanted};
use crate::json::{UNKNOWN, short};
use crate::model::output;

impl Work<'_> {
    /// Gives a plan; or carries it out, if it is still the one that was `shown`.
    pub(super) async fn plan(&self, shown: Option<Digest>) -> Result<Step, Fault> {
        let (wanted, outside) = self.wanted().await?;
        let applies = self.job.purpose == Purpose::Apply;
        let may_come = self.job.upstream_pending && !applies;
        if !may_come && !outside.missing().is_empty() {
            return Err(Fault::permanent(outside.missing().join("\n")));
        }
        let mut warnings: Vec<_> = outside.missing().into_iter().map(str::to_owned).collect();
        let live =
            if wanted.knows_cluster() { self.api.service(&wanted.cluster).await? } else { None };
        if let Some(note) =
            live.as_ref().and_then(|live| self.others_work(live)).filter(|_| applies)
        {
            return Ok(wait_patiently(shown.map_or(State::Surveying, State::Planned), note));
        }
        let live = live.filter(|live| !live.is_draining());
        if live.is_none() && wanted.knows_cluster() {
            match self.lack(&wanted).await? {
                Some(lack) if !may_come => return Err(Fault::permanent(lack)),
                Some(lack) => warnings.push(format!("Unless a stack upstream makes it: {lack}")),
                None => {}
            }
        }
        let revision = self.revision_of(live.as_ref()).await?;
        let survey = self.survey(&wanted, &outside, live.as_ref().zip(revision.as_ref())).await?;
        let Change { mut plan, order, kept } = survey.change().map_err(Fault::permanent)?;
        plan.warnings.extend(warnings);
        let digest = Digest::of(json!([plan.actions, order]).to_string());
        if shown != Some(digest) {
            return Ok(Step::Planned { state: State::Planned(digest).stored(), plan });
        }
        self.carry_out(&wanted, &plan, order, kept, live.as_ref()).await
    }

    pub(super) async fn check_drift(&self) -> Result<Step, Fault> {
        let (wanted, outside) = self.wanted().await?;
        let cluster = self.last.as_ref().map_or(&wanted.cluster, |last| &last.cluster);
        let live = self.api.service(cluster).await?.filter(|live| !live.is_draining());
        if let Some(note) = live.as_ref().and_then(|live| self.others_work(live)) {
            return Ok(wait_patiently(State::Surveying, note));
        }
        let revision = self.revision_of(live.as_ref()).await?;
        let survey = self.survey(&wanted, &outside, live.as_ref().zip(revision.as_ref())).await?;
        Ok(Step::Ended(Outcome::Checked(survey.drift())))
    }

    pub(super) async fn read_outputs(&self) -> Result<Step, Fault> {
        let (wanted, outside) = self.wanted().await?;
        let live =
            if wanted.knows_cluster() { self.api.service(&wanted.cluster).await? } else { None };
        let outputs = live.filter(|live| !live.is_draining()).map(|live| {
            let mut outputs = Memo::of(&wanted, outside.versions(), Default::default()).outputs;
            outputs.insert(output::REVISION.to_owned(), live.task_definition);
            outputs.insert(output::SERVICE_ARN.to_owned(), live.service_arn);
            outputs
        });
        Ok(Step::Ended(Outcome::Read(outputs.unwrap_or_default())))
    }

    async fn wanted(&self) -> Result<(Wanted, Outside), Fault> {
        let references: Vec<_> = self.spec.references().into_iter().collect();
        let outside = Outside::look_up(&self.api.target, &references).await?;
        let lookup = Lookup {
            supplied: &self.job.desired.values,
            outside: &|reference| outside.value(reference).map(str::to_owned),
        };
        let wanted = Wanted::new(&self.spec, &lookup).map_err(Fault::permanent)?;
        Ok((wanted, outside))
    }

    /// Why a service that is not there cannot be created.
    async fn lack(&self, wanted: &Wanted) -> Result<Option<String>, Fault> {
        let (cluster, identity) = (quoted(short(&wanted.cluster)), self.job.identity);
        if !self.api.has_cluster(&wanted.cluster).await? {
            return Ok(Some(format!(
                "{}: there is no cluster {cluster} in {} of account {}. Create it, or correct `cluster`.",
                self.spec.declared_at,
                identity.region(),
                identity.account()
            )));
        }
        Ok(wanted.settings.is_none().then(|| {
            format!(
                "{}: the cluster {cluster} has no service {}. Add a `service_definition` to have \
                 it created, or correct `service`.",
                self.spec.declared_at,
                quoted(&wanted.service)
            )
        }))
    }

    async fn revision_of(&self, live: Option<&Service>) -> Result<Option<Revision>, Fault> {
        let Some(Service { task_definition: arn, .. }) = live else { return Ok(None) };
        let described = if arn.is_empty() { None } else { self.api.revision(arn).await? };
        let deleted = || Revision { arn: arn.clone(), is_active: false, definition: json!({}) };
        Ok(Some(described.unwrap_or_else(deleted)))
    }

    async fn survey<'a>(
        &'a self,
        wanted: &'a Wanted,
        outside: &Outside,
        live: Option<(&'a Service, &'a Revision)>,
    ) -> Result<Survey<'a>, Fault> {
        let secrets = self.api.secret_versions(&wanted.task).await?;
        Ok(Survey {
            wanted,
            mode: self.job.mode,
            live,
            wreck: live.and_then(|(service, _)| service.wreck(now(), self.spec.timeout)),
            last: self.last.as_ref(),
            next: Memo::of(wanted, outside.versions(), secrets),
        })
    }

    async fn carry_out(
        &self,
        wanted: &Wanted,
        plan: &Plan,
        mut order: Order,
        kept: Option<String>,
        live: Option<&Service>,
    ) -> Result<Step, Fault> {
        if json!([wanted.task, order]).to_string().contains(UNKNOWN) {
            return Err(Fault::permanent(
                "A reference has no value. Apply the stack that gives it.",
            ));
        }
        let revision = match kept {
            Some(revision) => revision,
            None => self.find_or_register(wanted).await?,
        };
        order.log.push(format!("The task definition is {}.", short(&revision)));
        order.memo.outputs.insert(output::REVISION.to_owned(), revision);
        Ok(match live {
            Some(live) if !plan.changes() => super::follow::success(order, live, now()),
            _ if order.run.is_none() => act(State::Cleared(Box::new(order))),
            _ => act(State::Preparing(Box::new(Preparation { order, task: None, since: now() }))),
        })
    }

    /// Registering takes no token, so a repeated step finds its revision as the family's latest.
    async fn find_or_register(&self, wanted: &Wanted) -> Result<String, Fault> {
        let last = self.last.as_ref();
        let candidates = last.map(Memo::revision).into_iter().chain([wanted.family()]);
        for name in candidates.collect::<Vec<_>>() {
            if let Some(found) = self.api.revision(name).await?
                && task_differences(&wanted.task, &found, last).is_empty()
            {
                return Ok(found.arn);
            }
        }
        let path = &self.spec.task.path;
        let registered = self.api.register(&wanted.task).await;
        registered.map_err(|fault| fault.reworded(|text| format!("{path}: {text}")))
    }
}
