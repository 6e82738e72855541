//! Commits as workspaces. What was read once is remembered by its hash.

pub(super) mod pack;
mod staging;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::{StreamExt as _, TryStreamExt as _, stream};
use stackhook_domain::fleet::Fleet;
use stackhook_domain::ids::{Repo, Sha};
use stackhook_domain::model::{Cache, Model};
use stackhook_domain::problem::Problem;
use stackhook_domain::tree::{Entry, Tree, blob_hash};
use stackhook_domain::workspace::{Home, Resolver, Unresolved, Workspace};

use crate::Platform;
use crate::error::{Error, Result};
use crate::ports::forge::{Forge, ForgeError};

/// From this many files on, one archive is cheaper than a call for each.
const ARCHIVE_FROM: usize = 12;
const CALLS_AT_ONCE: usize = 8;
/// Each round of loading reveals one more level of nested files.
const MAX_ROUNDS: usize = 64;
const TREES_KEPT: usize = 64;
const WORKSPACES_KEPT: usize = 48;
const INSTANCES_KEPT: usize = 40_000;

/// What a commit holds.
#[derive(Clone)]
pub(super) enum Reading {
    Workspace(Arc<Workspace>),
    NoConfig,
    Invalid(Vec<Problem>),
}

impl Reading {
    pub(super) fn workspace(self) -> Option<Arc<Workspace>> {
        if let Self::Workspace(workspace) = self { Some(workspace) } else { None }
    }

    pub(super) fn has_fleet(&self) -> bool {
        matches!(self, Self::Workspace(workspace) if workspace.has_fleet())
    }

    fn size(&self) -> usize {
        if let Self::Workspace(workspace) = self { workspace.instances().len() } else { 0 }
    }
}

pub(super) struct Library {
    platform: Platform,
    forge: Arc<dyn Forge>,
    models: Vec<Box<dyn Model>>,
    home: Home,
    cache: Cache,
    memory: Mutex<Memory>,
}

/// The lists have the most recently used last.
#[derive(Default)]
struct Memory {
    trees: VecDeque<(Repo, Sha, Arc<Tree>)>,
    readings: VecDeque<(Repo, Subject, Reading)>,
    /// For each repository whose pack was read: the blobs in it.
    packed: BTreeMap<Repo, BTreeSet<Sha>>,
    /// Blobs that are known to be in the bucket.
    staged: BTreeSet<(Repo, Sha)>,
}

/// The commits that a reading is of, the request whose review environment it has, and its fleet.
type Subject = (Vec<Sha>, Option<u64>, Fleet);

/// A commit with its tree.
type Commit = (Sha, Arc<Tree>);

impl Library {
    pub(super) fn new(
        platform: Platform,
        forge: Arc<dyn Forge>,
        models: Vec<Box<dyn Model>>,
        home: Home,
    ) -> Self {
        Self { platform, forge, models, home, cache: Cache::default(), memory: Mutex::default() }
    }

    pub(super) fn trim(&self) {
        self.cache.trim();
    }

    /// The workspace of one commit, with no fleet: good for its config, and not for deploying.
    pub(super) async fn at(&self, repo: &Repo, commit: &Sha) -> Result<Reading> {
        self.merged(repo, [commit; 3], &Fleet::default()).await
    }

    /// The same, with the review environment of the request `number`.
    pub(super) async fn review(&self, repo: &Repo, commit: &Sha, number: u64) -> Result<Reading> {
        self.read(repo, (vec![commit.clone()], Some(number), Fleet::default())).await
    }

    /// The workspace that merging `head` into `tip` would give, with `fleet`.
    pub(super) async fn merged(
        &self,
        repo: &Repo,
        [base, head, tip]: [&Sha; 3],
        fleet: &Fleet,
    ) -> Result<Reading> {
        let commits = if base == tip {
            vec![head.clone()]
        } else {
            vec![tip.clone(), base.clone(), head.clone()]
        };
        self.read(repo, (commits, None, fleet.clone())).await
    }

    async fn read(&self, repo: &Repo, subject: Subject) -> Result<Reading> {
        if let Some(reading) = self.recall(repo, &subject) {
            return Ok(reading);
        }
        let (shas, review, fleet) = &subject;
        let commits = self.commits(repo, shas).await?;
        let resolver = Resolver { models: &self.models, home: &self.home, cache: &self.cache };
        for _ in 0..MAX_ROUNDS {
            let resolved = match commits.as_slice() {
                [(_, tip), (_, base), (_, head)] => resolver.as_merged_in([base, head, tip], fleet),
                [(_, tree), ..] => match review {
                    Some(number) => resolver.resolve_review(tree, *number),
                    None => resolver.resolve_in(tree, fleet),
                },
                [] => Err(Unresolved::NoConfig),
            };
            let reading = match resolved {
                Ok(workspace) => Reading::Workspace(Arc::new(workspace)),
                Err(Unresolved::NoConfig) => Reading::NoConfig,
                Err(Unresolved::Invalid(problems)) => Reading::Invalid(problems),
                Err(Unresolved::Missing(files)) => match self.load(repo, &commits, files).await {
                    Ok(()) => continue,
                    Err(Error::Forge(ForgeError::Rejected(cause))) => unreadable(&cause),
                    Err(error) => return Err(error),
                },
            };
            self.remember(repo, &subject, reading.clone());
            return Ok(reading);
        }
        Ok(unreadable(&format!("its files name each other more than {MAX_ROUNDS} levels deep")))
    }

