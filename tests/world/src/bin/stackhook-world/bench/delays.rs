//! A large deployment with the delays and the rate limit of the real CloudFormation.

use std::time::{Duration, Instant};

use anyhow::Result;
use stackhook_world::aws::{CallFilter, Effect, Fault, StackRules};
use stackhook_world::harness::samples::{CONFIG, queue};
use stackhook_world::harness::{Repo, World};

use super::cost::{Cost, warm_world};
use super::{median_by, print_against_aim};

const TENANTS: usize = 500;
const CALL: Duration = Duration::from_millis(20);
const CHANGE_SET: Duration = Duration::from_secs(5);
const DEPLOYMENT: Duration = Duration::from_secs(30);
/// CloudFormation's calls a second, of any kind.
const RATE: usize = 10;
const PLANS: u32 = 5;

pub async fn run() -> Result<()> {
    println!(
        "\n{TENANTS} tenants, with {CALL:?} a call, {CHANGE_SET:?} a change set, {DEPLOYMENT:?} a \
         deployment and {RATE} CloudFormation calls a second; once"
    );
    let world = warm_world().await?;
    let (large, small) = (world.repository("large").await?, world.repository("small").await?);
    small.deploy(&[("stackhook.yaml", CONFIG), ("queue.yaml", &queue(30))]).await?;
    slow_down(&world).await?;
    let alone = plan(&small, 100).await?;

    let meanwhile = async {
        let mut times = Vec::new();
        tokio::time::sleep(CHANGE_SET + DEPLOYMENT).await;
        for number in 0..PLANS {
            tokio::time::sleep(DEPLOYMENT).await;
            times.push(plan(&small, 200 + number).await?);
        }
        Ok(times)
    };
    let deployment = Cost::of_push(&large, large.push_tenants(TENANTS));
    let (cost, plans) = tokio::try_join!(deployment, meanwhile)?;

    let throttled = cost.to_cloudformation().filter(|call| call.throttled).count();
    let answered = cost.to_cloudformation().count() - throttled;
    let critical_path = (CHANGE_SET + DEPLOYMENT) * 2;
    let bound = critical_path.max(Duration::from_secs_f64(answered as f64 / RATE as f64));
    println!("  {:<48} {:>9}\n    {}", "first deployment", cost.seconds(), cost.calls());
    println!("    {}", cost.actions());
    let each = answered as f64 / (TENANTS + 1) as f64;
    println!("    CloudFormation answered {answered} ({each:.1} a stack), throttled {throttled}");
    let ratio = cost.time.div_duration_f64(bound);
    let name = format!("against its bound of {:.0} s", bound.as_secs_f64());
    print_against_aim(&name, format!("{ratio:.2}x"), "at most 1.1x", ratio <= 1.1);

    let longest = plans.iter().max().copied().unwrap_or_default();
    let median = median_by(plans, |time| *time);
    println!(
        "  someone else's plan: {alone:.1?} alone; meanwhile {median:.1?}, {longest:.1?} at most"
    );
    Ok(())
}

async fn slow_down(world: &World) -> Result<()> {
    let proxy = world.proxy()?;
    let (change_set_time, deployment_time) = (CHANGE_SET, DEPLOYMENT);
    let rules = StackRules { change_set_time, deployment_time, ..StackRules::default() };
    proxy.set_rules("", rules).await?;
    let cloudformation = CallFilter::service("cloudformation").by_functions();
    proxy.inject(Fault::new(Effect::RateLimit(RATE), cloudformation)).await?;
    proxy.inject(Fault::new(Effect::Delay(CALL), CallFilter::all().by_functions())).await?;
    Ok(())
}

/// The time from a request's opening to its plan.
async fn plan(repo: &Repo, timeout: u32) -> Result<Duration> {
    let request = repo.propose(&[("queue.yaml", &queue(timeout))]).await?;
    let opened = Instant::now();
    request.planned().await?;
    Ok(opened.elapsed())
}
