//! Reading, comparing and building trees.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::{Commit, Git};

const TREE: &str = "040000";

#[derive(Clone, PartialEq)]
pub struct Entry {
    /// From the tree that was asked for.
    pub path: String,
    pub mode: String,
    pub sha: String,
}

impl Entry {
    pub fn kind(&self) -> &'static str {
        match self.mode.as_str() {
            TREE => "tree",
            "160000" => "commit",
            _ => "blob",
        }
    }

    pub fn is_tree(&self) -> bool {
        self.mode == TREE
    }

    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

/// A file that differs, with its blob on each side.
pub struct Change {
    pub path: String,
    pub before: Option<String>,
    pub after: Option<String>,
    /// Before and after; `0` where there is no file.
    pub modes: [String; 2],
}

impl Change {
    pub fn status(&self) -> &'static str {
        match (&self.before, &self.after) {
            (None, _) => "added",
            (_, None) => "removed",
            _ => "modified",
        }
    }
}

/// A path with its new mode and object, or with none to delete it.
pub type Edit<'a> = (&'a str, Option<(&'a str, String)>);

impl Git {
    /// A tree's own entries.
    pub fn tree(&self, sha: &str) -> Option<Arc<[Entry]>> {
        if let Some(entries) = self.trees.borrow().get(sha) {
            return Some(entries.clone());
        }
        let bytes = self.read(sha, "tree")?;
        let (mut rest, mut entries) = (&bytes[..], Vec::new());
        while let Some(end) = rest.iter().position(|&byte| byte == 0) {
            let label = String::from_utf8_lossy(&rest[..end]);
            let (mode, name) = label.split_once(' ')?;
            let sha = hex::encode(rest.get(end + 1..end + 21)?);
            entries.push(Entry { path: name.into(), mode: format!("{mode:0>6}"), sha });
            rest = &rest[end + 21..];
        }
        let entries: Arc<[Entry]> = entries.into();
        self.trees.borrow_mut().insert(sha.into(), entries.clone());
        Some(entries)
    }

    /// The entries of a tree that is at `folder`, each subtree before what it holds.
    pub fn list(&self, sha: &str, folder: &str, recursive: bool) -> Vec<Entry> {
        let mut all = Vec::new();
        for entry in self.tree(sha).as_deref().unwrap_or_default() {
            let path = join(folder, &entry.path);
            let inner = (recursive && entry.is_tree()).then(|| self.list(&entry.sha, &path, true));
            all.push(Entry { path, mode: entry.mode.clone(), sha: entry.sha.clone() });
            all.extend(inner.into_iter().flatten());
        }
        all
    }

    /// What is at a path. The empty path is the tree itself.
    pub fn find(&self, tree: &str, path: &str) -> Option<Entry> {
        let mut entry = Entry { path: String::new(), mode: TREE.into(), sha: tree.into() };
        for name in path.split('/').filter(|name| !name.is_empty()) {
            entry = self.tree(&entry.sha)?.iter().find(|entry| entry.path == name)?.clone();
        }
        Some(Entry { path: path.trim_matches('/').into(), ..entry })
    }

    /// The files that differ between two commits, by path. No `base` is an empty tree.
    pub fn changes(&self, base: Option<&str>, head: &str) -> Vec<Change> {
        let tree = |sha| self.commit(sha).map(|commit| commit.tree.clone());
        let mut changes = Vec::new();
        self.compare([base.and_then(tree), tree(head)], "", &mut changes);
        changes.sort_by(|one, other| one.path.cmp(&other.path));
        changes
    }

    /// What a commit changed from its first parent.
    pub fn changes_of(&self, commit: &Commit) -> Vec<Change> {
        self.changes(commit.parents.first().map(String::as_str), &commit.sha)
    }

    fn compare(&self, trees: [Option<String>; 2], folder: &str, changes: &mut Vec<Change>) {
        let trees = trees.map(|sha| self.tree(&sha?));
        let mut pairs: BTreeMap<_, [Option<&Entry>; 2]> = BTreeMap::new();
        for (side, entries) in trees.iter().enumerate() {
            for entry in entries.as_deref().unwrap_or_default() {
                pairs.entry((&entry.path, entry.is_tree())).or_default()[side] = Some(entry);
            }
        }
        for ((name, is_tree), pair) in pairs.into_iter().filter(|(_, [old, new])| old != new) {
            let [before, after] = pair.map(|entry| entry.map(|entry| entry.sha.clone()));
            if is_tree {
                self.compare([before, after], &join(folder, name), changes);
            } else {
                let modes = pair.map(|entry| entry.map_or("0", |entry| &entry.mode).into());
                changes.push(Change { path: join(folder, name), before, after, modes });
            }
        }
    }

    /// Lines added and deleted. A line that only moved counts as neither.
    pub fn line_counts(&self, change: &Change) -> (u64, u64) {
        let blob = |sha: &Option<String>| self.read(sha.as_ref()?, "blob");
        let sides = [(blob(&change.after), 1), (blob(&change.before), -1)];
        let mut balance: HashMap<&[u8], i64> = HashMap::new();
        for (bytes, sign) in &sides {
            for line in bytes.as_deref().unwrap_or_default().split_inclusive(|&b| b == b'\n') {
                *balance.entry(line).or_default() += sign;
            }
        }
        let sum = |sign: i64| balance.values().map(|n| (n * sign).max(0) as u64).sum();
        (sum(1), sum(-1))
    }

    /// The tree that results from edits to `base`.
    pub fn edit(&self, base: Option<&str>, edits: Vec<Edit>) -> Result<String> {
        self.edit_folder(base, edits)?.map_or_else(|| self.write("tree", &[]), Ok)
    }

    fn edit_folder(&self, base: Option<&str>, edits: Vec<Edit>) -> Result<Option<String>> {
        let old = base.and_then(|sha| self.tree(sha));
        let old = old.as_deref().unwrap_or_default().iter();
        let mut entries: BTreeMap<&str, (&str, String)> =
            old.map(|entry| (&*entry.path, (&*entry.mode, entry.sha.clone()))).collect();
        let mut deeper: BTreeMap<&str, Vec<Edit>> = BTreeMap::new();
        for (path, new) in edits {
            let name = path.split('/').next().unwrap_or_default();
            let is_valid = !matches!(name, "" | "." | ".." | ".git") && !name.contains('\0');
            ensure!(is_valid, "{name:?} cannot be part of a path");
            match (path.split_once('/'), new) {
                (Some((_, rest)), new) => deeper.entry(name).or_default().push((rest, new)),
                (None, Some(new)) => drop(entries.insert(name, new)),
                (None, None) => drop(entries.remove(name)),
            }
        }
        for (name, edits) in deeper {
            let base = entries.remove(name).map(|(_, sha)| sha);
            let tree = self.edit_folder(base.as_deref(), edits)?;
            entries.extend(tree.map(|sha| (name, (TREE, sha))));
        }
        let mut entries: Vec<_> = entries.into_iter().collect();
        // Git sorts a folder as if its name ended in a slash.
        entries.sort_by_cached_key(|(name, (mode, _))| {
            format!("{name}{}", if *mode == TREE { "/" } else { "" })
        });
        let mut bytes = Vec::new();
        for (name, (mode, sha)) in entries {
            bytes.extend(format!("{} {name}\0", mode.trim_start_matches('0')).bytes());
            bytes.extend(hex::decode(sha)?);
        }
        (!bytes.is_empty()).then(|| self.write("tree", &bytes)).transpose()
    }
}

fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.into() } else { format!("{folder}/{name}") }
}
