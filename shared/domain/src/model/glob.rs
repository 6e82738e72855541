//! Finds the paths that a glob names, visiting only the folders that it can match in.

use std::collections::{BTreeMap, BTreeSet};

use super::{Checked, Files, FolderRef, Found, path};
use crate::pattern::Pattern;
use crate::problem::{Location, Problems, quoted};
use crate::tree::{Entry, Mode};

enum Segment {
    /// `**`
    AnyFolders,
    Name(Pattern),
}

/// A glob over paths. `*` stays within one name, and `**` spans any number of folders.
pub(crate) struct Glob {
    /// Names from the root that are no pattern, whatever characters they have.
    base: Vec<String>,
    segments: Vec<Segment>,
    folders_only: bool,
}

/// Whether wildcards match names that start with a dot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hidden {
    Match,
    Skip,
}

/// A path that a glob matches.
pub(crate) struct Match {
    /// From the root, as the glob reached it: links are not resolved.
    pub(crate) path: String,
    pub(crate) is_folder: bool,
}

impl Glob {
    /// Compiles `text`, which is relative to `folder`.
    pub(crate) fn new(folder: &str, text: &str, at: &Location) -> Checked<Self> {
        let refuse = |cause: &str| at.error(format!("the path {} {cause}", quoted(text)));
        if text.contains('\\') {
            return Err(refuse("has a backslash").with_help("Write `/` between folders.").into());
        }
        let parts: Vec<&str> = text.split('/').collect();
        let fixed = parts.iter().take_while(|part| !part.contains(['*', '?', '[', '{'])).count();
        let (fixed, wild) = parts.split_at(fixed);
        let base = path::join(folder, &fixed.join("/")).filter(|_| !text.starts_with('/'));
        let base = base.ok_or_else(|| refuse("leaves the repository"))?;
        let mut segments = Vec::new();
        for part in wild.iter().filter(|part| !matches!(**part, "" | ".")) {
            segments.push(match *part {
                ".." => return Err(refuse("has `..` after a wildcard").into()),
                "**" => Segment::AnyFolders,
                name => Segment::Name(Pattern::new(name).map_err(|cause| at.error(cause))?),
            });
        }
        if matches!(segments.last(), Some(Segment::AnyFolders)) {
            segments.push(Segment::Name(Pattern::new("*").map_err(|cause| at.error(cause))?));
        }
        let base = base.split('/').filter(|name| !name.is_empty()).map(str::to_owned).collect();
        Ok(Self { base, segments, folders_only: text.ends_with('/') })
    }

    /// Whether it names one path.
    pub(crate) fn is_literal(&self) -> bool {
        self.segments.is_empty()
    }

    /// The part of a match that tells it from the others: the names from the first wildcard to
    /// the last, without a file's extension.
    pub(crate) fn key(&self, found: &Match) -> String {
        let names: Vec<&str> = found.path.split('/').collect();
        let is_fixed = |segment: &&Segment| matches!(segment, Segment::Name(n) if !n.is_glob());
        let fixed_tail = self.segments.iter().rev().take_while(is_fixed).count();
        let first = self.base.len().saturating_sub(usize::from(self.is_literal()));
        let key = match names.get(first..names.len().saturating_sub(fixed_tail)) {
            None | Some([]) => path::file_name(&found.path).to_owned(),
            Some(varying) => varying.join("/"),
        };
        if found.is_folder || fixed_tail > 0 {
            return key;
        }
        let written = match self.segments.last() {
            Some(Segment::Name(name)) => name.as_str().rsplit_once("*.").map(|(_, end)| end),
            _ => None,
        };
        let extension = written.filter(|end| key.ends_with(end));
        let extension = extension.or(path::file_name(&key).rsplit_once('.').map(|(_, end)| end));
        let stem = extension.and_then(|end| key.strip_suffix(end)?.strip_suffix('.'));
        stem.filter(|stem| !stem.is_empty()).unwrap_or(&key).to_owned()
    }

