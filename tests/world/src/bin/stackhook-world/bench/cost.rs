//! What one piece of work cost.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use stackhook_world::aws::{Call, CallFilter};
use stackhook_world::harness::{Files, PLAN, Request, State, World};
use stackhook_world::ministack::KEY;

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
        let mut by_service = BTreeMap::<&str, usize>::new();
        for call in &self.aws {
            *by_service.entry(&call.service).or_default() += 1;
        }
        let services: Vec<_> = by_service.iter().map(|(name, n)| format!("{name} {n}")).collect();
        let (aws, forge) = (self.aws.len(), self.forge.len());
        format!("{aws} AWS calls ({}), {forge} forge calls", services.join(", "))
    }
}
