//! The Kubernetes tool. `stackhook_kubernetes` decides; this renders, reads and writes.

mod api;
mod capacity;
mod fault;
mod helm;
mod patience;
mod policy;
mod render;
mod survey;
mod sync;
mod wave;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use stackhook_domain::drift::Drift;
use stackhook_domain::plan::{Effect, Outputs, Plan};
use stackhook_kubernetes::spec::{Source, Spec};
use stackhook_kubernetes::survey::{Survey, Wanted};
use stackhook_kubernetes::sync::{Request, Sync};
use stackhook_kubernetes::{outputs, removal, sync as planning};
use stackhook_order::Applied;

use self::api::Api;
pub(crate) use self::capacity::room;
use self::policy::{Condemned, Policies};
use self::render::{Rendered, Sources};
use self::survey::Surveyor;
use crate::context::Context;
use crate::tool::{Error, Result, Tool};

/// One instance, and its cluster.
pub(crate) struct Kubernetes {
    spec: Spec,
    /// `None` in a plan that does not know the cluster or its token yet.
    api: Option<Api>,
}

/// A plan, as it is carried out.
pub(crate) struct Saved(Course);

enum Course {
    Nothing,
    Sync(Box<Sync>),
    Enforce(Policies, Condemned),
}

/// What an apply leaves for later jobs.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Memo {
    version: u32,
    outputs: Outputs,
}

impl Tool for Kubernetes {
    type Saved = Saved;

    async fn open(cx: &Context) -> Result<Self> {
        let spec: Spec = cx.settings()?;
        // A policy owns nothing, so it can be removed when its cluster is gone.
        let is_idle = cx.order().purpose.deletes() && matches!(spec.source, Source::Policy { .. });
        let api = match cx.kubeconfig().filter(|_| !is_idle) {
            Some(kubeconfig) => Some(Api::connect(cx, kubeconfig).await?),
            None => None,
        };
        Ok(Self { spec, api })
    }

    async fn plan(&mut self, cx: &Context) -> Result<(Plan, Saved)> {
        let (spec, deletes) = (&self.spec, cx.order().purpose.deletes());
        let (plan, course) = match (&spec.source, &self.api) {
            (Source::Policy { .. }, _) if deletes => (Plan::default(), Course::Nothing),
            (_, None) if !cx.order().purpose.writes() => {
                (self.plan_blind(cx).await?, Course::Nothing)
            }
            (Source::Policy { mode, .. }, _) => {
                let policies = Policies::read(cx, spec, *mode).await?;
                let (plan, condemned) = policies.plan(cx, self.api()?).await?;
                (plan, Course::Enforce(policies, condemned))
            }
            _ if deletes => self.plan_deletion(cx).await?,
            _ => self.plan_sync(cx).await?,
        };
        Ok((plan, Saved(course)))
    }

    async fn apply(&mut self, cx: &Context, Saved(course): Saved) -> Result<Applied> {
        let (outputs, warnings) = match course {
            Course::Nothing => Default::default(),
            Course::Sync(sync) => {
                (sync::carry_out(cx, self.api()?, &self.spec, *sync).await?, Vec::new())
            }
            Course::Enforce(policies, condemned) => {
                (Outputs::new(), policies.enforce(cx, self.api()?, &self.spec, condemned).await?)
            }
        };
        let mut memo = Memo { version: 1, outputs: outputs.clone() };
        memo.outputs.retain(|_, value| !cx.has_secret(value));
        Ok(Applied { outputs, memo: json!(memo), warnings })
    }

    async fn check_drift(&mut self, cx: &Context) -> Result<Drift> {
        let (spec, api) = (&self.spec, self.api()?);
        if let Source::Policy { mode, .. } = spec.source {
            return Policies::read(cx, spec, mode).await?.drift(cx, api).await;
        }
        let mut rendered = Sources::open(cx, spec, Some(api)).await?.render().await?;
        let wanted = Surveyor { cx, api, spec }.wanted(&mut rendered).await?;
        Ok(Survey { wanted, ..Survey::default() }.drift(&|text| cx.has_secret(text)))
    }

    async fn read_outputs(&mut self, cx: &Context) -> Result<Outputs> {
        let (spec, Some(api)) = (&self.spec, &self.api) else { return Ok(Outputs::new()) };
        let Ok(mut rendered) = self.render(cx).await? else { return Ok(Outputs::new()) };
        let wanted = Surveyor { cx, api, spec }.wanted(&mut rendered).await?;
        let read = spec.outputs.iter().filter_map(|(name, output)| {
            let objects = wanted.iter().map(|it| (&it.object.key, it.seen.live()));
            Some((name.clone(), output.value(outputs::source(name, output, objects).ok()?)?))
        });
        Ok(read.collect())
    }
}

