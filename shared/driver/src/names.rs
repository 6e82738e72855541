//! Every key in the table and every name in the bucket.
//!
//! The functions' roles are scoped by these prefixes, so they are part of the stored format.

use serde::{Deserialize, Serialize};
use stackhook_domain::digest::Digest;
use stackhook_domain::ids::{Identity, Repo, Sha};

use crate::ports::store::{Key, Lane};

/// A record that dispatch steps.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RunId {
    Repo(Repo),
    Branch(Repo, String),
    Request(Repo, u64),
    /// A request's review environment.
    Review(Repo, u64),
    Scan(Repo),
    /// The plans of a rollback, by their number.
    Preview(Repo, u64),
    /// The notifications that have yet to be delivered.
    Herald(Repo),
    /// A button that was pressed in the console, by its number.
    Command(Repo, u64),
}

/// The repositories' records share a partition, so that they can be listed.
pub(crate) const REPOS: &str = "repo#all";

impl RunId {
    pub(crate) fn key(&self) -> Key {
        match self {
            Self::Repo(repo) => key(REPOS.to_owned(), repo),
            Self::Branch(repo, branch) => key(branches(repo), branch),
            Self::Request(repo, number) => key(requests(repo), number),
            Self::Review(repo, number) => key(format!("review#{repo}"), number),
            Self::Scan(repo) => key(format!("scan#{repo}"), "scan"),
            Self::Preview(repo, number) => key(format!("preview#{repo}"), number),
            Self::Command(repo, number) => key(format!("command#{repo}"), number),
            Self::Herald(repo) => key(format!("herald#{repo}"), "herald"),
        }
    }

    pub(crate) fn of(key: &Key) -> Option<Self> {
        let (kind, rest) = key.partition.split_once('#')?;
        match kind {
            "repo" => Some(Self::Repo(Repo::new(&*key.name))),
            "branch" => Some(Self::Branch(Repo::new(rest), key.name.clone())),
            "request" => Some(Self::Request(Repo::new(rest), key.name.parse().ok()?)),
            "review" => Some(Self::Review(Repo::new(rest), key.name.parse().ok()?)),
            "preview" => Some(Self::Preview(Repo::new(rest), key.name.parse().ok()?)),
            "command" => Some(Self::Command(Repo::new(rest), key.name.parse().ok()?)),
            "scan" => Some(Self::Scan(Repo::new(rest))),
            "herald" => Some(Self::Herald(Repo::new(rest))),
            _ => None,
        }
    }

    pub(crate) fn repo(&self) -> &Repo {
        let (Self::Repo(repo)
        | Self::Scan(repo)
        | Self::Herald(repo)
        | Self::Preview(repo, _)
        | Self::Command(repo, _)
        | Self::Branch(repo, _)
        | Self::Request(repo, _)
        | Self::Review(repo, _)) = self;
        repo
    }
}

/// An operation's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OperationId {
    Plan(Digest),
    Apply(Digest),
}

impl OperationId {
    pub(crate) fn key(self) -> Key {
        match self {
            Self::Plan(token) => key(format!("plan#{token}"), "operation"),
            Self::Apply(token) => key(format!("apply#{token}"), "operation"),
        }
    }

    pub(crate) fn token(self) -> Digest {
        let (Self::Plan(token) | Self::Apply(token)) = self;
        token
    }

    /// The object with what its tool printed, if it runs one.
    pub(crate) fn log(self, repo: &Repo) -> String {
        match self {
            Self::Plan(token) => format!("plans/{repo}/{token}.log"),
            Self::Apply(token) => format!("applies/{repo}/{token}.log"),
        }
    }

    /// The object with its whole plan and log, unless it has an entry in the history.
    pub(crate) fn result(self, repo: &Repo) -> String {
        match self {
            Self::Plan(token) => format!("plans/{repo}/{token}.json"),
            Self::Apply(token) => format!("applies/{repo}/{token}.json"),
        }
    }
}

fn key(partition: String, name: impl ToString) -> Key {
    Key { partition, name: name.to_string() }
}

fn kind(key: &Key) -> &str {
    key.partition.split('#').next().unwrap_or_default()
}

/// The queue whose function steps the record.
pub(crate) fn lane(key: &Key) -> Lane {
    match kind(key) {
        "plan" => Lane::Plans,
        "apply" => Lane::Applies,
        _ => Lane::Events,
    }
}

/// A key, for people.
pub(crate) fn show(key: &Key) -> String {
    format!("{} {}", key.partition, key.name)
}

pub(crate) fn branches(repo: &Repo) -> String {
    format!("branch#{repo}")
}

pub(crate) fn requests(repo: &Repo) -> String {
    format!("request#{repo}")
}

pub(crate) fn instance(identity: &Identity) -> Key {
    key(format!("instance#{identity}"), "instance")
}

pub(crate) fn watches(repo: &Repo) -> String {
    format!("watch#{repo}")
}

pub(crate) fn watch(repo: &Repo, request: u64) -> Key {
    key(watches(repo), request)
}

pub(crate) fn freezes(repo: &Repo) -> Key {
    key(format!("freeze#{repo}"), "freezes")
}

/// The policies in force.
pub(crate) fn policies(repo: &Repo) -> Key {
    key(format!("policy#{repo}"), "policies")
}

pub(crate) fn book(repo: &Repo, content: Digest) -> String {
    format!("sources/{repo}/policies/{content}.json")
}

pub(crate) fn budget(name: &str) -> Key {
    key(format!("budget#{name}"), "budget")
}

/// A record's state, or a part of it, that is too large for its item.
pub(crate) fn spill(key: &Key, part: impl std::fmt::Display) -> String {
    format!("records/{}/{}/{part}.json", kind(key), Digest::of(show(key)))
}

/// A file's content. Repositories do not share these, so one cannot plant a file for another.
pub(crate) fn source(repo: &Repo, hash: &Sha) -> String {
    format!("sources/{repo}/blobs/{hash}")
}

pub(crate) fn desired(repo: &Repo, content: Digest) -> String {
    format!("sources/{repo}/instances/{content}.json")
}

/// What the names of the history's entries start with.
pub(crate) fn history(repo: &Repo) -> String {
    format!("history/{repo}/")
}

pub(crate) fn pack(repo: &Repo) -> String {
    format!("cache/{repo}/pack.json")
}

/// A large notice on its way to a record.
pub(crate) fn notice(repo: &Repo, content: Digest) -> String {
    format!("cache/{repo}/notices/{content}.json")
}

pub(crate) fn report(repo: &Repo, subject: &str) -> String {
    format!("reports/{repo}/{subject}.md")
}
