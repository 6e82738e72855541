//! What ten and a hundred times the tenants cost.

use std::time::Duration;

use anyhow::Result;
use stackhook_world::harness::tenants::besides_waiting;

use super::cost::{Cost, warm_world};
use super::usage::{peak_megabytes, processor_time};
use super::{median_by, peers, print_against_aim, rounds};

const FUNCTIONS: [&str; 2] = ["dispatch", "applier"];

struct Size {
    first: Cost,
    /// What the functions computed during it.
    own: Duration,
    /// The same work by a plain client, which shows how the emulator itself grows.
    floor: Cost,
    one: Cost,
}

pub async fn run() -> Result<()> {
    let few = with_tenants(50).await?;
    let many = with_tenants(500).await?;
    print_growth(&few, &many);
    let most = with_tenants(5000).await?;
    print_growth(&many, &most);
    let ratio = most.one.time.div_duration_f64(few.one.time);
    let name = "one changed tenant, against among 50";
    print_against_aim(name, format!("{ratio:.2}x"), "at most 2x", ratio <= 2.0);
    let [among_few, calls] = [few, most].map(|size| besides_waiting(&size.one.aws).len());
    print_against_aim("its AWS calls", calls, &format!("{among_few}"), calls <= among_few);
    Ok(())
}

fn print_growth(smaller: &Size, larger: &Size) {
    let time = larger.first.time.div_duration_f64(smaller.first.time);
    let calls = larger.first.aws.len() as f64 / smaller.first.aws.len() as f64;
    for (name, ratio) in [("time, against a tenth of the stacks", time), ("calls", calls)] {
        print_against_aim(name, format!("{ratio:.1}x"), "at most 12x", ratio <= 12.0);
    }
    let own = larger.own.div_duration_f64(smaller.own);
    let floor = larger.floor.time.div_duration_f64(smaller.floor.time);
    println!("    the functions' processor time {own:.1}x, the floor's time {floor:.1}x");
}

async fn with_tenants(count: usize) -> Result<Size> {
    println!("\nA shared stack and {count} tenants, from the hook's arrival to the green status");
    let floor = peers::floor(count).await?;
    let world = warm_world().await?;
    let repo = world.repository("scale").await?;
    let print = |name: &str, cost: &Cost| {
        println!("  {name:<48} {:>9}\n    {}", cost.seconds(), cost.calls());
    };

    print("the floor, once", &floor);
    let first = Cost::of_push(&repo, repo.push_tenants(count)).await?;
    print("first deployment, once", &first);
    let mut own = Duration::ZERO;
    for function in FUNCTIONS {
        let time = processor_time(&world, function)?;
        println!("    processor time of {function}: {time:.1?}");
        own += time;
    }
    let each = besides_waiting(&first.aws).len() as f64 / (count + 1) as f64;
    let name = "AWS calls per stack, besides waiting";
    print_against_aim(name, format!("{each:.1}"), "at most 16", each <= 16.0);
    println!("    {}", first.actions());

    let mut ones = Vec::new();
    for round in 0..rounds() {
        ones.push(Cost::of_push(&repo, repo.change_tenant(7, 20_000 + round)).await?);
    }
    let one = median_by(ones, |cost| cost.time);
    print(&format!("one tenant changed, the median of {}", rounds()), &one);
    println!("    {}", one.actions());
    for function in FUNCTIONS {
        let peak = peak_megabytes(&world, function)?;
        let name = format!("peak memory of {function}");
        print_against_aim(&name, format!("{peak} MB"), "under 256 MB", peak < 256);
    }
    Ok(Size { first, own, floor, one })
}
