//! What one commit wants deployed: its instances, their digests, and their order.

mod aftermath;
pub(crate) mod build;
mod expand;
mod inspect;
mod links;
mod merge;
mod packed;
mod placing;
mod resolver;
mod slots;
mod source;
#[cfg(test)]
mod tests;
mod waves;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

pub use crate::config::review::ReviewEnv;
pub use crate::config::stack::WaitFor;
pub use crate::config::verify::Verify;
pub use crate::config::{FILE_NAME as CONFIG_FILE, is_config_name};
use crate::digest::{Digest, Hasher};
use crate::fleet::{Discovery, Placement};
use crate::ids::{Identity, InstanceId, Sha};
pub use crate::model::Cache;
use crate::model::RootModule;
use crate::policy::Policy;
use crate::problem::{self, Location, Problem};
use crate::reference::Reference;
use crate::rules::{Labels, RuleBook, Rules};
use crate::tree::{Entry, File, Mode, Tree};
pub use build::{Build, Recipe};
pub use packed::PackedSpec;
pub use resolver::Resolver;
pub use waves::Wave;

/// The most instances that a repository may have.
pub const MAX_INSTANCES: usize = 20_000;

/// Where stackhook runs: the default of every target.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Home {
    /// The AWS account.
    pub account: String,
    /// The AWS region.
    pub region: String,
}

impl Home {
    /// Stands for the account where no installation is at hand.
    pub const UNKNOWN_ACCOUNT: &str = "000000000000";
}

/// Why a commit gave no workspace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unresolved {
    /// The repository does not use stackhook.
    NoConfig,
    /// Put these blobs, given by path and hash, in the cache, and call again.
    Missing(Vec<(String, Sha)>),
    /// At least one of these is an error; errors come first.
    Invalid(Vec<Problem>),
}

/// A place to deploy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    /// The AWS account.
    pub account: String,
    /// The region of the stacks that name none.
    pub region: String,
    /// The branch that it follows; `None` is the default branch.
    pub branch: Option<String>,
    /// The targets on which a commit must be live before it comes here.
    pub after: Vec<String>,
    /// What stacks and rules choose it by.
    pub labels: Labels,
    /// Stands for its `network` and `cluster`, as written.
    pub site: Option<Digest>,
    /// How many requests may have review environments here; `None` if it takes none.
    pub review_envs: Option<u32>,
}

/// A part of a commit that changes as a whole.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    /// A file, by path.
    File(String),
    /// An entry under `stacks`, by key.
    Entry(String),
    /// A target, by name.
    Target(String),
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => f.write_str(path),
            Self::Entry(name) => write!(f, "stacks.{name}"),
            Self::Target(name) => write!(f, "targets.{name}"),
        }
    }
}

/// One stack on one target.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    /// Its name in the config.
    pub id: InstanceId,
    /// Where it physically lives.
    pub identity: Identity,
    /// Its key under `stacks`.
    pub entry: String,
    /// Where that key is.
    pub location: Location,
    /// Covers its identity, the config values that it uses and the files that it reads.
    pub source: Digest,
    /// What it was made from.
    pub inputs: BTreeSet<Input>,
    /// What the engine's pure half made of it.
    pub spec: PackedSpec,
    /// Its Terraform folder and workspace.
    pub root_module: Option<RootModule>,
    /// The files set aside for the acting half, by path.
    pub files: BTreeMap<String, File>,
    /// The values that it needs from outside Git.
    pub references: BTreeSet<Reference>,
    /// The secrets among them that a plan job would get.
    pub exposed: BTreeSet<Reference>,
    /// The secrets among them that only its `apply_env` names.
    pub reserved: BTreeSet<Reference>,
    /// What must be applied first: by references, `depends_on` and imports, but not `after`.
    pub upstreams: BTreeSet<InstanceId>,
    /// The upstreams whose exports it imports.
    pub imports_from: BTreeSet<InstanceId>,
    /// The checks that an apply waits for.
    pub wait_for: Option<WaitFor>,
    /// What is watched after an apply.
    pub verify: Option<Verify>,
    /// Its place in its stack's `rollout`.
    pub wave: Option<Wave>,
    /// Set if it is a request's own copy.
    pub review_env: Option<ReviewEnv>,
    /// Its rules in this commit.
    pub rules: Rules,
    /// What is probably a mistake in it.
    pub warnings: Vec<Problem>,
    /// The inputs that a request and its base branch both changed, in different ways.
    pub behind: Vec<Input>,
}

