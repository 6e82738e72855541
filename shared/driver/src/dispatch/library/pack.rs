//! One object with a repository's tree and config files, so that a cold start is one read.
//!
//! It is only a cache: without it, or with an old one, the forge supplies the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stackhook_domain::ids::{Repo, Sha};
use stackhook_domain::tree::Tree;
use stackhook_domain::workspace::Workspace;

use super::{ARCHIVE_FROM, Library};
use crate::error::Result;
use crate::names;
use crate::record::{get_object, put_object};

#[derive(Serialize, Deserialize)]
pub(crate) struct Pack {
    commit: Sha,
    tree: Arc<Tree>,
    blobs: BTreeMap<Sha, String>,
}

impl Library {
    /// Reads the repository's pack, the first time.
    pub(super) async fn unpack(&self, repo: &Repo) {
        if self.memory().packed.contains_key(repo) {
            return;
        }
        let pack = get_object::<Pack>(&self.platform, &names::pack(repo)).await;
        let pack = pack.inspect_err(|error| tracing::warn!(%error, "the pack is not used"));
        let mut hashes = BTreeSet::new();
        if let Ok(Some(Pack { commit, tree, blobs })) = pack {
            self.remember_tree(repo, &commit, tree);
            for (hash, text) in blobs {
                self.cache.insert(hash.clone(), text.into_bytes().into());
                hashes.insert(hash);
            }
        }
        self.memory().packed.insert(repo.clone(), hashes);
    }

    /// Writes the pack anew once a cold start would need an archive besides it.
    pub(crate) async fn repack(
        &self,
        repo: &Repo,
        commit: &Sha,
        workspace: &Workspace,
    ) -> Result<()> {
        let unpacked =
            self.memory().packed.get(repo).map(|had| workspace.read.difference(had).count());
        if unpacked.is_none_or(|count| count < ARCHIVE_FROM / 2) {
            return Ok(());
        }
        let text = |hash: &Sha| String::from_utf8(self.cache.get(hash)?.to_vec()).ok();
        let blobs = workspace.read.iter().filter_map(|hash| Some((hash.clone(), text(hash)?)));
        let blobs = blobs.collect();
        let pack = Pack { commit: commit.clone(), tree: self.tree(repo, commit).await?, blobs };
        put_object(&self.platform, &names::pack(repo), &pack).await?;
        self.memory().packed.insert(repo.clone(), workspace.read.clone());
        Ok(())
    }
}
