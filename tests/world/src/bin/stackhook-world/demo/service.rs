//! Plays `examples/ecs`: a service is deployed, and a bad release rolls back.

use std::fs;

use anyhow::Result;
use stackhook_world::aws::EcsClient;
use stackhook_world::harness::{APPLY, MAIN, State, World};
use stackhook_world::tools::checkout;

use super::{Watched, copy_folder, step};

pub(super) async fn play(world: &World) -> Result<()> {
    step("In another repository, a request adds examples/ecs: a cluster, a balancer and a service");
    let (repo, example) = (world.repository("service").await?, checkout().join("examples/ecs"));
    repo.edit("add-service", |folder| copy_folder(&example, folder)).await?;
    let mut watched = Watched::new(repo.open("add-service", MAIN).await?);
    watched.request.planned().await?;
    repo.applied(&watched.request.merge().await?).await?;
    watched.print_news().await?;

    step("The next image crashes. It is merged, and ECS's circuit breaker rolls it back");
    let config = fs::read_to_string(example.join("stackhook.yaml"))?;
    let config = config.replace("nginx:1.27", "nginx:crash");
    let mut watched = Watched::new(repo.propose(&[("stackhook.yaml", &config)]).await?);
    watched.request.planned().await?;
    repo.status_ends(&watched.request.merge().await?, APPLY, State::Failure).await?;
    watched.print_news().await?;

    let ecs = EcsClient::new(&world.description().aws_endpoint)?;
    let image = ecs.image(&world.outputs("platform").await?["Cluster"], "web").await?;
    step(&format!("The service still runs {image}"));
    Ok(())
}
