//! GitLab, on gitlab.com or self-managed from 13.12 on.

mod approvals;
mod git;
mod status;
mod wire;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::Method;
use serde_json::json;
use stackhook_domain::ids::{Repo, Sha, Thread};
use stackhook_domain::time::Timestamp;
use stackhook_domain::tree::Tree;
use stackhook_driver::ports::forge::{
    Activity, Comment, Dialect, Forge, ForgeError, Posted, Request, Result, State, Status, User,
};

use crate::auth::PerSecret;
use crate::blobs::Blobs;
use crate::http::{Call, Flavour, Http, Need, Scope, found, soon};
use crate::poll::{self, Changes, Feeds};
use crate::project::{self, DefaultBranches};
use crate::text::{one_line, segment};
use crate::{archive, time};

pub(crate) static FLAVOUR: Flavour = Flavour {
    name: "GitLab",
    accept: "application/json",
    headers: &[],
    page_size_name: "per_page",
    page_size: 100,
    permission: |need| match need {
        Need::Identity | Need::Metadata => "the scope api",
        Need::Statuses | Need::Merge => {
            "the scope api and the role Developer, and on a protected branch the right to merge"
        }
        Need::Hooks => "the scope api and the role Maintainer, or Owner of a group",
        Need::Teams => "the scope api, and a role in the group",
        _ => "the scope api and the role Developer",
    },
};

const GUEST: u32 = 10;
pub(crate) const DEVELOPER: u32 = 30;
/// Events are filtered by the day, which is left out, and is that of the server's time zone.
const TWO_DAYS: Duration = Duration::from_secs(2 * 24 * 3600);

pub(crate) struct GitLab {
    http: Http,
    me: PerSecret<u64>,
    version: PerSecret<(u32, u32)>,
    default_branches: DefaultBranches,
    blobs: Blobs,
}

/// The call for a project itself.
fn record(repo: &Repo) -> Call {
    Call::get(Scope::Own, Need::Metadata, format!("projects/{}", segment(repo.as_str())))
}

/// A call below a project. `path` is encoded.
fn at(repo: &Repo, need: Need, path: impl std::fmt::Display) -> Call {
    Call::get(Scope::Own, need, format!("projects/{}/{path}", segment(repo.as_str())))
}

fn notes_path(thread: Thread) -> String {
    match thread {
        Thread::Request(number) => format!("merge_requests/{number}/notes"),
        Thread::Issue(number) => format!("issues/{number}/notes"),
    }
}

/// Keeps GitLab from running a line such as `/merge` as stackhook, whatever wrote the text.
fn without_quick_actions(text: &str) -> String {
    let lines = text.split_inclusive('\n').map(|line| {
        // GitLab drops carriage returns before it looks, and may trim the text.
        let guard = if line.trim_start().starts_with('/') { "\u{200b}" } else { "" };
        format!("{guard}{line}")
    });
    lines.collect()
}

impl GitLab {
    pub(crate) fn new(http: Http) -> Self {
        Self {
            http,
            me: PerSecret::new(),
            version: PerSecret::new(),
            default_branches: DefaultBranches::new(),
            blobs: Blobs::new(),
        }
    }

    async fn me(&self) -> Result<u64> {
        let call = Call::get(Scope::Own, Need::Identity, "user");
        let learn = async { Ok(self.http.json::<wire::Account>(call).await?.id) };
        self.me.get(&self.http.auth, learn).await
    }

    async fn merge_request(&self, repo: &Repo, number: u64) -> Result<wire::MergeRequest> {
        self.http.json(at(repo, Need::Requests, format!("merge_requests/{number}"))).await
    }

    /// A project that has turned merge requests off refuses their list, through no fault of the token.
    async fn or_none<T: Default>(&self, repo: &Repo, list: Result<T>) -> Result<T> {
        if matches!(list, Err(ForgeError::Refused(_)))
            && self.http.json::<wire::Project>(record(repo)).await?.merge_requests_enabled
                == Some(false)
        {
            return Ok(T::default());
        }
        list
    }

    /// A thread's notes, GitLab's own among them, oldest first.
    async fn notes(
        &self,
        repo: &Repo,
        thread: Thread,
        since: Option<Timestamp>,
    ) -> Result<Vec<wire::Note>> {
        let call = at(repo, Need::comments(thread), notes_path(thread));
        let mut pages = self.http.pages(call.query("order_by", "created_at").query("sort", "desc"));
        let mut notes = Vec::<wire::Note>::new();
        while let Some(page) = pages.next().await? {
            notes.extend(page.items);
            if notes.last().is_some_and(|oldest| Some(oldest.created_at.0) < since) {
                break;
            }
        }
        notes.sort_by_key(|note| (note.created_at, note.id));
        notes.dedup_by_key(|note| note.id);
        Ok(notes)
    }

    async fn has_role(&self, member: Call, role: u32) -> Result<bool> {
        let member = found(self.http.json::<wire::Member>(member).await)?;
        Ok(member.is_some_and(|member| member.is_active() && member.access_level >= role))
    }

