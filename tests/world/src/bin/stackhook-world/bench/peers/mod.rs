//! stackhook against Sceptre and against the floor, on the same emulator.

mod floor;
mod sceptre;

use std::collections::BTreeMap;
use std::process::Output;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use stackhook_world::aws::StackRules;
use stackhook_world::harness::{ForgeKind, Readiness, World, WorldOptions, tenants};
use stackhook_world::process::Scratch;

use self::sceptre::Sceptre;
use super::cost::{Cost, warm_world};
use super::{median_by, print_against_aim, rounds};

const CHANGED: usize = 7;
const NEW_TIMEOUT: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Work {
    FirstDeployment,
    /// The contender has to find the tenant that changed.
    OneChanged,
    /// It is told which.
    OneNamed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Contender {
    Floor,
    Sceptre,
    WorkTree,
    Hook,
}

type Figures = BTreeMap<(usize, Work, Contender), Vec<Cost>>;

pub async fn run() -> Result<()> {
    println!("\nA shared stack and its tenants, against peers; the median of {}", rounds());
    let mut figures = Figures::new();
    for count in [50, 500] {
        for _ in 0..rounds() {
            for (work, contender, cost) in round(count).await? {
                figures.entry((count, work, contender)).or_default().push(cost);
            }
        }
    }
    let mut medians = BTreeMap::new();
    for (key @ (count, work, contender), costs) in figures {
        let times = || costs.iter().map(|cost| cost.time.as_secs_f64());
        let (least, most) = (times().fold(f64::MAX, f64::min), times().fold(0.0, f64::max));
        let cost = median_by(costs, |cost| cost.time);
        let name = format!("{count} tenants, {work:?}, {contender:?}");
        println!("  {name:<48} {:>9}   ({least:.2} to {most:.2})", cost.seconds());
        println!("    {}", cost.calls());
        medians.insert(key, cost.time);
    }
    judge(&medians);
    Ok(())
}

fn judge(medians: &BTreeMap<(usize, Work, Contender), Duration>) {
    use Contender::{Floor, Hook, Sceptre, WorkTree};
    use Work::{FirstDeployment, OneChanged, OneNamed};

    println!();
    for (count, (theirs, ours), contender, aim) in [
        (500, (OneChanged, OneChanged), Hook, 10.0),
        (50, (OneNamed, OneChanged), Hook, 5.0),
        (50, (OneNamed, OneNamed), WorkTree, 5.0),
        (50, (FirstDeployment, FirstDeployment), Hook, 3.0),
        (50, (FirstDeployment, FirstDeployment), WorkTree, 3.0),
        (500, (FirstDeployment, FirstDeployment), Hook, 1.0),
        (500, (FirstDeployment, FirstDeployment), WorkTree, 1.0),
    ] {
        let ratio =
            medians[&(count, theirs, Sceptre)].div_duration_f64(medians[&(count, ours, contender)]);
        let name = format!("{count}, {ours:?}, {contender:?}: Sceptre takes");
        print_against_aim(&name, format!("{ratio:.1}x"), &format!("{aim}x"), ratio >= aim);
    }
    let first = |contender| medians[&(500, FirstDeployment, contender)];
    let ratio = first(WorkTree).div_duration_f64(first(Floor));
    let name = "500, FirstDeployment, WorkTree: of the floor";
    print_against_aim(name, format!("{ratio:.1}x"), "at most 2x", ratio <= 2.0);
}

/// An account with nothing in it, whose stand-in has the rules of [`warm_world`].
async fn bare_world() -> Result<World> {
    let options = WorldOptions::new(ForgeKind::Github);
    let world = World::start(WorldOptions { readiness: Readiness::Bare, ..options }).await?;
    world.proxy()?.set_rules("", StackRules { stale_reads: 0, ..StackRules::default() }).await?;
    // The emulator loads a service at its first call.
    floor::deploy(&world, "warm", 1).await?;
    Ok(world)
}

/// What the floor takes for a first deployment.
pub async fn floor(count: usize) -> Result<Cost> {
    let world = bare_world().await?;
    let cost = Cost::of_command(&world, floor::deploy(&world, "floor", count)).await?;
    check(&world, "floor", count - 1, count - 1).await?;
    Ok(cost)
}

/// Each stack that the emulator has makes every call slower, so each contender gets an empty one.
async fn round(count: usize) -> Result<Vec<(Work, Contender, Cost)>> {
    let mut costs = vec![(Work::FirstDeployment, Contender::Floor, floor(count).await?)];

    let mut world = bare_world().await?;
    let sceptre = Sceptre::new(&world, count)?;
    let cost = Cost::of_command(&world, sceptre.launch(None)).await?;
    check(&world, sceptre::PREFIX, count - 1, count - 1).await?;
    costs.push((Work::FirstDeployment, Contender::Sceptre, cost));
    sceptre.set_timeout(CHANGED, NEW_TIMEOUT)?;
    let (work, named) =
        if count > 50 { (Work::OneChanged, None) } else { (Work::OneNamed, Some(CHANGED)) };
    costs.push((work, Contender::Sceptre, Cost::of_command(&world, sceptre.launch(named)).await?));
    check(&world, sceptre::PREFIX, CHANGED, NEW_TIMEOUT).await?;

    world = bare_world().await?;
    let folder = Scratch::new("tenants")?;
    tenants::write(folder.path(), "tree", count)?;
    let apply = async |stacks: &[String]| {
        let mut command = world.command();
        command.arg("-C").arg(folder.path()).args(["apply", "--yes", "--no-installation"]);
        succeeded(command.args(stacks).output().await?)
    };
    let cost = Cost::of_command(&world, apply(&[])).await?;
    check(&world, "tree", count - 1, count - 1).await?;
    costs.push((Work::FirstDeployment, Contender::WorkTree, cost));
    let (path, text) = tenants::file(CHANGED, NEW_TIMEOUT);
    std::fs::write(folder.path().join(path), text)?;
    let named = [format!("tenant/{}", tenants::name(CHANGED))];
    let cost = Cost::of_command(&world, apply(&named)).await?;
    check(&world, "tree", CHANGED, NEW_TIMEOUT).await?;
    costs.push((Work::OneNamed, Contender::WorkTree, cost));

    world = warm_world().await?;
    let repo = world.repository("hook").await?;
    let cost = Cost::of_push(&repo, repo.push_tenants(count)).await?;
    check(&world, repo.name(), count - 1, count - 1).await?;
    costs.push((Work::FirstDeployment, Contender::Hook, cost));
    let cost = Cost::of_push(&repo, repo.change_tenant(CHANGED, NEW_TIMEOUT)).await?;
    check(&world, repo.name(), CHANGED, NEW_TIMEOUT).await?;
    costs.push((Work::OneChanged, Contender::Hook, cost));
    Ok(costs)
}

/// No time counts unless the work was done.
async fn check(world: &World, prefix: &str, tenant: usize, timeout: usize) -> Result<()> {
    let stack = format!("{prefix}-{}", tenants::name(tenant));
    let found = world.queue_timeout(&stack).await?;
    ensure!(found as usize == timeout, "{stack} has the timeout {found}, not {timeout}");
    Ok(())
}

fn succeeded(output: Output) -> Result<()> {
    let text = [output.stdout, output.stderr].concat();
    ensure!(output.status.success(), "it failed:\n{}", String::from_utf8_lossy(&text));
    Ok(())
}

impl Cost {
    /// From a command's start to its end, with every call that was made meanwhile.
    async fn of_command(world: &World, command: impl Future<Output = Result<()>>) -> Result<Self> {
        let proxy = world.proxy()?;
        let (mark, start) = (proxy.mark().await?, Instant::now());
        command.await?;
        let time = start.elapsed();
        let aws = proxy.calls(stackhook_world::aws::CallFilter::all().since(mark)).await?;
        Ok(Self { time, aws, forge: Vec::new() })
    }
}
