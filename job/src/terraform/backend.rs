//! Where a root module's state is, and applying a plan so that no state is lost.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use serde_json::Value;
use stackhook_domain::plan::Effect;
use stackhook_domain::reference::Supplied;
use stackhook_stateful::state::{CURRENT, Summary};
use stackhook_terraform::{DEFAULT_WORKSPACE, KEY, Lock, Settings, errors};

use super::cli::Cli;
use crate::command::Output;
use crate::context::Context;
use crate::state::{self, Holders, Mirror, text};
use crate::tool::{Error, Result};

/// Where the tool puts a state that its backend did not take.
const ERRORED: &str = "errored.tfstate";
const PATIENT: &str = "-lock-timeout=5m";

pub(super) enum Backend {
    /// The code names none, so the state is in stackhook's bucket.
    Managed(Mirror),
    /// The user's.
    Own,
    /// An empty one, in place of a workspace that does not exist and need not.
    Scratch,
}

impl Backend {
    /// Runs `init`, and selects the workspace.
    pub(super) async fn init(cx: &Context, cli: &mut Cli, settings: &Settings) -> Result<Self> {
        let config =
            settings.backend_config.iter().filter_map(|(key, value)| match cx.resolve(value) {
                Supplied::Known(value) | Supplied::MayChange(value) => {
                    Some(format!("-backend-config={key}={value}"))
                }
                Supplied::Unknown => None,
            });
        let init = cli.command(cx).args(["init", "-input=false", "-lock=false"]).args(config);
        cli.success(cx, "init", init.run().await?)?;
        let workspace = settings.workspace.as_str();
        // Asked of the tool, because `setup` may have written a backend.
        match configured(cx).as_deref() {
            None => {
                let file = local_file(cx, cli, workspace)?;
                let mirror = Mirror::open(cx, file.clone(), |state| Some(state.to_vec())).await?;
                state::write(&file, mirror.stored().unwrap_or_default())?;
                Ok(Self::Managed(mirror))
            }
            Some("local") => Err(Error::failed(
                "The backend is `local`, whose state would be lost when the job ends. Take it out.",
            )),
            Some(_) if select(cx, cli, workspace).await? => {
                if cx.order().purpose.writes() {
                    restore(cx, cli).await?;
                }
                Ok(Self::Own)
            }
            Some(_) => {
                let local = "terraform {\n  backend \"local\" {}\n}\n";
                state::write(&cx.folder().join("zz_stackhook_override.tf"), local)?;
                cli.run(cx, &["init", "-input=false", "-reconfigure"]).await?;
                local_file(cx, cli, workspace)?;
                Ok(Self::Scratch)
            }
        }
    }

    /// What the reader of a plan with `effect` should know of the state.
    pub(super) async fn warnings(&self, cx: &Context, effect: Effect) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        if !state::rescued(cx).await?.is_empty() {
            warnings.push(state::STALE.to_owned());
        }
        if effect == Effect::Create && !matches!(self, Self::Managed(_)) {
            let managed = cx.read_state(CURRENT).await?.unwrap_or_default();
            if Summary::read(KEY, &managed).is_ok_and(|managed| managed.resources > 0) {
                warnings.push(
                    "The backend has no state, but stackhook's bucket has one for this instance. \
                     Move it first, with `stackhook state pull`, or all is created again."
                        .to_owned(),
                );
            }
        }
        Ok(warnings)
    }

    /// Carries out the plan in `file`.
    pub(super) async fn apply(&mut self, cx: &Context, cli: &Cli, file: &Path) -> Result<()> {
        let output = match self {
            Self::Managed(mirror) => mirror.during(cx, apply(cx, cli, file, PATIENT)).await?,
            Self::Own => apply_locked(cx, cli, file).await?,
            Self::Scratch => return Ok(()),
        };
        cli.success(cx, "apply", output).map(drop)
    }
}

/// The kind of backend that `init` configured.
fn configured(cx: &Context) -> Option<String> {
    let data = cx.folder().join(cx.variable("TF_DATA_DIR").unwrap_or(".terraform"));
    let record: Value =
        serde_json::from_slice(&fs::read(data.join("terraform.tfstate")).ok()?).ok()?;
    Some(record.pointer("/backend/type")?.as_str()?.to_owned())
}

