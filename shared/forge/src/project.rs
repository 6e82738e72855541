//! What every client does alike with a repository's own record and its requests.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use stackhook_domain::ids::{Repo, Sha};
use stackhook_driver::ports::forge::{ForgeError, Request, RequestState, Result, State};
use tokio::time::Instant;

use crate::cache::Cache;
use crate::http::{Call, Http, found, soon};

const BRANCH_LIFE: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
struct Record {
    default_branch: Option<String>,
}

pub(crate) struct DefaultBranches(Cache<(String, Instant)>);

impl DefaultBranches {
    pub(crate) fn new() -> Self {
        Self(Cache::new(1 << 20))
    }

    /// `record` is the call for the repository itself.
    pub(crate) async fn get(&self, http: &Http, repo: &Repo, record: Call) -> Result<String> {
        let kept = self.0.get(repo.as_str()).filter(|(_, read)| read.elapsed() < BRANCH_LIFE);
        if let Some((branch, _)) = kept {
            return Ok(branch);
        }
        let branch = http.json::<Record>(record).await?.default_branch;
        let branch =
            branch.ok_or_else(|| ForgeError::NotFound(format!("{repo}'s default branch")))?;
        self.0.put(repo.as_str(), (branch.clone(), Instant::now()), branch.len());
        Ok(branch)
    }
}

/// Makes `None` of something that the repository lacks. A repository that the token cannot see
/// gives the same 404, and stays an error.
pub(crate) async fn inside<T>(http: &Http, record: Call, result: Result<T>) -> Result<Option<T>> {
    let value = found(result)?;
    if value.is_none() {
        http.send(&record).await?.ok()?;
    }
    Ok(value)
}

/// Whether a merge that was refused had been made before, perhaps by a call whose answer was lost.
pub(crate) fn is_merged(request: &Request, head: &Sha) -> bool {
    matches!(request.state, RequestState::Merged { .. }) && request.head == *head
}

/// A fork's new head reaches the base repository a moment after the request shows it.
pub(crate) fn head_is_late(repo: &Repo, request: &Request) -> ForgeError {
    soon(format!("{repo} does not have commit {} yet", request.head.short()))
}

pub(crate) fn unrelated(request: &Request) -> ForgeError {
    let Request { number, base_branch, .. } = request;
    ForgeError::Rejected(format!(
        "request {number} has no commit in common with {base_branch}; rebase it onto that branch"
    ))
}

/// The state with the highest id under each name.
pub(crate) fn latest(
    states: impl IntoIterator<Item = (u64, String, State)>,
) -> BTreeMap<String, State> {
    let mut states: Vec<_> = states.into_iter().collect();
    states.sort_by_key(|(id, ..)| *id);
    states.into_iter().map(|(_, name, state)| (name, state)).collect()
}
