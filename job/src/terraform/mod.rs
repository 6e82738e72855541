//! Runs Terraform or OpenTofu.

mod backend;
mod cli;
mod providers;

use std::path::PathBuf;

use serde_json::Value;
use stackhook_domain::drift::Drift;
use stackhook_domain::plan::{Outputs, Plan};
use stackhook_order::Applied;
use stackhook_terraform::{Document, Settings, Variables, forecast};

use self::backend::Backend;
use self::cli::Cli;
use self::providers::Providers;
use crate::context::Context;
use crate::state;
use crate::tool::{Error, Result, Tool};

/// One root module.
pub(crate) struct Terraform {
    cli: Cli,
    settings: Settings,
    variables: Variables,
}

/// A plan file, and the initialised folder that it belongs to.
pub(crate) struct Planned {
    file: PathBuf,
    backend: Backend,
    providers: Providers,
}

impl Tool for Terraform {
    /// `None` for a plan from the sources alone.
    type Saved = Option<Planned>;

    async fn open(cx: &Context) -> Result<Self> {
        let settings: Settings = cx.settings()?;
        state::copy_links(cx, &settings.sources)?;
        let variables = settings.variables(&|text| cx.resolve(text));
        Ok(Self { cli: Cli::find(cx, settings.tool).await?, settings, variables })
    }

    async fn plan(&mut self, cx: &Context) -> Result<(Plan, Self::Saved)> {
        let (order, uncertain) = (cx.order(), self.variables.uncertain.clone());
        let deletes = order.purpose.deletes();
        if state::lacks_inputs(cx) {
            Providers::restore(cx, &mut self.cli).await?;
            self.cli.run(cx, &["init", "-input=false", "-backend=false"]).await?;
            self.cli.run(cx, &["validate"]).await?;
            return Ok((forecast(&self.settings, &uncertain, order.memo.is_some(), deletes), None));
        }
        let (document, planned) = self.make_plan(cx).await?;
        let mut plan = document.plan(deletes);
        document.mark_uncertain(&mut plan, &uncertain, &self.settings);
        plan.warnings.extend(planned.backend.warnings(cx, plan.effect).await?);
        plan.warnings.extend(planned.providers.warning(cx));
        cx.keep_source(document.into_masked()).await?;
        Ok((plan, Some(planned)))
    }

    async fn apply(&mut self, cx: &Context, saved: Self::Saved) -> Result<Applied> {
        let Planned { file, mut backend, providers } =
            saved.ok_or_else(|| Error::failed("An input has no value, so nothing was applied."))?;
        backend.apply(cx, &self.cli, &file).await?;
        // What was applied stands, even if the job is being interrupted by now.
        let state = self.cli.show(cx, None).await?;
        providers.save(cx).await;
        Ok(Applied { outputs: state.outputs(), memo: Value::Bool(true), ..Applied::default() })
    }

    async fn check_drift(&mut self, cx: &Context) -> Result<Drift> {
        Ok(self.make_plan(cx).await?.0.drift())
    }

    async fn read_outputs(&mut self, cx: &Context) -> Result<Outputs> {
        if state::lacks_inputs(cx) {
            return Ok(Outputs::new());
        }
        Providers::restore(cx, &mut self.cli).await?;
        Backend::init(cx, &mut self.cli, &self.settings).await?;
        Ok(self.cli.show(cx, None).await?.outputs())
    }
}

impl Terraform {
    async fn make_plan(&mut self, cx: &Context) -> Result<(Document, Planned)> {
        let providers = Providers::restore(cx, &mut self.cli).await?;
        let backend = Backend::init(cx, &mut self.cli, &self.settings).await?;

        let (file, vars) = (cx.scratch().join("plan"), cx.scratch().join("vars.tfvars.json"));
        state::write(&vars, Value::Object(self.variables.values.clone()).to_string())?;
        let var_files = self.settings.var_files.iter().map(|path| cx.root().join(path));
        let var_files = var_files.chain([vars]).map(|path| format!("-var-file={}", path.display()));
        // The apply takes the lock, and refuses a plan that has gone stale.
        let command = (self.cli.command(cx).args(["plan", "-input=false", "-lock=false"]))
            .args(cx.order().purpose.deletes().then_some("-destroy"))
            .args(var_files)
            .arg(format!("-out={}", file.display()));

        // The plan's text can show a secret whose mark was lost, so it waits until they are known.
        let printed = self.cli.success(cx, "plan", command.capture().await?)?.stdout;
        let document = self.cli.show(cx, Some(&file)).await?;
        cx.log(&String::from_utf8_lossy(&printed));
        Ok((document, Planned { file, backend, providers }))
    }
}