/// Makes `workspace` exist in the local backend, selects it, and gives its state's path.
fn local_file(cx: &Context, cli: &mut Cli, workspace: &str) -> Result<PathBuf> {
    cli.set("TF_WORKSPACE", workspace);
    let file = match workspace {
        DEFAULT_WORKSPACE => cx.folder().join("terraform.tfstate"),
        _ => cx.folder().join("terraform.tfstate.d").join(workspace).join("terraform.tfstate"),
    };
    state::write(&file, "").map(|()| file)
}

/// Selects `workspace` in the user's backend. Only an apply makes it. False if there is none.
async fn select(cx: &Context, cli: &Cli, workspace: &str) -> Result<bool> {
    if workspace == DEFAULT_WORKSPACE {
        return Ok(true);
    }
    let listed = text(&cli.run(cx, &["workspace", "list"]).await?.stdout);
    let purpose = cx.order().purpose;
    let verb = if listed.lines().any(|line| line.trim_start_matches('*').trim() == workspace) {
        "select"
    } else if purpose.writes() && !purpose.deletes() {
        "new"
    } else {
        return Ok(false);
    };
    cli.run(cx, &["workspace", verb, workspace]).await.map(|_| true)
}

/// Pushes what earlier jobs rescued. The tool refuses another lineage, and an older serial.
async fn restore(cx: &Context, cli: &Cli) -> Result<()> {
    for name in state::rescued(cx).await? {
        let file = cx.scratch().join("rescued.tfstate");
        state::write(&file, cx.read_state(&name).await?.unwrap_or_default())?;
        let push = async |patience: &str| {
            cli.command(cx).args(["state", "push", patience]).arg(&file).run().await
        };
        // The outage that kept the state from being saved may have kept its lock too.
        let holders = Holders::join(cx).await?;
        let output = past_left_lock(cx, cli, &holders, push).await?;
        if output.code != 0 {
            return Err(state::unrestored(cx, &errors(&text(&output.stderr))));
        }
        cx.delete_state(&name).await?;
    }
    Ok(())
}

/// What follows `Outputs:` can hold a new secret whose mark was lost.
async fn apply(cx: &Context, cli: &Cli, file: &Path, patience: &str) -> Result<Output> {
    let command = cli.command(cx).args(["apply", "-input=false", patience]).arg(file);
    command.log_until("Outputs:").run().await
}

async fn apply_locked(cx: &Context, cli: &Cli, file: &Path) -> Result<Output> {
    let errored = cx.folder().join(ERRORED);
    _ = fs::remove_file(&errored);
    let holders = Holders::join(cx).await?;
    let attempt = async |patience: &str| apply(cx, cli, file, patience).await;
    let result = past_left_lock(cx, cli, &holders, attempt).await;
    let said = result.as_ref().map(|output| errors(&text(&output.stderr))).unwrap_or_default();
    if errored.exists() || said.contains("Error releasing the state lock") {
        // The next job is then told that the lock may be left.
        cx.killed.store(true, Ordering::Relaxed);
    } else if result.as_ref().is_ok_and(|output| output.code == 0) {
        holders.clear(cx).await;
    }
    if errored.exists() {
        return Err(state::rescue(cx, &errored, &said).await);
    }
    result
}

/// Runs a command that takes the lock, after clearing one that a vanished job left.
async fn past_left_lock(
    cx: &Context,
    cli: &Cli,
    holders: &Holders,
    command: impl AsyncFn(&str) -> Result<Output>,
) -> Result<Output> {
    if holders.may_have_left_one() {
        let output = command("-lock-timeout=0s").await?;
        let said = errors(&text(&output.stderr));
        if output.code == 0 || !Lock::stopped(&said) {
            return Ok(output);
        }
        if let Some(lock) = Lock::read(&said).filter(|lock| holders.left(&lock.host, lock.created))
        {
            cx.log("That lock was left by a job that is over.");
            cli.run(cx, &["force-unlock", "-force", &lock.id]).await?;
        }
    }
    command(PATIENT).await
}
