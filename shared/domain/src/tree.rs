//! A commit's files, as Git stores them. Equal folders are shared, and skipped in comparisons.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha1::{Digest as _, Sha1};

use crate::ids::Sha;

/// What a path in a tree is, other than a folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// `100644`.
    Plain,
    /// `100755`.
    Executable,
    /// `120000`; the blob holds the link's target.
    Symlink,
    /// `160000`; the hash names a commit of another repository.
    Submodule,
}

/// A leaf of a tree.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct File {
    /// Its kind.
    pub mode: Mode,
    /// The Git hash of its content.
    pub hash: Sha,
}

/// A member of a folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    /// A leaf.
    File(File),
    /// A folder.
    Folder(Arc<Tree>),
}

/// A folder, with everything below it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tree {
    /// Its Git hash, where the forge told it. Two trees with one hash are equal.
    pub hash: Option<Sha>,
    /// Its members, by name.
    pub entries: BTreeMap<String, Entry>,
}

impl Tree {
    /// Builds a tree from paths with `/` between folders.
    pub fn from_files<P: AsRef<str>>(files: impl IntoIterator<Item = (P, File)>) -> Self {
        let mut tree = Self::default();
        for (path, file) in files {
            tree.insert(path.as_ref(), file);
        }
        tree
    }

    /// Puts `file` at `path`, replacing whatever is in the way.
    pub fn insert(&mut self, path: &str, file: File) {
        self.hash = None;
        let Some((name, rest)) = path.split_once('/') else {
            self.entries.insert(path.to_owned(), Entry::File(file));
            return;
        };
        let mut folder = match self.entries.remove(name) {
            Some(Entry::Folder(folder)) => folder,
            _ => Arc::default(),
        };
        Arc::make_mut(&mut folder).insert(rest, file);
        self.entries.insert(name.to_owned(), Entry::Folder(folder));
    }

    /// What is at `path`. Links are not followed.
    pub fn get(&self, path: &str) -> Option<&Entry> {
        match path.split_once('/') {
            None => self.entries.get(path),
            Some((name, rest)) => match self.entries.get(name)? {
                Entry::Folder(folder) => folder.get(rest),
                Entry::File(_) => None,
            },
        }
    }

    /// Every leaf, with its path.
    pub fn files(&self) -> Vec<(String, &File)> {
        let mut files = Vec::new();
        self.collect_files("", &mut files);
        files
    }

    fn collect_files<'a>(&'a self, prefix: &str, files: &mut Vec<(String, &'a File)>) {
        for (name, entry) in &self.entries {
            match entry {
                Entry::File(file) => files.push((format!("{prefix}{name}"), file)),
                Entry::Folder(folder) => folder.collect_files(&format!("{prefix}{name}/"), files),
            }
        }
    }
}

/// The name that Git gives to a file with this content.
pub fn blob_hash(content: &[u8]) -> Sha {
    let mut hasher = Sha1::new();
    hasher.update(format!("blob {}\0", content.len()));
    hasher.update(content);
    Sha::new(hex::encode(hasher.finalize()))
}
