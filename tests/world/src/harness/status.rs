//! Commit statuses.

use anyhow::{Result, bail};
use reqwest::Method;
use serde_json::{Value, json};

use super::api::text_at;
use super::{ForgeKind, Person, Repo, Request};

/// The status of a request's plan.
pub const PLAN: &str = "stackhook/plan";
/// The status of an apply.
pub const APPLY: &str = "stackhook/apply";

/// A status's state, in the words that all forges share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Pending,
    Success,
    Failure,
}

/// The newest status of one name on a commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    pub name: String,
    pub state: State,
    pub description: String,
}

impl Status {
    fn read(status: &Value) -> Self {
        let state = match text_at(status, &["/status", "/state"]).as_str() {
            "success" => State::Success,
            "failure" | "failed" | "error" => State::Failure,
            // GitLab's `canceled` too: ending a job is the only way to change its text.
            _ => State::Pending,
        };
        let name = text_at(status, &["/context", "/name"]);
        Self { name, state, description: text_at(status, &["/description"]) }
    }
}

impl Repo {
    /// The newest status of each name on a commit, now.
    pub async fn statuses(&self, commit: &str) -> Result<Vec<Status>> {
        let path = match self.kind() {
            ForgeKind::Gitlab => format!("repository/commits/{commit}/statuses?all=true"),
            _ => format!("commits/{commit}/statuses"),
        };
        let mut listed = self.world.api.list(&self.api_path(&path)).await?;
        listed.sort_by_key(|status| std::cmp::Reverse(status["id"].as_u64()));
        let mut statuses: Vec<_> = listed.iter().map(Status::read).collect();
        statuses.sort_by(|a, b| a.name.cmp(&b.name));
        statuses.dedup_by(|older, newer| older.name == newer.name);
        Ok(statuses)
    }

    /// Waits until a status is as `wanted` says.
    pub async fn status_where(
        &self,
        commit: &str,
        name: &str,
        wanted: impl Fn(&Status) -> bool,
    ) -> Result<Status> {
        self.wait_for(&format!("{name} on {commit}"), || async {
            let statuses = self.statuses(commit).await?;
            Ok(statuses.into_iter().find(|status| status.name == name && wanted(status)))
        })
        .await
    }

    /// Waits until a status has ended, either way.
    pub async fn status(&self, commit: &str, name: &str) -> Result<Status> {
        self.status_where(commit, name, |status| status.state != State::Pending).await
    }

    /// Waits until a status has ended. Any other end than `state` is an error.
    pub async fn status_ends(&self, commit: &str, name: &str, state: State) -> Result<Status> {
        let status = self.status(commit, name).await?;
        if status.state != state {
            bail!("expected {state:?} on {commit}, got {status:?}\n{}", self.evidence().await);
        }
        Ok(status)
    }

    /// Waits until a commit's apply has succeeded. A failure is an error.
    pub async fn applied(&self, commit: &str) -> Result<Status> {
        self.status_ends(commit, APPLY, State::Success).await
    }

    /// Pushes files to the default branch, and waits until they are applied. Returns the commit.
    pub async fn deploy(&self, files: super::Files<'_>) -> Result<String> {
        let commit = self.push(super::MAIN, files).await?;
        self.applied(&commit).await?;
        Ok(commit)
    }

    /// Posts a status as CI would.
    pub async fn post_status(&self, commit: &str, name: &str, state: State) -> Result<()> {
        let on_gitlab = self.kind() == ForgeKind::Gitlab;
        let state = match state {
            State::Pending => "pending",
            State::Success => "success",
            State::Failure if on_gitlab => "failed",
            State::Failure => "failure",
        };
        let body = json!({ "state": state, if on_gitlab { "name" } else { "context" }: name });
        let path = self.api_path(&format!("statuses/{commit}"));
        self.world.api.call(Person::Admin, Method::POST, &path, body).await.map(drop)
    }
}

impl Request {
    /// Waits until a status of its head has ended, either way.
    pub async fn status(&self, name: &str) -> Result<Status> {
        self.repo().status(&self.head().await?, name).await
    }

    /// Waits until a status of its head has ended. Any other end than `state` is an error.
    pub async fn status_ends(&self, name: &str, state: State) -> Result<Status> {
        self.repo().status_ends(&self.head().await?, name, state).await
    }

    /// Waits until its head's plan has succeeded. A failure is an error.
    pub async fn planned(&self) -> Result<Status> {
        self.status_ends(PLAN, State::Success).await
    }
}
