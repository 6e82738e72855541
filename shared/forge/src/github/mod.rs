//! GitHub and GitHub Enterprise Server, with a token or as an App.

mod git;
mod merge;

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use stackhook_domain::ids::{Repo, Sha, Thread};
use stackhook_domain::time::Timestamp;
use stackhook_domain::tree::Tree;
use stackhook_driver::ports::forge::{
    Activity, Comment, Dialect, Forge, Posted, Request, Result, State, Status, User,
};

use crate::http::{Call, Flavour, Http, Need, Scope, found};
use crate::hub::{self, Hub, at, wire};
use crate::poll::{self, Changes, Feeds};
use crate::text::{one_line, segment};
use crate::time::Time;
use crate::{archive, blobs, project, trees};

pub(crate) static FLAVOUR: Flavour = Flavour {
    name: "GitHub",
    accept: "application/vnd.github+json",
    // Later versions drop `merge_commit_sha`.
    headers: &[("x-github-api-version", "2022-11-28")],
    page_size_name: "per_page",
    page_size: 100,
    permission: |need| match need {
        Need::Identity | Need::Metadata | Need::Rights => "the permission Metadata: read",
        Need::Code => "the permission Contents: read",
        Need::Merge => "the permission Contents: write",
        Need::Requests | Need::RequestComments => "the permission Pull requests: write",
        Need::Issues => "the permission Issues: write",
        Need::Statuses => "the permission Commit statuses: write",
        Need::Checks => "the permission Checks: read",
        Need::Hooks => "administrator access, and the permission Webhooks: write",
        Need::Teams => "the organisation's permission Members: read",
    },
};

const DESCRIPTION_LIMIT: usize = 140;

pub(crate) struct GitHub {
    hub: Hub,
}

#[derive(Deserialize)]
struct Installation {
    id: u64,
    account: Option<Owner>,
    suspended_at: Option<Time>,
}

#[derive(Deserialize)]
struct Owner {
    /// An enterprise has none, and no repositories.
    login: Option<String>,
}

#[derive(Deserialize)]
struct CheckRun {
    id: u64,
    name: String,
    conclusion: Option<String>,
}

impl GitHub {
    pub(crate) fn new(http: Http) -> Self {
        Self { hub: Hub::new(http) }
    }

    async fn installed_repositories(&self) -> Result<Vec<Repo>> {
        let http = &self.hub.http;
        let call = Call::get(Scope::Own, Need::Identity, "app/installations");
        let mut repos = Vec::new();
        for Installation { id, account, suspended_at } in http.pages(call).all().await? {
            let (Some(account), None) = (account.and_then(|it| it.login), suspended_at) else {
                continue;
            };
            let scope = Scope::Installation { account, id };
            let call = Call::get(scope, Need::Metadata, "installation/repositories");
            repos.extend(hub::repositories(http.pages(call).inside("repositories")).await?);
        }
        Ok(repos)
    }
}

impl CheckRun {
    fn into_state(self) -> (u64, String, State) {
        let state = match self.conclusion.as_deref() {
            None => State::Pending,
            Some("success" | "neutral" | "skipped") => State::Success,
            Some(_) => State::Failure,
        };
        (self.id, self.name, state)
    }
}

#[async_trait]
impl Forge for GitHub {
    fn dialect(&self) -> Dialect {
        Dialect { comment_limit: 65_536, request_sigil: '#' }
    }

    async fn repositories(&self) -> Result<Vec<Repo>> {
        if self.hub.http.auth.is_app() {
            return self.installed_repositories().await;
        }
        let call = Call::get(Scope::Own, Need::Metadata, "user/repos");
        hub::repositories(self.hub.http.pages(call)).await
    }

    async fn default_branch(&self, repo: &Repo) -> Result<String> {
        self.hub.default_branch(repo).await
    }

    async fn branch_head(&self, repo: &Repo, branch: &str) -> Result<Option<Sha>> {
        self.hub.branch_head(repo, branch, &segment(branch)).await
    }

    async fn contains(&self, repo: &Repo, head: &Sha, commit: &Sha) -> Result<bool> {
        Ok(git::merge_base(&self.hub.http, repo, commit, head).await?.as_ref() == Some(commit))
    }

    async fn commit_people(&self, repo: &Repo, commit: &Sha) -> Result<Vec<String>> {
        let call = at(repo, Need::Code, format!("commits/{}", segment(commit.as_str())));
        Ok(self.hub.http.json::<wire::People>(call.query("per_page", 1).once()).await?.logins())
    }

    async fn tree(&self, repo: &Repo, commit: &Sha, like: Option<&Tree>) -> Result<Tree> {
        trees::read(&git::Trees { http: &self.hub.http, repo }, commit, like, None).await
    }

