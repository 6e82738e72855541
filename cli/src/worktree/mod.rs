//! The user's files, as Git would commit them.

mod folder;
mod git;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use stackhook_domain::ids::Sha;
use stackhook_domain::model::MAX_SOURCE_BYTES;
use stackhook_domain::tree::{File, Mode, Tree, blob_hash};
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
    /// Whether such a folder's hashes are those of its files' content.
    hashed: bool,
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
        Ok(Self { root, tree, git, hashed: false })
    }

    /// Lists a folder that has neither Git nor a config, which [`WorkTree::open`] leaves unread.
    pub(crate) fn list_all(&mut self) -> Result<()> {
        if self.git.is_none() {
            self.tree = folder::read(&self.root, "")?;
        }
        Ok(())
    }

    /// Gives the files of a folder with no Git the hashes that Git would, as a deployment needs.
    pub(crate) fn hash_contents(&mut self) {
        if self.git.is_some() {
            return;
        }
        let mut files = Vec::new();
        for (path, file) in self.tree.files() {
            let blob = (path, file.hash.clone());
            // What cannot be read is refused only if a stack uses it.
            let content = (file.mode != Mode::Submodule).then(|| self.content(&blob));
            let hash = content.and_then(Result::ok).map_or(blob.1, |it| blob_hash(&it));
            files.push((blob.0, File { mode: file.mode, hash }));
        }
        (self.tree, self.hashed) = (Tree::from_files(files), true);
    }

    /// The commit that is checked out, if there is one.
    pub(crate) fn head(&self) -> Option<Sha> {
        self.git.as_ref()?.commit("HEAD").ok().map(Sha::new)
    }

    /// Whether `commit` is that one, or one of its ancestors.
    pub(crate) fn contains(&self, commit: &Sha) -> bool {
        self.git.as_ref().is_some_and(|git| git.contains(commit))
    }

    /// The size of each blob, in bytes.
    pub(crate) fn sizes(&self, blobs: &[Blob]) -> Result<Vec<u64>> {
        match &self.git {
            _ if blobs.is_empty() => Ok(Vec::new()),
            Some(git) => git.sizes(blobs),
            None => blobs.iter().map(|(path, _)| folder::size(&self.root.join(path))).collect(),
        }
    }

    /// The content of each blob.
    pub(crate) fn read(&self, blobs: &[Blob]) -> Result<Vec<Arc<[u8]>>> {
        match &self.git {
            _ if blobs.is_empty() => Ok(Vec::new()),
            Some(git) => git.read(blobs),
            None => blobs.iter().map(|blob| self.content(blob)).collect(),
        }
    }

    /// A file of a folder with no Git.
    fn content(&self, blob @ (path, hash): &Blob) -> Result<Arc<[u8]>> {
        within_limit(blob, folder::size(&self.root.join(path))?)?;
        let content = folder::content(&self.root, &self.tree, blob)?;
        ensure!(!self.hashed || blob_hash(&content) == *hash, "{path} has just changed; try again");
        Ok(content)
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

fn within_limit((path, _): &Blob, size: u64) -> Result<()> {
    ensure!(
        size <= MAX_SOURCE_BYTES,
        "{path} is over the limit of 250 MB for the sources of one instance"
    );
    Ok(())
}

fn has_config(dir: &Path) -> Result<bool> {
    let entries = dir.read_dir().with_context(|| format!("cannot read {}", dir.display()))?;
    Ok(entries.flatten().any(|entry| is_config_name(&entry.file_name().to_string_lossy())))
}
