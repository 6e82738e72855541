//! GitHub, GitLab and Gitea, as one.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use stackhook_domain::ids::{Repo, Sha, Thread};
use stackhook_domain::time::Timestamp;
use stackhook_domain::tree::Tree;

/// Why a forge call gave no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ForgeError {
    /// It is down, rate limited, or has not caught up with a push. A write may have happened.
    #[error("{cause}")]
    Later {
        /// What happened.
        cause: String,
        /// How long the forge asks to be left alone, or needs.
        after: Option<Duration>,
    },
    /// The token is expired or lacks a permission, which the text names. The operator must act.
    #[error("{0}")]
    Refused(String),
    /// The thing does not exist, or the token cannot see it.
    #[error("{0} was not found")]
    NotFound(String),
    /// The forge will never accept this call as it is.
    #[error("{0}")]
    Rejected(String),
}

/// The result of a forge call.
pub type Result<T> = std::result::Result<T, ForgeError>;

/// What differs between forges in the text that stackhook writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dialect {
    /// The most characters in a comment or an issue.
    pub comment_limit: usize,
    /// What stands before a request's number: `#` or `!`.
    pub request_sigil: char,
}

/// A person or a bot.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct User {
    /// Never changes.
    pub id: u64,
    /// The name that people see.
    pub login: String,
}

/// A merge request or pull request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// The number that people see.
    pub number: u64,
    /// Whether it is open.
    pub state: RequestState,
    /// When it was merged, by the forge's clock, if the forge says.
    pub merged_at: Option<Timestamp>,
    /// Who opened it.
    pub author: User,
    /// Its last commit.
    pub head: Sha,
    /// The branch that it would merge into.
    pub base_branch: String,
    /// Whether its head is in another repository.
    pub from_fork: bool,
    /// Whether it is marked as not ready.
    pub draft: bool,
}

/// Where a request stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RequestState {
    /// Open, or being merged.
    Open,
    /// Closed without merging.
    Closed,
    /// Merged, in any style.
    Merged {
        /// The base branch's head right after the merge.
        commit: Sha,
    },
}

/// A comment on a request or an issue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comment {
    /// Unique in its thread.
    pub id: u64,
    /// Who wrote it.
    pub author: User,
    /// Whether that is the account that stackhook uses.
    pub own: bool,
    /// Its text.
    pub body: String,
    /// When it was written, by the forge's clock.
    pub created: Timestamp,
    /// Whether anyone has changed it since.
    pub edited: bool,
}

/// A comment or an issue that was just written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Posted {
    /// The comment's id, or the issue's number.
    pub id: u64,
    /// When, by the forge's clock.
    pub at: Timestamp,
}

/// The state of a commit status or of a check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// Not over yet.
    Pending,
    /// Over, and good.
    Success,
    /// Over, and bad.
    Failure,
}

/// A commit status to set.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status<'a> {
    /// The commit.
    pub commit: &'a Sha,
    /// The request whose head it is; otherwise it is on `branch`.
    pub request: Option<u64>,
    /// The branch that the commit is on, or that its request would merge into.
    pub branch: &'a str,
    /// Such as `stackhook/plan`.
    pub name: &'a str,
    /// Its state.
    pub state: State,
    /// One line. The client cuts it to what the forge takes.
    pub description: &'a str,
    /// The page with the details, if there is one.
    pub link: Option<&'a str>,
    /// What [`Forge::set_status`] returned for this commit and name the last time.
    pub receipt: Option<&'a str>,
}

/// What happened in a repository since the last poll.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Activity {
    /// Requests that changed in any way. The first poll gives the open ones.
    pub requests: Vec<u64>,
    /// Threads with a new comment for which `stackhook_domain::command::addressed` may hold.
    pub commented: Vec<Thread>,
    /// Where the next poll starts. It stays the same while nothing happens.
    pub cursor: String,
}

/// One forge. Lists are complete; a client pages, and caches what never or rarely changes.
#[async_trait]
pub trait Forge: Send + Sync {
    /// How to write for it.
    fn dialect(&self) -> Dialect;

    /// Every repository that the token was given access to, archived ones aside.
    async fn repositories(&self) -> Result<Vec<Repo>>;

    /// The repository's default branch. May be a minute old.
    async fn default_branch(&self, repo: &Repo) -> Result<String>;

