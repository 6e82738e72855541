//! `stackhook schema`

use std::process::ExitCode;

use anyhow::Result;
use stackhook_domain::schema::schema;

use crate::output;

pub(crate) fn run() -> Result<ExitCode> {
    output::print(&text()?)?;
    Ok(ExitCode::SUCCESS)
}

/// The schema, as a file has it.
pub(crate) fn text() -> Result<String> {
    Ok(serde_json::to_string_pretty(&schema(&stackhook_engines::models()))? + "\n")
}
