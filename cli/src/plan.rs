//! `stackhook plan`

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use stackhook_domain::report::Stage;

use crate::deployment::{self, Session};

/// As Terraform has it.
const HAS_CHANGES: u8 = 2;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Options {
    #[command(flatten)]
    common: deployment::Options,
    /// Exit with 0 for no changes, 1 for an error and 2 for changes
    #[arg(long)]
    detailed_exitcode: bool,
}

pub(crate) fn run(dir: &Path, options: &Options) -> Result<ExitCode> {
    deployment::run(dir, &options.common, async |mut session: Session<'_>| {
        let rows = session.plan().await?.rows;
        session.finish(&rows, &[], "Plan")?;
        deployment::all_went_well(&rows, "the plan is not complete")?;
        let changes = rows.iter().any(|row| row.stage == Stage::Planned);
        Ok(if changes && options.detailed_exitcode {
            HAS_CHANGES.into()
        } else {
            ExitCode::SUCCESS
        })
    })
}

/// Wrong usage exits with 2 as a rule, which this command line would take for changes.
pub(crate) fn refuse(error: clap::Error) -> ! {
    if error.use_stderr() && std::env::args_os().any(|word| word == "--detailed-exitcode") {
        _ = error.print();
        std::process::exit(1);
    }
    error.exit()
}