    async fn blob(&self, repo: &Repo, _: &Sha, _: &str, hash: &Sha) -> Result<Arc<[u8]>> {
        let call = at(repo, Need::Code, format!("git/blobs/{}", segment(hash.as_str())));
        blobs::download(&self.hub.http, call.download("application/vnd.github.raw+json"), hash)
            .await
    }

    async fn archive(&self, repo: &Repo, commit: &Sha, paths: &[&str]) -> Result<Vec<Arc<[u8]>>> {
        let call = at(repo, Need::Code, format!("tarball/{}", segment(commit.as_str())));
        archive::files(&self.hub.http, call.download(FLAVOUR.accept), paths).await
    }

    async fn request(&self, repo: &Repo, number: u64) -> Result<Request> {
        self.hub.request(repo, number).await
    }

    async fn merge_base(&self, repo: &Repo, request: &Request, tip: &Sha) -> Result<Sha> {
        git::fork_point(&self.hub.http, repo, request, tip).await
    }

    async fn merged_request(&self, repo: &Repo, branch: &str, commit: &Sha) -> Result<Option<u64>> {
        let call = at(repo, Need::Requests, format!("commits/{}/pulls", segment(commit.as_str())));
        let pulls = self.hub.http.pages(call).all::<wire::Pull>().await?;
        Ok(pulls.iter().find(|pull| pull.made(branch, commit)).map(|pull| pull.number))
    }

    async fn approvers(
        &self,
        repo: &Repo,
        request: &Request,
        head_seen: Timestamp,
    ) -> Result<Vec<User>> {
        // After a rebase or an update of the branch, GitHub can move a review to the new head.
        self.hub.approvers(repo, request, head_seen).await
    }

    async fn can_write(&self, repo: &Repo, user: &User) -> Result<bool> {
        self.hub.can_write(repo, user).await
    }

    async fn in_team(&self, team: &str, user: &User) -> Result<bool> {
        #[derive(Deserialize)]
        struct Membership {
            state: String,
        }
        let Some((org, name)) = team.split_once('/') else { return Ok(false) };
        let (slug, login) = (segment(&name.to_lowercase()), segment(&user.login));
        let path = format!("orgs/{}/teams/{slug}/memberships/{login}", segment(org));
        let call = Call::get(Scope::Organisation(org.to_owned()), Need::Teams, path);
        let membership = found(self.hub.http.json::<Membership>(call).await)?;
        Ok(membership.is_some_and(|membership| membership.state == "active"))
    }

    async fn comments(
        &self,
        repo: &Repo,
        thread: Thread,
        since: Option<Timestamp>,
    ) -> Result<Vec<Comment>> {
        self.hub.thread(self.hub.http.pages(hub::comments(repo, thread, since)).all().await?).await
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
        // GitHub refuses characters of four bytes here, as most emoji are.
        let narrow = status.description.replace(|c: char| c.len_utf8() == 4, "\u{fffd}");
        self.hub.set_status(repo, status, &one_line(&narrow, DESCRIPTION_LIMIT)).await?;
        Ok(None)
    }

    async fn checks(&self, repo: &Repo, commit: &Sha) -> Result<Vec<(String, State)>> {
        let list = |need, name| {
            let path = format!("commits/{}/{name}", segment(commit.as_str()));
            self.hub.http.pages(at(repo, need, path))
        };
        let statuses = list(Need::Statuses, "status").inside("statuses").all().await?;
        let runs = list(Need::Checks, "check-runs").inside("check_runs").all().await?;
        let mut states = project::latest(statuses.into_iter().map(wire::Status::into_state));
        for (name, state) in project::latest(runs.into_iter().map(CheckRun::into_state)) {
            // A status and a check run of one name must both pass.
            let known = states.entry(name).or_insert(state);
            if *known == State::Success || state == State::Failure {
                *known = state;
            }
        }
        Ok(states.into_iter().collect())
    }

    async fn merge(&self, repo: &Repo, number: u64, head: &Sha) -> Result<()> {
        merge::merge(&self.hub, repo, number, head).await
    }

    async fn find_issue(&self, repo: &Repo, marker: &str) -> Result<Option<u64>> {
        self.hub.find_issue(at(repo, Need::Issues, "issues"), "creator", marker).await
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
impl Feeds for GitHub {
    async fn open_requests(&self, repo: &Repo) -> Result<Vec<u64>> {
        self.hub.open_requests(repo).await
    }

    async fn request_changes(&self, repo: &Repo, from: Option<Timestamp>) -> Result<Changes> {
        let call = at(repo, Need::Requests, "pulls").query("state", "all");
        let call = call.query("sort", "updated").query("direction", "desc");
        let pages = self.hub.http.pages_of(call, poll::PAGE_SIZE);
        poll::newest_first(pages, from, wire::Pull::into_change).await
    }

    async fn comment_changes(&self, repo: &Repo, from: Timestamp) -> Result<Changes> {
        self.hub.comment_changes(hub::recent_comments(repo, from)).await
    }
}
