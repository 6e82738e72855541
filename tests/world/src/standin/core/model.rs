//! The records that both forges keep. Every id comes from one counter, so none equals a number.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, OnceLock};

use jiff::Timestamp;

use crate::standin::SideEffect;
use crate::standin::git::{Commit, Git};

pub struct User {
    pub id: u64,
    pub login: String,
    pub is_bot: bool,
}

impl User {
    pub fn is_app(&self) -> bool {
        self.login.ends_with("[bot]")
    }

    pub fn is_admin(&self) -> bool {
        self.login == "admin"
    }

    pub fn email(&self) -> String {
        format!("{}@example.com", self.login.replace("[bot]", "-app"))
    }
}

/// A role, with GitLab's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    None = 0,
    Guest = 10,
    Read = 20,
    Write = 30,
    Maintain = 40,
    Admin = 50,
}

pub type Members = BTreeMap<u64, Level>;

/// An organisation or a top-level group; with a parent, a team or a subgroup.
pub struct Group {
    pub id: u64,
    pub path: String,
    pub name: String,
    pub parent: Option<u64>,
    pub members: Members,
}

pub struct Repo {
    pub id: u64,
    pub path: String,
    /// A user or a group.
    pub owner: u64,
    pub forked_from: Option<u64>,
    pub private: bool,
    pub archived: bool,
    pub description: Option<String>,
    pub default_branch: String,
    pub has_issues: bool,
    /// GitLab: merges add no merge commit.
    pub fast_forward: bool,
    /// GitLab: "pipelines must succeed".
    pub needs_pipeline: bool,
    /// GitLab's paid edition: the approvals that a merge waits for.
    pub needs_approvals: usize,
    pub protected: BTreeMap<String, Protection>,
    /// Users, and teams or groups that it is shared with.
    pub members: Members,
    pub git: Git,
    pub refs: BTreeMap<String, String>,
    pub statuses: Vec<Status>,
    pub pipelines: Vec<Pipeline>,
    pub check_runs: Vec<CheckRun>,
    pub side_effects: Vec<SideEffect>,
    pub created: Timestamp,
    pub pushed: Timestamp,
}

impl Repo {
    pub fn name(&self) -> &str {
        last_part(&self.path)
    }

    pub fn branch(&self, name: &str) -> Option<&str> {
        self.refs.get(&format!("refs/heads/{name}")).map(String::as_str)
    }

    /// Names and heads.
    pub fn branches(&self) -> impl Iterator<Item = (&str, &str)> {
        self.refs.iter().filter_map(|(name, sha)| Some((name.strip_prefix("refs/heads/")?, &**sha)))
    }

    /// The commit that a ref's name or an id stands for.
    pub fn resolve(&self, name: &str) -> Option<Arc<Commit>> {
        let name = if name == "HEAD" { &self.default_branch } else { name };
        let prefixes = ["", "refs/", "refs/heads/", "refs/tags/"];
        let known = prefixes.iter().find_map(|prefix| self.refs.get(&format!("{prefix}{name}")));
        self.git.commit(known.map_or(name, String::as_str))
    }

    /// Of the statuses that pass a filter, the newest for each commit, pipeline and name.
    pub fn latest_statuses(&self, wanted: impl Fn(&Status) -> bool) -> Vec<&Status> {
        let mut seen = HashSet::new();
        let newest_first = self.statuses.iter().rev().filter(|status| wanted(status));
        let mut latest: Vec<_> =
            newest_first.filter(|s| seen.insert((&s.sha, s.pipeline, &s.name))).collect();
        latest.reverse();
        latest
    }
}

