//! Tests that need slow outside tools. `make test-full` runs them, and `make test` does not.

use anyhow::Result;
use stackhook_world::harness::samples::{CONFIG, queue};
use stackhook_world::harness::{ForgeKind, World, WorldOptions};

#[tokio::test]
async fn what_the_sam_cli_builds_and_deploys_plans_and_applies() -> Result<()> {
    let world =
        World::start(WorldOptions { sam: true, ..WorldOptions::new(ForgeKind::Gitea) }).await?;
    let repo = world.repository("sam").await?;

    let request = repo.propose(&[("stackhook.yaml", CONFIG), ("queue.yaml", &queue(30))]).await?;
    request.planned().await?;
    repo.applied(&request.merge().await?).await?;

    assert_eq!(world.queue_timeout(&repo.stack("queue")).await?, 30);
    Ok(())
}
