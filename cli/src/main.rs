//! The stackhook command. Each verb has a file of its own.

mod affected;
mod apply;
mod check;
mod completions;
mod compliance;
mod connect;
mod deployment;
mod differences;
mod doctor;
mod drift;
mod errand;
mod examples;
mod freeze;
mod history;
mod init;
mod installation;
mod installed;
mod listing;
mod logs;
mod offline;
mod origin;
mod output;
mod plan;
mod policy;
mod reason;
mod redeploy;
mod rollback;
mod schema;
mod setup;
mod stacks;
mod state;
mod status;
mod unlock;
mod worktree;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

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
    /// Write a config from what the repository already has
    Init(init::Options),
    /// Validate the config and the files that it names, offline
    Check(check::Options),
    /// List the instances in apply order, offline
    Stacks(stacks::Options),
    /// List the instances that the work tree changes, offline
    Affected(affected::Options),
    /// Show what applying the work tree would change
    Plan(plan::Options),
    /// Deploy the work tree, uncommitted changes included
    Apply(apply::Options),
    /// Work with the policies on plans
    #[command(subcommand)]
    Policy(policy::Verb),
    /// List the policies by targets, with what was last found
    Compliance(compliance::Options),
    /// Store an installation's secrets, and register its hook on the forge
    Connect(connect::Options),
    /// Check an installation from the hook to the targets, and print the fix for each fault
    Doctor(doctor::Options),
    /// Show where each instance stands in an installation
    Status(status::Options),
    /// List, print and replace the state of a Terraform or Pulumi instance
    State(state::Options),
    /// List what was applied, healed, rolled back, frozen and unlocked, newest first
    History(history::Options),
    /// Show the log of a run, or of a stack's latest apply
    Logs(logs::Options),
    /// End a request's hold on instances, or take their lock from an apply; on record
    Unlock(unlock::Options),
    /// Scan an installation's instances for drift, and wait for the result
    Drift(drift::Options),
    /// Put back what a stack was before its last change, and pin it there
    Rollback(rollback::Options),
    /// Deploy a stack again although nothing in Git changed
    Redeploy(redeploy::Options),
    /// Stop applies and heals, until a thaw
    Freeze(freeze::FreezeOptions),
    /// Lift a freeze
    Thaw(freeze::ThawOptions),
    /// Print a JSON Schema of the config, for editors
    Schema,
    /// Print a script that completes stackhook's commands in a shell
    Completions(completions::Options),
}

/// The whole command line, with its examples.
fn command() -> clap::Command {
    examples::added(Arguments::command())
}

fn main() -> ExitCode {
    let arguments = command().try_get_matches().and_then(|it| Arguments::from_arg_matches(&it));
    let Arguments { dir, verb } = arguments.unwrap_or_else(|error| plan::refuse(error));
    let result = match verb {
        Verb::Init(options) => init::run(&dir, &options),
        Verb::Check(options) => check::run(&dir, &options),
        Verb::Stacks(options) => stacks::run(&dir, &options),
        Verb::Affected(options) => affected::run(&dir, &options),
        Verb::Plan(options) => plan::run(&dir, &options),
        Verb::Apply(options) => apply::run(&dir, &options),
        Verb::State(options) => state::run(&dir, &options),
        Verb::Policy(verb) => policy::run(&dir, &verb),
        Verb::Compliance(options) => compliance::run(&dir, &options),
        Verb::Connect(options) => connect::run(&dir, &options),
        Verb::Doctor(options) => doctor::run(&dir, &options),
        Verb::Status(options) => status::run(&dir, &options),
        Verb::History(options) => history::run(&dir, &options),
        Verb::Logs(options) => logs::run(&dir, &options),
        Verb::Unlock(options) => unlock::run(&dir, &options),
        Verb::Drift(options) => drift::run(&dir, &options),
        Verb::Rollback(options) => rollback::run(&dir, &options),
        Verb::Redeploy(options) => redeploy::run(&dir, &options),
        Verb::Freeze(options) => freeze::freeze(&dir, &options),
        Verb::Thaw(options) => freeze::thaw(&dir, &options),
        Verb::Schema => schema::run(),
        Verb::Completions(options) => completions::run(command(), &options),
    };
    result.unwrap_or_else(|error| {
        output::error(&error);
        ExitCode::FAILURE
    })
}
