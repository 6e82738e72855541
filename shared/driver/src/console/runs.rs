//! Runs, as a page shows them.

use serde::{Deserialize, Serialize};
use stackhook_domain::digest::{Digest, Hasher};
use stackhook_domain::ids::{Identity, Repo, Sha};
use stackhook_domain::problem::Problem;
use stackhook_domain::report::Row;

use crate::Platform;
use crate::dispatch::branch::{self, Branch};
use crate::dispatch::request::{self, RequestRecord};
use crate::error::Result;
use crate::names::RunId;
use crate::record::peek;

/// Which run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunName {
    /// That of this branch.
    Branch(String),
    /// That of this request.
    Request(u64),
}

impl RunName {
    pub(crate) fn id(&self, repo: &Repo) -> RunId {
        match self {
            Self::Branch(name) => RunId::Branch(repo.clone(), name.clone()),
            Self::Request(number) => RunId::Request(repo.clone(), *number),
        }
    }
}

/// Whether a run has anything of its own to show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    /// It is a branch, or an open request.
    Open,
    /// Its newest commit waits for its targets to be listed or measured.
    Surveying,
    /// It is a fork's request, which nobody has asked to have planned.
    Uninvited,
    /// Its branch has taken over.
    Merged,
    /// It was closed without merging.
    Closed,
}

/// A branch's or a request's run.
#[derive(Clone, Debug)]
pub struct RunView {
    /// Which it is.
    pub name: RunName,
    /// The branch, or the one that the request goes to.
    pub branch: String,
    /// Its commit.
    pub head: Sha,
    /// Who opened the request.
    pub author: Option<String>,
    /// Whether it is over.
    pub life: Life,
    /// The errors of its commit.
    pub problems: Vec<Problem>,
    /// Its instances, in apply order. A branch forgets them once all are live.
    pub lines: Vec<Line>,
}

/// One instance of a run.
#[derive(Clone, Debug)]
pub struct Line {
    /// Where it lives.
    pub identity: Identity,
    /// Where it stands, and its plan.
    pub row: Row,
    /// Its present or last operation, which has the whole plan and the log.
    pub operation: Option<Digest>,
    /// If it can be confirmed: a mark of its commit, its stage and its plan.
    pub confirm: Option<Digest>,
    /// If it can be cancelled: a mark of its commit.
    pub cancel: Option<Digest>,
}

/// The buttons that a line has.
pub(crate) struct Offers {
    pub confirm: bool,
    pub cancel: bool,
}

impl Line {
    pub(crate) fn new(
        identity: &Identity,
        commit: &Sha,
        row: Row,
        operation: Option<Digest>,
        offers: Offers,
    ) -> Self {
        let mark = |purpose| Hasher::new(purpose).field(identity.as_str()).field(commit.as_str());
        let shown = offers.confirm.then(|| serde_json::to_vec(&(&row.stage, &row.plan)).ok());
        let confirm = shown.flatten().map(|shown| mark("confirm").field(shown).finish());
        let cancel = offers.cancel.then(|| mark("cancel").finish());
        Self { identity: identity.clone(), row, operation, confirm, cancel }
    }
}

/// One run, if stackhook knows of it.
pub async fn run(platform: &Platform, repo: &Repo, name: &RunName) -> Result<Option<RunView>> {
    let key = name.id(repo).key();
    Ok(match name {
        RunName::Branch(name) => peek::<Branch>(platform, &key).await?.and_then(|it| it.view(name)),
        RunName::Request(number) => {
            peek::<RequestRecord>(platform, &key).await?.and_then(|it| it.page(*number))
        }
    })
}

/// The branches' runs, and then those of the open requests that touch a stack, newest first.
pub async fn runs(platform: &Platform, repo: &Repo) -> Result<Vec<RunView>> {
    let (branches, requests) =
        futures::try_join!(branch::all(platform, repo), request::open(platform, repo))?;
    let branches = branches.iter().filter_map(|(name, branch)| branch.view(name));
    let requests = requests.iter().rev().filter_map(|(number, request)| request.page(*number));
    Ok(branches.chain(requests).collect())
}
