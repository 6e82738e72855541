//! Reads a commit's files without I/O, and notes which ones were used.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use unicode_normalization::UnicodeNormalization;

use super::{Cache, Checked, Usage, path};
use crate::ids::Sha;
use crate::problem::{Location, Problem, nearest, quoted};
use crate::tree::{Entry, File, Mode, Tree};
use crate::yaml::{self, Node};

/// The most that the sources of one instance may weigh. Trees have no sizes, so whoever loads
/// the files enforces it.
pub const MAX_SOURCE_BYTES: u64 = 250 << 20;

/// No Git LFS pointer is larger.
pub const MAX_LFS_POINTER_BYTES: u64 = 1024;

/// How many symbolic links one path may pass through.
const MAX_LINKS: usize = 16;

/// How many entries a listing may reach through links, which can multiply a folder.
const MAX_LINKED_ENTRIES: usize = 200_000;

/// A parsed file takes about this many times the memory of its text.
const PARSED_GROWTH: usize = 12;

/// A regular file, with links resolved.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileRef {
    /// Its path in the repository.
    pub path: String,
    /// Its mode and hash.
    pub file: File,
}

/// A folder, with links resolved.
#[derive(Clone, Debug)]
pub struct FolderRef<'a> {
    /// Its path in the repository.
    pub path: String,
    /// What it holds.
    pub tree: &'a Tree,
}

/// What a path leads to.
#[derive(Clone, Debug)]
pub enum Found<'a> {
    /// A regular file.
    File(FileRef),
    /// A folder.
    Folder(FolderRef<'a>),
}

/// The files of one commit, as one instance sees them. Each one found counts in its digest.
///
/// `at` is always the place that names the file, where a refusal is reported.
pub struct Files<'a> {
    root: &'a Tree,
    cache: &'a Cache,
    pub(crate) usage: Usage,
    /// The files and folders that a build has yet to make.
    outputs: Vec<String>,
    wish: Option<Wish>,
}

/// How a reader came upon what a build has yet to make.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Wish {
    /// It asked for an output, and was told "not yet".
    Output,
    /// It listed a folder that will hold one.
    Folder,
}

impl<'a> Files<'a> {
    /// A reader that has used nothing yet.
    pub fn new(root: &'a Tree, cache: &'a Cache) -> Self {
        Self { root, cache, usage: Usage::default(), outputs: Vec::new(), wish: None }
    }

    /// Has `outputs` read as not loaded from now on. Tells how the earlier ones were wanted.
    pub(crate) fn expect_outputs(&mut self, outputs: Vec<String>) -> Option<Wish> {
        self.outputs = outputs;
        self.wish.take()
    }

    /// Sets aside every file and link that was found.
    pub(crate) fn keep_all(&mut self) {
        self.usage.kept = self.usage.inputs.clone();
    }

    fn is_output(&self, path: &str) -> bool {
        self.outputs.iter().any(|output| path::is_within(path, output))
    }

    fn will_hold_output(&self, folder: &str) -> bool {
        self.outputs.iter().any(|output| path::is_within(output, folder))
    }

