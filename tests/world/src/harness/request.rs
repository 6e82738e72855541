//! Requests and issues, and what people say on them.

use std::ops::Deref;

use anyhow::{Context, Result};
use reqwest::Method;
use serde_json::{Value, json};

use super::api::{number_of, text_at};
use super::repo::random_word;
use super::{Answer, Files, ForgeKind, MAIN, Person, Repo};

/// The conversation on a request or an issue.
#[derive(Clone)]
pub struct Thread {
    repo: Repo,
    /// GitLab numbers requests and issues apart, so a number alone does not name one.
    collection: &'static str,
    pub number: u64,
}

/// One comment, as it reads now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comment {
    pub id: u64,
    pub author: String,
    pub body: String,
}

/// A merge request or pull request. It is also its [`Thread`].
#[derive(Clone)]
pub struct Request {
    thread: Thread,
    /// Where its branch is: the repository itself, or a fork.
    source: Repo,
    pub branch: String,
}

/// A request as the forge shows it now.
#[derive(Clone, Debug)]
pub struct RequestState {
    pub head: String,
    pub open: bool,
    /// The commit that a merge put on the base branch.
    pub merged_as: Option<String>,
}

/// An issue as it was when read. It is also its [`Thread`].
#[derive(Clone)]
pub struct Issue {
    thread: Thread,
    pub title: String,
    pub body: String,
    pub open: bool,
}

/// How a request's commits reach the base branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MergeStyle {
    Merge,
    Squash,
    Rebase,
}

impl Repo {
    /// Pushes files to a new branch, and opens a request for [`MAIN`].
    pub async fn propose(&self, files: Files<'_>) -> Result<Request> {
        let branch = format!("change-{}", random_word());
        self.push(&branch, files).await?;
        self.open(&branch, MAIN).await
    }

    /// Opens a request, as the author.
    pub async fn open(&self, branch: &str, base: &str) -> Result<Request> {
        self.open_from(self, branch, base).await
    }

    /// Opens a request from a branch of `source`, as the person who pushes there.
    pub async fn open_from(&self, source: &Self, branch: &str, base: &str) -> Result<Request> {
        let api = &self.world.api;
        let title = format!("Merge {branch}");
        let (path, body) = if self.kind() == ForgeKind::Gitlab {
            let target = api.get(&self.api_path("")).await?;
            let body = json!({
                "title": title,
                "source_branch": branch,
                "target_branch": base,
                "target_project_id": target["id"],
            });
            (source.api_path("merge_requests"), body)
        } else {
            let own = source.namespace == self.namespace;
            let head = if own { branch.into() } else { format!("{}:{branch}", source.namespace) };
            (self.api_path("pulls"), json!({ "title": title, "head": head, "base": base }))
        };
        // Gitea learns of a pushed branch a moment after the push.
        let opened = self.insist(source.owner, Method::POST, &path, body, &[404]).await?;
        let thread = self.thread(self.requests_collection(), &opened)?;
        Ok(Request { thread, source: source.clone(), branch: branch.into() })
    }

    /// The conversations on all its requests.
    pub async fn request_threads(&self) -> Result<Vec<Thread>> {
        let collection = self.requests_collection();
        let listed =
            self.world.api.list(&self.api_path(&format!("{collection}?state=all"))).await?;
        listed.iter().map(|request| self.thread(collection, request)).collect()
    }

    /// Its issues, open and closed, oldest first.
    pub async fn issues(&self) -> Result<Vec<Issue>> {
        let listed = self.world.api.list(&self.api_path("issues?state=all")).await?;
        let mut issues = Vec::new();
        for issue in listed.iter().filter(|issue| issue["pull_request"].is_null()) {
            issues.push(Issue {
                thread: self.thread("issues", issue)?,
                title: text_at(issue, &["/title"]),
                body: text_at(issue, &["/body", "/description"]),
                open: issue["state"] != "closed",
            });
        }
        issues.sort_by_key(|issue| issue.number);
        Ok(issues)
    }

    /// Waits for an open issue whose title or body has `text`.
    pub async fn issue_with(&self, text: &str) -> Result<Issue> {
        self.wait_for(&format!("an open issue with {text:?}"), || async {
            let has_text = |issue: &Issue| issue.title.contains(text) || issue.body.contains(text);
            Ok(self.issues().await?.into_iter().find(|issue| issue.open && has_text(issue)))
        })
        .await
    }

    /// Waits until no issue is open.
    pub async fn issues_closed(&self) -> Result<()> {
        self.wait_until("no open issue", || async {
            Ok(self.issues().await?.iter().all(|issue| !issue.open))
        })
        .await
    }

