//! Review environments. The simulation has the permutations.

use anyhow::Result;
use stackhook_world::harness::samples::queue;
use stackhook_world::harness::{Delivery, Task, World};

const CONFIG: &str = "\
version: 1
targets:
  live: {}
  sandbox: { review_envs: true }
stacks:
  queue:
    cloudformation: { name: $REPO-queue, template: queue.yaml }
    review_env: { target: sandbox, url: 'https://r${{ request.number }}.example.com' }
";

#[tokio::test]
async fn a_copy_follows_its_request_and_goes_although_the_closing_hook_is_lost() -> Result<()> {
    let world = World::quick().await?;
    let repo = world.repository("review").await?;
    repo.deploy(&[("stackhook.yaml", CONFIG), ("queue.yaml", &queue(30))]).await?;

    let request = repo.propose(&[("queue.yaml", &queue(40))]).await?;
    request.comment_with(&format!("(https://r{}.example.com)", request.number)).await?;
    let copy = repo.stack(&format!("queue-r{}", request.number));
    assert_eq!(world.queue_timeout(&copy).await?, 40);

    request.push(&[("queue.yaml", &queue(50))]).await?;
    repo.wait_until("the copy to follow", || async { Ok(world.queue_timeout(&copy).await? == 50) })
        .await?;
    assert_eq!(world.queue_timeout(&repo.stack("queue")).await?, 30);

    repo.deliver_hooks(Delivery::Lose).await?;
    request.close().await?;
    world.schedule(Task::CatchUp).await?;
    repo.wait_until("the copy to go", || async { Ok(world.stack(&copy).await?.is_none()) }).await
}
