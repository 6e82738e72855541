//! The `stackhook` command, run against a world.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio::process::Command;

use super::{Repo, World};
use crate::ministack::{KEY, REGION};

/// How a run of the command ended.
#[derive(Clone, Debug)]
pub struct CliOutput {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl CliOutput {
    /// What it printed, unless it failed.
    pub fn succeeded(self) -> Result<String> {
        ensure!(self.code == Some(0), "stackhook failed: {self:#?}");
        Ok(self.stdout)
    }

    /// What it printed with `--json`, whatever its exit code.
    pub fn json(&self) -> Result<Value> {
        serde_json::from_str(&self.stdout).with_context(|| format!("no JSON in {self:#?}"))
    }
}

impl World {
    /// The command, with nothing in its environment but `PATH` and this world's AWS values.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.description.cli);
        command
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .env("HOME", &self.description.logs)
            .env("AWS_ENDPOINT_URL", &self.description.aws_endpoint)
            .envs([("AWS_REGION", REGION), ("AWS_EC2_METADATA_DISABLED", "true")])
            .envs([("AWS_ACCESS_KEY_ID", KEY), ("AWS_SECRET_ACCESS_KEY", KEY)])
            .stdin(Stdio::null())
            .kill_on_drop(true);
        command
    }
}

impl Repo {
    /// Runs the command in the clone.
    pub async fn cli(&self, arguments: &[&str]) -> Result<CliOutput> {
        let mut command = self.world.command();
        let run = command.arg("-C").arg(self.work_tree()).args(arguments).output();
        let Ok(output) = tokio::time::timeout(self.world.patience, run).await else {
            anyhow::bail!("stackhook {arguments:?} did not end\n{}", self.evidence().await);
        };
        let output = output?;
        Ok(CliOutput {
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        })
    }
}
