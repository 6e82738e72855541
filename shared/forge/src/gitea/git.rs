//! Gitea's commits, trees and blobs.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;
use stackhook_domain::ids::{Repo, Sha};
use stackhook_domain::tree::{File, Mode, Tree};
use stackhook_driver::ports::forge::{ForgeError, Request, Result};

use super::Gitea;
use crate::http::{Call, Http, Need, PAUSES, found, soon};
use crate::hub::{at, record, wire};
use crate::text::{segment, segments};
use crate::trees::{self, Change, Depth, Folder, Guess, Listed, Listings};
use crate::{blobs, project};

const TREE_PAGE: usize = 1000;
/// Past these, listing the changed folders is cheaper than asking what has changed.
const MOST_HINTED_COMMITS: usize = 20;
const MOST_HINTED_PATHS: usize = 30;
const HINT_LIMIT: usize = 4 << 20;

#[derive(Deserialize)]
struct Commit {
    sha: Sha,
    parents: Option<Vec<wire::Commit>>,
    files: Option<Vec<ChangedFile>>,
}

#[derive(Deserialize)]
struct ChangedFile {
    filename: String,
}

#[derive(Deserialize)]
struct Content {
    sha: Sha,
    #[serde(rename = "type")]
    kind: String,
    content: Option<String>,
}

/// The call for the commits that `head` has and `other` lacks.
fn only_in(repo: &Repo, head: &Sha, other: &Sha, files: bool) -> Call {
    let call = at(repo, Need::Code, "commits").query("sha", head).query("not", other);
    call.query("stat", false).query("verification", false).query("files", files).once()
}

/// The parents of `commits` that are not among them, newest first.
fn boundary(commits: &[Commit]) -> Vec<&Sha> {
    let mut seen: HashSet<_> = commits.iter().map(|commit| &commit.sha).collect();
    let parents = commits.iter().flat_map(|commit| commit.parents.iter().flatten());
    parents.map(|parent| &parent.sha).filter(|sha| seen.insert(sha)).collect()
}

impl Gitea {
    pub(super) async fn is_ancestor(&self, repo: &Repo, head: &Sha, commit: &Sha) -> Result<bool> {
        if head == commit {
            return Ok(true);
        }
        let http = &self.hub.http;
        let result = http.json(only_in(repo, commit, head, false).query("limit", 1)).await;
        let extra: Option<Vec<Commit>> = project::inside(http, record(repo), result).await?;
        Ok(extra.is_some_and(|extra| extra.is_empty()))
    }

    /// The request's own `merge_base` lags behind pushes to either side, so this works it out:
    /// it is the newest of the commits where the request's history joins the branch's.
    pub(super) async fn fork_point(
        &self,
        repo: &Repo,
        request: &Request,
        tip: &Sha,
    ) -> Result<Sha> {
        let own = self.own_commits(repo, request, tip).await?;
        if own.is_empty() {
            return Ok(request.head.clone());
        }
        let joins = boundary(&own);
        if joins.contains(&tip) {
            return Ok(tip.clone());
        }
        let mut joins = joins.into_iter();
        let mut best = joins.next().ok_or_else(|| project::unrelated(request))?;
        for join in joins {
            if self.is_ancestor(repo, join, best).await? {
                best = join;
            }
        }
        Ok(best.clone())
    }

    /// The commits that the request has and `tip` lacks. It waits briefly for a head that is late.
    async fn own_commits(&self, repo: &Repo, request: &Request, tip: &Sha) -> Result<Vec<Commit>> {
        let mut pauses = PAUSES.into_iter();
        loop {
            let pages = self.hub.http.pages(only_in(repo, &request.head, tip, false));
            if let Some(commits) = found(pages.all().await)? {
                return Ok(commits);
            }
            let late = || project::head_is_late(repo, request);
            tokio::time::sleep(pauses.next().ok_or_else(late)?).await;
        }
    }

    pub(super) async fn read_tree(
        &self,
        repo: &Repo,
        commit: &Sha,
        like: Option<&Tree>,
    ) -> Result<Tree> {
        let guess = trees::optional(self.guess(repo, commit, like).await)?;
        trees::read(&Trees { http: &self.hub.http, repo }, commit, like, guess).await
    }

