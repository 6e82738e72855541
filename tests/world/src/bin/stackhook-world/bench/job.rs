//! What a job adds to the time of its tool.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use stackhook_world::aws::{Call, CallFilter};
use stackhook_world::harness::{ForgeKind, World, WorldOptions};
use stackhook_world::process::output_of;
use stackhook_world::tools::Tool;

use super::{median_by, print_against_aim};

const ROUNDS: u32 = 7;
const CONFIG: &str = "version: 1\nstacks:\n  app:\n    terraform: { dir: app, tool: opentofu }\n";

pub async fn run() -> Result<()> {
    println!("\nAn OpenTofu apply of one resource; the median of {ROUNDS} rounds");
    let world = World::start(WorldOptions::new(ForgeKind::Github)).await?;
    let (repo, aws, folder) =
        (world.repository("bench").await?, world.proxy()?, tempfile::tempdir()?);
    let module = |round: u32| format!("resource \"terraform_data\" \"it\" {{ input = {round} }}\n");
    repo.deploy(&[("stackhook.yaml", CONFIG), ("app/main.tf", &module(0))]).await?;

    let (mut bare, mut jobs) = (Vec::new(), Vec::new());
    for round in 1..=ROUNDS {
        std::fs::write(folder.path().join("main.tf"), module(round))?;
        bare.push(bare_apply(folder.path()).await?);
        let mark = aws.mark().await?;
        repo.deploy(&[("app/main.tf", &module(round))]).await?;
        let calls = aws.calls(CallFilter::all().since(mark)).await?;
        jobs.push(operation(&calls).context("the applier made no call")?);
    }
    let [bare, job] = [bare, jobs].map(|times| median_by(times, |time| *time).as_secs_f64());
    println!("  {:<48} {bare:>7.2} s", "the tool alone");
    println!("  {:<48} {job:>7.2} s", "the applier's first call to its last");
    print_against_aim(
        "what the job adds",
        format!("{:.2} s", job - bare),
        "under 2 s",
        job - bare < 2.0,
    );
    Ok(())
}

async fn bare_apply(folder: &Path) -> Result<Duration> {
    let started = Instant::now();
    for step in ["init", "plan -out=plan", "show -json plan", "apply plan", "output -json"] {
        let mut tofu = Command::new(Tool::OpenTofu.program("tofu")?);
        tofu.args(step.split(' ')).current_dir(folder).env_clear().env("HOME", folder);
        output_of(tofu).await?;
    }
    Ok(started.elapsed())
}

fn operation(calls: &[Call]) -> Option<Duration> {
    let mut calls = calls.iter().filter(|call| call.function.as_deref() == Some("applier"));
    let first = calls.next()?.at;
    Some(calls.next_back()?.at.duration_since(first).unsigned_abs())
}
