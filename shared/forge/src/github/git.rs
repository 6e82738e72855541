//! GitHub's commits and trees.

use async_trait::async_trait;
use serde::Deserialize;
use stackhook_domain::ids::{Repo, Sha};
use stackhook_driver::ports::forge::{Request, Result};

use crate::http::{Answer, Http, Need};
use crate::hub::{at, record, wire};
use crate::project;
use crate::text::segment;
use crate::trees::{Depth, Folder, Listed, Listings};

/// GitHub gives five times as many, but they take longer to send than another call does.
const LINES_PER_CALL: usize = 20_000;

#[derive(Deserialize)]
struct Comparison {
    merge_base_commit: wire::Commit,
}

async fn compare(http: &Http, repo: &Repo, base: &Sha, head: &Sha) -> Result<Answer> {
    let path = format!("compare/{}...{}", segment(base.as_str()), segment(head.as_str()));
    // Only the first page carries the differences, which can be megabytes.
    http.send(&at(repo, Need::Code, path).query("per_page", 1).query("page", 2)).await
}

/// `None` if they have no commit in common, or one of them is gone.
pub(super) async fn merge_base(http: &Http, repo: &Repo, a: &Sha, b: &Sha) -> Result<Option<Sha>> {
    if a == b {
        return Ok(Some(a.clone()));
    }
    let result = compare(http, repo, a, b).await?.json::<Comparison>();
    Ok(project::inside(http, record(repo), result).await?.map(|it| it.merge_base_commit.sha))
}

pub(super) async fn fork_point(
    http: &Http,
    repo: &Repo,
    request: &Request,
    tip: &Sha,
) -> Result<Sha> {
    let answer = compare(http, repo, tip, &request.head).await?;
    match answer.status.as_u16() {
        404 if answer.says(&["no common ancestor"]) => Err(project::unrelated(request)),
        404 => Err(project::head_is_late(repo, request)),
        _ => Ok(answer.json::<Comparison>()?.merge_base_commit.sha),
    }
}

pub(super) struct Trees<'a> {
    pub(super) http: &'a Http,
    pub(super) repo: &'a Repo,
}

#[async_trait]
impl Listings for Trees<'_> {
    fn per_call(&self, _: Depth) -> usize {
        LINES_PER_CALL
    }

    async fn list(&self, folder: &Folder, depth: Depth) -> Result<Option<Vec<Listed>>> {
        #[derive(Deserialize)]
        struct Listing {
            tree: Vec<Listed>,
            truncated: bool,
        }
        let call =
            at(self.repo, Need::Code, format!("git/trees/{}", segment(folder.hash.as_str())));
        // Any value at all, 0 too, asks for recursion.
        let call = if depth == Depth::Deep { call.query("recursive", 1) } else { call };
        let listing: Listing = self.http.json(call.once()).await?;
        Ok((!listing.truncated).then_some(listing.tree))
    }
}
