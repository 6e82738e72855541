//! The benchmarks. Each part starts the worlds that it needs.

mod bundle;
mod check;
mod console;
mod cost;
mod delays;
mod fleet;
mod forges;
mod hooks;
mod idle;
mod job;
mod limits;
mod one_stack;
mod peers;
mod scale;
mod usage;
mod webhook;

use anyhow::Result;
use clap::ValueEnum;

/// A group of figures.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Part {
    /// The time and the calls of one plan and one apply
    OneStack,
    /// The webhook's start time and memory
    Webhook,
    /// A shared stack with 50 and with 500 tenants, against Sceptre and the floor
    Peers,
    /// The same with up to 5,000 tenants: time, calls and memory
    Scale,
    /// 500 tenants with the delays and the rate limit of the real CloudFormation
    Delays,
    /// 100 hooks a second
    Hooks,
    /// The monthly cost of an idle installation
    Idle,
    /// Calls to each forge, among 50 and among 5,000 stacks
    Forges,
    /// The time and memory that it takes to refuse input past each limit
    Limits,
    /// The memory that it takes to pack and push a bundle of 200 MB
    Bundle,
    /// What a job adds to the time of its tool
    Job,
    /// `stackhook check` on 500 stacks
    Check,
    /// One stack on 200 targets
    Targets,
    /// `stackhook stacks` on 20,000 instances
    Stacks,
    /// The console's overview of 5,000 instances
    Console,
}

pub async fn run(parts: &[Part]) -> Result<()> {
    let build = if cfg!(debug_assertions) { "Debug" } else { "Release" };
    let cores = std::thread::available_parallelism()?;
    println!("{build} build, on {cores} cores that also run the emulator and the forge.");
    for part in if parts.is_empty() { Part::value_variants() } else { parts } {
        match part {
            Part::OneStack => one_stack::run().await?,
            Part::Webhook => webhook::run().await?,
            Part::Peers => peers::run().await?,
            Part::Scale => scale::run().await?,
            Part::Delays => delays::run().await?,
            Part::Hooks => hooks::run().await?,
            Part::Idle => idle::run().await?,
            Part::Limits => limits::run().await?,
            Part::Bundle => bundle::run().await?,
            Part::Job => job::run().await?,
            Part::Check => check::run().await?,
            Part::Targets => fleet::on_many_targets().await?,
            Part::Stacks => fleet::listing().await?,
            Part::Console => console::run().await?,
            Part::Forges => forges::run().await?,
        }
    }
    Ok(())
}

/// How many runs a median is of. `ROUNDS=1` is for a quick look.
fn rounds() -> usize {
    let chosen = std::env::var("ROUNDS").ok().and_then(|rounds| rounds.parse().ok());
    chosen.unwrap_or(5).max(1)
}

/// Prints a figure beside its aim, and says so when it misses.
fn print_against_aim(name: &str, figure: impl std::fmt::Display, aim: &str, met: bool) {
    println!("  {name:<48} {figure:>9}   aim: {aim}{}", if met { "" } else { "   MISSED" });
}

/// The middle one of `values`, in the order of `key`.
fn median_by<T, K: Ord>(mut values: Vec<T>, key: impl Fn(&T) -> K) -> T {
    values.sort_by_key(key);
    values.swap_remove(values.len() / 2)
}
