//! Plans and deploys many stacks while functions are killed and one AWS call in five fails.

use std::collections::BTreeMap;
use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use aws_sdk_cloudformation::types::{ResourceStatus, StackStatus};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use stackhook_world::aws::{CallFilter, Effect, Fault};
use stackhook_world::harness::samples::{config, queue};
use stackhook_world::harness::{ForgeKind, Repo, State, World, WorldOptions};

/// A killed worker's lease lasts 130 seconds, so an endless killing would end nothing.
const KILLS_PER_PHASE: usize = 10;
const CALLS_BETWEEN_KILLS: usize = 80;

pub async fn run(stacks: usize, forge: ForgeKind) -> Result<()> {
    // A hook whose function is killed is lost, and only the catch-up finds its event.
    let options = WorldOptions::new(forge).parameter("CatchUpSchedule", "rate(1 minute)");
    let world = World::start(options).await?.with_patience(Duration::from_secs(1800));
    let (repo, proxy) = (world.repository("chaos").await?, world.proxy()?);
    repo.deploy(&[("stackhook.yaml", "version: 1\nstacks: {}\n")]).await?;

    let names: Vec<_> = (1..=stacks).map(|n| format!("s{n:03}")).collect();
    let templates = names.iter().zip(1..).map(|(name, n)| (format!("{name}.yaml"), queue(n)));
    let config = config(&names.iter().map(String::as_str).collect::<Vec<_>>());
    let files: Vec<_> = templates.chain([("stackhook.yaml".into(), config)]).collect();
    let files: Vec<_> = files.iter().map(|(path, text)| (&**path, &**text)).collect();

    // Each fault sees the calls that those before it spared: 10%, 5% and 5% of all.
    let error = Effect::Fail { status: 500, code: "InternalFailure".into() };
    let (start, mut faults) = (proxy.mark().await?, Vec::new());
    for (effect, one_in) in [(error, 10), (Effect::Throttle, 18), (Effect::LoseAnswer, 17)] {
        let fault = Fault::new(effect, CallFilter::all().by_functions()).one_in(one_in);
        faults.push(proxy.inject(fault).await?);
    }
    println!("{stacks} stacks on {}, while one AWS call in five fails", forge.name());
    let request = repo.propose(&files).await?;
    among_kills(&world, "planned", request.planned()).await?;
    let (head, commit) = (request.head().await?, request.merge().await?);
    among_kills(&world, "applied", repo.applied(&commit)).await?;

    let calls = proxy.count(CallFilter::all().by_functions().since(start)).await?;
    let mut failed = 0;
    for fault in faults {
        failed += proxy.remove(fault).await?;
    }
    println!("  {failed} of the functions' {calls} AWS calls failed");

    check_stacks(&repo, &names).await?;
    check_records(&repo, stacks).await?;
    for commit in [head, commit] {
        let statuses = repo.statuses(&commit).await?;
        ensure!(statuses.iter().all(|it| it.state == State::Success), "{commit} has {statuses:?}");
    }
    let comments = request.bot_comments().await?.len();
    ensure!(comments == 1, "the request has {comments} comments");
    println!("  every status has succeeded, and the request has one comment");
    Ok(())
}

/// Waits for `end`, and meanwhile kills processes of the function that made the latest call.
async fn among_kills<T>(
    world: &World,
    what: &str,
    end: impl Future<Output = Result<T>>,
) -> Result<()> {
    let (proxy, started, mut kills) = (world.proxy()?, Instant::now(), BTreeMap::new());
    let killing = async {
        let mut mark = proxy.mark().await?;
        while kills.values().sum::<usize>() < KILLS_PER_PHASE {
            tokio::time::sleep(Duration::from_millis(100)).await;
            let mut calls = proxy.calls(CallFilter::all().by_functions().since(mark)).await?;
            if calls.len() >= CALLS_BETWEEN_KILLS
                && let Some(function) = calls.pop().and_then(|call| call.function)
                && let Some(process) = fastrand::choice(processes(world, &function)?)
                && kill_process(process, Signal::KILL).is_ok()
            {
                *kills.entry(function).or_insert(0) += 1;
                mark = proxy.mark().await?;
            }
        }
        std::future::pending::<Result<()>>().await
    };
    tokio::select! {
        ended = end => drop(ended?),
        failed = killing => failed?,
    }
    println!("  {what} in {} s; processes killed: {kills:?}", started.elapsed().as_secs());
    Ok(())
}

/// The running copies of one of this world's functions. Each world has its own name for a binary.
fn processes(world: &World, function: &str) -> Result<Vec<Pid>> {
    let binary = world.description().logs.canonicalize()?.join(format!("stackhook-{function}"));
    let all = fs::read_dir("/proc").context("finding processes needs Linux's /proc")?.flatten();
    let ours = all.filter(|it| fs::read_link(it.path().join("exe")).is_ok_and(|exe| exe == binary));
    Ok(ours.filter_map(|it| Pid::from_raw(it.file_name().to_str()?.parse().ok()?)).collect())
}

/// Asks CloudFormation, not stackhook.
async fn check_stacks(repo: &Repo, names: &[String]) -> Result<()> {
    let (world, cloudformation) = (repo.world(), repo.world().cloudformation());
    for (stack, timeout) in names.iter().map(|name| repo.stack(name)).zip(1..) {
        ensure!(world.queue_timeout(&stack).await? == timeout, "{stack} is not as Git has it");
        let events = cloudformation.describe_stack_events().stack_name(&stack).into_paginator();
        let events = events.items().send().try_collect().await?;
        let own = events.iter().filter(|event| event.logical_resource_id() == Some(&*stack));
        let ends: Vec<_> = own.filter_map(|event| event.resource_status()).collect();
        let ends: Vec<_> =
            ends.into_iter().filter(|it| !it.as_str().ends_with("PROGRESS")).collect();
        ensure!(ends == [&ResourceStatus::CreateComplete], "{stack} went through {ends:?}");
    }
    let all =
        cloudformation.describe_stacks().into_paginator().items().send().try_collect().await?;
    let live = all.iter().filter(|it| it.stack_status() != Some(&StackStatus::DeleteComplete));
    let names_left = live.filter_map(|stack| stack.stack_name());
    let scratch: Vec<_> = names_left.filter(|it| it.starts_with("stackhook-scratch-")).collect();
    ensure!(scratch.is_empty(), "plans have left {scratch:?} behind");
    println!("  {} stacks are as Git has them, each deployed once", names.len());
    Ok(())
}

async fn check_records(repo: &Repo, stacks: usize) -> Result<()> {
    let rows = async |arguments: &[&str]| {
        serde_json::from_value::<Vec<Value>>(repo.cli(arguments).await?.json()?).context("no array")
    };
    // The status is posted a moment before the record that it came from is saved.
    let at_rest = || async {
        let status = rows(&["status", "--json"]).await?;
        let is_free = |row: &Value| row["state"] == "applied" && row["locked"] == false;
        Ok(status.len() == stacks && status.iter().all(is_free))
    };
    repo.wait_until("every instance to be applied and unlocked", at_rest).await?;
    let history = rows(&["history", "--json", "--limit", "100000"]).await?;
    let succeeded = history.iter().filter(|row| row["result"] == "succeeded").count();
    ensure!((history.len(), succeeded) == (stacks, stacks), "the history is {history:#?}");
    println!("  no lock remains, and the history has one apply of each");
    Ok(())
}
