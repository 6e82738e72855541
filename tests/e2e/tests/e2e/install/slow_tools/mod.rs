//! Those that need a world of their own.

mod connect;
mod doctor;
mod readme;
mod two;

use anyhow::Result;
use serde_json::Value;
use stackhook_world::harness::{Readiness, Repo, World, WorldOptions};

use super::{as_admin, fed};

const TOKEN: &str = "/stackhook/system/forge-token";
const SECRET: &str = "/stackhook/system/webhook-secret";

/// A repository, and an installation that has no secret and no hook.
async fn unconnected(options: WorldOptions) -> Result<Repo> {
    let world = World::start(WorldOptions { readiness: Readiness::Installed, ..options }).await?;
    world.repository("infra").await
}

/// Connects with the bot's token, and gives what that printed.
async fn connect(repo: &Repo) -> Result<String> {
    fed(as_admin(repo, "connect"), &repo.world().forge().tokens.bot).await?.succeeded()
}

async fn hooks(repo: &Repo) -> Result<Vec<Value>> {
    repo.world().api().list(&repo.api_path("hooks")).await
}

async fn stored(world: &World, name: &str) -> Option<String> {
    let read = world.ssm().get_parameter().name(name).with_decryption(true).send().await;
    read.ok()?.parameter?.value
}
