//! How `stackhook doctor` learns what only the functions can tell.
//!
//! It sends a probe down each queue. The function at the end tries what it would need for real
//! work, as itself, and leaves what it found in the bucket.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use serde::{Deserialize, Serialize};
use stackhook_domain::ids::Repo;
use stackhook_domain::message::{Message, Probe};

use crate::Platform;
use crate::dispatch::branch;
use crate::error::Result;
use crate::names;
use crate::ports::store::{Delivery, Lane};
use crate::record::{decode, put_object};

/// The most accounts in one probe. They are tried at the same time.
pub const MAX_ACCOUNTS: usize = 25;

/// What a function found.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Echo {
    /// Why dispatch cannot read the repository.
    pub forge: Option<String>,
    /// Why a worker cannot take its role, by account.
    pub accounts: BTreeMap<String, String>,
}

/// Each function can write only under its own prefixes.
fn object(lane: Lane, probe: &Probe) -> String {
    let prefix = match lane {
        Lane::Events => "reports",
        Lane::Plans => "plans",
        Lane::Applies => "applies",
    };
    format!("{prefix}/probes/{:016x}.json", probe.id)
}

/// Sends `probe` to the function that reads `lane`.
pub async fn send(platform: &Platform, lane: Lane, probe: &Probe) -> Result<()> {
    let message = Message::Probe(probe.clone());
    platform.send(vec![Delivery { lane, message, delay: Duration::ZERO }]).await
}

/// That function's answer, once it has come.
pub async fn echo(platform: &Platform, lane: Lane, probe: &Probe) -> Result<Option<Echo>> {
    let name = object(lane, probe);
    platform.objects.get(&name).await?.map(|json| decode(&name, &json)).transpose()
}

pub(crate) async fn leave(
    platform: &Platform,
    lane: Lane,
    probe: &Probe,
    echo: &Echo,
) -> Result<()> {
    put_object(platform, &object(lane, probe), echo).await
}

/// Answers for the worker of `lane`. `refusal` tries its role in one account.
pub async fn answer(
    platform: &Platform,
    lane: Lane,
    probe: &Probe,
    refusal: impl AsyncFn(&Repo, &str) -> Option<String>,
) -> Result<()> {
    let tries = probe
        .accounts
        .iter()
        .take(MAX_ACCOUNTS)
        .map(async |account| Some((account.clone(), refusal(&probe.repo, account).await?)));
    let accounts = join_all(tries).await.into_iter().flatten().collect();
    leave(platform, lane, probe, &Echo { forge: None, accounts }).await
}

/// Differs whenever dispatch has looked at one of the repository's branches, as after a push's hook.
pub async fn pulse(platform: &Platform, repo: &Repo) -> Result<Vec<u64>> {
    let items = platform.table.list(&names::branches(repo)).await?;
    Ok(items.into_iter().map(|(_, item)| item.revision).collect())
}

/// Whether the latest push to the default branch was told by a hook, and not found by a catch-up.
pub async fn was_hooked(platform: &Platform, repo: &Repo) -> Result<bool> {
    let branches = branch::all(platform, repo).await?;
    Ok(branches.iter().any(|(_, branch)| branch.is_default() && branch.knows_last_pusher()))
}

/// Has dispatch look for what happened in `repo` while no hook told of it.
pub async fn catch_up(platform: &Platform, repo: &Repo) -> Result<()> {
    platform.hint([Message::CatchUp { repo: Some(repo.clone()) }]).await
}
