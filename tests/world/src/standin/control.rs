//! The client through which a test, in any process, sets faults and sees what the bot did.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Hook;
use super::orders::Order;

/// In place of a repository's path: all repositories, and calls that name none.
pub const EVERYWHERE: &str = "*";

/// What goes wrong. API faults meet only the bot, so users can always look on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Faults {
    pub hooks: Delivery,
    /// Answer 502 with a page of HTML.
    pub down: bool,
    /// Answer 401.
    pub expired_token: bool,
    /// Answer 403 to calls that need one of these.
    pub missing: Vec<Permission>,
    pub rate_limit: Option<RateLimit>,
    /// So many more writes take effect and then answer 502.
    pub lost_answers: u32,
    /// GitLab: so many more statuses answer 409, as parallel posts do.
    pub status_conflicts: u32,
    /// GitHub: truncate trees past so many entries.
    pub tree_cap: Option<usize>,
    /// Lower the largest page of every list.
    pub page_cap: Option<usize>,
    /// GitLab: drop system notes after a page is cut, as it does with those a user may not read.
    pub short_pages: bool,
    /// Leave requests uncomputed: GitLab keeps the old `sha`, GitHub has no `mergeable`.
    pub lag: bool,
    /// GitHub: reviews' `commit_id` moves to each new head.
    pub move_reviews: bool,
}

/// What happens to hooks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Delivery {
    #[default]
    Normal,
    Lose,
    /// Send each twice, under one delivery id.
    Repeat,
    /// Keep them until another mode is set, then send the newest first.
    Hold,
}

/// Something that a token may lack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Permission {
    /// Reading or writing Git data, and merging.
    Contents,
    /// Writing on requests.
    Requests,
    /// Writing issues.
    Issues,
    /// Writing statuses.
    Statuses,
    /// Reading who is in a team or group.
    Members,
}

/// Refuses the next `calls` calls, asking for a wait of `retry_after` seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RateLimit {
    pub calls: u32,
    pub retry_after: u32,
    pub style: Refusal,
}

/// How a rate limit names its wait. GitLab always sends `Retry-After`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Refusal {
    /// A secondary limit: 429 with `Retry-After`.
    RetryAfter,
    /// The primary limit: 403 with none remaining and the time of the reset.
    Reset,
    /// A secondary limit: 403 with only its message.
    Bare,
}

/// The bot's calls. Each is in exactly one of the four counts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Calls {
    pub reads: usize,
    pub not_modified: usize,
    pub writes: usize,
    /// Turned away by a fault or a rate limit.
    pub refused: usize,
    /// `METHOD PATH STATUS`, oldest first.
    pub log: Vec<String>,
}

impl Calls {
    /// Calls of every kind.
    pub fn total(&self) -> usize {
        self.log.len()
    }
}

/// Something that the forge did because of a comment's or description's text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SideEffect {
    pub kind: Effect,
    /// The login of whoever wrote it.
    pub user: String,
    pub text: String,
}

/// The ways in which text acts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effect {
    QuickAction,
    Mention,
    Reference,
}

/// A hook that was sent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sent {
    /// The value of the event header.
    pub event: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: String,
    /// The receiver's answer, if there was one.
    pub status: Option<u16>,
}

/// Controls a stand-in. `repo` is a path such as `acme/shop`, or [`EVERYWHERE`].
#[derive(Clone, Debug)]
pub struct Control {
    url: String,
}

impl Control {
    /// For the stand-in with this `control_url`.
    pub fn new(url: &str) -> Self {
        Self { url: url.into() }
    }

    /// The bot's calls since the last reset.
    pub async fn calls(&self, repo: &str) -> Result<Calls> {
        self.send(repo, Order::Calls).await
    }

    /// Forgets the calls so far.
    pub async fn reset_calls(&self, repo: &str) -> Result<()> {
        self.send(repo, Order::ResetCalls).await
    }

    /// Replaces the faults. A repository with none of its own has those of [`EVERYWHERE`].
    pub async fn set_faults(&self, repo: &str, faults: &Faults) -> Result<()> {
        self.send(repo, Order::SetFaults(faults.clone())).await
    }

    /// Adds a hook for every repository of the organisation, on any edition.
    pub async fn add_org_hook(&self, hook: &Hook) -> Result<()> {
        self.send(EVERYWHERE, Order::AddOrgHook(hook.clone())).await
    }

    /// Ends the hour of every installation token that was handed out.
    pub async fn expire_installation_tokens(&self) -> Result<()> {
        self.send(EVERYWHERE, Order::ExpireInstallationTokens).await
    }

    /// Quick actions, mentions and references that anyone's text set off.
    pub async fn side_effects(&self, repo: &str) -> Result<Vec<SideEffect>> {
        self.send(repo, Order::SideEffects).await
    }

    /// A line for each status that is still pending or running.
    pub async fn hanging_pipelines(&self, repo: &str) -> Result<Vec<String>> {
        self.send(repo, Order::HangingPipelines).await
    }

    /// The hooks that were answered or timed out, in that order.
    pub async fn deliveries(&self, repo: &str) -> Result<Vec<Sent>> {
        self.send(repo, Order::Deliveries).await
    }

    /// GitLab: CI runs a new pipeline on a branch's head, and its job passes. Gives the id.
    pub async fn start_pipeline(&self, repo: &str, branch: &str) -> Result<u64> {
        self.send(repo, Order::StartPipeline { branch: branch.into() }).await
    }

    /// GitHub: puts a request in the merge queue, and gives the commit that waits for statuses.
    pub async fn enqueue(&self, repo: &str, number: u64) -> Result<String> {
        self.send(repo, Order::Enqueue { number }).await
    }

    /// GitHub: another App reports a check run, in progress while it has no conclusion.
    pub async fn add_check_run(
        &self,
        repo: &str,
        sha: &str,
        name: &str,
        conclusion: Option<&str>,
    ) -> Result<()> {
        let (sha, name, conclusion) = (sha.into(), name.into(), conclusion.map(Into::into));
        self.send(repo, Order::AddCheckRun { sha, name, conclusion }).await
    }

    async fn send<T: DeserializeOwned>(&self, repo: &str, order: Order) -> Result<T> {
        // A client per order: one that is kept would tie its connections to one test's runtime.
        let request = super::delivery::client()?.post(&self.url).json(&(repo, order));
        let response = request.send().await.context("reaching the stand-in's control port")?;
        ensure!(response.status().is_success(), "the stand-in says: {}", response.text().await?);
        Ok(response.json().await?)
    }
}
