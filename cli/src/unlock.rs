//! `stackhook unlock`

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use stackhook_domain::command::Selection;
use stackhook_driver::operator::{self, Unlock};

use crate::installation::{Choice, Installation, block_on};
use crate::output::{self, printable};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// A name, name@target or a glob; for one that no branch has, ACCOUNT/REGION/ENGINE/NAME
    #[arg(value_name = "STACK", required = true)]
    stacks: Vec<String>,
    /// Why, for the history
    #[arg(long, value_parser = crate::reason::parse)]
    reason: String,
    /// Also take the lock from an apply. What that has started goes on unwatched
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    choice: Choice,
}

pub(crate) fn run(dir: &Path, options: &Options) -> Result<ExitCode> {
    let freed = block_on(async {
        let installation = Installation::find(dir, &options.choice).await?;
        let wish = Unlock {
            stacks: Selection(options.stacks.clone()),
            force: options.force,
            installation: installation.voice.name.clone(),
            by: installation.caller().await?,
            reason: options.reason.clone(),
        };
        if options.force {
            output::note("a worker that is in a step is waited for, at most 150 seconds");
        }
        let freed = operator::unlock(&installation.platform, &installation.repo, &wish).await?;
        freed.map_err(|refusal| anyhow!(refusal))
    })?;
    if freed.is_empty() {
        output::print("Nothing is held or locked.\n")?;
    }
    for (instance, what) in freed {
        output::print(&(printable(&format!("{}: {what}.", instance.label())) + "\n"))?;
    }
    Ok(ExitCode::SUCCESS)
}
