//! The pure half of an engine, and what it is given to work with.

mod cache;
mod files;
pub(crate) mod glob;
pub mod job;
pub mod path;
mod site;
mod usage;

use std::collections::BTreeSet;

pub use cache::Cache;
pub(crate) use files::Wish;
pub use files::{
    FileRef, Files, FolderRef, Found, MAX_LFS_POINTER_BYTES, MAX_SOURCE_BYTES, is_lfs_pointer,
};
pub use site::{Cluster, Site};
pub(crate) use usage::Usage;

pub use crate::config::duration::duration;
use crate::expr::Expr;
use crate::ids::InstanceId;
use crate::problem::Problem;
use crate::reference::Reference;
use crate::shape::Kind;
use crate::yaml::Node;

/// A result with every problem that was found.
///
/// An empty list of problems means "not yet": a file is not loaded, or something that this one
/// needs has failed and is reported elsewhere. Carry on where possible, so that one round asks
/// for as many files as it can.
pub type Checked<T> = Result<T, Vec<Problem>>;

/// Validates one kind of stack, and names the files that it reads.
///
/// The result must depend on `entry` and `files` alone, because it is remembered. The source digest
/// is made from the block, the files and the references that were expanded, never from the result.
pub trait Model: Send + Sync {
    /// Its key in a stack's entry, such as `cloudformation`.
    fn key(&self) -> &'static str;

    /// The key that sets the physical name, as an error names it.
    fn name_key(&self) -> &'static str {
        "`name`"
    }

    /// What may stand under that key.
    fn block(&self) -> Kind {
        Kind::Any
    }

    /// Whether it runs as a job, and so is told of its target's [`Site`].
    fn runs_as_job(&self) -> bool {
        false
    }

    /// The physical name, if the entry alone tells it. Only then can the engine read files that
    /// a `build` has yet to make.
    fn name(&self, _entry: &Entry<'_>) -> Option<Checked<String>> {
        None
    }

    /// How the acting half measures the cluster that the instance goes to: a spec and its references,
    /// the same for all instances there. `None` if the engine has no clusters.
    fn gauge(&self, _entry: &Entry<'_>) -> Option<Checked<Inspection>> {
        None
    }

    /// Reads one instance. It is called again once the files that it asked for are loaded.
    fn inspect(&self, entry: &Entry<'_>, files: &mut Files<'_>) -> Checked<Inspection>;
}

/// Gives meaning to the `${{ … }}` of one instance.
pub trait Expander {
    /// Replaces the references whose values are in Git, and parses the others.
    fn expand(&self, node: &Node, files: &mut Files<'_>) -> Checked<Node<Expr>>;
}

/// One instance, as its engine is told of it.
pub struct Entry<'a> {
    /// What stands under the engine's key, already expanded.
    pub block: &'a Node<Expr>,
    /// The instance.
    pub id: &'a InstanceId,
    /// The account that it goes to.
    pub account: &'a str,
    /// The region that it goes to.
    pub region: &'a str,
    /// What a review environment puts after the physical name, such as `-r12`. Otherwise empty.
    pub suffix: &'a str,
    /// Where its jobs run. Empty unless the engine [runs as a job](Model::runs_as_job).
    pub site: &'a Site,
    /// The folder that the block's paths are relative to; empty for the root.
    pub folder: &'a str,
    /// Expands other documents, such as parameter files.
    pub expander: &'a dyn Expander,
}

/// What an engine makes of an entry.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inspection {
    /// The physical name.
    pub name: String,
    /// Whatever the acting half needs, with the engine's own version number.
    pub spec: serde_json::Value,
    /// The references in `spec`.
    pub references: BTreeSet<Reference>,
    /// The secrets among them that a plan job would get, and so a request's code.
    pub exposed: BTreeSet<Reference>,
    /// The names of the outputs, if the sources tell them all.
    pub outputs: Option<BTreeSet<String>>,
    /// The names that it exports to its account and region.
    pub exports: BTreeSet<String>,
    /// The exported names that it imports.
    pub imports: BTreeSet<String>,
    /// What is probably a mistake.
    pub warnings: Vec<Problem>,
    /// Set by Terraform.
    pub root_module: Option<RootModule>,
}

/// What `atlantis plan -d DIR -w WORKSPACE` knows an instance by.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RootModule {
    /// From the repository's root.
    pub dir: String,
    /// As the entry has it.
    pub workspace: String,
}

impl RootModule {
    /// The workspace of an entry that names none.
    pub const DEFAULT_WORKSPACE: &str = "default";
}
