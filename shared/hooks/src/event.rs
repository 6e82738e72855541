//! What the forges' payloads have in common.

use serde::de::DeserializeOwned;
use stackhook_domain::command;
use stackhook_domain::ids::{Repo, Sha, Thread};
use stackhook_domain::message::Message;
use stackhook_domain::name::Name;

use crate::Dropped;

/// The answer to events that stackhook has no use for.
pub(crate) const OTHER_EVENT: Dropped = Dropped::Ignored("stackhook does not use this event");

/// Something that happened in a repository.
pub(crate) enum Event {
    Push { branch: String, commit: Sha, pusher: Option<String> },
    Pushes,
    Request { number: u64, head: Option<Sha> },
    Comment { thread: Thread, text: String },
    MergeQueue { commit: Sha, base: Sha },
}

impl Event {
    pub(crate) fn push(
        reference: &str,
        after: &str,
        pusher: Option<String>,
    ) -> Result<Self, Dropped> {
        let branch =
            reference.strip_prefix("refs/heads/").ok_or(Dropped::Ignored("it is not a branch"))?;
        if after.bytes().all(|digit| digit == b'0') {
            return Err(Dropped::Ignored("the branch was deleted"));
        }
        Ok(Self::Push { branch: branch.to_owned(), commit: sha(after)?, pusher })
    }

    /// The hint for the installation `name`.
    pub(crate) fn message(self, repo: Repo, name: &Name) -> Result<Message, Dropped> {
        Ok(match self {
            Self::Push { branch, commit, pusher } => Message::Push { repo, branch, commit, pusher },
            Self::Pushes => Message::CatchUp { repo: Some(repo) },
            Self::Request { number, head } => Message::Request { repo, number, head },
            Self::Comment { thread, text } if command::addressed(&text, name) => {
                Message::Comment { repo, thread }
            }
            Self::Comment { .. } => return Err(Dropped::Ignored("the comment is not a command")),
            Self::MergeQueue { commit, base } => Message::MergeQueue { repo, commit, base },
        })
    }
}

/// A commit's name, which later becomes part of addresses and keys.
pub(crate) fn sha(text: &str) -> Result<Sha, Dropped> {
    if matches!(text.len(), 40 | 64) && text.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        Ok(Sha::new(text.to_ascii_lowercase()))
    } else {
        Err(Dropped::Unreadable("a commit id is not 40 or 64 hexadecimal digits".to_owned()))
    }
}

/// Reads the fields that `T` names, and skips the rest without keeping them.
pub(crate) fn parse<T: DeserializeOwned>(payload: &[u8]) -> Result<T, Dropped> {
    serde_json::from_slice(payload).map_err(|error| {
        // The error may quote a whole value.
        Dropped::Unreadable(error.to_string().chars().take(200).collect())
    })
}
