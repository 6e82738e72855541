//! What travels on the queues. A message only says where to look.

use serde::{Deserialize, Serialize};

use crate::ids::{Repo, Sha, Thread};

/// The version that every message carries.
pub const VERSION: u32 = 1;

/// A hint. Losing, repeating or reordering one is harmless.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Message {
    /// A branch may have moved.
    Push {
        /// Its repository.
        repo: Repo,
        /// Its name, without `refs/heads/`.
        branch: String,
        /// The commit that was pushed.
        commit: Sha,
        /// The login of whoever pushed, which no forge's API tells afterwards.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pusher: Option<String>,
    },
    /// A request was opened, pushed to, retargeted, reviewed, closed or merged.
    Request {
        /// Its repository.
        repo: Repo,
        /// Its number.
        number: u64,
        /// Its head according to the event, which may be ahead of the forge's API.
        head: Option<Sha>,
    },
    /// Someone wrote what may be a command.
    Comment {
        /// Its repository.
        repo: Repo,
        /// Where they wrote it.
        thread: Thread,
    },
    /// A merge queue waits for a status on this commit.
    MergeQueue {
        /// Its repository.
        repo: Repo,
        /// The commit that the queue made.
        commit: Sha,
        /// The commit that it was made on.
        base: Sha,
    },
    /// Look for whatever no hook told of.
    CatchUp {
        /// One repository; otherwise all that are served.
        repo: Option<Repo>,
    },
    /// Scan for drift.
    Scan {
        /// One repository; otherwise all that have deployed something.
        repo: Option<Repo>,
    },
    /// A stored record has something to do.
    Wake {
        /// Its partition key.
        partition: String,
        /// Its sort key.
        name: String,
    },
    /// `stackhook doctor` asks a function what it can reach.
    Probe(Probe),
}

/// A question that changes nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Probe {
    /// What the answer is found by.
    pub id: u64,
    /// The repository to try it for.
    pub repo: Repo,
    /// Where a worker is to take its role.
    pub accounts: Vec<String>,
}

/// Why a message cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    /// It is from a later stackhook.
    #[error("the message has version {0}, and this stackhook reads {VERSION}: upgrade it")]
    Version(u32),
    /// It is no message of stackhook's.
    #[error("this is not a stackhook message: {0}")]
    Shape(#[from] serde_json::Error),
}

#[derive(Deserialize)]
struct Versioned {
    v: u32,
}

impl Message {
    /// The body to put on a queue.
    pub fn encode(&self) -> String {
        let mut body = serde_json::json!(self);
        if let Some(fields) = body.as_object_mut() {
            fields.insert("v".to_owned(), VERSION.into());
        }
        body.to_string()
    }

    /// Reads a body from a queue.
    pub fn decode(body: &str) -> Result<Self, Unreadable> {
        match serde_json::from_str::<Versioned>(body)?.v {
            VERSION => Ok(serde_json::from_str(body)?),
            other => Err(Unreadable::Version(other)),
        }
    }
}
