//! `stackhook schema`

use std::process::ExitCode;

use anyhow::{Result, bail};

pub(crate) fn run() -> Result<ExitCode> {
    bail!("`stackhook schema` is not built yet")
}

pub(crate) fn text() -> Result<String> {
    Ok("{}\n".to_owned())
}
