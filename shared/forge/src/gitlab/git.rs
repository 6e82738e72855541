//! GitLab's commits, trees and blobs.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde::de::IgnoredAny;
use stackhook_domain::ids::{Repo, Sha};
use stackhook_domain::tree::{File, Mode, Tree};
use stackhook_driver::ports::forge::{Request, Result};

use super::{FLAVOUR, GitLab, at, record, wire};
use crate::http::{Answer, Call, Http, Need, Scope, found};
use crate::text::segment;
use crate::trees::{self, Depth, Folder, Guess, Listed, Listings};
use crate::{archive, blobs, project};

/// The first version that is known to list a whole tree in one call.
const WHOLE_TREES: (u32, u32) = (17, 1);
const LINES_PER_WHOLE_CALL: usize = 20_000;
/// Each costs a call.
const MOST_HINTED_PATHS: usize = 10;
const HINT_LIMIT: usize = 4 << 20;
/// A tree with this many pages is cheaper to learn from an archive.
const MANY_PAGES: usize = 6;

#[derive(Deserialize)]
struct Comparison {
    diffs: Vec<Diff>,
}

#[derive(Deserialize)]
struct Diff {
    old_path: String,
    new_path: String,
    b_mode: Option<String>,
    deleted_file: bool,
}

#[derive(Deserialize)]
struct Content {
    blob_id: Sha,
    content: Option<String>,
}

fn listing(repo: &Repo, commit: &Sha, depth: Depth) -> Call {
    let call = at(repo, Need::Code, "repository/tree").query("ref", commit);
    call.query("recursive", depth == Depth::Deep).once()
}

pub(super) fn archive_of(repo: &Repo, commit: &Sha) -> Call {
    let call = at(repo, Need::Code, "repository/archive.tar.gz").query("sha", commit);
    call.query("include_lfs_blobs", false).download("*/*")
}

impl GitLab {
    async fn ask_merge_base(&self, repo: &Repo, a: &Sha, b: &Sha) -> Result<Answer> {
        let call = at(repo, Need::Code, "repository/merge_base");
        self.http.send(&call.query("refs[]", a).query("refs[]", b)).await
    }

    pub(super) async fn is_ancestor(&self, repo: &Repo, head: &Sha, commit: &Sha) -> Result<bool> {
        if head == commit {
            return Ok(true);
        }
        let answer = self.ask_merge_base(repo, head, commit).await?;
        // One of them is gone.
        if answer.status == 400 {
            return Ok(false);
        }
        let base = project::inside(&self.http, record(repo), answer.json::<wire::Commit>()).await?;
        Ok(base.is_some_and(|base| base.id == *commit))
    }

    pub(super) async fn fork_point(
        &self,
        repo: &Repo,
        request: &Request,
        tip: &Sha,
    ) -> Result<Sha> {
        if request.head == *tip {
            return Ok(tip.clone());
        }
        let answer = self.ask_merge_base(repo, tip, &request.head).await?;
        match answer.status.as_u16() {
            400 => Err(project::head_is_late(repo, request)),
            404 if answer.says(&["merge base"]) => Err(project::unrelated(request)),
            _ => Ok(answer.json::<wire::Commit>()?.id),
        }
    }

