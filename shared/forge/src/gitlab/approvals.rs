//! Which head an approval was given on. GitLab does not say, and its free edition keeps approvals
//! when new commits arrive, so the approval's time is compared with the head's.

use std::collections::HashMap;

use serde::Deserialize;
use stackhook_domain::ids::{Repo, Sha, Thread};
use stackhook_domain::time::Timestamp;
use stackhook_driver::ports::forge::{Request, Result, User};

use super::{GitLab, at, wire};
use crate::http::Need;
use crate::time::Time;

#[derive(Deserialize)]
struct Approvals {
    #[serde(default)]
    approved_by: Vec<Approval>,
}

#[derive(Deserialize)]
struct Approval {
    user: wire::Account,
    approved_at: Option<Time>,
}

#[derive(Deserialize)]
struct Version {
    id: u64,
    head_commit_sha: Option<Sha>,
    created_at: Time,
}

/// Since when a commit has been a request's head.
#[derive(Debug, PartialEq, Eq)]
enum Tenure {
    /// The request never had another.
    Always,
    Since(Timestamp),
    /// It has been replaced.
    Over,
}

fn tenure(mut versions: Vec<Version>, head: &Sha, head_seen: Timestamp) -> Tenure {
    versions.sort_by_key(|version| std::cmp::Reverse(version.id));
    // A new target branch makes a new version with the same head.
    let run = versions.iter().take_while(|version| version.head_commit_sha.as_ref() == Some(head));
    match run.enumerate().last() {
        None if versions.is_empty() => Tenure::Since(head_seen),
        None => Tenure::Over,
        Some((index, _)) if index + 1 == versions.len() => Tenure::Always,
        Some((_, first)) => Tenure::Since(first.created_at.0),
    }
}

impl GitLab {
    pub(super) async fn head_approvers(
        &self,
        repo: &Repo,
        request: &Request,
        head_seen: Timestamp,
    ) -> Result<Vec<User>> {
        let call =
            |list| at(repo, Need::Requests, format!("merge_requests/{}/{list}", request.number));
        let mut approvals = self.http.json::<Approvals>(call("approvals")).await?.approved_by;
        if approvals.is_empty() {
            return Ok(Vec::new());
        }
        match tenure(self.http.pages(call("versions")).all().await?, &request.head, head_seen) {
            Tenure::Always => {}
            Tenure::Over => approvals.clear(),
            Tenure::Since(since) => {
                let noted = if approvals.iter().all(|approval| approval.approved_at.is_some()) {
                    HashMap::new()
                } else {
                    self.noted_approvals(repo, request.number, since).await?
                };
                approvals.retain(|Approval { user, approved_at }| {
                    approved_at.or(noted.get(&user.id).copied()).is_some_and(|at| at.0 > since)
                });
            }
        }
        Ok(approvals.into_iter().map(|approval| wire::user(Some(approval.user))).collect())
    }

    /// When each user last approved, from the notes that GitLab itself wrote.
    async fn noted_approvals(
        &self,
        repo: &Repo,
        number: u64,
        since: Timestamp,
    ) -> Result<HashMap<u64, Time>> {
        let notes = self.notes(repo, Thread::Request(number), Some(since)).await?.into_iter();
        let approvals = notes.filter(|note| {
            note.system && note.body.as_deref() == Some("approved this merge request")
        });
        Ok(approvals.filter_map(|note| Some((note.author?.id, note.created_at))).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_head_dates_from_when_it_last_became_the_head() {
        let of = |heads: &str| {
            let versions = heads.chars().zip(1..).map(|(head, id)| Version {
                id,
                head_commit_sha: Some(Sha::new(head.to_string())),
                created_at: Time(Timestamp(id)),
            });
            tenure(versions.collect(), &Sha::new("a"), Timestamp(99))
        };
        assert_eq!(of("aa"), Tenure::Always);
        assert_eq!(of("baa"), Tenure::Since(Timestamp(2)));
        assert_eq!(of("aba"), Tenure::Since(Timestamp(3)));
        assert_eq!(of("ab"), Tenure::Over);
        assert_eq!(of(""), Tenure::Since(Timestamp(99)));
    }
}
