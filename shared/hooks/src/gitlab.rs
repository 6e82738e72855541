//! GitLab's payloads. The body names the event: a system hook's header does not.

use serde::Deserialize;
use stackhook_domain::ids::{Repo, Thread};

use crate::Dropped;
use crate::event::{Event, OTHER_EVENT, parse, sha};

/// Reads the payload of a project, group or system hook.
pub(crate) fn read(payload: &[u8]) -> Result<(Repo, Event), Dropped> {
    let kind: Kind = parse(payload)?;
    let event = match kind.object_kind.or(kind.event_name).as_deref() {
        Some("push") => parse::<Push>(payload)?.event(),
        Some("repository_update") => parse::<Update>(payload)?.event(),
        Some("merge_request") => Ok(parse::<Merge>(payload)?.event()),
        Some("note") => parse::<Noted>(payload)?.event(),
        _ => Err(OTHER_EVENT),
    }?;
    Ok((Repo::at(&parse::<Origin>(payload)?.project.path_with_namespace), event))
}

#[derive(Deserialize)]
struct Kind {
    object_kind: Option<String>,
    event_name: Option<String>,
}

#[derive(Deserialize)]
struct Origin {
    project: Project,
}

#[derive(Deserialize)]
struct Project {
    path_with_namespace: String,
}

#[derive(Deserialize)]
struct Push {
    #[serde(rename = "ref")]
    reference: String,
    after: String,
    user_username: Option<String>,
}

impl Push {
    fn event(&self) -> Result<Event, Dropped> {
        Event::push(&self.reference, &self.after, self.user_username.clone())
    }
}

/// A system hook's account of one `git push`, however many branches it moved.
#[derive(Deserialize)]
struct Update {
    changes: Vec<Push>,
}

impl Update {
    fn event(self) -> Result<Event, Dropped> {
        let mut pushes = self.changes.iter().filter_map(|change| change.event().ok());
        let first = pushes.next().ok_or(Dropped::Ignored("no branch has a new commit"))?;
        Ok(if pushes.next().is_some() { Event::Pushes } else { first })
    }
}

#[derive(Deserialize)]
struct Merge {
    object_attributes: MergeRequest,
}

#[derive(Deserialize)]
struct MergeRequest {
    iid: u64,
    action: Option<String>,
    oldrev: Option<String>,
    last_commit: Option<Commit>,
}

#[derive(Deserialize)]
struct Commit {
    id: String,
}

impl Merge {
    /// Every action counts: versions differ in how they tell a new target from a new label.
    fn event(self) -> Event {
        let MergeRequest { iid, action, oldrev, last_commit } = self.object_attributes;
        let moved = oldrev.is_some() || matches!(action.as_deref(), Some("open" | "reopen"));
        let head = last_commit.filter(|_| moved).and_then(|commit| sha(&commit.id).ok());
        Event::Request { number: iid, head }
    }
}

#[derive(Deserialize)]
struct Noted {
    object_attributes: Note,
    merge_request: Option<Numbered>,
    issue: Option<Numbered>,
}

#[derive(Deserialize)]
struct Note {
    note: Option<String>,
    action: Option<String>,
    system: Option<bool>,
}

#[derive(Deserialize)]
struct Numbered {
    iid: u64,
}

impl Noted {
    fn event(self) -> Result<Event, Dropped> {
        let Note { note, action, system } = self.object_attributes;
        let thread = match (self.merge_request, self.issue) {
            (Some(request), _) => Thread::Request(request.iid),
            (None, Some(issue)) => Thread::Issue(issue.iid),
            (None, None) => return Err(Dropped::Ignored("the comment is on no request or issue")),
        };
        if system == Some(true) || action.is_some_and(|action| action != "create") {
            return Err(Dropped::Ignored("only new comments give commands"));
        }
        Ok(Event::Comment { thread, text: note.unwrap_or_default() })
    }
}
