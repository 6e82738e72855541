//! The JSON that GitHub and Gitea have in common.

use serde::Deserialize;
use serde::de::IgnoredAny;
use stackhook_domain::command::addressed;
use stackhook_domain::ids::{Sha, Thread};
use stackhook_domain::name::Name;
use stackhook_driver::ports::forge::{Request, RequestState, State, User};

use crate::poll::Change;
use crate::time::Time;

#[derive(Clone, Deserialize)]
pub(crate) struct Account {
    /// Gitea's deleted and built-in users have negative ones.
    id: i64,
    login: String,
}

/// The id of an account that is gone, or is no person's.
pub(crate) const NOBODY: u64 = 0;

pub(crate) fn user(account: Option<Account>) -> User {
    match account {
        Some(Account { id, login }) => User { id: u64::try_from(id).unwrap_or(NOBODY), login },
        None => User { id: NOBODY, login: "ghost".to_owned() },
    }
}

#[derive(Deserialize)]
pub(crate) struct Repository {
    pub(crate) full_name: String,
    #[serde(default)]
    pub(crate) archived: bool,
}

#[derive(Deserialize)]
pub(crate) struct Pull {
    pub(crate) number: u64,
    state: String,
    user: Option<Account>,
    head: Side,
    base: Side,
    #[serde(default)]
    draft: bool,
    merged_at: Option<Time>,
    merge_commit_sha: Option<Sha>,
    updated_at: Time,
    /// `None` while GitHub works it out.
    pub(crate) mergeable: Option<bool>,
}

#[derive(Deserialize)]
struct Side {
    sha: Sha,
    #[serde(rename = "ref")]
    branch: String,
    repo: Option<Id>,
}

#[derive(PartialEq, Deserialize)]
pub(crate) struct Id {
    pub(crate) id: u64,
}

impl Pull {
    /// `None` while the forge has yet to name one of its commits.
    pub(crate) fn into_request(self) -> Option<Request> {
        let named = |sha: &Sha| !sha.as_str().is_empty();
        let state = match (self.merged_at, self.state.as_str()) {
            (Some(_), _) => RequestState::Merged { commit: self.merge_commit_sha.filter(named)? },
            (None, "open") => RequestState::Open,
            (None, _) => RequestState::Closed,
        };
        Some(Request {
            number: self.number,
            state,
            merged_at: self.merged_at.map(|time| time.0),
            author: user(self.user),
            head: Some(self.head.sha).filter(named)?,
            base_branch: self.base.branch,
            from_fork: self.head.repo.is_none() || self.head.repo != self.base.repo,
            draft: self.draft,
        })
    }

    /// Whether its merge made `commit` the head of `branch`.
    pub(crate) fn made(&self, branch: &str, commit: &Sha) -> bool {
        self.merged_at.is_some()
            && self.base.branch == branch
            && self.merge_commit_sha.as_ref() == Some(commit)
    }

    pub(crate) fn into_change(self) -> Change {
        let Self { number, state, draft, head, base, .. } = self;
        let key = format!("{number} {state} {draft} {} {}", head.sha, base.branch);
        Change { at: self.updated_at.0, key, thread: Some(Thread::Request(number)) }
    }
}

#[derive(Deserialize)]
pub(crate) struct Comment {
    pub(crate) id: u64,
    pub(crate) user: Option<Account>,
    pub(crate) body: Option<String>,
    pub(crate) created_at: Time,
    pub(crate) updated_at: Time,
    #[serde(default)]
    html_url: String,
}

impl Comment {
    pub(crate) fn into_change(self, name: &Name) -> Change {
        let is_command = self.body.as_deref().is_some_and(|text| addressed(text, name));
        let thread = thread_at(&self.html_url).filter(|_| is_command);
        Change { at: self.updated_at.0, key: self.id.to_string(), thread }
    }
}

/// Only the address of a comment's page tells a request from an issue on both forges.
fn thread_at(page: &str) -> Option<Thread> {
    let mut segments = page.split('#').next()?.rsplit('/');
    let number = segments.next()?.parse().ok()?;
    Some(if segments.next()? == "issues" { Thread::Issue(number) } else { Thread::Request(number) })
}

#[derive(Deserialize)]
pub(crate) struct Issue {
    pub(crate) number: u64,
    pub(crate) user: Option<Account>,
    pub(crate) body: Option<String>,
    pub(crate) updated_at: Time,
    pub(crate) pull_request: Option<IgnoredAny>,
}

#[derive(Deserialize)]
pub(crate) struct Review {
    pub(crate) user: Option<Account>,
    pub(crate) state: String,
    pub(crate) commit_id: Option<Sha>,
    pub(crate) submitted_at: Option<Time>,
    #[serde(default)]
    pub(crate) dismissed: bool,
}

#[derive(Deserialize)]
pub(crate) struct Permission {
    pub(crate) permission: String,
    pub(crate) user: Option<Account>,
}

#[derive(Deserialize)]
pub(crate) struct Branch {
    pub(crate) name: String,
    pub(crate) commit: Commit,
}

#[derive(Deserialize)]
pub(crate) struct Commit {
    #[serde(alias = "id")]
    pub(crate) sha: Sha,
}

#[derive(Deserialize)]
pub(crate) struct People {
    author: Option<Linked>,
    committer: Option<Linked>,
}

/// GitHub can give an empty object for an address that is nobody's.
#[derive(Deserialize)]
struct Linked {
    login: Option<String>,
}

impl People {
    pub(crate) fn logins(self) -> Vec<String> {
        let both = [self.author, self.committer].into_iter().flatten();
        let mut logins: Vec<_> = both.filter_map(|linked| linked.login).collect();
        logins.dedup();
        logins
    }
}

#[derive(Deserialize)]
pub(crate) struct Status {
    id: u64,
    context: String,
    #[serde(alias = "status")]
    state: String,
}

impl Status {
    pub(crate) fn into_state(self) -> (u64, String, State) {
        let state = match self.state.as_str() {
            "success" | "skipped" => State::Success,
            "pending" => State::Pending,
            _ => State::Failure,
        };
        (self.id, self.context, state)
    }
}