    /// The file or folder that `relative` names from `folder`.
    pub fn find(&mut self, folder: &str, relative: &str, at: &Location) -> Checked<Found<'a>> {
        let Some(mut wanted) = path::join(folder, relative) else {
            let problem = at.error(format!("the path {} leaves the repository", quoted(relative)));
            return Err(problem.with_help("Paths are relative to the file that has them.").into());
        };
        for _ in 0..=MAX_LINKS {
            let is_made = self.will_hold_output(&wanted) && self.root.get(&wanted).is_none();
            if self.is_output(&wanted) || (is_made && !wanted.is_empty()) {
                self.wish = self.wish.max(Some(Wish::Output));
                return Err(Vec::new());
            }
            match self.walk(&wanted, at)? {
                Walked::Arrived(found) => {
                    if let Found::Folder(folder) = &found {
                        self.members(folder);
                    }
                    return Ok(found);
                }
                Walked::Redirected(target) => wanted = target,
            }
        }
        Err(at.error(format!("the symbolic links at {} form a loop", quoted(relative))).into())
    }

    /// Like [`Files::find`], where only a file will do.
    pub fn file(&mut self, folder: &str, relative: &str, at: &Location) -> Checked<FileRef> {
        match self.find(folder, relative, at)? {
            Found::File(file) => Ok(file),
            Found::Folder(_) => {
                Err(at.error(format!("{} is a folder, not a file", quoted(relative))).into())
            }
        }
    }

    /// The content of `file`.
    pub fn read(&mut self, file: &FileRef, at: &Location) -> Checked<Arc<[u8]>> {
        let content = self.load(&file.path, &file.file)?;
        if is_lfs_pointer(&content) {
            let problem = at.error(format!("{} is a Git LFS pointer", quoted(&file.path)));
            return Err(problem.with_help("Commit the file itself: LFS is not read.").into());
        }
        Ok(content)
    }

    /// What `parse` makes of the content of `file`, remembered by path, hash and the type `T`.
    pub fn parsed<T: Any + Send + Sync>(
        &mut self,
        file: &FileRef,
        at: &Location,
        parse: impl FnOnce(&[u8]) -> Checked<T>,
    ) -> Checked<Arc<T>> {
        let content = self.read(file, at)?;
        let key = format!("{}:{}", file.file.hash, file.path);
        if let Some(known) = self.cache.recall::<Checked<Arc<T>>>(&key) {
            return Checked::clone(&known);
        }
        let parsed = parse(&content).map(Arc::new);
        self.cache.remember(key, Arc::new(parsed.clone()), content.len() * PARSED_GROWTH);
        parsed
    }

    /// `file`, read by [`yaml::parse`].
    pub fn yaml(&mut self, file: &FileRef, at: &Location) -> Checked<Arc<Node>> {
        self.parsed(file, at, |bytes| Ok(yaml::parse(&file.path, bytes)?))
    }

    /// Every file below `folder`, by its path from there. Links are followed; no file is loaded.
    pub fn list(
        &mut self,
        folder: &FolderRef<'a>,
        at: &Location,
    ) -> Checked<BTreeMap<String, FileRef>> {
        let mut listing = BTreeMap::new();
        let mut problems: Option<Vec<Problem>> = None;
        let mut linked_entries = 0;
        let mut pending = vec![(String::new(), folder.clone(), 0)];
        while let Some((prefix, folder, links)) = pending.pop() {
            linked_entries += if links > 0 { folder.tree.entries.len() } else { 0 };
            if links > MAX_LINKS || linked_entries > MAX_LINKED_ENTRIES {
                let name = quoted(&folder.path);
                return Err(at
                    .error(format!("symbolic links lead back to {name} in a loop"))
                    .into());
            }
            if self.will_hold_output(&folder.path) {
                self.wish = Some(Wish::Folder);
            }
            for (name, entry) in self.members(&folder) {
                if self.is_output(&path::child(&folder.path, name)) {
                    continue;
                }
                let is_link = matches!(entry, Entry::File(file) if file.mode == Mode::Symlink);
                let shown = path::child(&prefix, name);
                match self.find(&folder.path, name, at) {
                    Ok(Found::File(file)) => drop(listing.insert(shown, file)),
                    Ok(Found::Folder(inner)) => {
                        pending.push((shown, inner, links + usize::from(is_link)));
                    }
                    Err(found) => problems.get_or_insert_default().extend(found),
                }
            }
        }
        problems.map_or(Ok(listing), Err)
    }

    /// Sets `file` aside for the acting half, which finds it under its path.
    pub fn keep(&mut self, file: &FileRef) {
        self.usage.kept.insert(file.path.clone(), file.file.clone());
    }

    /// The files set aside so far.
    pub fn kept(&self) -> &BTreeMap<String, File> {
        &self.usage.kept
    }

    /// The blobs that were needed and not loaded, by path.
    pub fn missing(&self) -> &BTreeMap<String, Sha> {
        &self.usage.missing
    }

    /// The members of `folder`, noting that the result depends on them.
    pub(crate) fn members(&mut self, folder: &FolderRef<'a>) -> &'a BTreeMap<String, Entry> {
        let shared = || match self.root.get(&folder.path) {
            Some(Entry::Folder(tree)) => tree.clone(),
            _ => Arc::new(folder.tree.clone()),
        };
        self.usage.folders.entry(folder.path.clone()).or_insert_with(shared);
        &folder.tree.entries
    }

    fn load(&mut self, path: &str, file: &File) -> Checked<Arc<[u8]>> {
        let Some(content) = self.cache.get(&file.hash) else {
            self.usage.missing.insert(path.to_owned(), file.hash.clone());
            return Err(Vec::new());
        };
        self.usage.read.insert(file.hash.clone());
        Ok(content)
    }

    /// Follows `wanted` from the root, up to its end or its first link.
    fn walk(&mut self, wanted: &str, at: &Location) -> Checked<Walked<'a>> {
        let mut here = self.root();
        let mut parts = wanted.split('/').filter(|part| !part.is_empty());
        while let Some(part) = parts.next() {
            // What is there as it is spelt needs no probe: a file is about to become an input.
            let exact = here.tree.entries.get_key_value(part);
            let Some((name, entry)) = exact.or_else(|| self.member(&here, part)) else {
                return Err(absent(wanted, &here, part, parts, at).into());
            };
            let path = path::child(&here.path, name);
            let file = match entry {
                Entry::Folder(tree) => {
                    here = FolderRef { path, tree };
                    continue;
                }
                Entry::File(file) => file.clone(),
            };
            self.usage.probes.remove(&path);
            self.usage.inputs.insert(path.clone(), file.clone());
            let rest = parts.collect::<Vec<_>>().join("/");
            return match file.mode {
                Mode::Symlink => self.follow(&path, &file, &rest, at).map(Walked::Redirected),
                Mode::Submodule => {
                    let problem = at.error(format!("{} is a submodule", quoted(&path)));
                    Err(problem.with_help("Copy its files in: submodules are not read.").into())
                }
                _ if rest.is_empty() => Ok(Walked::Arrived(Found::File(FileRef { path, file }))),
                _ => Err(at.error(format!("{} is a file, not a folder", quoted(&path))).into()),
            };
        }
        Ok(Walked::Arrived(Found::Folder(here)))
    }

    /// The repository's top folder.
    pub(crate) fn root(&self) -> FolderRef<'a> {
        FolderRef { path: String::new(), tree: self.root }
    }

    /// One member of `folder`, under any spelling of its accents: systems encode them differently.
    pub(crate) fn member(
        &mut self,
        folder: &FolderRef<'a>,
        name: &str,
    ) -> Option<(&'a String, &'a Entry)> {
        let mut probe = |name: &str| {
            let found = folder.tree.entries.get_key_value(name);
            let seen = match found {
                Some((_, Entry::Folder(_))) => return found,
                Some((_, Entry::File(file))) => Some(file.clone()),
                None => None,
            };
            self.usage.probes.insert(path::child(&folder.path, name), seen);
            found
        };
        probe(name)
            .or_else(|| probe(&name.nfc().collect::<String>()))
            .or_else(|| probe(&name.nfd().collect::<String>()))
    }

    fn follow(&mut self, link: &str, file: &File, rest: &str, at: &Location) -> Checked<String> {
        let content = self.load(link, file)?;
        let target = String::from_utf8_lossy(&content);
        let inside = path::join(path::parent(link), &target);
        inside.and_then(|target| path::join(&target, rest)).ok_or_else(|| {
            let (link, target) = (quoted(link), quoted(&target));
            at.error(format!("{link} is a symbolic link out of the repository, to {target}")).into()
        })
    }
}

enum Walked<'a> {
    Arrived(Found<'a>),
    Redirected(String),
}

fn absent<'p>(
    wanted: &str,
    folder: &'p FolderRef<'_>,
    name: &str,
    rest: impl Iterator<Item = &'p str>,
    at: &Location,
) -> Problem {
    let problem = at.error(format!("{} is not in the repository", quoted(wanted)));
    if wanted.contains('\\') {
        return problem.with_help("Write paths with `/` between folders.");
    }
    match nearest(name, folder.tree.entries.keys().map(String::as_str)) {
        Some(near) => {
            let near = rest.fold(path::child(&folder.path, near), |to, part| to + "/" + part);
            problem.with_help(format!("Did you mean {}?", quoted(&near)))
        }
        None => problem.with_help(
            "Paths are relative to the file that has them, and files that Git ignores do not count.",
        ),
    }
}

/// Whether `content` is the stub that Git LFS commits in place of a file.
pub fn is_lfs_pointer(content: &[u8]) -> bool {
    content.len() as u64 <= MAX_LFS_POINTER_BYTES
        && content.starts_with(b"version https://git-lfs.github.com/spec/")
}