    async fn post_note(&self, call: Call) -> Result<Posted> {
        let note: wire::Note = self.http.json(call).await?;
        Ok(Posted { id: note.id, at: note.updated_at.0 })
    }

    async fn post_issue(&self, call: Call) -> Result<Posted> {
        let issue: wire::Issue = self.http.json(call).await?;
        Ok(Posted { id: issue.iid, at: issue.updated_at.0 })
    }
}

#[async_trait]
impl Forge for GitLab {
    fn dialect(&self) -> Dialect {
        // A note may have 1,000,000 characters, but an issue only as many bytes.
        Dialect { comment_limit: 250_000, request_sigil: '!' }
    }

    async fn repositories(&self) -> Result<Vec<Repo>> {
        let call = Call::get(Scope::Own, Need::Metadata, "projects").query("membership", true);
        let call = call.query("archived", false).query("simple", true);
        let pages = self.http.pages(call.query("order_by", "id").query("sort", "asc"));
        let projects = pages.all::<wire::Project>().await?;
        Ok(projects.iter().map(|project| Repo::at(&project.path_with_namespace)).collect())
    }

    async fn default_branch(&self, repo: &Repo) -> Result<String> {
        self.default_branches.get(&self.http, repo, record(repo)).await
    }

    async fn branch_head(&self, repo: &Repo, branch: &str) -> Result<Option<Sha>> {
        let call = at(repo, Need::Code, format!("repository/branches/{}", segment(branch)));
        let result = self.http.json::<wire::Branch>(call).await;
        Ok(project::inside(&self.http, record(repo), result).await?.map(|found| found.commit.id))
    }

    async fn contains(&self, repo: &Repo, head: &Sha, commit: &Sha) -> Result<bool> {
        self.is_ancestor(repo, head, commit).await
    }

    async fn commit_people(&self, repo: &Repo, commit: &Sha) -> Result<Vec<String>> {
        let call = at(repo, Need::Code, format!("repository/commits/{}", segment(commit.as_str())));
        let people: wire::People = self.http.json(call.once()).await?;
        let mut logins = BTreeSet::new();
        for email in people.emails() {
            let call = Call::get(Scope::Own, Need::Identity, "users").query("search", email);
            let accounts: Vec<wire::Account> = self.http.pages(call).all().await?;
            logins.extend(accounts.into_iter().map(|account| wire::user(Some(account)).login));
        }
        Ok(logins.into_iter().collect())
    }

    async fn tree(&self, repo: &Repo, commit: &Sha, like: Option<&Tree>) -> Result<Tree> {
        self.read_tree(repo, commit, like).await
    }

    async fn blob(&self, repo: &Repo, _: &Sha, _: &str, hash: &Sha) -> Result<Arc<[u8]>> {
        self.read_blob(repo, hash).await
    }

    async fn archive(&self, repo: &Repo, commit: &Sha, paths: &[&str]) -> Result<Vec<Arc<[u8]>>> {
        archive::files(&self.http, git::archive_of(repo, commit), paths).await
    }

    async fn request(&self, repo: &Repo, number: u64) -> Result<Request> {
        let request = self.merge_request(repo, number).await?.into_request();
        request.ok_or_else(|| soon(format!("the head of {repo}!{number} is not known yet")))
    }

    async fn merge_base(&self, repo: &Repo, request: &Request, tip: &Sha) -> Result<Sha> {
        self.fork_point(repo, request, tip).await
    }

    async fn merged_request(&self, repo: &Repo, branch: &str, commit: &Sha) -> Result<Option<u64>> {
        let path = format!("repository/commits/{}/merge_requests", segment(commit.as_str()));
        let mut requests: Vec<wire::MergeRequest> =
            self.http.pages(at(repo, Need::Requests, path)).all().await?;
        requests.retain(|request| request.target_branch == branch);
        if let Some(merged) = requests.iter().find(|it| it.merged_commit() == Some(commit)) {
            return Ok(Some(merged.iid));
        }
        // The branch moves before the request is marked as merged.
        match requests.iter().find(|request| request.state == "locked") {
            Some(merging) => Err(soon(format!("GitLab is still merging {repo}!{}", merging.iid))),
            None => Ok(None),
        }
    }

    async fn approvers(
        &self,
        repo: &Repo,
        request: &Request,
        head_seen: Timestamp,
    ) -> Result<Vec<User>> {
        self.head_approvers(repo, request, head_seen).await
    }

    async fn can_write(&self, repo: &Repo, user: &User) -> Result<bool> {
        self.has_role(at(repo, Need::Rights, format!("members/all/{}", user.id)), DEVELOPER).await
    }

    async fn in_team(&self, team: &str, user: &User) -> Result<bool> {
        // Direct members only: with the inherited ones, a subgroup would hold all of its parent's.
        let path = format!("groups/{}/members/{}", segment(team), user.id);
        self.has_role(Call::get(Scope::Own, Need::Teams, path), GUEST).await
    }