    async fn commits(&self, repo: &Repo, shas: &[Sha]) -> Result<Vec<Commit>> {
        self.unpack(repo).await;
        let mut commits = Vec::new();
        for sha in shas {
            commits.push((sha.clone(), self.tree(repo, sha).await?));
        }
        Ok(commits)
    }

    async fn tree(&self, repo: &Repo, commit: &Sha) -> Result<Arc<Tree>> {
        let like = {
            let memory = self.memory();
            let mut ours = memory.trees.iter().rev().filter(|(owner, ..)| owner == repo);
            if let Some((.., tree)) = ours.clone().find(|(_, sha, _)| sha == commit) {
                return Ok(tree.clone());
            }
            ours.next().map(|(.., tree)| tree.clone())
        };
        let tree = Arc::new(self.forge.tree(repo, commit, like.as_deref()).await?);
        self.remember_tree(repo, commit, tree.clone());
        Ok(tree)
    }

    /// Puts `files` into the cache.
    async fn load(&self, repo: &Repo, commits: &[Commit], files: Vec<(String, Sha)>) -> Result<()> {
        for (commit, mut files) in by_commit(commits, files) {
            let (sha, tree) = commit;
            if files.len() >= ARCHIVE_FROM {
                // What later rounds will miss is not known yet, and archives are rationed.
                let likely = tree.files().into_iter().filter(|(path, file)| {
                    looks_like_config(path) && self.cache.get(&file.hash).is_none()
                });
                let paths =
                    likely.map(|(path, _)| path).chain(files.iter().map(|(p, _)| p.clone()));
                for (hash, content) in self.archive(repo, sha, paths.collect()).await? {
                    self.cache.insert(hash, content);
                }
                files.retain(|(_, hash)| self.cache.get(hash).is_none());
            }
            for (hash, content) in self.blobs(repo, sha, files).await? {
                self.cache.insert(hash, content);
            }
        }
        Ok(())
    }

    /// What an archive has of `paths`, by true hash. A forge that refuses it is asked file by file.
    async fn archive(
        &self,
        repo: &Repo,
        commit: &Sha,
        paths: BTreeSet<String>,
    ) -> Result<Vec<(Sha, Arc<[u8]>)>> {
        let paths: Vec<_> = paths.iter().map(String::as_str).collect();
        match self.forge.archive(repo, commit, &paths).await {
            Ok(contents) => {
                Ok(contents.into_iter().map(|bytes| (blob_hash(&bytes), bytes)).collect())
            }
            Err(ForgeError::Rejected(_) | ForgeError::NotFound(_)) => Ok(Vec::new()),
            Err(error) => Err(error.into()),
        }
    }

    async fn blobs(
        &self,
        repo: &Repo,
        commit: &Sha,
        files: Vec<(String, Sha)>,
    ) -> Result<Vec<(Sha, Arc<[u8]>)>> {
        let fetch = |(path, hash): (String, Sha)| async move {
            let content = self.forge.blob(repo, commit, &path, &hash).await?;
            Ok((hash, content))
        };
        stream::iter(files).map(fetch).buffered(CALLS_AT_ONCE).try_collect().await
    }

    fn recall(&self, repo: &Repo, subject: &Subject) -> Option<Reading> {
        let readings = &mut self.memory().readings;
        let position =
            readings.iter().position(|(owner, key, _)| owner == repo && key == subject)?;
        let found = readings.remove(position)?;
        readings.push_back(found.clone());
        Some(found.2)
    }

    fn remember(&self, repo: &Repo, subject: &Subject, reading: Reading) {
        let readings = &mut self.memory().readings;
        readings.push_back((repo.clone(), subject.clone(), reading));
        let size = |readings: &VecDeque<(_, _, Reading)>| readings.iter().map(|r| r.2.size()).sum();
        while readings.len() > WORKSPACES_KEPT
            || (readings.len() > 2 && INSTANCES_KEPT < size(readings))
        {
            readings.pop_front();
        }
    }

    fn remember_tree(&self, repo: &Repo, commit: &Sha, tree: Arc<Tree>) {
        let trees = &mut self.memory().trees;
        trees.push_back((repo.clone(), commit.clone(), tree));
        if trees.len() > TREES_KEPT {
            trees.pop_front();
        }
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Sorts files under the first commit that has each, once per content.
fn by_commit(commits: &[Commit], files: Vec<(String, Sha)>) -> Vec<(&Commit, Vec<(String, Sha)>)> {
    let mut seen = BTreeSet::new();
    let mut left: Vec<_> =
        files.into_iter().filter(|(_, hash)| seen.insert(hash.clone())).collect();
    let mut sorted = Vec::new();
    for (index, commit) in commits.iter().enumerate() {
        // A file reached through a link is under another path; any commit will do for its hash.
        let last = index + 1 == commits.len();
        let has = |(path, hash): &(String, Sha)| {
            last || matches!(commit.1.get(path), Some(Entry::File(file)) if file.hash == *hash)
        };
        let here: Vec<_>;
        (here, left) = left.into_iter().partition(has);
        sorted.push((commit, here));
    }
    sorted
}

fn looks_like_config(path: &str) -> bool {
    [".yaml", ".yml", ".json", ".template"].iter().any(|ending| path.ends_with(ending))
        && !path.contains("node_modules/")
}

fn unreadable(cause: &str) -> Reading {
    let start = stackhook_domain::problem::Location::start_of("stackhook.yaml", "");
    Reading::Invalid(vec![start.error(format!("the commit cannot be read: {cause}"))])
}