impl Kubernetes {
    fn api(&self) -> Result<&Api> {
        self.api
            .as_ref()
            .ok_or_else(|| Error::failed("The job was not told of the target's `cluster`."))
    }

    /// Runs `decide` with what is asked of this job.
    fn asking<T>(&self, cx: &Context, decide: impl FnOnce(Request<'_>) -> T) -> T {
        let order = cx.order();
        let memo = order.memo.as_ref().and_then(|memo| Memo::deserialize(memo).ok());
        decide(Request {
            spec: &self.spec,
            mode: order.mode,
            upstream_pending: order.upstream_pending,
            outputs: &memo.unwrap_or_default().outputs,
            is_secret: &|text| cx.has_secret(text),
        })
    }

    /// The objects, or else the plan of an instance whose tool cannot do without a missing value.
    async fn render(&self, cx: &Context) -> Result<std::result::Result<Rendered, Plan>> {
        let sources = Sources::open(cx, &self.spec, self.api.as_ref()).await?;
        match sources.render().await {
            Err(Error::Failed(cause)) if sources.lacks_values() => {
                let warning =
                    format!("The objects cannot be shown before all values are known. {cause}");
                Ok(Err(self.vague_plan(cx, warning)))
            }
            rendered => rendered.map(Ok),
        }
    }

    /// A plan that says only that anything may change.
    fn vague_plan(&self, cx: &Context, warning: String) -> Plan {
        let mut plan =
            self.asking(cx, |request| planning::unforeseen(request, cx.order().memo.is_none()));
        plan.warnings.push(warning);
        plan
    }

    async fn plan_blind(&self, cx: &Context) -> Result<Plan> {
        let warning = "The cluster or its token is not known yet, so nothing was compared with it.";
        let mut plan = self.vague_plan(cx, warning.to_owned());
        if cx.order().purpose.deletes() {
            plan.effect = Effect::Delete;
        } else if plan.effect == Effect::Create
            && !matches!(self.spec.source, Source::Policy { .. })
        {
            let objects = self.render(cx).await?.map(|it| it.objects).unwrap_or_default();
            plan.actions = self.asking(cx, |request| planning::creations(&objects, request));
        }
        Ok(plan)
    }

    async fn plan_sync(&self, cx: &Context) -> Result<(Plan, Course)> {
        let spec = &self.spec;
        let surveyor = Surveyor { cx, api: self.api()?, spec };
        let mut rendered = match self.render(cx).await? {
            Ok(rendered) => rendered,
            Err(plan) => return Ok((plan, Course::Nothing)),
        };
        let wanted = surveyor.wanted(&mut rendered).await?;
        cx.keep_source(wanted.iter().map(without_secrets).collect()).await?;
        let survey = surveyor.survey(surveyor.inventory(&spec.owner()).await?, wanted).await?;
        let decided = self.asking(cx, |request| planning::decide(&survey, request));
        let (mut plan, sync) = decided.map_err(Error::Failed)?;
        if !rendered.is_tentative {
            surveyor.rehearse(&sync).await?;
        }
        plan.warnings.extend(rendered.warnings);
        Ok((plan, Course::Sync(sync.into())))
    }

    async fn plan_deletion(&self, cx: &Context) -> Result<(Plan, Course)> {
        let (spec, api) = (&self.spec, self.api()?);
        let surveyor = Surveyor { cx, api, spec };
        let stored = surveyor.inventory(&spec.owner()).await?;
        // Mostly the sources are not needed, so a chart that is gone holds nothing up.
        let mut wanted = Vec::new();
        if stored.as_ref().is_none_or(|inventory| inventory.delete_hooks) {
            let mut rendered = Sources::open(cx, spec, Some(api)).await?.render().await?;
            wanted = surveyor.wanted(&mut rendered).await?;
        }
        let Some(inventory) = stored.or_else(|| removal::recover(&wanted, spec)) else {
            return Ok((Plan::default(), Course::Nothing));
        };
        let survey = surveyor.survey(Some(inventory), wanted).await?;
        let (plan, sync) = self.asking(cx, |request| removal::decide(&survey, request));
        Ok((plan, Course::Sync(sync.into())))
    }
}

/// A Secret keeps its name, labels and type.
fn without_secrets(Wanted { object, .. }: &Wanted) -> Json {
    let mut body = object.body.clone();
    if let Some(members) = body.as_object_mut().filter(|_| object.key.is_secret()) {
        members.remove("data");
        members
            .get_mut("metadata")
            .and_then(Json::as_object_mut)
            .map(|it| it.remove("annotations"));
    }
    body
}
