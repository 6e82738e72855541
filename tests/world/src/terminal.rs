//! A shell on an operator's machine, which has the SAM CLI and no Rust.

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde_json::json;
use tokio::process::Command;

use crate::ministack::{KEY, REGION, require_loopback};
use crate::tools::Tool;

/// Runs `script` in `home` until a command fails. AWS is at `endpoint`.
pub fn shell(script: &str, endpoint: &str, home: &Path) -> Result<Command> {
    require_loopback(endpoint)?;
    // Otherwise it asks the internet for a newer version of itself.
    let checked = json!({ "lastVersionCheck": jiff::Timestamp::now().as_second() });
    fs::write(home.join("metadata.json"), checked.to_string())?;

    let path = std::env::var_os("PATH").unwrap_or_default();
    let others = std::env::split_paths(&path).filter(|folder| !folder.join("cargo").exists());
    let sam = Tool::Sam.program("sam")?.with_file_name("");
    let mut shell = Command::new("sh");
    shell
        .args(["-euc", script])
        .current_dir(home)
        .env_clear()
        .env("PATH", std::env::join_paths([sam].into_iter().chain(others))?)
        .envs([("HOME", home), ("__SAM_CLI_APP_DIR", home)])
        .envs([("AWS_ENDPOINT_URL", endpoint), ("AWS_EC2_METADATA_DISABLED", "true")])
        .envs([("AWS_ACCESS_KEY_ID", KEY), ("AWS_SECRET_ACCESS_KEY", KEY)])
        .envs([("AWS_REGION", REGION), ("AWS_DEFAULT_REGION", REGION)])
        .envs([("SAM_CLI_TELEMETRY", "0"), ("SAM_CLI_POLL_DELAY", "0.5")])
        .envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_TERMINAL_PROMPT", "0")])
        .kill_on_drop(true);
    Ok(shell)
}
