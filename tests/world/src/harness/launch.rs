//! Builds the binaries, and runs a supervisor for as long as this process wants it.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, ensure};

use crate::description::Description;
use crate::supervisor::WorldOptions;
use crate::tools::checkout;

/// A supervisor in a process of its own, which ends when its input closes.
pub(super) struct Launched(Child);

impl Launched {
    pub(super) fn start(options: &WorldOptions) -> Result<(Self, Description)> {
        let child = Command::new(build_binaries()?.join("stackhook-world"))
            .args(["serve", &serde_json::to_string(options)?])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            // So that an interrupt reaches only the owner, and the world ends in good order.
            .process_group(0)
            .spawn();
        let mut launched = Self(child.context("could not start stackhook-world")?);
        let line = first_line(&mut launched.0)?;
        let description = serde_json::from_str(&line)
            .map_err(|_| anyhow!("the world did not start: the cause is printed above"))?;
        Ok((launched, description))
    }
}

impl Drop for Launched {
    fn drop(&mut self) {
        // `wait` closes its input first.
        let _ = self.0.wait();
    }
}

/// The line that a supervisor prints when it is ready, or nothing if it has failed.
pub fn first_line(supervisor: &mut Child) -> Result<String> {
    let mut line = String::new();
    BufReader::new(supervisor.stdout.take().context("no output")?).read_line(&mut line)?;
    Ok(line)
}

/// The folder of the workspace's binaries. A test builds them first, so that none is stale.
pub fn build_binaries() -> Result<PathBuf> {
    static BUILT: OnceLock<Result<(), String>> = OnceLock::new();
    let program = std::env::current_exe()?;
    let folder = program.parent().context("this program is in no folder")?;
    let Some(binaries) = folder.parent().filter(|_| folder.ends_with("deps")) else {
        return Ok(folder.into());
    };
    let built = BUILT.get_or_init(|| build(binaries).map_err(|error| format!("{error:#}")));
    built.clone().map(|()| binaries.into()).map_err(anyhow::Error::msg)
}

fn build(binaries: &Path) -> Result<()> {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(checkout()).args(["build", "--quiet", "--workspace", "--bins"]);
    cargo.args(binaries.ends_with("release").then_some("--release"));
    cargo.args(binaries.parent().iter().flat_map(|target| [Path::new("--target-dir"), target]));
    let output = without_test_variables(&mut cargo).output()?;
    ensure!(output.status.success(), "cargo failed:\n{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

/// Removes what cargo sets for a test. Build scripts watch those, and would run again.
pub fn without_test_variables(command: &mut Command) -> &mut Command {
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
    command
}
