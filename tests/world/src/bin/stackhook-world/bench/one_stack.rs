//! One changed stack, from push to comment and from merge to green.

use std::time::Duration;

use anyhow::Result;
use stackhook_world::harness::samples::{CONFIG, queue};
use stackhook_world::harness::tenants::besides_waiting;
use stackhook_world::harness::{ForgeKind, World, WorldOptions};

use super::cost::Cost;
use super::{median_by, print_against_aim};

const ROUNDS: u32 = 7;

pub async fn run() -> Result<()> {
    println!("\nOne stack on Gitea, warm; the median of {ROUNDS} rounds");
    let world = World::start(WorldOptions::new(ForgeKind::Gitea)).await?;
    let repo = world.repository("bench").await?;
    repo.deploy(&[("stackhook.yaml", CONFIG), ("queue.yaml", &queue(30))]).await?;

    let (mut plans, mut applies) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        let request = repo.propose(&[("queue.yaml", &queue(10_000 + round))]).await?;
        request.planned().await?;
        let value = 20_000 + round;
        plans.push(Cost::of_plan(&request, &[("queue.yaml", &queue(value))], value).await?);
        applies.push(Cost::of_merge(&request).await?);
    }

    let [plan, apply] = [plans, applies].map(|costs| median_by(costs, |cost| cost.time));
    for (name, cost, aim) in
        [("push to finished plan comment", &plan, 2), ("merge to green status", &apply, 3)]
    {
        let met = cost.time < Duration::from_secs(aim);
        print_against_aim(name, cost.seconds(), &format!("under {aim} s"), met);
        println!("    {}", cost.calls());
    }

    let actions: Vec<_> = apply.to_cloudformation().map(|call| call.action.as_str()).collect();
    let calls = besides_waiting(&apply.aws);
    let calls = calls.iter().filter(|call| call.service == "cloudformation").count();
    print_against_aim("CloudFormation calls, besides waiting", calls, "at most 8", calls <= 8);
    println!("    with waiting: {}", actions.join(", "));
    Ok(())
}