    async fn lists_whole_trees(&self) -> Result<bool> {
        #[derive(Deserialize)]
        struct About {
            version: String,
        }
        let learn = async {
            let about: About =
                self.http.json(Call::get(Scope::Own, Need::Identity, "version")).await?;
            let mut numbers = about.version.split('.').map(|number| number.parse().unwrap_or(0));
            Ok((numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)))
        };
        Ok(self.version.get(&self.http.auth, learn).await? >= WHOLE_TREES)
    }

    pub(super) async fn read_tree(
        &self,
        repo: &Repo,
        commit: &Sha,
        like: Option<&Tree>,
    ) -> Result<Tree> {
        let whole = self.lists_whole_trees().await?;
        let mut guess = None;
        if !whole {
            guess = trees::optional(self.guess_from_changes(repo, commit, like).await)?;
        }
        if !whole && guess.is_none() {
            guess = trees::optional(self.guess_from_archive(repo, commit).await)?;
        }
        trees::read(&Trees { http: &self.http, repo, commit, whole }, commit, like, guess).await
    }

    async fn guess_from_changes(
        &self,
        repo: &Repo,
        commit: &Sha,
        like: Option<&Tree>,
    ) -> Result<Option<Guess>> {
        let Some((like, old)) = like.and_then(|like| Some((like, like.hash.as_ref()?))) else {
            return Ok(None);
        };
        let call =
            at(repo, Need::Code, "repository/compare").query("from", old).query("to", commit);
        let call = call.query("straight", true).limit(HINT_LIMIT).once();
        let diffs = self.http.json::<Comparison>(call).await?.diffs;
        if diffs.len() > MOST_HINTED_PATHS {
            return Ok(None);
        }
        let mut changes: Vec<_> = diffs.iter().map(|diff| (diff.old_path.clone(), None)).collect();
        for diff in diffs.into_iter().filter(|diff| !diff.deleted_file) {
            let call =
                at(repo, Need::Code, format!("repository/files/{}", segment(&diff.new_path)));
            let call = call.query("ref", commit).limit(HINT_LIMIT).once();
            let Some(file) = found(self.http.json::<Content>(call).await)? else { continue };
            self.blobs.keep(file.content.as_deref());
            let mode = diff.b_mode.as_deref().and_then(trees::file_mode).unwrap_or(Mode::Plain);
            changes.push((diff.new_path, Some(File { mode, hash: file.blob_id })));
        }
        Ok(Some(Guess::patched(like, changes)))
    }

    async fn guess_from_archive(&self, repo: &Repo, commit: &Sha) -> Result<Option<Guess>> {
        let far = listing(repo, commit, Depth::Deep).query("per_page", FLAVOUR.page_size);
        if self.http.json::<Vec<IgnoredAny>>(far.query("page", MANY_PAGES)).await?.is_empty() {
            return Ok(None);
        }
        Ok(Some(Guess::new(archive::tree(&self.http, archive_of(repo, commit)).await?)))
    }

    pub(super) async fn read_blob(&self, repo: &Repo, hash: &Sha) -> Result<Arc<[u8]>> {
        if let Some(content) = self.blobs.get(hash) {
            return Ok(content);
        }
        let call = at(repo, Need::Code, format!("repository/blobs/{}/raw", segment(hash.as_str())));
        blobs::download(&self.http, call.download("*/*"), hash).await
    }
}

struct Trees<'a> {
    http: &'a Http,
    repo: &'a Repo,
    commit: &'a Sha,
    /// Whether a deep listing can come without pages.
    whole: bool,
}

#[async_trait]
impl Listings for Trees<'_> {
    fn per_call(&self, depth: Depth) -> usize {
        if self.whole && depth == Depth::Deep { LINES_PER_WHOLE_CALL } else { FLAVOUR.page_size }
    }

    async fn list(&self, folder: &Folder, depth: Depth) -> Result<Option<Vec<Listed>>> {
        let mut call = listing(self.repo, self.commit, depth);
        if let Some(path) = folder.prefix.strip_suffix('/') {
            call = call.query("path", path);
        }
        if self.whole {
            call = call.query("pagination", if depth == Depth::Deep { "none" } else { "keyset" });
        }
        let mut lines = self.http.pages(call).all::<Listed>().await?;
        // Older versions list nothing for a commit that they lack, which must not read as no files.
        if lines.is_empty() {
            let path = format!("repository/commits/{}", segment(self.commit.as_str()));
            self.http.send(&at(self.repo, Need::Code, path)).await?.ok()?;
        }
        for line in &mut lines {
            if let Some(inner) = line.path.strip_prefix(&folder.prefix) {
                line.path = inner.to_owned();
            }
        }
        Ok(Some(lines))
    }
}
