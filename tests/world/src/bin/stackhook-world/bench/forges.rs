//! Calls to each forge for a one-stack plan, in a small repository and in a large one.

use std::time::Duration;

use anyhow::Result;
use stackhook_world::harness::samples::queue;
use stackhook_world::harness::{ForgeKind, MAIN, World, WorldOptions};

use super::cost::Cost;
use super::{median_by, print_against_aim};

/// One plan's count varies: its two hooks may be handled as one, and a slow one shows progress.
const ROUNDS: u32 = 5;

/// Each stack has a template of its own. On the branch they all wait behind `gate`, which nobody
/// confirms, since the emulator would take an hour to deploy them.
const CONFIG: &str = "\
version: 1
stacks:
  gate:
    cloudformation: { name: $REPO-gate, template: queues/q0000.yaml }
  queue:
    for_each: queues/*.yaml
    depends_on: [gate]
    cloudformation:
      name: $REPO-${{ each.key }}
      template: ${{ each.path }}
rules:
  - { stacks: [gate], apply: manual }
";

pub async fn run() -> Result<()> {
    println!("\nForge calls for a one-stack plan with warm caches; the median of {ROUNDS} rounds");
    for forge in [ForgeKind::Gitea, ForgeKind::Github, ForgeKind::Gitlab] {
        let world = World::start(WorldOptions::new(forge)).await?;
        let world = world.with_patience(Duration::from_secs(1800));
        let name = |stacks| format!("{}, among {stacks} stacks", forge.name());
        let few = calls_among(&world, 50).await?;
        print_against_aim(&name("50"), few.len(), "at most 15", few.len() <= 15);
        let many = calls_among(&world, 5000).await?;
        print_against_aim(&name("5,000"), many.len(), "no more", many.len() <= few.len());
        if many.len() > few.len() {
            println!("    among 50:\n      {}", few.join("\n      "));
            println!("    among 5,000:\n      {}", many.join("\n      "));
        }
    }
    Ok(())
}

async fn calls_among(world: &World, stacks: u32) -> Result<Vec<String>> {
    let repo = world.repository("bench").await?;
    let templates: Vec<_> =
        (0..stacks).map(|n| (format!("queues/q{n:04}.yaml"), queue(n))).collect();
    let mut files = vec![("stackhook.yaml", CONFIG)];
    files.extend(templates.iter().map(|(path, text)| (&**path, &**text)));
    repo.push(MAIN, &files).await?;
    repo.issue_with("gate").await?;

    let request = repo.propose(&[("queues/q0007.yaml", &queue(10_000))]).await?;
    request.planned().await?;
    let mut rounds = Vec::new();
    for value in 20_000..20_000 + ROUNDS {
        let change = [("queues/q0007.yaml", &*queue(value))];
        rounds.push(Cost::of_plan(&request, &change, value).await?.forge);
    }
    Ok(median_by(rounds, Vec::len))
}