pub fn last_part(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

pub struct Protection {
    pub push: Level,
    pub merge: Level,
    /// GitHub: the statuses that a merge waits for.
    pub checks: Vec<String>,
}

/// An issue, or a request with its conversation.
pub struct Thread {
    pub id: u64,
    pub repo: u64,
    pub number: u64,
    pub title: String,
    pub body: Option<String>,
    pub author: u64,
    pub labels: Vec<String>,
    pub comments: Vec<Comment>,
    pub created: Timestamp,
    pub updated: Timestamp,
    pub closed: Option<Timestamp>,
    pub request: Option<Request>,
}

impl Thread {
    pub fn is_open(&self) -> bool {
        self.closed.is_none()
    }

    /// The request of a thread that was looked up as one.
    pub fn request(&self) -> &Request {
        self.request.as_ref().expect("the thread is a request")
    }

    pub fn request_mut(&mut self) -> &mut Request {
        self.request.as_mut().expect("the thread is a request")
    }

    pub fn merged(&self) -> Option<&Merged> {
        self.request.as_ref()?.merged.as_ref()
    }

    pub fn comment(&self, id: u64) -> Option<&Comment> {
        self.comments.iter().find(|comment| comment.id == id)
    }
}

#[derive(Clone)]
pub struct Comment {
    pub id: u64,
    pub author: u64,
    pub body: String,
    /// Written by GitLab itself, about something that happened.
    pub system: bool,
    pub created: Timestamp,
    pub updated: Timestamp,
}

pub struct Request {
    pub source_repo: u64,
    pub source: String,
    pub target: String,
    pub draft: bool,
    /// GitLab: what a merge does unless it says otherwise.
    pub squash: bool,
    pub delete_source: bool,
    /// One for each head, oldest first. Never empty.
    pub versions: Vec<Version>,
    pub reviews: Vec<Review>,
    /// GitHub: its commit in the merge queue.
    pub queued: Option<String>,
    pub merged: Option<Merged>,
}

impl Request {
    pub fn version(&self) -> &Version {
        &self.versions[self.versions.len() - 1]
    }

    pub fn head(&self) -> &str {
        &self.version().head
    }
}

pub struct Version {
    pub id: u64,
    pub head: String,
    pub merge_base: Option<String>,
    /// The target's tip at the time.
    pub start: String,
    pub created: Timestamp,
    /// Not computed yet, under the `lag` fault.
    pub lagging: bool,
    size: OnceLock<Size>,
}

#[derive(Clone, Copy, Default)]
pub struct Size {
    pub commits: usize,
    pub files: usize,
    pub additions: u64,
    pub deletions: u64,
}

impl Version {
    pub fn new(id: u64, git: &Git, head: &str, start: &str, lagging: bool) -> Self {
        let merge_base = git.merge_base(start, head).map(|commit| commit.sha.clone());
        let (head, start, created) = (head.into(), start.into(), Timestamp::now());
        Self { id, head, merge_base, start, created, lagging, size: OnceLock::new() }
    }

    /// Oldest first.
    pub fn commits(&self, git: &Git) -> Vec<Arc<Commit>> {
        git.range(&[&self.start], &self.head)
    }

    pub fn changes(&self, git: &Git) -> Vec<crate::standin::git::Change> {
        git.changes(self.merge_base.as_deref(), &self.head)
    }

    pub fn size(&self, git: &Git) -> Size {
        *self.size.get_or_init(|| {
            let mut size = Size { commits: self.commits(git).len(), ..Size::default() };
            for change in self.changes(git) {
                let (additions, deletions) = git.line_counts(&change);
                size.files += 1;
                size.additions += additions;
                size.deletions += deletions;
            }
            size
        })
    }
}

pub struct Merged {
    pub by: u64,
    pub at: Timestamp,
    /// The target's new tip.
    pub tip: String,
    pub merge_commit: Option<String>,
    pub squash_commit: Option<String>,
}

#[derive(Clone)]
pub struct Review {
    pub id: u64,
    pub author: u64,
    pub verdict: Verdict,
    pub body: String,
    pub commit: String,
    pub at: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Approved,
    ChangesRequested,
    Commented,
    Dismissed,
    Pending,
}

/// A commit status, in its forge's own words. On GitLab it is a job in a pipeline.
pub struct Status {
    pub id: u64,
    pub sha: String,
    pub name: String,
    pub state: String,
    pub description: Option<String>,
    pub target_url: Option<String>,
    pub author: u64,
    pub pipeline: Option<u64>,
    pub created: Timestamp,
    pub updated: Timestamp,
}

impl Status {
    pub fn is_open(&self) -> bool {
        matches!(self.state.as_str(), "pending" | "running")
    }
}

pub struct Pipeline {
    pub id: u64,
    pub sha: String,
    pub branch: String,
    /// Made for a status, not by CI.
    pub external: bool,
    pub created: Timestamp,
}

pub struct CheckRun {
    pub id: u64,
    pub sha: String,
    pub name: String,
    pub conclusion: Option<String>,
    pub at: Timestamp,
}

/// Whose events a hook gets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Repo(u64),
    Group(u64),
    System,
}

pub struct Webhook {
    pub id: u64,
    pub scope: Scope,
    pub url: String,
    pub secret: Option<String>,
    /// GitLab: the key of `webhook-signature`.
    pub signing_token: Option<String>,
    /// In the forge's own words; `*` is all.
    pub events: Vec<String>,
    /// GitHub: send a form, not JSON.
    pub form: bool,
    pub active: bool,
    /// Set up with the stand-in. With an App, it is the App's hook.
    pub built_in: bool,
    pub failures: u32,
    pub disabled_until: Timestamp,
    pub created: Timestamp,
}

impl Webhook {
    pub fn wants(&self, event: &str) -> bool {
        self.events.iter().any(|wanted| wanted == event || wanted == "*")
    }
}

pub struct Event {
    pub id: u64,
    pub repo: u64,
    pub actor: u64,
    pub at: Timestamp,
    pub what: What,
    /// A test goes to this hook alone.
    pub only: Option<u64>,
}

pub enum What {
    /// One ref moved, among so many `branches` in one push. A side that does not exist is zeros.
    Push {
        name: String,
        before: String,
        after: String,
        branches: usize,
    },
    Thread(u64, Step),
    Ping {
        hook: u64,
    },
}

/// What happens in a thread.
pub enum Step {
    Opened,
    Closed,
    Reopened,
    Merged,
    NewHead {
        before: String,
        after: String,
    },
    /// With the former value of each part that changed.
    Edited {
        title: Option<String>,
        body: Option<String>,
        target: Option<String>,
    },
    Draft(bool),
    Commented(Comment),
    CommentEdited {
        comment: Comment,
        before: String,
    },
    CommentDeleted(Comment),
    Reviewed(Review),
    Dismissed(Review),
    Queued {
        name: String,
        sha: String,
    },
}
