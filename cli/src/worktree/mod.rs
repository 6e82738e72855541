//! The user's files, as Git would commit them.

mod folder;
mod git;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use stackhook_domain::ids::Sha;
use stackhook_domain::model::MAX_SOURCE_BYTES;
use stackhook_domain::tree::Tree;
use stackhook_domain::workspace::is_config_name;

use git::Git;

/// A blob, by path and hash.
pub(crate) type Blob = (String, Sha);

/// A repository's files. Their content is read only when asked for.
pub(crate) struct WorkTree {
    /// The folder that has the config.
    pub(crate) root: PathBuf,
    pub(crate) tree: Tree,
    /// `None` in a folder that Git does not track.
    git: Option<Git>,
}

impl WorkTree {
    /// The repository that `dir` is in. If that has no config at its top, `dir` is taken as one.
    pub(crate) fn open(dir: &Path) -> Result<Self> {
        let dir = dir.canonicalize().with_context(|| format!("cannot open {}", dir.display()))?;
        let has_own_config = has_config(&dir)?;
        let (root, tracked) = match git::top_level(&dir)? {
            Some(top) if top == dir || !has_own_config || has_config(&top)? => (top, true),
            Some(_) => (dir.clone(), !git::is_ignored(&dir)?),
            None => (dir, false),
        };
        let git = tracked.then(|| Git::stage(&root)).transpose()?;
        let tree = match &git {
            Some(git) => git.staged()?,
            None if has_own_config => folder::read(&root, "")?,
            None => Tree::default(),
        };
        Ok(Self { root, tree, git })
    }

    /// Lists a folder that has neither Git nor a config, which [`WorkTree::open`] leaves unread.
    pub(crate) fn list_all(&mut self) -> Result<()> {
        if self.git.is_none() {
            self.tree = folder::read(&self.root, "")?;
        }
        Ok(())
    }

    /// The size of each blob, in bytes.
    pub(crate) fn sizes(&self, blobs: &[Blob]) -> Result<Vec<u64>> {
        match &self.git {
            Some(git) => git.sizes(blobs),
            None => blobs.iter().map(|(path, _)| folder::size(&self.root.join(path))).collect(),
        }
    }

    /// The content of each blob.
    pub(crate) fn read(&self, blobs: &[Blob]) -> Result<Vec<Arc<[u8]>>> {
        for ((path, _), size) in blobs.iter().zip(self.sizes(blobs)?) {
            if size > MAX_SOURCE_BYTES {
                bail!("{path} is over the limit of 250 MB for the sources of one instance");
            }
        }
        match &self.git {
            Some(git) => git.read(blobs),
            None => {
                blobs.iter().map(|blob| folder::content(&self.root, &self.tree, blob)).collect()
            }
        }
    }

    /// The files where `reference` and `HEAD` parted, and the files at `reference`.
    pub(crate) fn base_and_tip(&self, reference: &str) -> Result<(Tree, Tree)> {
        let Some(git) = &self.git else {
            bail!(
                "{} is not tracked by Git, so there is nothing to compare with",
                self.root.display()
            );
        };
        let tip = git.commit(reference)?;
        let base = git.merge_base(&tip).with_context(|| {
            format!("{reference} and HEAD have no common commit; in a shallow clone, run `git fetch --unshallow`")
        })?;
        Ok((git.committed(&base)?, git.committed(&tip)?))
    }
}

fn has_config(dir: &Path) -> Result<bool> {
    let entries = dir.read_dir().with_context(|| format!("cannot read {}", dir.display()))?;
    Ok(entries.flatten().any(|entry| is_config_name(&entry.file_name().to_string_lossy())))
}
