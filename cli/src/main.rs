//! The stackhook command. Each verb has a file of its own.

mod affected;
mod check;
mod drift;
mod history;
mod installation;
mod listing;
mod logs;
mod offline;
mod origin;
mod output;
mod stacks;
mod status;
mod unlock;
mod worktree;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Keeps cloud infrastructure equal to a Git repository.
#[derive(Parser)]
#[command(name = "stackhook", version)]
struct Arguments {
    /// The repository to work in
    #[arg(short = 'C', value_name = "DIR", default_value = ".", global = true)]
    dir: PathBuf,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    /// Validate the config and the files that it names, offline
    Check(check::Options),
    /// List the instances in apply order, offline
    Stacks(stacks::Options),
    /// List the instances that the work tree changes, offline
    Affected(affected::Options),
    /// Show where each instance stands in an installation
    Status(status::Options),
    /// List what was applied, healed, rolled back, frozen and unlocked, newest first
    History(history::Options),
    /// Show the log of a run, or of a stack's latest apply
    Logs(logs::Options),
    /// End a request's hold on instances, or take their lock from an apply; on record
    Unlock(unlock::Options),
    /// Scan an installation's instances for drift, and wait for the result
    Drift(drift::Options),
}

fn main() -> ExitCode {
    let Arguments { dir, verb } = Arguments::parse();
    let result = match verb {
        Verb::Check(options) => check::run(&dir, &options),
        Verb::Stacks(options) => stacks::run(&dir, &options),
        Verb::Affected(options) => affected::run(&dir, &options),
        Verb::Status(options) => status::run(&dir, &options),
        Verb::History(options) => history::run(&dir, &options),
        Verb::Logs(options) => logs::run(&dir, &options),
        Verb::Unlock(options) => unlock::run(&dir, &options),
        Verb::Drift(options) => drift::run(&dir, &options),
    };
    result.unwrap_or_else(|error| {
        output::error(&error);
        ExitCode::FAILURE
    })
}