    async fn comments(
        &self,
        repo: &Repo,
        thread: Thread,
        since: Option<Timestamp>,
    ) -> Result<Vec<Comment>> {
        let notes = self.notes(repo, thread, since).await?;
        let me = self.me().await?;
        let comments = notes.into_iter().filter(|note| !note.system).map(|note| {
            let author = wire::user(note.author);
            Comment {
                id: note.id,
                own: author.id == me,
                author,
                body: note.body.unwrap_or_default(),
                created: note.created_at.0,
                edited: note.updated_at != note.created_at,
            }
        });
        Ok(comments.collect())
    }

    async fn create_comment(&self, repo: &Repo, thread: Thread, body: &str) -> Result<Posted> {
        let call = at(repo, Need::comments(thread), notes_path(thread));
        self.post_note(call.write(Method::POST, json!({ "body": without_quick_actions(body) })))
            .await
    }

    async fn edit_comment(
        &self,
        repo: &Repo,
        thread: Thread,
        id: u64,
        body: &str,
    ) -> Result<Posted> {
        let call = at(repo, Need::comments(thread), format!("{}/{id}", notes_path(thread)));
        self.post_note(call.set(Method::PUT, json!({ "body": without_quick_actions(body) }))).await
    }

    async fn set_status(&self, repo: &Repo, status: &Status<'_>) -> Result<Option<String>> {
        self.set_job(repo, status).await
    }

    async fn checks(&self, repo: &Repo, commit: &Sha) -> Result<Vec<(String, State)>> {
        self.job_states(repo, commit).await
    }

    async fn merge(&self, repo: &Repo, number: u64, head: &Sha) -> Result<()> {
        let squash = self.http.json::<wire::Project>(record(repo)).await?.squash_option;
        // Otherwise the request's own choice stands.
        let body = match squash.as_deref() {
            Some("always") => json!({ "sha": head, "squash": true }),
            _ => json!({ "sha": head }),
        };
        let call = at(repo, Need::Merge, format!("merge_requests/{number}/merge"));
        let answer = self.http.send(&call.write(Method::PUT, body)).await?;
        if answer.status.is_success() {
            return Ok(());
        }
        let request = self.merge_request(repo, number).await?;
        let undecided = request.is_undecided();
        match request.into_request() {
            Some(request) if project::is_merged(&request, head) => Ok(()),
            Some(request) if request.head != *head || !undecided => Err(answer.error()),
            _ => Err(soon(answer.describe())),
        }
    }

    async fn find_issue(&self, repo: &Repo, marker: &str) -> Result<Option<u64>> {
        let me = self.me().await?;
        let call = at(repo, Need::Issues, "issues").query("state", "opened").query("author_id", me);
        let marked =
            self.http.pages(call).all::<wire::Issue>().await?.into_iter().filter(|issue| {
                issue.author.as_ref().is_some_and(|author| author.id == me)
                    && issue.description.as_ref().is_some_and(|text| text.starts_with(marker))
            });
        Ok(marked.map(|issue| issue.iid).min())
    }

    async fn create_issue(&self, repo: &Repo, title: &str, body: &str) -> Result<Posted> {
        let issue =
            json!({ "title": one_line(title, 255), "description": without_quick_actions(body) });
        self.post_issue(at(repo, Need::Issues, "issues").write(Method::POST, issue)).await
    }

    async fn edit_issue(&self, repo: &Repo, number: u64, body: &str, open: bool) -> Result<Posted> {
        let event = if open { "reopen" } else { "close" };
        let issue = json!({ "description": without_quick_actions(body), "state_event": event });
        self.post_issue(at(repo, Need::Issues, format!("issues/{number}")).set(Method::PUT, issue))
            .await
    }

    async fn activity(&self, repo: &Repo, cursor: Option<&str>) -> Result<Activity> {
        poll::activity(self, repo, cursor).await
    }
}

#[async_trait]
impl Feeds for GitLab {
    async fn open_requests(&self, repo: &Repo) -> Result<Vec<u64>> {
        let call = at(repo, Need::Requests, "merge_requests").query("state", "opened").once();
        let open: Vec<wire::MergeRequest> =
            self.or_none(repo, self.http.pages(call).all().await).await?;
        Ok(open.iter().map(|request| request.iid).collect())
    }

    async fn request_changes(&self, repo: &Repo, from: Option<Timestamp>) -> Result<Changes> {
        let mut call = at(repo, Need::Requests, "merge_requests").query("state", "all");
        call = call.query("order_by", "updated_at").query("sort", "desc");
        if let Some(from) = from {
            call = call.query("updated_after", time::just_before(from));
        }
        let pages = self.http.pages_of(call, poll::PAGE_SIZE);
        self.or_none(repo, poll::newest_first(pages, from, wire::MergeRequest::into_change).await)
            .await
    }

    async fn comment_changes(&self, repo: &Repo, from: Timestamp) -> Result<Changes> {
        let day = time::just_before(from - TWO_DAYS).strftime("%F").to_string();
        let call =
            at(repo, Need::Requests, "events").query("action", "commented").query("after", day);
        let pages = self.http.pages_of(call.query("sort", "desc"), poll::PAGE_SIZE);
        let change = |event: wire::Event| event.into_change(&self.http.installation);
        poll::newest_first(pages, Some(from), change).await
    }
}
