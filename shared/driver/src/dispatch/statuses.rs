//! A commit status that always ends, also on the commits that a later one supersedes.

use serde::{Deserialize, Serialize};
use stackhook_domain::ids::Sha;
use stackhook_domain::problem::Problem;
use stackhook_domain::report::text::one_line;
use stackhook_domain::report::{Standing, Summary};

use super::context::Context;
use crate::error::Result;
use crate::ports::forge::{ForgeError, State, Status};

/// One status, on the run's head and on those of its earlier commits where it has not ended.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Statuses(Vec<Slot>);

#[derive(Debug, Serialize, Deserialize)]
struct Slot {
    commit: Sha,
    wanted: Option<Verdict>,
    posted: Option<Verdict>,
    receipt: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Verdict {
    pub state: State,
    pub line: String,
}

/// What the forge needs besides the commit.
#[derive(Clone, Copy)]
pub(super) struct Address<'a> {
    pub name: &'a str,
    pub request: Option<u64>,
    pub branch: &'a str,
}

impl Verdict {
    pub(super) fn new(state: State, line: impl Into<String>) -> Self {
        Self { state, line: line.into() }
    }

    /// The failure of a commit whose config or templates have errors.
    pub(super) fn broken(problems: &[Problem]) -> Self {
        let first = problems.iter().find(|problem| problem.is_error());
        Self::new(State::Failure, first.map(|p| one_line(&p.to_string())).unwrap_or_default())
    }
}

impl From<Summary> for Verdict {
    fn from(Summary { standing, line }: Summary) -> Self {
        let state = match standing {
            Standing::Moving | Standing::Parked => State::Pending,
            Standing::Failed => State::Failure,
            Standing::Succeeded => State::Success,
        };
        Self { state, line }
    }
}

fn ends(verdict: Option<&Verdict>) -> bool {
    verdict.is_some_and(|verdict| verdict.state != State::Pending)
}

impl Statuses {
    /// Adds `commit` to those that get the status.
    pub(super) fn open(&mut self, commit: &Sha) {
        if !self.has(commit) {
            self.0.push(Slot { commit: commit.clone(), wanted: None, posted: None, receipt: None });
        }
    }

    pub(super) fn has(&self, commit: &Sha) -> bool {
        self.0.iter().any(|slot| slot.commit == *commit)
    }

    /// Whether `commit`, and every commit before it, has been told of a success.
    pub(super) fn has_succeeded(&self, commit: &Sha) -> bool {
        let succeeded =
            |slot: &Slot| slot.wanted.as_ref().is_some_and(|v| v.state == State::Success);
        self.has(commit) && self.0.iter().all(succeeded)
    }

    /// Says how the run at `head` stands. Earlier commits are told once, and of its result.
    pub(super) fn set(&mut self, head: &Sha, verdict: &Verdict) {
        self.0.retain(|slot| {
            slot.commit == *head || !ends(slot.posted.as_ref()) || slot.wanted != slot.posted
        });
        for slot in &mut self.0 {
            if slot.commit == *head {
                slot.wanted = Some(verdict.clone());
            } else if slot.wanted.is_none() || (ends(Some(verdict)) && !ends(slot.wanted.as_ref()))
            {
                let line = format!("Superseded by {}: {}", head.short(), verdict.line);
                slot.wanted = Some(Verdict::new(verdict.state, line));
            }
        }
    }

    /// Has every status posted again.
    pub(super) fn invalidate(&mut self) {
        self.0.iter_mut().for_each(|slot| slot.posted = None);
    }

    /// Ends the status wherever it has not ended.
    pub(super) fn end(&mut self, verdict: &Verdict) {
        for slot in self.0.iter_mut().filter(|slot| !ends(slot.wanted.as_ref())) {
            slot.wanted = Some(verdict.clone());
        }
    }

    /// Whether a pending status is about to be posted, which the run must not forget.
    pub(super) fn has_new_pending(&self) -> bool {
        self.0.iter().any(|slot| slot.wanted != slot.posted && !ends(slot.wanted.as_ref()))
    }

    /// Posts what the forge does not have yet.
    pub(super) async fn post(&mut self, cx: &Context<'_>, address: Address<'_>) -> Result<()> {
        let link = cx.link();
        for slot in &mut self.0 {
            let Some(verdict) = slot.wanted.as_ref().filter(|_| slot.wanted != slot.posted) else {
                continue;
            };
            let status = Status {
                commit: &slot.commit,
                request: address.request,
                branch: address.branch,
                name: address.name,
                state: verdict.state,
                description: &verdict.line,
                link: link.as_deref(),
                receipt: slot.receipt.as_deref(),
            };
            slot.posted = None;
            match cx.forge.set_status(cx.repo(), &status).await {
                Ok(receipt) => slot.receipt = receipt,
                Err(error @ (ForgeError::Rejected(_) | ForgeError::NotFound(_))) => {
                    tracing::warn!(%error, commit = %slot.commit, "the forge does not take the status");
                }
                Err(error) => return Err(error.into()),
            }
            slot.posted = slot.wanted.clone();
        }
        Ok(())
    }
}