    /// A branch's head right now; `None` if there is no such branch.
    async fn branch_head(&self, repo: &Repo, branch: &str) -> Result<Option<Sha>>;

    /// Whether `commit` is `head` or one of its ancestors.
    async fn contains(&self, repo: &Repo, head: &Sha, commit: &Sha) -> Result<bool>;

    /// The logins of the accounts that the forge links to a commit's author and committer.
    async fn commit_people(&self, repo: &Repo, commit: &Sha) -> Result<Vec<String>>;

    /// A commit's whole tree. `like` is the tree of a nearby commit, whose folders need not be
    /// read again where their hashes are the same.
    async fn tree(&self, repo: &Repo, commit: &Sha, like: Option<&Tree>) -> Result<Tree>;

    /// The exact bytes of the blob `hash`, which is at `path` in `commit`.
    async fn blob(&self, repo: &Repo, commit: &Sha, path: &str, hash: &Sha) -> Result<Arc<[u8]>>;

    /// The content of the files at `paths`, from one archive of `commit`, in no order.
    ///
    /// An archive may lack or alter a file, so the caller checks hashes.
    async fn archive(&self, repo: &Repo, commit: &Sha, paths: &[&str]) -> Result<Vec<Arc<[u8]>>>;

    /// A request as it is right now.
    async fn request(&self, repo: &Repo, number: u64) -> Result<Request>;

    /// The merge base of a request's head and `tip`, its base branch's head. Never a stale one.
    async fn merge_base(&self, repo: &Repo, request: &Request, tip: &Sha) -> Result<Sha>;

    /// The request whose merge into `branch` made `commit` its head.
    async fn merged_request(&self, repo: &Repo, branch: &str, commit: &Sha) -> Result<Option<u64>>;

    /// Everyone whose standing verdict approves the request's present head, whatever their rights.
    ///
    /// `head_seen` is when stackhook first saw that head, for forges that cannot say which head
    /// an approval was given on.
    async fn approvers(
        &self,
        repo: &Repo,
        request: &Request,
        head_seen: Timestamp,
    ) -> Result<Vec<User>>;

    /// Whether `user` may push to the repository right now.
    async fn can_write(&self, repo: &Repo, user: &User) -> Result<bool>;

    /// Whether `user` is in `team`: `org/team`, or a GitLab group's path. False for no such team.
    async fn in_team(&self, team: &str, user: &User) -> Result<bool>;

    /// What people and bots wrote in a thread, oldest first. It may leave out those before `since`.
    async fn comments(
        &self,
        repo: &Repo,
        thread: Thread,
        since: Option<Timestamp>,
    ) -> Result<Vec<Comment>>;

    /// Adds a comment. Repeating the call adds another, so a client never retries it.
    async fn create_comment(&self, repo: &Repo, thread: Thread, body: &str) -> Result<Posted>;

    /// Replaces a comment's text.
    async fn edit_comment(
        &self,
        repo: &Repo,
        thread: Thread,
        id: u64,
        body: &str,
    ) -> Result<Posted>;

    /// Sets a status, whatever it was before. Returns a receipt if the next call needs one.
    async fn set_status(&self, repo: &Repo, status: &Status<'_>) -> Result<Option<String>>;

    /// The latest state of every status and check on a commit, by name.
    async fn checks(&self, repo: &Repo, commit: &Sha) -> Result<Vec<(String, State)>>;

    /// Merges a request if its head is still `head`, in a style that the repository allows.
    async fn merge(&self, repo: &Repo, number: u64, head: &Sha) -> Result<()>;

    /// The open issue of stackhook's own account whose text starts with `marker`.
    async fn find_issue(&self, repo: &Repo, marker: &str) -> Result<Option<u64>>;

    /// Opens an issue. Repeating the call opens another, so a client never retries it.
    async fn create_issue(&self, repo: &Repo, title: &str, body: &str) -> Result<Posted>;

    /// Replaces an issue's text, and leaves it open or closed.
    async fn edit_issue(&self, repo: &Repo, number: u64, body: &str, open: bool) -> Result<Posted>;

    /// What happened since the poll that returned `cursor`.
    async fn activity(&self, repo: &Repo, cursor: Option<&str>) -> Result<Activity>;
}
