//! One stack on many targets, and the list of the most instances that a repository may have.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use stackhook_world::harness::samples::queue;
use stackhook_world::harness::tenants::{self, besides_waiting};
use stackhook_world::harness::{MAIN, build_binaries};
use stackhook_world::process::Scratch;
use stackhook_world::tools::checkout;
use tokio::process::Command;

use super::cost::{Cost, warm_world};
use super::{median_by, print_against_aim, rounds};

const REGIONS: [&str; 4] = ["us-east-1", "us-west-2", "eu-west-1", "ap-south-1"];

/// `SIZE=N` is for a quick look.
fn size(usual: usize) -> usize {
    std::env::var("SIZE").ok().and_then(|size| size.parse().ok()).unwrap_or(usual).max(2)
}

fn targets(count: usize) -> String {
    let target =
        |(n, region)| format!("  t{n:03}: {{ region: {region}, labels: {{ env: prod }} }}\n");
    let targets: String = (0..count).zip(REGIONS.into_iter().cycle()).map(target).collect();
    format!("version: 1\ntargets:\n{targets}")
}

pub async fn on_many_targets() -> Result<()> {
    let count = size(200);
    println!("\nOne stack on {count} targets in four regions, in three waves; once each");
    let repo = warm_world().await?.repository("targets").await?;
    let config = targets(count)
        + "stacks:
  queue:
    targets: env=prod
    rollout: [{ count: 1 }, { percent: 25 }]
    cloudformation: { name: '$REPO-${{ target.name }}', template: queue.yaml }
";
    let print = |name: &str, cost: Cost| {
        let each = besides_waiting(&cost.aws).len() as f64 / count as f64;
        println!("  {name:<48} {:>9}", cost.seconds());
        println!("    {}; {each:.1} for each target, besides waiting", cost.calls());
    };
    let files = [("stackhook.yaml", &*config), ("queue.yaml", &queue(30))];
    print("first deployment", Cost::of_push(&repo, repo.push(MAIN, &files)).await?);
    let request = repo.propose(&[("README.md", "Nothing yet")]).await?;
    request.planned().await?;
    print(
        "the plan of a change",
        Cost::of_plan(&request, &[("queue.yaml", &queue(4321))], 4321).await?,
    );
    print("its merge", Cost::of_merge(&request).await?);
    Ok(())
}

pub async fn listing() -> Result<()> {
    let count = size(20_000);
    println!(
        "\n`stackhook stacks` on {count} instances, from start to exit (median of {})",
        rounds()
    );
    let folder = Scratch::new("stacks")?;
    tenants::write(folder.path(), "bench", count - 1)?;
    list("a parameter file each, on one target", folder.path(), count).await?;

    let (folder, places) = (Scratch::new("stacks")?, (count / 100).max(1));
    tenants::write(folder.path(), "bench", count / places - 1)?;
    let config = tenants::CONFIG
        .replace("$REPO", "bench-${{ target.name }}")
        .replace("name: bench-${{ target.name }}-shared", "name: 'bench-${{ target.name }}-shared'")
        .replace("    cloudformation:", "    targets: env=prod\n    cloudformation:")
        .replace("version: 1\n", &targets(places));
    fs::write(folder.path().join("stackhook.yaml"), config)?;
    let name = format!("{} stacks on each of {places} targets", count / places);
    list(&name, folder.path(), count / places * places).await
}

async fn list(name: &str, folder: &Path, count: usize) -> Result<()> {
    super::check::make_like_a_clone(folder)?;
    let mut runs = Vec::new();
    for _ in 0..rounds() {
        let mut stacks = Command::new("python3");
        stacks.arg(checkout().join("tests/world/tools/measure.py"));
        stacks.arg(build_binaries()?.join("stackhook")).arg("-C").arg(folder).arg("stacks");
        let output = stacks.output().await.context("could not start python3")?;
        let printed = String::from_utf8_lossy(&output.stdout);
        // The headings and the figures are the other two lines.
        ensure!(
            printed.lines().count() == count + 2,
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        let figures = printed.lines().last().unwrap_or_default().split(' ').map(str::parse);
        let [seconds, _, kilobytes] = figures.collect::<Result<Vec<f64>, _>>()?[..] else {
            bail!("measure.py printed no figures");
        };
        runs.push((seconds, kilobytes / 1024.0));
    }
    let (seconds, megabytes) = median_by(runs, |(seconds, _)| (seconds * 1e6) as u64);
    let figure = format!("{megabytes:.0} MB, {seconds:.2} s");
    print_against_aim(name, figure, "200 MB, 1 s", seconds < 1.0 && megabytes < 200.0);
    Ok(())
}
