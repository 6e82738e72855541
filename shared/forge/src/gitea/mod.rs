//! Gitea.

mod git;
mod teams;

use std::sync::Arc;

use async_trait::async_trait;
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;
use stackhook_domain::ids::{Repo, Sha, Thread};
use stackhook_domain::time::Timestamp;
use stackhook_domain::tree::Tree;
use stackhook_driver::ports::forge::{
    Activity, Comment, Dialect, Forge, Posted, Request, Result, State, Status, User,
};

use crate::blobs::Blobs;
use crate::http::{Call, Flavour, Http, Need, Scope, found, soon};
use crate::hub::{self, Hub, at, record, wire};
use crate::poll::{self, Changes, Feeds};
use crate::text::{one_line, segment, segments};
use crate::{archive, project};

pub(crate) static FLAVOUR: Flavour = Flavour {
    name: "Gitea",
    accept: "application/json",
    headers: &[],
    page_size_name: "limit",
    page_size: 50,
    permission: |need| match need {
        Need::Identity => "the scope read:user",
        Need::Metadata | Need::Code | Need::Requests | Need::Checks => "the scope read:repository",
        Need::RequestComments | Need::Issues => "the scope write:issue",
        Need::Statuses | Need::Merge => "the scope write:repository, and write access",
        Need::Rights => "the scope read:repository, and administrator access to the repository",
        Need::Hooks => "administrator access, and the scope write:repository or write:organization",
        Need::Teams => {
            "the scope read:organization, and its account in that team or among the owners"
        }
    },
};

pub(crate) struct Gitea {
    hub: Hub,
    blobs: Blobs,
}

impl Gitea {
    pub(crate) fn new(http: Http) -> Self {
        Self { hub: Hub::new(http), blobs: Blobs::new() }
    }
}

#[async_trait]
impl Forge for Gitea {
    fn dialect(&self) -> Dialect {
        // Gitea takes more, but a reverse proxy in front of it may not.
        Dialect { comment_limit: 65_536, request_sigil: '#' }
    }

    async fn repositories(&self) -> Result<Vec<Repo>> {
        let call = Call::get(Scope::Own, Need::Identity, "user/repos").query("page", 1);
        hub::repositories(self.hub.http.pages(call)).await
    }

    async fn default_branch(&self, repo: &Repo) -> Result<String> {
        self.hub.default_branch(repo).await
    }

    async fn branch_head(&self, repo: &Repo, branch: &str) -> Result<Option<Sha>> {
        self.hub.branch_head(repo, branch, &segments(branch)).await
    }

    async fn contains(&self, repo: &Repo, head: &Sha, commit: &Sha) -> Result<bool> {
        self.is_ancestor(repo, head, commit).await
    }

    async fn commit_people(&self, repo: &Repo, commit: &Sha) -> Result<Vec<String>> {
        let call = at(repo, Need::Code, format!("git/commits/{}", segment(commit.as_str())));
        let call = call.query("stat", false).query("verification", false).query("files", false);
        Ok(self.hub.http.json::<wire::People>(call.once()).await?.logins())
    }

    async fn tree(&self, repo: &Repo, commit: &Sha, like: Option<&Tree>) -> Result<Tree> {
        self.read_tree(repo, commit, like).await
    }

    async fn blob(&self, repo: &Repo, commit: &Sha, path: &str, hash: &Sha) -> Result<Arc<[u8]>> {
        self.read_blob(repo, commit, path, hash).await
    }

    async fn archive(&self, repo: &Repo, commit: &Sha, paths: &[&str]) -> Result<Vec<Arc<[u8]>>> {
        let call = at(repo, Need::Code, format!("archive/{}.tar.gz", segment(commit.as_str())));
        archive::files(&self.hub.http, call.download("*/*"), paths).await
    }

    async fn request(&self, repo: &Repo, number: u64) -> Result<Request> {
        self.hub.request(repo, number).await
    }

    async fn merge_base(&self, repo: &Repo, request: &Request, tip: &Sha) -> Result<Sha> {
        self.fork_point(repo, request, tip).await
    }

    async fn merged_request(&self, repo: &Repo, branch: &str, commit: &Sha) -> Result<Option<u64>> {
        let call = at(repo, Need::Requests, format!("commits/{}/pull", segment(commit.as_str())));
        let pull = found(self.hub.http.json::<wire::Pull>(call).await)?;
        Ok(pull.filter(|pull| pull.made(branch, commit)).map(|pull| pull.number))
    }

    async fn approvers(&self, repo: &Repo, request: &Request, _: Timestamp) -> Result<Vec<User>> {
        self.hub.approvers(repo, request, Timestamp::default()).await
    }

    async fn can_write(&self, repo: &Repo, user: &User) -> Result<bool> {
        Ok(self.hub.can_write(repo, user).await? || self.writes_by_team(repo, user).await?)
    }

    async fn in_team(&self, team: &str, user: &User) -> Result<bool> {
        self.in_named_team(team, user).await
    }

