//! Commit statuses and check runs.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::view::{View, node, time};
use super::{Api, invalid, not_found};
use crate::standin::core::{CheckRun, Level, Repo, Status};
use crate::standin::http::{Outcome, created};

const LONGEST_DESCRIPTION: usize = 140;
const MOST_PER_CONTEXT: usize = 1_000;

impl Api<'_> {
    pub(super) fn statuses(&mut self, path: &[&str]) -> Outcome {
        let repo = self.repo();
        let sha_of = |name: &[&str]| {
            repo.resolve(&name.join("/")).map(|commit| commit.sha.clone()).ok_or_else(not_found)
        };
        match (self.method(), path) {
            ("POST", ["statuses", sha]) => self.post_status(sha),
            ("GET", ["statuses", name @ ..] | ["commits", name @ .., "statuses"]) => {
                let sha = sha_of(name)?;
                let all: Vec<_> = repo.statuses.iter().rev().filter(|s| s.sha == sha).collect();
                self.list(&all, |view, status| view.status(repo, status))
            }
            ("GET", ["commits", name @ .., "status"]) => {
                let (sha, view) = (sha_of(name)?, self.view());
                let latest = repo.latest_statuses(|status| status.sha == sha);
                let any = |state| latest.iter().any(|status| status.state == state);
                let state = match () {
                    () if any("failure") || any("error") => "failure",
                    () if any("pending") || latest.is_empty() => "pending",
                    () => "success",
                };
                let url = format!("{}/commits/{sha}", view.urls(repo).0);
                self.list_in(&latest, |view, status| view.status(repo, status), |page| json!({
                    "state": state, "sha": sha, "total_count": latest.len(), "statuses": page,
                    "repository": view.repo(repo), "commit_url": url,
                    "url": format!("{url}/status"),
                }))
            }
            ("GET", ["commits", name @ .., "check-runs"]) => {
                let (sha, all) = (sha_of(name)?, self.call.text("filter") == Some("all"));
                let mut runs: Vec<&CheckRun> = Vec::new();
                for run in repo.check_runs.iter().rev().filter(|run| run.sha == sha) {
                    let is_latest = runs.iter().all(|newer| newer.name != run.name);
                    if self.call.allows("check_name", &run.name) && (all || is_latest) {
                        runs.push(run);
                    }
                }
                let wrap = |page| json!({ "total_count": runs.len(), "check_runs": page });
                self.list_in(&runs, |view, run| view.check_run(repo, run), wrap)
            }
            _ => Err(not_found()),
        }
    }

    fn post_status(&mut self, sha: &str) -> Outcome {
        self.require(Level::Write)?;
        let (repo, sha) = (self.repo().id, self.commit_named(sha)?.sha.clone());
        let (state, name) =
            (self.required("state")?, self.call.text("context").unwrap_or("default"));
        let (description, target_url) = (self.optional("description"), self.optional("target_url"));
        let text = description.as_deref().unwrap_or_default();
        let earlier = self.repo().statuses.iter().filter(|s| s.sha == sha && s.name == name);
        let refuse = |field, why| Err(invalid("Status", field, why));
        if !matches!(state, "pending" | "success" | "failure" | "error") {
            return refuse("state", "state is not included in the list");
        } else if text.chars().count() > LONGEST_DESCRIPTION {
            return refuse("description", "description is too long (maximum is 140 characters)");
        } else if text.chars().any(|c| c.len_utf8() == 4) {
            return refuse("description", "description doesn't accept 4-byte Unicode");
        } else if target_url.as_ref().is_some_and(|url| !url.is_empty() && !url.starts_with("http"))
        {
            return refuse("target_url", "target_url must use http(s) scheme");
        } else if earlier.count() >= MOST_PER_CONTEXT {
            return refuse(
                "context",
                "This SHA and context has reached the maximum number of statuses.",
            );
        }
        let status = Status {
            id: self.forge.next_id(),
            sha,
            name: name.into(),
            state: state.into(),
            description,
            target_url,
            author: self.user,
            pipeline: None,
            created: Timestamp::now(),
            updated: Timestamp::now(),
        };
        let shown = self.view().status(self.repo(), &status);
        self.forge.repo_mut(repo).statuses.push(status);
        created(shown)
    }
}

impl View<'_> {
    fn status(&self, repo: &Repo, status: &Status) -> Value {
        json!({
            "id": status.id, "node_id": node(status.id), "state": status.state,
            "context": status.name, "description": status.description,
            "target_url": status.target_url, "creator": self.user(status.author),
            "url": format!("{}/statuses/{}", self.urls(repo).0, status.sha), "avatar_url": null,
            "created_at": time(status.created), "updated_at": time(status.updated),
        })
    }

    fn check_run(&self, repo: &Repo, run: &CheckRun) -> Value {
        let url = format!("{}/check-runs/{}", self.urls(repo).0, run.id);
        json!({
            "id": run.id, "node_id": node(run.id), "name": run.name, "head_sha": run.sha,
            "url": url,
            "status": if run.conclusion.is_some() { "completed" } else { "in_progress" },
            "conclusion": run.conclusion, "started_at": time(run.at),
            "completed_at": run.conclusion.as_ref().map(|_| time(run.at)),
            "html_url": null, "details_url": null, "external_id": null, "app": null,
            "check_suite": { "id": run.id }, "pull_requests": [],
            "output": {
                "title": null, "summary": null, "text": null, "annotations_count": 0,
                "annotations_url": format!("{url}/annotations"),
            },
        })
    }
}
