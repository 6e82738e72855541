//! The files that a result rests on, and whether another commit has the same.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;

use super::path;
use crate::ids::Sha;
use crate::tree::{Entry, File, Tree};

/// What a reader was asked for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Usage {
    /// Every file and link that counts in the digest.
    pub(crate) inputs: BTreeMap<String, File>,
    /// Each folder that was listed or searched.
    pub(super) folders: BTreeMap<String, Arc<Tree>>,
    /// The files, and the absences, that were looked at on the way to others.
    pub(super) probes: BTreeMap<String, Option<File>>,
    /// The files set aside for the acting half.
    pub(crate) kept: BTreeMap<String, File>,
    /// The blobs whose content was needed.
    pub(crate) read: BTreeSet<Sha>,
    /// The blobs whose content was needed and not loaded, by path.
    pub(crate) missing: BTreeMap<String, Sha>,
}

impl Usage {
    /// Whether the same questions would get the same answers from `root`.
    pub(crate) fn holds_in(&self, root: &Tree) -> bool {
        let folder = |path: &str| match root.get(path) {
            _ if path.is_empty() => Some(root),
            Some(Entry::Folder(tree)) => Some(&**tree),
            _ => None,
        };
        let has =
            |path: &str, file: &File| matches!(root.get(path), Some(Entry::File(f)) if f == file);
        let lacks = |path: &str| root.get(path).is_none() && folder(path::parent(path)).is_some();
        self.inputs.iter().all(|(path, file)| has(path, file))
            && self.folders.iter().all(|(path, tree)| {
                folder(path).is_some_and(|now| std::ptr::eq(now, &**tree) || *now == **tree)
            })
            && self.probes.iter().all(|(path, file)| match file {
                Some(file) => has(path, file),
                None => lacks(path),
            })
    }

    /// Frees what nobody will ask for. Of a reading that has to be repeated, that is all but what
    /// it misses.
    pub(crate) fn shrink(&mut self) {
        if !self.missing.is_empty() {
            *self = Self { missing: mem::take(&mut self.missing), ..Self::default() };
        } else if self.probes.is_empty() {
            // An emptied map keeps a node.
            self.probes = BTreeMap::new();
        }
    }

    /// How many paths it holds, as a measure of its size.
    pub(crate) fn paths(&self) -> usize {
        let listed: usize = self.folders.values().map(|tree| tree.entries.len()).sum();
        self.inputs.len() + self.kept.len() + self.probes.len() + listed
    }
}
