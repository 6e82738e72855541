//! `stackhook freeze` and `stackhook thaw`

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Error, Result};
use stackhook_domain::command::Selection;
use stackhook_domain::report::text::count;
use stackhook_driver::operator;

use crate::installation::{Choice, Installation, block_on};
use crate::output;

#[derive(clap::Args)]
pub(crate) struct FreezeOptions {
    /// Names, NAME@TARGET or globs [default: every stack of the repository]
    #[arg(value_name = "STACK")]
    stacks: Vec<String>,
    /// Why; it is shown to those who wait, and goes on record
    #[arg(long, value_parser = crate::reason::parse)]
    reason: String,
    #[command(flatten)]
    choice: Choice,
}

#[derive(clap::Args)]
pub(crate) struct ThawOptions {
    /// Freezes, named as they were given [default: all]
    #[arg(value_name = "STACK")]
    stacks: Vec<String>,
    #[command(flatten)]
    choice: Choice,
}

pub(crate) fn freeze(dir: &Path, options: &FreezeOptions) -> Result<ExitCode> {
    let stacks = Selection(options.stacks.clone());
    let branches = block_on(async {
        let installation = Installation::find(dir, &options.choice).await?;
        installation.branches().await?;
        let (Installation { platform, repo, .. }, by) =
            (&installation, installation.caller().await?);
        operator::freeze(platform, repo, &stacks, &by, &options.reason)
            .await?
            .map_err(Error::msg)?;
        installation.branches().await
    })?;
    let instances = branches.iter().flat_map(|branch| &branch.instances);
    let frozen: Vec<_> = instances.filter(|it| stacks.includes(&it.instance)).collect();
    for running in frozen.iter().filter(|it| it.locked) {
        output::note(&format!(
            "{} is being applied; if its deployment has begun, it runs to its end",
            running.instance.label()
        ));
    }
    let frozen = count(frozen.len(), "instance");
    output::print(&format!("Froze {frozen}. `stackhook thaw` lets what waits go ahead.\n"))?;
    Ok(ExitCode::SUCCESS)
}

pub(crate) fn thaw(dir: &Path, options: &ThawOptions) -> Result<ExitCode> {
    let stacks = Selection(options.stacks.clone());
    let (before, left) = block_on(async {
        let installation = Installation::find(dir, &options.choice).await?;
        let (Installation { platform, repo, .. }, by) =
            (&installation, installation.caller().await?);
        let before = operator::freezes(platform, repo).await?;
        Ok((before, operator::thaw(platform, repo, &stacks, &by).await?.map_err(Error::msg)?))
    })?;
    for freeze in &left.0 {
        let stacks = freeze.stacks.as_deref().unwrap_or("every stack");
        output::note(&format!("the freeze on {stacks} stays: {}", freeze.reason));
    }
    output::print(&match before.0.iter().filter(|freeze| !left.0.contains(freeze)).count() {
        0 => "Nothing was frozen.\n".to_owned(),
        lifted => format!("Lifted {}. What waited goes ahead.\n", count(lifted, "freeze")),
    })?;
    Ok(ExitCode::SUCCESS)
}
