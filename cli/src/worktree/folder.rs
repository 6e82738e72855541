//! A folder with no Git.

use std::fs::{self, DirEntry, Metadata};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use stackhook_domain::model::path;
use stackhook_domain::tree::{Entry, File, Mode, Tree, blob_hash};

use super::Blob;

/// Lists `dir`, which is at `prefix`. Nothing is compared with such a tree, so a file's hash is
/// made from its path, and only the files that are used are ever opened.
pub(super) fn read(dir: &Path, prefix: &str) -> Result<Tree> {
    let unreadable = || format!("cannot read {}", dir.display());
    let mut tree = Tree::default();
    for member in dir.read_dir().with_context(unreadable)? {
        let member = member.with_context(unreadable)?;
        let name = member.file_name().to_string_lossy().into_owned();
        if let Some(entry) = entry(&member, &path::child(prefix, &name))? {
            tree.entries.insert(name, entry);
        }
    }
    Ok(tree)
}

/// `None` for what Git would not commit.
fn entry(member: &DirEntry, path: &str) -> Result<Option<Entry>> {
    let metadata = member.metadata().with_context(|| format!("cannot read {path}"))?;
    let mode = match metadata.file_type() {
        _ if member.file_name() == ".git" => return Ok(None),
        kind if kind.is_symlink() => Mode::Symlink,
        kind if kind.is_file() && is_executable(&metadata) => Mode::Executable,
        kind if kind.is_file() => Mode::Plain,
        kind if !kind.is_dir() => return Ok(None),
        _ if member.path().join(".git").exists() => Mode::Submodule,
        _ => {
            let tree = read(&member.path(), path)?;
            return Ok((!tree.entries.is_empty()).then(|| Entry::Folder(Arc::new(tree))));
        }
    };
    Ok(Some(Entry::File(File { mode, hash: blob_hash(path.as_bytes()) })))
}

#[cfg(unix)]
fn is_executable(metadata: &Metadata) -> bool {
    std::os::unix::fs::MetadataExt::mode(metadata) & 0o100 != 0
}

#[cfg(not(unix))]
fn is_executable(_: &Metadata) -> bool {
    false
}

pub(super) fn size(path: &Path) -> Result<u64> {
    Ok(fs::metadata(path)
        .or_else(|_| fs::symlink_metadata(path))
        .with_context(|| format!("cannot read {}", path.display()))?
        .len())
}

/// A link's content is its target, as in Git.
pub(super) fn content(root: &Path, tree: &Tree, (path, hash): &Blob) -> Result<Arc<[u8]>> {
    let link = Entry::File(File { mode: Mode::Symlink, hash: hash.clone() });
    let content = match tree.get(path) == Some(&link) {
        true => fs::read_link(root.join(path))
            .map(|target| target.into_os_string().into_encoded_bytes()),
        false => fs::read(root.join(path)),
    };
    Ok(content.with_context(|| format!("cannot read {path}"))?.into())
}
