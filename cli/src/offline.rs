//! Resolves the work tree with no installation at hand.

use std::mem::ManuallyDrop;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use stackhook_domain::model::Model;
use stackhook_domain::problem::Problem;
use stackhook_domain::report::text::count;
use stackhook_domain::workspace::{CONFIG_FILE, Cache, Home, Resolver, Unresolved, Workspace};

use crate::output;
use crate::worktree::{Blob, WorkTree};

/// Stands for the installation's region. No real one would do: a target might name the same.
const UNKNOWN_REGION: &str = "unknown-region-1";

/// What targets default to, which only an installation knows.
#[derive(clap::Args)]
pub(crate) struct Defaults {
    /// The account of targets that name none
    #[arg(long, value_name = "ID")]
    account: Option<String>,
    /// The region of targets that name none
    #[arg(long, value_name = "NAME")]
    region: Option<String>,
}

impl Defaults {
    /// Those of an installation.
    pub(crate) fn of(home: &Home) -> Self {
        Self { account: Some(home.account.clone()), region: Some(home.region.clone()) }
    }
}

/// A workspace, or its problems. `None` if there is no config.
pub(crate) type Resolved = Option<Result<Workspace, Vec<Problem>>>;

/// A work tree, and what it takes to resolve it and its commits.
pub(crate) struct Offline {
    pub(crate) work_tree: WorkTree,
    models: Vec<Box<dyn Model>>,
    home: Home,
    /// Never freed: the command ends with it, and freeing is a tenth of a large repository's time.
    cache: ManuallyDrop<Cache>,
}

impl Offline {
    pub(crate) fn open(dir: &Path, defaults: &Defaults) -> Result<Self> {
        let home = Home {
            account: defaults.account.as_deref().unwrap_or(Home::UNKNOWN_ACCOUNT).to_owned(),
            region: defaults.region.as_deref().unwrap_or(UNKNOWN_REGION).to_owned(),
        };
        let (models, cache) = (stackhook_engines::models(), ManuallyDrop::default());
        Ok(Self { work_tree: WorkTree::open(dir)?, models, home, cache })
    }

    /// What reads the work tree's configs, given the blobs that they need.
    pub(crate) fn resolver(&self) -> Resolver<'_> {
        Resolver { models: &self.models, home: &self.home, cache: &self.cache }
    }

    /// Calls `attempt` until it misses no blob.
    pub(crate) fn resolve(
        &self,
        attempt: impl Fn(&Resolver<'_>) -> Result<Workspace, Unresolved>,
    ) -> Result<Resolved> {
        let resolver = self.resolver();
        loop {
            match attempt(&resolver) {
                Ok(workspace) => return Ok(Some(Ok(workspace))),
                Err(Unresolved::Invalid(problems)) => return Ok(Some(Err(problems))),
                Err(Unresolved::NoConfig) => return Ok(None),
                Err(Unresolved::Missing(blobs)) => {
                    for ((_, hash), content) in blobs.iter().zip(self.work_tree.read(&blobs)?) {
                        self.cache.insert(hash.clone(), content);
                    }
                }
            }
        }
    }

    /// The content of a blob that resolving has read.
    pub(crate) fn known(&self, (_, hash): &Blob) -> Option<Arc<[u8]>> {
        self.cache.get(hash)
    }

    /// The content of each blob. None is read twice.
    pub(crate) fn read(&self, blobs: &[Blob]) -> Result<Vec<Arc<[u8]>>> {
        let known: Vec<_> = blobs.iter().map(|blob| self.known(blob)).collect();
        let others = blobs.iter().zip(&known).filter(|(_, known)| known.is_none());
        let others: Vec<_> = others.map(|(blob, _)| blob.clone()).collect();
        let mut others = self.work_tree.read(&others)?.into_iter();
        Ok(known.into_iter().filter_map(|known| known.or_else(|| others.next())).collect())
    }

    /// The work tree's workspace, or its problems.
    pub(crate) fn current(&self) -> Result<Result<Workspace, Vec<Problem>>> {
        self.present(self.resolve(|resolver| resolver.resolve(&self.work_tree.tree))?)
    }

    /// Fails if there was no config.
    pub(crate) fn present(&self, resolved: Resolved) -> Result<Result<Workspace, Vec<Problem>>> {
        let root = &self.work_tree.root;
        match resolved {
            Some(result) => Ok(result),
            None if root.join(CONFIG_FILE).exists() => {
                bail!("Git ignores {}", root.join(CONFIG_FILE).display())
            }
            None => bail!(
                "there is no {CONFIG_FILE} in {}; run `stackhook init`, or pick a repository with -C DIR",
                root.display()
            ),
        }
    }
}

/// Shows the problems, and gives the error to end with.
pub(crate) fn refuse(problems: &[Problem]) -> anyhow::Error {
    output::problems(problems);
    let mentions = |text| problems.iter().any(|problem| problem.message.contains(text));
    if mentions(UNKNOWN_REGION) || mentions(Home::UNKNOWN_ACCOUNT) {
        output::note("give the installation's own account and region with --account and --region");
    }
    let errors = problems.iter().filter(|problem| problem.is_error()).count();
    anyhow::anyhow!("found {}", count(errors, "error"))
}
