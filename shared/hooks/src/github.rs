//! GitHub's payloads, and Gitea's, which imitate them.

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use stackhook_domain::ids::{Repo, Thread};

use crate::event::{Event, OTHER_EVENT, parse, sha};
use crate::{Dropped, Sender};

/// Reads the payload of the event called `name`.
pub(crate) fn read(
    name: Option<&str>,
    payload: &[u8],
    sender: Sender,
) -> Result<(Repo, Event), Dropped> {
    match name {
        Some("push") => read_as(payload, Push::event),
        Some("pull_request") => read_as(payload, |pull: Pull| pull.changed(sender)),
        Some("pull_request_review" | "pull_request_approved" | "pull_request_rejected") => {
            read_as(payload, Pull::reviewed)
        }
        Some("issue_comment") => read_as(payload, Commented::event),
        Some("merge_group") => read_as(payload, Queued::event),
        Some(_) => Err(OTHER_EVENT),
        None => Err(Dropped::Unreadable("no header names the event".to_owned())),
    }
}

fn read_as<T: DeserializeOwned>(
    payload: &[u8],
    event: impl FnOnce(T) -> Result<Event, Dropped>,
) -> Result<(Repo, Event), Dropped> {
    // Two passes: `#[serde(flatten)]` would hold the whole payload in memory.
    let event = event(parse(payload)?)?;
    Ok((Repo::at(&parse::<Origin>(payload)?.repository.full_name), event))
}

#[derive(Deserialize)]
struct Origin {
    repository: Repository,
}

#[derive(Deserialize)]
struct Repository {
    full_name: String,
}

#[derive(Deserialize)]
struct Push {
    #[serde(rename = "ref")]
    reference: String,
    after: String,
    sender: Option<User>,
}

#[derive(Deserialize)]
struct User {
    login: Option<String>,
}

impl Push {
    fn event(self) -> Result<Event, Dropped> {
        Event::push(&self.reference, &self.after, self.sender.and_then(|user| user.login))
    }
}

#[derive(Deserialize)]
struct Pull {
    action: String,
    pull_request: PullRequest,
    changes: Option<Changes>,
}

#[derive(Deserialize)]
struct PullRequest {
    number: u64,
    head: Option<Head>,
}

#[derive(Deserialize)]
struct Head {
    sha: Option<String>,
}

#[derive(Deserialize)]
struct Changes {
    base: Option<IgnoredAny>,
}

impl Pull {
    fn changed(self, sender: Sender) -> Result<Event, Dropped> {
        let retargeted = self.changes.is_some_and(|changes| changes.base.is_some());
        let head = match self.action.as_str() {
            "opened" | "reopened" | "synchronize" | "synchronized" => {
                self.pull_request.head.and_then(|head| sha(&head.sha?).ok())
            }
            "closed" | "ready_for_review" | "converted_to_draft" => None,
            // On Gitea, a draft is a matter of the title.
            "edited" if retargeted || sender == Sender::Gitea => None,
            _ => return Err(OTHER_EVENT),
        };
        Ok(Event::Request { number: self.pull_request.number, head })
    }

    fn reviewed(self) -> Result<Event, Dropped> {
        match self.action.as_str() {
            "submitted" | "dismissed" | "reviewed" => {
                Ok(Event::Request { number: self.pull_request.number, head: None })
            }
            _ => Err(OTHER_EVENT),
        }
    }
}

#[derive(Deserialize)]
struct Commented {
    action: String,
    issue: Issue,
    comment: Comment,
    #[serde(default)]
    is_pull: bool,
}

#[derive(Deserialize)]
struct Issue {
    number: u64,
    pull_request: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Comment {
    body: Option<String>,
}

impl Commented {
    fn event(self) -> Result<Event, Dropped> {
        if self.action != "created" {
            return Err(Dropped::Ignored("only new comments give commands"));
        }
        let on_request = self.is_pull || self.issue.pull_request.is_some();
        let thread = if on_request { Thread::Request } else { Thread::Issue };
        Ok(Event::Comment {
            thread: thread(self.issue.number),
            text: self.comment.body.unwrap_or_default(),
        })
    }
}

#[derive(Deserialize)]
struct Queued {
    action: String,
    merge_group: MergeGroup,
}

#[derive(Deserialize)]
struct MergeGroup {
    head_sha: String,
    base_sha: String,
}

impl Queued {
    fn event(self) -> Result<Event, Dropped> {
        if self.action != "checks_requested" {
            return Err(OTHER_EVENT);
        }
        let MergeGroup { head_sha, base_sha } = self.merge_group;
        Ok(Event::MergeQueue { commit: sha(&head_sha)?, base: sha(&base_sha)? })
    }
}
