//! Reading a commit's tree in few calls, from whatever listings a forge has.
//!
//! A root's `hash` is its commit's, since not every forge tells the tree's own. So a client knows
//! which commit an earlier tree is of, and can ask what has changed since.

mod guess;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;
use futures::{FutureExt as _, StreamExt as _, TryStreamExt as _, stream};
use serde::Deserialize;
use stackhook_domain::ids::Sha;
use stackhook_domain::tree::{Entry, File, Mode, Tree};
use stackhook_driver::ports::forge::{ForgeError, Result};

pub(crate) use self::guess::{Change, Guess, file_at, optional};

const MOST_LEVELS: usize = 128;
pub(crate) const MOST_ENTRIES: usize = 1_000_000;
/// How many folders of one folder are read at once.
const AT_ONCE: usize = 4;

/// A line of a listing.
#[derive(Deserialize)]
pub(crate) struct Listed {
    /// From the folder that was listed.
    pub(crate) path: String,
    mode: String,
    #[serde(alias = "id")]
    sha: Sha,
}

/// A folder of a commit.
pub(crate) struct Folder {
    /// Empty for the root; otherwise it ends with a slash.
    pub(crate) prefix: String,
    pub(crate) hash: Sha,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Depth {
    /// A folder's own members.
    Shallow,
    /// Everything below it.
    Deep,
}

/// A forge's listings of one commit.
#[async_trait]
pub(crate) trait Listings: Sync {
    /// How many lines one call is good for.
    fn per_call(&self, depth: Depth) -> usize;

    /// All the lines; `None` if the forge will not give that many.
    async fn list(&self, folder: &Folder, depth: Depth) -> Result<Option<Vec<Listed>>>;
}

/// Reads the tree of `commit`. With a good `guess` that takes one listing of the root.
pub(crate) async fn read(
    listings: &dyn Listings,
    commit: &Sha,
    like: Option<&Tree>,
    guess: Option<Guess>,
) -> Result<Tree> {
    let root = Folder { prefix: String::new(), hash: commit.clone() };
    match guess {
        Some(guess) => descend(listings, root, Some(guess.tree()), Depth::Deep).await,
        None => read_folder(listings, root, like).await,
    }
}

/// Reads a folder whole, or level by level where that should take fewer calls.
fn read_folder<'a>(
    listings: &'a dyn Listings,
    folder: Folder,
    like: Option<&'a Tree>,
) -> BoxFuture<'a, Result<Tree>> {
    async move {
        let calls = |like, depth| calls(listings, like, depth);
        if like.is_some_and(|like| calls(like, Depth::Deep) > calls(like, Depth::Shallow)) {
            return descend(listings, folder, like, Depth::Deep).await;
        }
        match read_whole(listings, &folder, like).await? {
            Some(tree) => Ok(tree),
            None => descend(listings, folder, like, Depth::Shallow).await,
        }
    }
    .boxed()
}

async fn read_whole(
    listings: &dyn Listings,
    folder: &Folder,
    like: Option<&Tree>,
) -> Result<Option<Tree>> {
    let Some(lines) = listings.list(folder, Depth::Deep).await? else { return Ok(None) };
    let mut members = HashMap::<_, Vec<_>>::new();
    for line in &lines {
        check_depth(&format!("{}{}", folder.prefix, line.path))?;
        let (parent, name) = line.path.rsplit_once('/').unwrap_or(("", &line.path));
        members.entry(parent).or_default().push((name, line));
    }
    Ok(Some(assemble(&members, "", &folder.hash, like)))
}