/// A commit's config, valid and expanded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Workspace {
    /// The targets, by name.
    pub targets: BTreeMap<String, Target>,
    /// The entries under `targets` that have `discover`. One that the fleet has no roster for is a
    /// single stand-in among the targets, with the entry's name. Nothing can be deployed to that.
    pub discoveries: BTreeMap<String, Discovery>,
    /// The stacks with `placement`. One that the fleet has no choice for is on all its candidates.
    pub placements: BTreeMap<String, Placement>,
    /// The rules, also for instances that are not in this commit.
    pub rule_book: RuleBook,
    /// The policies on plans, by name.
    pub policies: BTreeMap<String, Policy>,
    /// Where each of them is written.
    pub policy_locations: BTreeMap<String, Location>,
    /// The warnings that belong to no one instance.
    pub warnings: Vec<Problem>,
    /// The entries whose `for_each` or `targets` matches nothing.
    pub empty_for_each: BTreeSet<String>,
    /// Whether any stack has `review_env`.
    pub has_reviews: bool,
    /// Whether `atlantis plan` and `atlantis apply` are commands.
    pub atlantis_comments: bool,
    /// The blobs whose content resolving needed.
    pub read: BTreeSet<Sha>,
    instances: Vec<Instance>,
    by_id: BTreeMap<InstanceId, usize>,
    by_identity: BTreeMap<Identity, usize>,
    dependents: BTreeMap<InstanceId, Vec<usize>>,
    /// The instances of each stack that is placed, or needs one that is.
    copies: BTreeMap<String, Vec<Identity>>,
    /// Of the entries and the targets.
    fingerprints: BTreeMap<Input, Digest>,
    tree: Tree,
}

impl Workspace {
    /// In apply order: each comes after its upstreams, and after the targets that its own follows.
    pub fn instances(&self) -> &[Instance] {
        &self.instances
    }

    /// The instance with this name.
    pub fn get(&self, id: &InstanceId) -> Option<&Instance> {
        self.instances.get(*self.by_id.get(id)?)
    }

    /// The instance that lives at `identity`.
    pub fn by_identity(&self, identity: &Identity) -> Option<&Instance> {
        self.instances.get(*self.by_identity.get(identity)?)
    }

    /// What stands here for `instance` of another commit: itself, or else one that its entry makes
    /// in the same account and region.
    pub fn counterpart(&self, instance: &Instance) -> Option<&Instance> {
        let place = (instance.identity.account(), instance.identity.region());
        let is_sibling = |other: &&Instance| {
            other.entry == instance.entry
                && (other.identity.account(), other.identity.region()) == place
        };
        self.by_identity(&instance.identity).or_else(|| self.instances().iter().find(is_sibling))
    }

    /// The instances that have `id` as a direct upstream, in apply order.
    pub fn dependents<'a>(
        &'a self,
        id: &InstanceId,
    ) -> impl Iterator<Item = &'a Instance> + use<'a> {
        self.dependents.get(id).into_iter().flatten().filter_map(|at| self.instances.get(*at))
    }

    /// The instances of `stack`, if it is placed or goes where a placed one does. Otherwise none.
    pub fn movable_copies(&self, stack: &str) -> &[Identity] {
        self.copies.get(stack).map_or(&[], Vec::as_slice)
    }

    /// Whether it depends on a [`Fleet`](crate::fleet::Fleet).
    pub fn has_fleet(&self) -> bool {
        !self.discoveries.is_empty() || !self.placements.is_empty()
    }

    /// Stands for the content of any file, entry or target, used or not. `None` if it is absent.
    pub fn fingerprint(&self, input: &Input) -> Option<Digest> {
        match input {
            Input::File(path) => match self.tree.get(path)? {
                Entry::File(file) => Some(add_file(Hasher::new("file 1"), file).finish()),
                Entry::Folder(_) => None,
            },
            Input::Entry(_) | Input::Target(_) => self.fingerprints.get(input).copied(),
        }
    }

    /// Its own warnings and those of its instances, without repeats.
    pub fn all_warnings(&self) -> Vec<Problem> {
        let of_instances = self.instances.iter().flat_map(|instance| &instance.warnings);
        let distinct: BTreeSet<&Problem> = self.warnings.iter().chain(of_instances).collect();
        problem::condense(distinct.into_iter().cloned().collect())
    }

    fn set_instances(&mut self, instances: Vec<Instance>) {
        let numbered = || instances.iter().enumerate();
        self.by_id = numbered().map(|(at, instance)| (instance.id.clone(), at)).collect();
        self.by_identity =
            numbered().map(|(at, instance)| (instance.identity.clone(), at)).collect();
        for (at, instance) in numbered() {
            for upstream in &instance.upstreams {
                self.dependents.entry(upstream.clone()).or_default().push(at);
            }
        }
        self.instances = instances;
    }
}

fn add_file(hasher: Hasher, file: &File) -> Hasher {
    let mode = match file.mode {
        Mode::Plain => "100644",
        Mode::Executable => "100755",
        Mode::Symlink => "120000",
        Mode::Submodule => "160000",
    };
    hasher.field(mode).field(file.hash.as_str())
}