    fn requests_collection(&self) -> &'static str {
        if self.kind() == ForgeKind::Gitlab { "merge_requests" } else { "pulls" }
    }

    fn thread(&self, collection: &'static str, object: &Value) -> Result<Thread> {
        Ok(Thread { repo: self.clone(), collection, number: number_of(object)? })
    }

    /// Repeats a call while the forge answers with one of the statuses in `not_yet`.
    async fn insist(
        &self,
        who: Person,
        method: Method,
        path: &str,
        body: Value,
        not_yet: &[u16],
    ) -> Result<Value> {
        let what = format!("{method} {path} to get none of {not_yet:?}");
        let answer = self.wait_for(&what, || async {
            let answer = self.world.api.send(who, method.clone(), path, body.clone()).await?;
            Ok((!not_yet.contains(&answer.status.as_u16())).then_some(answer))
        });
        answer.await?.accepted().with_context(|| format!("{method} {path}"))
    }
}

impl Comment {
    /// Whether stackhook's account wrote it.
    pub fn is_stackhooks(&self) -> bool {
        self.author.starts_with("stackhook")
    }

    fn read(comment: &Value) -> Self {
        Self {
            id: comment["id"].as_u64().unwrap_or_default(),
            author: text_at(comment, &["/user/login", "/author/username"]),
            body: text_at(comment, &["/body"]),
        }
    }
}

impl Thread {
    /// The repository that it is in.
    pub fn repo(&self) -> &Repo {
        &self.repo
    }

    /// Writes a comment.
    pub async fn say(&self, who: Person, text: &str) -> Result<Comment> {
        let (path, body) = (self.comments_path(), json!({ "body": text }));
        Ok(Comment::read(&self.repo.world.api.call(who, Method::POST, &path, body).await?))
    }

    /// Writes a command, and waits for a newer comment of stackhook's, which it returns.
    pub async fn ask(&self, who: Person, command: &str) -> Result<Comment> {
        let asked = self.say(who, command).await?;
        self.repo
            .wait_for(&format!("an answer to {command:?}"), || async {
                Ok(self.bot_comments().await?.into_iter().find(|answer| answer.id > asked.id))
            })
            .await
    }

    /// Changes a comment's text.
    pub async fn edit(&self, who: Person, comment: &Comment, text: &str) -> Result<()> {
        let (method, path) = match self.repo.kind() {
            ForgeKind::Gitlab => (Method::PUT, format!("{}/{}", self.comments_path(), comment.id)),
            _ => (Method::PATCH, self.repo.api_path(&format!("issues/comments/{}", comment.id))),
        };
        self.repo.world.api.call(who, method, &path, json!({ "body": text })).await.map(drop)
    }

    /// Everyone's comments, oldest first.
    pub async fn comments(&self) -> Result<Vec<Comment>> {
        let listed = self.repo.world.api.list(&self.comments_path()).await?;
        let written = listed.iter().filter(|comment| comment["system"] != true);
        let mut comments: Vec<_> = written.map(Comment::read).collect();
        comments.sort_by_key(|comment| comment.id);
        Ok(comments)
    }

    /// stackhook's comments, oldest first.
    pub async fn bot_comments(&self) -> Result<Vec<Comment>> {
        Ok(self.comments().await?.into_iter().filter(Comment::is_stackhooks).collect())
    }

    /// Waits for a comment of stackhook's that has `text`, and returns the newest such.
    pub async fn comment_with(&self, text: &str) -> Result<Comment> {
        self.repo
            .wait_for(&format!("a comment with {text:?} on {}", self.number), || async {
                let comments = self.bot_comments().await?;
                Ok(comments.into_iter().rfind(|comment| comment.body.contains(text)))
            })
            .await
    }

    fn path(&self, rest: &str) -> String {
        self.repo.api_path(&format!("{}/{}{rest}", self.collection, self.number))
    }

    fn comments_path(&self) -> String {
        match self.repo.kind() {
            ForgeKind::Gitlab => self.path("/notes"),
            _ => self.repo.api_path(&format!("issues/{}/comments", self.number)),
        }
    }
}

impl Request {
    /// Reads it from the forge.
    pub async fn state(&self) -> Result<RequestState> {
        let request = self.repo.world.api.get(&self.path("")).await?;
        let merged = request["merged"] == true || request["state"] == "merged";
        let merged_as = ["/merge_commit_sha", "/squash_commit_sha", "/sha"];
        Ok(RequestState {
            head: text_at(&request, &["/head/sha", "/sha"]),
            open: request["state"] == "open" || request["state"] == "opened",
            merged_as: merged.then(|| text_at(&request, &merged_as)),
        })
    }

