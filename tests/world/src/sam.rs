//! The real SAM CLI, kept to the local world.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use serde_json::json;

use crate::harness::without_test_variables;
use crate::ministack::{KEY, REGION, require_loopback};
use crate::tools::{Tool, checkout};

/// The SAM CLI, set to reach `endpoint` and nothing else. It keeps its own files in `folder`.
pub fn sam(endpoint: &str, folder: &Path) -> Result<Command> {
    require_loopback(endpoint)?;
    // Otherwise it asks the internet for a newer version of itself.
    let checked = json!({ "lastVersionCheck": jiff::Timestamp::now().as_second() });
    fs::write(folder.join("metadata.json"), checked.to_string())?;
    let mut sam = Command::new(Tool::Sam.program("sam")?);
    // It keeps the rest of the environment, which cargo needs.
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().starts_with("AWS_") {
            sam.env_remove(name);
        }
    }
    without_test_variables(&mut sam)
        .current_dir(checkout())
        .envs([("AWS_ENDPOINT_URL", endpoint), ("AWS_EC2_METADATA_DISABLED", "true")])
        .envs([("AWS_ACCESS_KEY_ID", KEY), ("AWS_SECRET_ACCESS_KEY", KEY)])
        .envs([("AWS_DEFAULT_REGION", REGION), ("NO_PROXY", "127.0.0.1")])
        .envs(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"].map(|name| (name, "/dev/null")))
        .envs([("SAM_CLI_TELEMETRY", "0"), ("SAM_CLI_POLL_DELAY", "0.5")])
        .env("__SAM_CLI_APP_DIR", folder);
    Ok(sam)
}
