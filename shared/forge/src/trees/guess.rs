//! A tree that is probably a commit's. Its folders count only where their hashes prove right.

use std::sync::Arc;

use sha1::{Digest as _, Sha1};
use stackhook_domain::ids::Sha;
use stackhook_domain::tree::{Entry, File, Mode, Tree};
use stackhook_driver::ports::forge::{ForgeError, Result};

/// A path, and the file that is there now, if any.
pub(crate) type Change = (String, Option<File>);

/// Every folder below its root has the hash that Git would give it.
pub(crate) struct Guess(Tree);

impl Guess {
    pub(crate) fn new(mut tree: Tree) -> Self {
        hash_folders(&mut tree);
        Self(tree)
    }

    pub(crate) fn patched(like: &Tree, changes: Vec<Change>) -> Self {
        let mut tree = like.clone();
        for (path, file) in changes.into_iter().filter(|(path, _)| super::within_depth(path)) {
            match file {
                Some(file) => tree.insert(&path, file),
                None if file_at(&tree, &path).is_some() => remove(&mut tree, &path),
                None => {}
            }
        }
        Self::new(tree)
    }

    pub(super) fn tree(&self) -> &Tree {
        &self.0
    }
}

/// Does without a guess that could not be made, unless the forge asked for a pause.
pub(crate) fn optional(guess: Result<Option<Guess>>) -> Result<Option<Guess>> {
    match guess {
        Err(ForgeError::Later { after: Some(_), .. }) | Ok(_) => guess,
        Err(_) => Ok(None),
    }
}

pub(crate) fn file_at<'a>(tree: &'a Tree, path: &str) -> Option<&'a File> {
    match tree.get(path)? {
        Entry::File(file) => Some(file),
        Entry::Folder(_) => None,
    }
}

/// Removes a file, and the folders that this leaves empty.
fn remove(tree: &mut Tree, path: &str) {
    tree.hash = None;
    let (name, rest) = path.split_once('/').unwrap_or((path, ""));
    if let Some(Entry::Folder(folder)) = tree.entries.get_mut(name) {
        remove(Arc::make_mut(folder), rest);
        if !folder.entries.is_empty() {
            return;
        }
    }
    tree.entries.remove(name);
}

fn hash_folders(tree: &mut Tree) {
    for entry in tree.entries.values_mut() {
        if let Entry::Folder(folder) = entry
            && folder.hash.is_none()
        {
            let folder = Arc::make_mut(folder);
            hash_folders(folder);
            folder.hash = folder_hash(folder);
        }
    }
}

fn folder_hash(tree: &Tree) -> Option<Sha> {
    let mut lines = Vec::new();
    for (name, entry) in &tree.entries {
        // Git sorts a folder as if its name ended with a slash.
        lines.push(match entry {
            Entry::Folder(folder) => (format!("{name}/"), "40000", name, folder.hash.as_ref()?),
            Entry::File(file) => (name.clone(), octal(file.mode), name, &file.hash),
        });
    }
    lines.sort_unstable();
    let mut object = Vec::new();
    for (_, mode, name, hash) in lines {
        object.extend(format!("{mode} {name}\0").bytes());
        object.extend(hex::decode(hash.as_str()).ok()?);
    }
    let hasher = Sha1::new_with_prefix(format!("tree {}\0", object.len())).chain_update(object);
    Some(Sha::new(hex::encode(hasher.finalize())))
}

fn octal(mode: Mode) -> &'static str {
    match mode {
        Mode::Plain => "100644",
        Mode::Executable => "100755",
        Mode::Symlink => "120000",
        Mode::Submodule => "160000",
    }
}