    async fn comments(
        &self,
        repo: &Repo,
        thread: Thread,
        since: Option<Timestamp>,
    ) -> Result<Vec<Comment>> {
        // This list has no pages.
        self.hub.thread(self.hub.http.json(hub::comments(repo, thread, since)).await?).await
    }

    async fn create_comment(&self, repo: &Repo, thread: Thread, body: &str) -> Result<Posted> {
        self.hub.create_comment(repo, thread, body).await
    }

    async fn edit_comment(
        &self,
        repo: &Repo,
        thread: Thread,
        id: u64,
        body: &str,
    ) -> Result<Posted> {
        self.hub.edit_comment(repo, thread, id, body).await
    }

    async fn set_status(&self, repo: &Repo, status: &Status<'_>) -> Result<Option<String>> {
        self.hub.set_status(repo, status, &one_line(status.description, 255)).await?;
        Ok(None)
    }

    async fn checks(&self, repo: &Repo, commit: &Sha) -> Result<Vec<(String, State)>> {
        let call = at(repo, Need::Checks, format!("commits/{}/statuses", segment(commit.as_str())));
        // By index, as pages sorted by a time in whole seconds can overlap.
        let call = call.query("sort", "highestindex").query("page", 1);
        let statuses = self.hub.http.pages(call).all::<wire::Status>().await?;
        Ok(project::latest(statuses.into_iter().map(wire::Status::into_state))
            .into_iter()
            .collect())
    }

    async fn merge(&self, repo: &Repo, number: u64, head: &Sha) -> Result<()> {
        let style = self.hub.http.json::<MergeStyles>(record(repo)).await?.choose();
        let call = at(repo, Need::Merge, format!("pulls/{number}/merge"));
        let call = call.write(Method::POST, json!({ "Do": style, "head_commit_id": head }));
        let answer = self.hub.http.send(&call).await?;
        if answer.status.is_success()
            || project::is_merged(&self.request(repo, number).await?, head)
        {
            Ok(())
        } else if answer.says(&["try again later"]) {
            Err(soon(answer.describe()))
        } else {
            Err(answer.error())
        }
    }

    async fn find_issue(&self, repo: &Repo, marker: &str) -> Result<Option<u64>> {
        let call = at(repo, Need::Issues, "issues").query("type", "issues").query("page", 1);
        self.hub.find_issue(call, "created_by", marker).await
    }

    async fn create_issue(&self, repo: &Repo, title: &str, body: &str) -> Result<Posted> {
        self.hub.create_issue(repo, title, body).await
    }

    async fn edit_issue(&self, repo: &Repo, number: u64, body: &str, open: bool) -> Result<Posted> {
        self.hub.edit_issue(repo, number, body, open).await
    }

    async fn activity(&self, repo: &Repo, cursor: Option<&str>) -> Result<Activity> {
        poll::activity(self, repo, cursor).await
    }
}

#[async_trait]
impl Feeds for Gitea {
    async fn open_requests(&self, repo: &Repo) -> Result<Vec<u64>> {
        self.or_none(repo, self.hub.open_requests(repo).await).await
    }

    async fn request_changes(&self, repo: &Repo, from: Option<Timestamp>) -> Result<Changes> {
        let call =
            at(repo, Need::Requests, "pulls").query("state", "all").query("sort", "recentupdate");
        let pages = self.hub.http.pages_of(call, poll::PAGE_SIZE);
        let changes = poll::newest_first(pages, from, wire::Pull::into_change).await;
        self.or_none(repo, changes).await
    }

    async fn comment_changes(&self, repo: &Repo, from: Timestamp) -> Result<Changes> {
        let call = hub::recent_comments(repo, from).query("page", 1);
        self.or_none(repo, self.hub.comment_changes(call).await).await
    }
}

impl Gitea {
    /// An empty repository or a mirror has no list of requests, and issues can be turned off.
    async fn or_none<T: Default>(&self, repo: &Repo, list: Result<T>) -> Result<T> {
        Ok(project::inside(&self.hub.http, record(repo), list).await?.unwrap_or_default())
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct MergeStyles {
    default_merge_style: String,
    allow_merge_commits: bool,
    allow_squash_merge: bool,
    allow_rebase: bool,
    allow_rebase_explicit: bool,
    allow_fast_forward_only_merge: bool,
}

impl MergeStyles {
    /// The repository's default if it is allowed, or else the first that is.
    fn choose(&self) -> &'static str {
        let styles = [
            ("merge", self.allow_merge_commits),
            ("squash", self.allow_squash_merge),
            ("rebase", self.allow_rebase),
            ("rebase-merge", self.allow_rebase_explicit),
            ("fast-forward-only", self.allow_fast_forward_only_merge),
        ];
        let allowed = styles.into_iter().filter(|(_, allowed)| *allowed).map(|(style, _)| style);
        allowed.min_by_key(|style| *style != self.default_merge_style).unwrap_or("merge")
    }
}
