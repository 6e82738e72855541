//! What one piece of work cost.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use stackhook_world::aws::{Call, CallFilter, StackRules};
use stackhook_world::harness::samples::{CONFIG, queue};
use stackhook_world::harness::{Files, ForgeKind, PLAN, Repo, Request, State, World, WorldOptions};
use stackhook_world::ministack::KEY;

/// A world on Gitea whose functions have run once. Its stand-in serves no stale reads, which only
/// cost those who check what they read.
pub async fn warm_world() -> Result<World> {
    let world = World::start(WorldOptions::new(ForgeKind::Gitea)).await?;
    world.proxy()?.set_rules("", StackRules { stale_reads: 0, ..StackRules::default() }).await?;
    let repo = world.repository("warm").await?;
    repo.deploy(&[("stackhook.yaml", CONFIG), ("queue.yaml", &queue(30))]).await?;
    Ok(world.with_patience(Duration::from_secs(3600)))
}

pub struct Cost {
    pub time: Duration,
    /// stackhook's calls, not the benchmark's own.
    pub aws: Vec<Call>,
    pub forge: Vec<String>,
}

impl Cost {
    /// Times `finish` once `start` is done. Calls count until all is quiet again.
    pub async fn of<T>(
        world: &World,
        start: impl AsyncFnOnce() -> Result<T>,
        finish: impl AsyncFnOnce(T) -> Result<()>,
    ) -> Result<Self> {
        let proxy = world.proxy()?;
        world.settle().await?;
        let (mark, earlier) = (proxy.mark().await?, world.forge_calls().await?.len());

        let started = start().await?;
        let since = Instant::now();
        finish(started).await?;
        let time = since.elapsed();

        world.settle().await?;
        let mut aws = proxy.calls(CallFilter::all().since(mark)).await?;
        aws.retain(|call| call.access_key != KEY);
        Ok(Self { time, aws, forge: world.forge_calls().await?.split_off(earlier) })
    }

    /// From the arrival of the hook for `push`, which gives its commit, until the status is green.
    pub async fn of_push(repo: &Repo, push: impl Future<Output = Result<String>>) -> Result<Self> {
        let mut time = Duration::ZERO;
        let finish = async |commit: String| {
            repo.applied(&commit).await?;
            let green = jiff::Timestamp::now();
            time = green.duration_since(repo.hook_for(&commit).await?.at).try_into()?;
            Ok(())
        };
        let cost = Self::of(repo.world(), async || push.await, finish).await?;
        Ok(Self { time, ..cost })
    }

    /// From a push to a request until its status has ended and its comment shows `new_value`.
    pub async fn of_plan(request: &Request, files: Files<'_>, new_value: u32) -> Result<Self> {
        let repo = request.repo();
        let push = async || repo.push(&request.branch, files).await;
        Self::of(repo.world(), push, async |head| {
            repo.status_ends(&head, PLAN, State::Success).await?;
            request.comment_with(&new_value.to_string()).await.map(drop)
        })
        .await
    }

    /// From a request's merge until the status is green.
    pub async fn of_merge(request: &Request) -> Result<Self> {
        let repo = request.repo();
        let merge = async || request.merge().await;
        Self::of(repo.world(), merge, async |commit| repo.applied(&commit).await.map(drop)).await
    }

    pub fn seconds(&self) -> String {
        format!("{:.2} s", self.time.as_secs_f64())
    }

    pub fn to_cloudformation(&self) -> impl Iterator<Item = &Call> {
        self.aws.iter().filter(|call| call.service == "cloudformation")
    }

    /// Such as `41 AWS calls (dynamodb 30, s3 11), 7 forge calls`.
    pub fn calls(&self) -> String {
        let (aws, forge) = (self.aws.len(), self.forge.len());
        format!("{aws} AWS calls ({}), {forge} forge calls", self.tally(|it| it.service.clone()))
    }

    /// Such as `applier GetItem 2, dispatch PutItem 5`.
    pub fn actions(&self) -> String {
        self.tally(|call| {
            let function = call.function.as_deref().unwrap_or_default();
            if call.throttled { "throttled".into() } else { format!("{function} {}", call.action) }
        })
    }

    fn tally(&self, name: impl Fn(&Call) -> String) -> String {
        let mut counts = BTreeMap::<_, usize>::new();
        for call in &self.aws {
            *counts.entry(name(call)).or_default() += 1;
        }
        counts.iter().map(|(name, n)| format!("{name} {n}")).collect::<Vec<_>>().join(", ")
    }
}
