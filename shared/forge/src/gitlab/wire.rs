//! GitLab's JSON, from 13.12 on.

use std::collections::BTreeSet;

use serde::Deserialize;
use stackhook_domain::command::addressed;
use stackhook_domain::ids::{Sha, Thread};
use stackhook_domain::name::Name;
use stackhook_driver::ports::forge::{Request, RequestState, User};

use crate::poll::Change;
use crate::time::Time;

#[derive(Clone, Deserialize)]
pub(super) struct Account {
    pub(super) id: u64,
    username: String,
}

pub(super) fn user(account: Option<Account>) -> User {
    match account {
        Some(Account { id, username }) => User { id, login: username },
        None => User { id: 0, login: "ghost".to_owned() },
    }
}

#[derive(Deserialize)]
pub(super) struct Project {
    pub(super) path_with_namespace: String,
    pub(super) merge_requests_enabled: Option<bool>,
    pub(super) squash_option: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Commit {
    pub(super) id: Sha,
}

#[derive(Deserialize)]
pub(super) struct People {
    author_email: Option<String>,
    committer_email: Option<String>,
}

impl People {
    /// Anything but an address would be searched for as part of a name.
    pub(super) fn emails(self) -> BTreeSet<String> {
        let both = [self.author_email, self.committer_email].into_iter().flatten();
        both.filter(|email| email.contains('@')).collect()
    }
}

#[derive(Deserialize)]
pub(super) struct Branch {
    pub(super) commit: Commit,
}

#[derive(Deserialize)]
pub(super) struct Member {
    pub(super) access_level: u32,
    state: Option<String>,
    membership_state: Option<String>,
}

impl Member {
    /// Neither blocked nor waiting to be let in.
    pub(super) fn is_active(&self) -> bool {
        [&self.state, &self.membership_state].into_iter().flatten().all(|state| state == "active")
    }
}

#[derive(Deserialize)]
pub(super) struct MergeRequest {
    pub(super) iid: u64,
    pub(super) state: String,
    author: Option<Account>,
    sha: Option<Sha>,
    pub(super) source_branch: String,
    pub(super) target_branch: String,
    source_project_id: Option<u64>,
    pub(super) target_project_id: u64,
    draft: Option<bool>,
    work_in_progress: Option<bool>,
    merged_at: Option<Time>,
    merge_commit_sha: Option<Sha>,
    squash_commit_sha: Option<Sha>,
    updated_at: Time,
    pub(super) head_pipeline: Option<Pipeline>,
    merge_status: Option<String>,
    detailed_merge_status: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Pipeline {
    pub(super) id: u64,
    pub(super) project_id: Option<u64>,
    pub(super) sha: Sha,
    #[serde(rename = "ref")]
    pub(super) reference: String,
    pub(super) status: String,
    pub(super) created_at: Time,
}

impl MergeRequest {
    pub(super) fn is_from_fork(&self) -> bool {
        self.source_project_id != Some(self.target_project_id)
    }

    /// The target branch's head after the merge. A fast-forward makes no merge commit.
    pub(super) fn merged_commit(&self) -> Option<&Sha> {
        let commits = [&self.merge_commit_sha, &self.squash_commit_sha, &self.sha];
        commits.into_iter().flatten().next().filter(|_| self.state == "merged")
    }

    /// Whether GitLab is still working out if it can be merged, or is merging it.
    pub(super) fn is_undecided(&self) -> bool {
        let passing =
            ["unchecked", "checking", "preparing", "approvals_syncing", "ci_still_running"];
        let running =
            |pipeline: &Pipeline| matches!(pipeline.status.as_str(), "pending" | "running");
        match (self.state.as_str(), &self.detailed_merge_status, &self.merge_status) {
            ("opened", Some(status), _) => passing.contains(&status.as_str()),
            ("opened", None, status) => {
                status.as_deref().is_some_and(|it| passing.contains(&it) || it.ends_with("recheck"))
                    || self.head_pipeline.as_ref().is_some_and(running)
            }
            (state, ..) => state == "locked",
        }
    }

    /// `None` while GitLab has yet to name its head.
    pub(super) fn into_request(self) -> Option<Request> {
        let state = match self.state.as_str() {
            "merged" => RequestState::Merged { commit: self.merged_commit()?.clone() },
            "closed" => RequestState::Closed,
            _ => RequestState::Open,
        };
        Some(Request {
            number: self.iid,
            state,
            merged_at: self.merged_at.map(|time| time.0),
            from_fork: self.is_from_fork(),
            author: user(self.author),
            head: self.sha?,
            base_branch: self.target_branch,
            draft: self.draft.or(self.work_in_progress).unwrap_or_default(),
        })
    }

    pub(super) fn into_change(self) -> Change {
        let Self { iid, state, sha, target_branch, .. } = self;
        let draft = self.draft.or(self.work_in_progress).unwrap_or_default();
        let head = sha.as_ref().map_or("", Sha::as_str);
        let key = format!("{iid} {state} {draft} {head} {target_branch}");
        Change { at: self.updated_at.0, key, thread: Some(Thread::Request(iid)) }
    }
}

#[derive(Deserialize)]
pub(super) struct Note {
    pub(super) id: u64,
    pub(super) author: Option<Account>,
    pub(super) body: Option<String>,
    #[serde(default)]
    pub(super) system: bool,
    pub(super) created_at: Time,
    pub(super) updated_at: Time,
}

#[derive(Deserialize)]
pub(super) struct Issue {
    pub(super) iid: u64,
    pub(super) author: Option<Account>,
    pub(super) description: Option<String>,
    pub(super) updated_at: Time,
}

#[derive(Deserialize)]
pub(super) struct Event {
    created_at: Time,
    note: Option<EventNote>,
}

#[derive(Deserialize)]
struct EventNote {
    id: u64,
    body: Option<String>,
    noteable_type: String,
    noteable_iid: Option<u64>,
}

impl Event {
    pub(super) fn into_change(self, name: &Name) -> Change {
        let is_command = |text: &str| addressed(text, name);
        let note = self.note.filter(|note| note.body.as_deref().is_some_and(is_command));
        let thread = note.as_ref().and_then(|note| match note.noteable_type.as_str() {
            "MergeRequest" => note.noteable_iid.map(Thread::Request),
            "Issue" => note.noteable_iid.map(Thread::Issue),
            _ => None,
        });
        let key = note.map(|note| note.id.to_string()).unwrap_or_default();
        Change { at: self.created_at.0, key, thread }
    }
}
