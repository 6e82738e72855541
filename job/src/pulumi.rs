//! Runs Pulumi.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use serde_json::Value;
use stackhook_domain::drift::Drift;
use stackhook_domain::plan::{Effect, Outputs, Plan};
use stackhook_domain::reference::Supplied;
use stackhook_order::{Applied, Mode};
use stackhook_pulumi::{Config, Lock, Preview, Settings, checkpoint, deletion, errors, outputs};
use stackhook_stateful::uncertain;

use crate::command::{Command, Output};
use crate::context::Context;
use crate::program::{Program, Release};
use crate::state::{self, Holders, Mirror, text};
use crate::tool::{Doing, Error, Result, Tool};

const PROGRAM: Program<'_> =
    Program { name: "pulumi", version_args: &["version"], fallback: None, release };

/// One stack.
pub(crate) struct Pulumi {
    path: PathBuf,
    variables: BTreeMap<&'static str, String>,
    settings: Settings,
    config: Config,
    /// The stack, as the backend in use calls it.
    stack: String,
}

pub(crate) enum Backend {
    /// The entry names none, so the state is in stackhook's bucket.
    Managed(Mirror),
    /// The user's.
    Own,
    /// An empty one, in place of a stack that does not exist and need not.
    Scratch,
}

impl Tool for Pulumi {
    /// `None` for a plan from the sources alone.
    type Saved = Option<Backend>;

    async fn open(cx: &Context) -> Result<Self> {
        let settings: Settings = cx.settings()?;
        state::copy_links(cx, &settings.sources)?;
        // Update plans are experimental.
        let mut variables = BTreeMap::from([("PULUMI_EXPERIMENTAL", "true".to_owned())]);
        let passphrase = ["PULUMI_CONFIG_PASSPHRASE", "PULUMI_CONFIG_PASSPHRASE_FILE"];
        if passphrase.iter().all(|name| cx.variable(name).is_none()) {
            variables.insert("PULUMI_CONFIG_PASSPHRASE", String::new());
        }
        Ok(Self {
            path: cx.program(PROGRAM).await?,
            variables,
            config: settings.config(&|text| cx.resolve(text)),
            stack: settings.stack.clone(),
            settings,
        })
    }

    async fn plan(&mut self, cx: &Context) -> Result<(Plan, Self::Saved)> {
        let order = cx.order();
        if state::lacks_inputs(cx) {
            return Ok((self.forecast(cx), None));
        }
        let backend = self.connect(cx).await?;
        let mut plan = if order.purpose.deletes() {
            let export = self.on_stack(cx, &["stack", "export"]).quiet().capture().await?;
            deletion(&success("stack export", export)?.stdout).map_err(Error::Failed)?
        } else {
            let (preview, printed) = self.preview(cx, order.mode != Mode::Change).await?;
            cx.keep_source(serde_json::from_slice(&printed).doing("read the preview")?).await?;
            preview.plan(&self.config.uncertain)
        };
        for action in &plan.actions {
            cx.log(&format!("{:?} {} ({})", action.verb, action.name, action.resource_type));
        }
        if !state::rescued(cx).await?.is_empty() {
            plan.warnings.push(state::STALE.to_owned());
        }
        Ok((plan, Some(backend)))
    }

    async fn apply(&mut self, cx: &Context, saved: Self::Saved) -> Result<Applied> {
        let backend =
            saved.ok_or_else(|| Error::failed("An input has no value, so nothing was applied."))?;
        let deletes = cx.order().purpose.deletes();
        if deletes {
            // Providers may be configured there, and dynamic ones need the program's packages.
            self.prepare(cx).await?;
        }
        let output = match backend {
            Backend::Managed(mut mirror) => mirror.during(cx, self.update(cx)).await?,
            Backend::Own => self.update_locked(cx).await?,
            Backend::Scratch => return Ok(Applied::default()),
        };
        success(if deletes { "destroy" } else { "up" }, output)?;
        let outputs = self.outputs(cx).await?;
        Ok(Applied { memo: outputs.keys().cloned().collect(), outputs, ..Applied::default() })
    }

