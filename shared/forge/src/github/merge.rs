//! Merging a pull request.

use reqwest::Method;
use serde::Deserialize;
use serde_json::json;
use stackhook_domain::ids::{Repo, Sha};
use stackhook_driver::ports::forge::{ForgeError, RequestState, Result};

use crate::http::{Answer, Need, soon};
use crate::hub::{Hub, at, record};
use crate::project;

/// A token that cannot push is not told these.
#[derive(Deserialize)]
struct Styles {
    allow_merge_commit: Option<bool>,
    allow_squash_merge: Option<bool>,
    allow_rebase_merge: Option<bool>,
}

pub(super) async fn merge(hub: &Hub, repo: &Repo, number: u64, head: &Sha) -> Result<()> {
    let styles: Styles = hub.http.json(record(repo)).await?;
    let styles = [
        ("merge", styles.allow_merge_commit),
        ("squash", styles.allow_squash_merge),
        ("rebase", styles.allow_rebase_merge),
    ];
    let mut refusal = ForgeError::Rejected(format!("{repo} allows no way to merge; turn one on"));
    for (style, allowed) in styles {
        if allowed == Some(false) {
            continue;
        }
        let call = at(repo, Need::Merge, format!("pulls/{number}/merge"));
        let call = call.write(Method::PUT, json!({ "sha": head, "merge_method": style }));
        let answer = hub.http.send(&call).await?;
        if answer.status.is_success() {
            return Ok(());
        }
        // A branch's rules can forbid a style that the repository allows.
        if !answer.says(&["not allowed", "merge commits"]) {
            return judge(hub, repo, number, head, &answer).await;
        }
        refusal = answer.error();
    }
    Err(refusal)
}

async fn judge(hub: &Hub, repo: &Repo, number: u64, head: &Sha, refusal: &Answer) -> Result<()> {
    let pull = hub.pull(repo, number).await?;
    let undecided = pull.mergeable.is_none() || refusal.says(&["base branch was modified"]);
    match pull.into_request() {
        Some(request) if project::is_merged(&request, head) => Ok(()),
        Some(request)
            if request.state != RequestState::Open || request.head != *head || !undecided =>
        {
            Err(refusal.error())
        }
        _ => Err(soon(refusal.describe())),
    }
}
