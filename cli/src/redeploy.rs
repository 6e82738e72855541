//! `stackhook redeploy`

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Error, Result};
use stackhook_domain::command::Selection;
use stackhook_driver::operator;

use crate::errand;
use crate::installation::{Choice, Installation, block_on};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Names, NAME@TARGET or globs
    #[arg(value_name = "STACK", required = true)]
    stacks: Vec<String>,
    #[command(flatten)]
    errand: errand::Options,
    #[command(flatten)]
    choice: Choice,
}

pub(crate) fn run(dir: &Path, options: &Options) -> Result<ExitCode> {
    block_on(async {
        let installation = Installation::find(dir, &options.choice).await?;
        installation.branches().await?;
        let (Installation { platform, repo, .. }, by) =
            (&installation, installation.caller().await?);
        let (stacks, reason) =
            (Selection(options.stacks.clone()), options.errand.reason.as_deref());
        let ticket = operator::redeploy(platform, repo, &stacks, &by, reason).await?;
        options.errand.follow("the redeploy", &installation, &ticket.map_err(Error::msg)?).await
    })
}