    async fn check_drift(&mut self, cx: &Context) -> Result<Drift> {
        self.connect(cx).await?;
        Ok(self.preview(cx, true).await?.0.drift())
    }

    async fn read_outputs(&mut self, cx: &Context) -> Result<Outputs> {
        if state::lacks_inputs(cx) {
            return Ok(Outputs::new());
        }
        self.connect(cx).await?;
        self.outputs(cx).await
    }
}

impl Pulumi {
    /// What was applied stands, so they are read even if the job is being interrupted by now.
    async fn outputs(&self, cx: &Context) -> Result<Outputs> {
        let read = self.on_stack(cx, &["stack", "output", "--json"]).quiet().regardless();
        outputs(&success("stack output", read.capture().await?)?.stdout).map_err(Error::Failed)
    }

    fn command<'a>(&self, cx: &'a Context, arguments: &[&str]) -> Command<'a> {
        cx.command(&self.path).envs(&self.variables).args(arguments).arg("--non-interactive")
    }

    fn on_stack<'a>(&self, cx: &'a Context, arguments: &[&str]) -> Command<'a> {
        self.command(cx, arguments).arg(format!("--stack={}", self.stack))
    }

    /// A program tells nothing until it runs. The memo has the names of the last apply's outputs.
    fn forecast(&self, cx: &Context) -> Plan {
        let order = cx.order();
        let effect = match &order.memo {
            _ if order.purpose.deletes() => Effect::Delete,
            Some(_) => Effect::Update,
            None => Effect::Create,
        };
        let names =
            order.memo.iter().filter_map(Value::as_array).flatten().filter_map(Value::as_str);
        let names: Vec<String> = names.map(str::to_owned).collect();
        let mut plan = Plan { effect, ..Plan::default() };
        uncertain(&mut plan, "config", &self.config.uncertain, &names);
        plan
    }

    /// Points later commands at a backend that has the stack.
    async fn connect(&mut self, cx: &Context) -> Result<Backend> {
        // A review environment's stack starts from the settings of the one that it copies.
        let original = cx.folder().join(&self.settings.config_file);
        let ending = original.extension().unwrap_or_default().to_string_lossy();
        let own = original.with_file_name(format!("Pulumi.{}.{ending}", self.stack));
        if original.exists() && !own.exists() {
            fs::copy(&original, own).doing("copy the stack's settings")?;
        }

        let url = self.settings.backend.as_ref().map(|url| cx.resolve(url));
        let Some(Supplied::Known(url) | Supplied::MayChange(url)) = url else {
            let mirror = Mirror::open(cx, self.local_file(cx), checkpoint::to_export).await?;
            self.use_local(cx, mirror.stored())?;
            return Ok(Backend::Managed(mirror));
        };
        self.variables.insert("PULUMI_BACKEND_URL", url);
        if let Some(organization) = &self.settings.organization {
            self.stack = format!("{organization}/{}/{}", self.settings.project, self.stack);
        }
        let purpose = cx.order().purpose;
        let create = (purpose.writes() && !purpose.deletes()).then_some("--create");
        let selected = self.on_stack(cx, &["stack", "select"]).args(create).run().await?;
        if create.is_none()
            && selected.code != 0
            && text(&selected.stderr).contains("no stack named")
        {
            self.use_local(cx, None)?;
            return Ok(Backend::Scratch);
        }
        success("stack select", selected).map(|_| Backend::Own)
    }

    fn local_file(&self, cx: &Context) -> PathBuf {
        let Settings { project, stack, .. } = &self.settings;
        cx.scratch().join(format!("backend/.pulumi/stacks/{project}/{stack}.json"))
    }

    fn use_local(&mut self, cx: &Context, export: Option<&[u8]>) -> Result<()> {
        let (folder, Settings { project, stack, .. }) =
            (cx.scratch().join("backend"), &self.settings);
        let content = checkpoint::from_export(project, stack, export)
            .map_err(|why| Error::Failed(format!("The stored state cannot be read: {why}.")))?;
        state::write(&self.local_file(cx), content)?;
        state::write(&folder.join(".pulumi/meta.yaml"), checkpoint::META)?;
        self.stack = stack.clone();
        self.variables.insert("PULUMI_BACKEND_URL", format!("file://{}", folder.display()));
        // Compressed, the state would go to another file than the one that is followed.
        let compression = ["PULUMI_DIY_BACKEND_GZIP", "PULUMI_SELF_MANAGED_STATE_GZIP"];
        self.variables.extend(compression.map(|name| (name, "false".to_owned())));
        Ok(())
    }

    async fn prepare(&self, cx: &Context) -> Result<()> {
        if self.settings.install {
            success("install", self.command(cx, &["install"]).run().await?)?;
        }
        if !self.config.arguments.is_empty() {
            let set = self.on_stack(cx, &["config", "set-all"]).args(&self.config.arguments);
            success("config set-all", set.quiet().run().await?)?;
        }
        Ok(())
    }

    /// The preview, and what it was read from.
    async fn preview(&self, cx: &Context, refresh: bool) -> Result<(Preview, Vec<u8>)> {
        self.prepare(cx).await?;
        let command =
            self.on_stack(cx, &["preview", "--json"]).args(refresh.then_some("--refresh"));
        let output = command.arg("--save-plan").arg(update_plan(cx)).capture().await?;
        let preview = Preview::read(&output.stdout, &fs::read(update_plan(cx)).unwrap_or_default());
        let said = preview.as_ref().map(Preview::said).unwrap_or_default();
        cx.log(&said);
        if output.code != 0 {
            let said = errors("", &format!("{}\n{}", text(said.as_bytes()), text(&output.stderr)));
            return Err(failure("preview", &said));
        }
        Ok((preview.map_err(Error::Failed)?, output.stdout))
    }

    /// `up` runs the program again. The update plan keeps it from doing more than was shown.
    async fn update(&self, cx: &Context) -> Result<Output> {
        let order = cx.order();
        let verb = if order.purpose.deletes() { "destroy" } else { "up" };
        let mut command = self.on_stack(cx, &[verb, "--yes", "--skip-preview", "--color=always"]);
        if !order.purpose.deletes() {
            command = command.args((order.mode != Mode::Change).then_some("--refresh"));
            if self.settings.update_plan {
                command = command.arg("--plan").arg(update_plan(cx));
            }
        }
        command.run().await
    }

    /// Like [`Self::update`], after clearing the locks that vanished jobs left.
    async fn update_locked(&self, cx: &Context) -> Result<Output> {
        let holders = Holders::join(cx).await?;
        let mut output = self.update(cx).await?;
        let locks = if output.code == 0 { Vec::new() } else { Lock::all(&text(&output.stderr)) };
        if !locks.is_empty() && locks.iter().all(|lock| holders.left(&lock.host, lock.created)) {
            cx.log("That lock was left by a job that is over.");
            success("cancel", self.on_stack(cx, &["cancel", "--yes"]).run().await?)?;
            output = self.update(cx).await?;
        }
        if output.code == 0 {
            holders.clear(cx).await;
        }
        Ok(output)
    }
}

fn update_plan(cx: &Context) -> PathBuf {
    cx.scratch().join("update-plan.json")
}

fn success(verb: &str, output: Output) -> Result<Output> {
    match output.code {
        0 => Ok(output),
        _ => Err(failure(verb, &errors(&text(&output.stdout), &text(&output.stderr)))),
    }
}

fn failure(verb: &str, said: &str) -> Error {
    Error::Failed(format!("`pulumi {verb}` failed:\n{said}"))
}

fn release(version: &str, architecture: &str) -> Release {
    let folder = format!("https://github.com/pulumi/pulumi/releases/download/v{version}");
    let architecture = if architecture == "amd64" { "x64" } else { architecture };
    Release {
        archive: format!("{folder}/pulumi-v{version}-linux-{architecture}.tar.gz"),
        checksums: format!("{folder}/pulumi-{version}-checksums.txt"),
        path: "pulumi/pulumi".to_owned(),
    }
}