/// Lists a folder's own members, and reads those of its folders that `like` does not have.
/// `deepest` is the listing that the forge may still give of this folder.
async fn descend(
    listings: &dyn Listings,
    folder: Folder,
    like: Option<&Tree>,
    deepest: Depth,
) -> Result<Tree> {
    check_depth(&folder.prefix)?;
    let lines = listings.list(&folder, Depth::Shallow).await?.ok_or_else(|| {
        let path = &folder.prefix;
        ForgeError::Rejected(format!("/{path} has more files than the forge will list; split it"))
    })?;
    let mut entries = BTreeMap::new();
    let mut changed = Vec::new();
    for line in lines {
        match line.known(&line.path, like) {
            Some(entry) => drop(entries.insert(line.path, entry)),
            None => changed.push(line),
        }
    }
    if deepest == Depth::Deep
        && like.is_some_and(|like| changed.len() > calls(listings, like, Depth::Deep))
        && let Some(tree) = read_whole(listings, &folder, like).await?
    {
        return Ok(tree);
    }
    let mut reads = Vec::new();
    for Listed { path: name, sha: hash, .. } in changed {
        let inner = Folder { prefix: format!("{}{name}/", folder.prefix), hash };
        let read = read_folder(listings, inner, folder_in(like, &name).map(Arc::as_ref));
        reads.push(async move { Ok((name, Entry::Folder(Arc::new(read.await?)))) }.boxed());
    }
    entries.extend(stream::iter(reads).buffered(AT_ONCE).try_collect::<Vec<_>>().await?);
    Ok(Tree { hash: Some(folder.hash), entries })
}

fn assemble(
    members: &HashMap<&str, Vec<(&str, &Listed)>>,
    path: &str,
    hash: &Sha,
    like: Option<&Tree>,
) -> Tree {
    let lines = members.get(path).into_iter().flatten().filter(|(name, _)| !name.is_empty());
    let entries = lines.map(|(name, line)| {
        let entry = line.known(name, like).unwrap_or_else(|| {
            let like = folder_in(like, name).map(Arc::as_ref);
            Entry::Folder(Arc::new(assemble(members, &line.path, &line.sha, like)))
        });
        ((*name).to_owned(), entry)
    });
    Tree { hash: Some(hash.clone()), entries: entries.collect() }
}

impl Listed {
    /// Its entry, unless it is a folder that has yet to be read.
    fn known(&self, name: &str, like: Option<&Tree>) -> Option<Entry> {
        match file_mode(&self.mode) {
            Some(mode) => Some(Entry::File(File { mode, hash: self.sha.clone() })),
            None => folder_in(like, name)
                .filter(|folder| folder.hash.as_ref() == Some(&self.sha))
                .map(|folder| Entry::Folder(Arc::clone(folder))),
        }
    }
}

/// Reads one of Git's modes; `None` for a folder's.
pub(crate) fn file_mode(mode: &str) -> Option<Mode> {
    match mode.trim_start_matches('0') {
        "40000" => None,
        "100755" => Some(Mode::Executable),
        "120000" => Some(Mode::Symlink),
        "160000" => Some(Mode::Submodule),
        _ => Some(Mode::Plain),
    }
}

fn folder_in<'a>(tree: Option<&'a Tree>, name: &str) -> Option<&'a Arc<Tree>> {
    match tree?.entries.get(name)? {
        Entry::Folder(folder) => Some(folder),
        Entry::File(_) => None,
    }
}

/// How many calls it takes to list a folder such as `like`.
fn calls(listings: &dyn Listings, like: &Tree, depth: Depth) -> usize {
    let lines = if depth == Depth::Deep { size(like) } else { like.entries.len() };
    lines.div_ceil(listings.per_call(depth)).max(1)
}

fn size(tree: &Tree) -> usize {
    let below = |entry: &Entry| if let Entry::Folder(folder) = entry { size(folder) } else { 0 };
    tree.entries.values().map(|entry| 1 + below(entry)).sum()
}

/// Whether a path is shallow enough for code that walks trees by recursion.
pub(crate) fn within_depth(path: &str) -> bool {
    path.split('/').nth(MOST_LEVELS).is_none()
}

fn check_depth(path: &str) -> Result<()> {
    if within_depth(path) {
        return Ok(());
    }
    let start = crate::text::one_line(path, 80);
    Err(ForgeError::Rejected(format!("{start} is more than {MOST_LEVELS} folders deep; move it")))
}
