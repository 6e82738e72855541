//! `stackhook completions`

use std::process::ExitCode;

use anyhow::Result;
use clap_complete::Shell;

use crate::output;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The shell that will run the script
    shell: Shell,
}

pub(crate) fn run(mut command: clap::Command, options: &Options) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(options.shell, &mut command, "stackhook", &mut script);
    output::print(&String::from_utf8_lossy(&script))?;
    Ok(ExitCode::SUCCESS)
}