    /// Its head commit.
    pub async fn head(&self) -> Result<String> {
        Ok(self.state().await?.head)
    }

    /// Adds a commit, and waits until the forge shows it as the head.
    pub async fn push(&self, files: Files<'_>) -> Result<String> {
        self.shown(self.source.push(&self.branch, files).await?).await
    }

    /// Replaces its commits with one on top of today's [`MAIN`].
    pub async fn force_push(&self, files: Files<'_>) -> Result<String> {
        let parent = format!("origin/{MAIN}");
        self.shown(self.source.force_push(&self.branch, &parent, files).await?).await
    }

    /// Merges [`MAIN`] into its branch.
    pub async fn update_branch(&self) -> Result<String> {
        self.shown(self.source.update_branch(&self.branch).await?).await
    }

    async fn shown(&self, commit: String) -> Result<String> {
        let what = format!("{commit} to be the head of {}", self.number);
        self.repo.wait_until(&what, || async { Ok(self.head().await? == commit) }).await?;
        Ok(commit)
    }

    /// Approves its head.
    pub async fn approve(&self, who: Person) -> Result<()> {
        let head = self.head().await?;
        let (rest, body) = match self.repo.kind() {
            ForgeKind::Gitea => ("/reviews", json!({ "event": "APPROVED", "commit_id": head })),
            ForgeKind::Github => ("/reviews", json!({ "event": "APPROVE", "commit_id": head })),
            ForgeKind::Gitlab => ("/approve", json!({ "sha": head })),
        };
        self.repo.world.api.call(who, Method::POST, &self.path(rest), body).await.map(drop)
    }

    /// Merges it with a merge commit, as the author. Returns the base branch's new commit.
    pub async fn merge(&self) -> Result<String> {
        self.merge_as(Person::Author, MergeStyle::Merge).await
    }

    /// Merges it, once the forge has found that it can. Returns the base branch's new commit.
    pub async fn merge_as(&self, who: Person, style: MergeStyle) -> Result<String> {
        let name = format!("{style:?}").to_lowercase();
        let (method, body) = match self.repo.kind() {
            ForgeKind::Gitea => (Method::POST, json!({ "Do": name })),
            ForgeKind::Github => (Method::PUT, json!({ "merge_method": name })),
            ForgeKind::Gitlab => {
                self.prepare_gitlab_merge(who, style).await?;
                (Method::PUT, json!({ "squash": style == MergeStyle::Squash }))
            }
        };
        self.repo.insist(who, method, &self.path("/merge"), body, &[405, 409]).await?;
        self.merged().await
    }

    /// On GitLab the style is the project's, and a rebase is a step of its own.
    async fn prepare_gitlab_merge(&self, who: Person, style: MergeStyle) -> Result<()> {
        let api = &self.repo.world.api;
        let rebase = style == MergeStyle::Rebase;
        let settings = json!({ "merge_method": if rebase { "ff" } else { "merge" } });
        api.call(Person::Admin, Method::PUT, &self.repo.api_path(""), settings).await?;
        if rebase {
            api.call(who, Method::PUT, &self.path("/rebase"), json!({})).await?;
        }
        Ok(())
    }

    /// Waits until someone has merged it. Returns the base branch's new commit.
    pub async fn merged(&self) -> Result<String> {
        let what = format!("the merge of {}", self.number);
        self.repo.wait_for(&what, || async { Ok(self.state().await?.merged_as) }).await
    }

    /// Closes it unmerged, as the person who opened it.
    pub async fn close(&self) -> Result<()> {
        self.change(json!({ "state": "closed" }), json!({ "state_event": "close" })).await
    }

    /// Opens it again.
    pub async fn reopen(&self) -> Result<()> {
        self.change(json!({ "state": "open" }), json!({ "state_event": "reopen" })).await
    }

    /// Points it at another base branch.
    pub async fn retarget(&self, base: &str) -> Result<()> {
        self.change(json!({ "base": base }), json!({ "target_branch": base })).await
    }

    async fn change(&self, patch: Value, on_gitlab: Value) -> Result<()> {
        let (method, body) = match self.repo.kind() {
            ForgeKind::Gitlab => (Method::PUT, on_gitlab),
            _ => (Method::PATCH, patch),
        };
        let answer =
            self.repo.world.api.send(self.source.owner, method, &self.path(""), body).await;
        answer.and_then(Answer::accepted).map(drop)
    }
}

impl Deref for Request {
    type Target = Thread;

    fn deref(&self) -> &Thread {
        &self.thread
    }
}

impl Deref for Issue {
    type Target = Thread;

    fn deref(&self) -> &Thread {
        &self.thread
    }
}