    /// Patches `like` with the files that have changed, so that a large folder is not paged through.
    async fn guess(&self, repo: &Repo, commit: &Sha, like: Option<&Tree>) -> Result<Option<Guess>> {
        let Some((like, old)) = like.and_then(|like| Some((like, like.hash.as_ref()?))) else {
            return Ok(None);
        };
        let Some(mut commits) = self.few_commits(repo, commit, old).await? else { return Ok(None) };
        if !boundary(&commits).contains(&old) {
            let Some(undone) = self.few_commits(repo, old, commit).await? else { return Ok(None) };
            commits.extend(undone);
        }
        let files = commits.into_iter().flat_map(|commit| commit.files.unwrap_or_default());
        let paths: BTreeSet<_> = files.map(|file| file.filename).collect();
        if paths.len() > MOST_HINTED_PATHS {
            return Ok(None);
        }
        Ok(Some(Guess::patched(like, self.changes(repo, commit, like, paths).await?)))
    }

    async fn few_commits(
        &self,
        repo: &Repo,
        head: &Sha,
        other: &Sha,
    ) -> Result<Option<Vec<Commit>>> {
        let call = only_in(repo, head, other, true).limit(HINT_LIMIT);
        let mut pages = self.hub.http.pages_of(call, MOST_HINTED_COMMITS);
        let first = pages.next().await?;
        Ok(first.filter(|_| !pages.has_more()).map(|page| page.items))
    }

    async fn changes(
        &self,
        repo: &Repo,
        commit: &Sha,
        like: &Tree,
        paths: BTreeSet<String>,
    ) -> Result<Vec<Change>> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        let call = at(repo, Need::Code, "file-contents").query("ref", commit);
        let call = call.query("body", json!({ "files": paths })).limit(HINT_LIMIT).once();
        let contents: Vec<Option<Content>> = self.hub.http.json(call).await?;
        let changes = paths.into_iter().zip(contents).map(|(path, content)| {
            let file = content.filter(|content| content.kind != "dir").map(|content| {
                self.blobs.keep(content.content.as_deref());
                // Gitea does not say whether a file is executable, which seldom changes.
                let mode = match (content.kind.as_str(), trees::file_at(like, &path)) {
                    ("symlink", _) => Mode::Symlink,
                    ("submodule", _) => Mode::Submodule,
                    (_, Some(File { mode: Mode::Executable, .. })) => Mode::Executable,
                    _ => Mode::Plain,
                };
                File { mode, hash: content.sha }
            });
            (path, file)
        });
        Ok(changes.collect())
    }

    pub(super) async fn read_blob(
        &self,
        repo: &Repo,
        commit: &Sha,
        path: &str,
        hash: &Sha,
    ) -> Result<Arc<[u8]>> {
        if let Some(content) = self.blobs.get(hash) {
            return Ok(content);
        }
        let call = at(repo, Need::Code, format!("raw/{}", segments(path))).query("ref", commit);
        blobs::download(&self.hub.http, call.download("*/*"), hash).await
    }
}

struct Trees<'a> {
    http: &'a Http,
    repo: &'a Repo,
}

#[async_trait]
impl Listings for Trees<'_> {
    fn per_call(&self, _: Depth) -> usize {
        TREE_PAGE
    }

    async fn list(&self, folder: &Folder, depth: Depth) -> Result<Option<Vec<Listed>>> {
        #[derive(Deserialize)]
        struct Page {
            tree: Option<Vec<Listed>>,
            total_count: usize,
        }
        let Self { http, repo } = self;
        let call = at(repo, Need::Code, format!("git/trees/{}", segment(folder.hash.as_str())));
        let call =
            call.query("recursive", depth == Depth::Deep).query("per_page", TREE_PAGE).once();
        let mut lines = Vec::new();
        for number in 1_usize.. {
            let answer = http.send(&call.clone().query("page", number)).await?;
            if answer.status == 400 {
                return Err(ForgeError::NotFound(format!("{} in {repo}", folder.hash)));
            }
            let page: Page = answer.json()?;
            if page.total_count > trees::MOST_ENTRIES {
                let most = trees::MOST_ENTRIES;
                return Err(ForgeError::Rejected(format!(
                    "{repo} is over the limit of {most} files"
                )));
            }
            let before = lines.len();
            lines.extend(page.tree.unwrap_or_default());
            // Some versions call the last page truncated too.
            if lines.len() >= page.total_count {
                break;
            }
            if lines.len() == before {
                return Err(soon(format!("Gitea's list of the files in {repo} ended early")));
            }
        }
        Ok(Some(lines))
    }
}