    /// The matches, sorted by path.
    pub(crate) fn search(
        &self,
        files: &mut Files<'_>,
        hidden: Hidden,
        at: &Location,
    ) -> Checked<Vec<Match>> {
        let mut start = (String::new(), Some(files.root()));
        for name in &self.base {
            let Some(folder) = start.1 else { return Ok(Vec::new()) };
            let Some((name, entry)) = files.member(&folder, name) else { return Ok(Vec::new()) };
            start = (path::child(&start.0, name), enter(files, &folder, name, entry, at)?);
        }
        let (path, folder) = start;
        if self.is_literal() {
            let found = Match { path, is_folder: folder.is_some() };
            return Ok(Vec::from_iter(Some(found).filter(|found| self.accepts(found))));
        }

        let (mut matches, mut problems) = (Vec::new(), Problems::default());
        let mut pending = Vec::from_iter(folder.map(|folder| (path, folder, BTreeSet::from([0]))));
        // Links can lead to a folder by many ways, or in a loop; one visit in each state is enough.
        let mut linked = BTreeMap::<String, BTreeSet<BTreeSet<usize>>>::new();
        while let Some((path, folder, states)) = pending.pop() {
            for (name, entry) in files.members(&folder) {
                let is_folder = matches!(entry, Entry::Folder(_));
                let mut next = self.advance(&states, name, is_folder, hidden);
                if next.is_empty() {
                    continue;
                }
                let Some(inner) = problems.take(enter(files, &folder, name, entry, at)) else {
                    continue;
                };
                let found = Match { path: path::child(&path, name), is_folder: inner.is_some() };
                let matched = next.remove(&self.segments.len());
                if let Some(inner) = inner.filter(|_| !next.is_empty()) {
                    let link = || path::child(&folder.path, name);
                    if is_folder || linked.entry(link()).or_default().insert(next.clone()) {
                        pending.push((found.path.clone(), inner, next));
                    }
                }
                if matched && self.accepts(&found) {
                    matches.push(found);
                }
            }
        }
        matches.sort_by(|a, b| a.path.cmp(&b.path));
        problems.or(matches)
    }

    fn accepts(&self, found: &Match) -> bool {
        found.is_folder || !self.folders_only
    }

    /// The segments that are next after `name`, given those that were next before it.
    fn advance(
        &self,
        states: &BTreeSet<usize>,
        name: &str,
        is_folder: bool,
        hidden: Hidden,
    ) -> BTreeSet<usize> {
        let visible = hidden == Hidden::Match || !name.starts_with('.');
        let mut next = BTreeSet::new();
        for state in states {
            for (index, segment) in self.segments.iter().enumerate().skip(*state) {
                match segment {
                    Segment::AnyFolders => next.extend((visible && is_folder).then_some(index)),
                    Segment::Name(pattern) => {
                        let allowed = visible || pattern.as_str().starts_with('.');
                        next.extend((allowed && pattern.matches(name)).then_some(index + 1));
                        break;
                    }
                }
            }
        }
        next
    }
}

/// The folder that a member is or links to; `None` if it is a file.
fn enter<'a>(
    files: &mut Files<'a>,
    folder: &FolderRef<'a>,
    name: &str,
    entry: &'a Entry,
    at: &Location,
) -> Checked<Option<FolderRef<'a>>> {
    match entry {
        Entry::Folder(tree) => Ok(Some(FolderRef { path: path::child(&folder.path, name), tree })),
        Entry::File(file) if matches!(file.mode, Mode::Plain | Mode::Executable) => Ok(None),
        Entry::File(_) => match files.find(&folder.path, name, at)? {
            Found::Folder(folder) => Ok(Some(folder)),
            Found::File(_) => Ok(None),
        },
    }
}

/// `text` with its other common YAML extension, which the glob would pass over in silence.
pub(crate) fn other_extension(text: &str) -> Option<String> {
    let shorter = text.strip_suffix(".yaml").map(|stem| format!("{stem}.yml"));
    shorter.or_else(|| text.strip_suffix(".yml").map(|stem| format!("{stem}.yaml")))
}
