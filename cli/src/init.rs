//! `stackhook init`

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail};

#[derive(clap::Args)]
pub(crate) struct Options {}

pub(crate) fn run(_: &Path, _: &Options) -> Result<ExitCode> {
    bail!("`stackhook init` is not built yet")
}
