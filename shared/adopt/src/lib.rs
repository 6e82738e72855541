//! Writes a config from what a repository already has. No I/O, and no code of the repository runs.
//!
//! Each of `sources` adds stacks to a `draft`, with a note for whatever it cannot carry over.
//! `settle` then sets aside the stacks that the resolver refuses, and `write` makes the text.

mod datum;
mod draft;
mod repository;
mod settle;
mod sources;
#[cfg(test)]
mod tests;
mod write;

use std::collections::{BTreeMap, BTreeSet};

use stackhook_domain::problem::Problem;
use stackhook_domain::tree::Tree;
use stackhook_domain::workspace::Resolver;
use stackhook_domain::yaml::Node;

pub use draft::Standing;
pub use repository::{Blob, Blobs};

/// Where the config tells editors to look for its schema.
pub const SCHEMA_FILE: &str = "stackhook.schema.json";

/// What the other tools were given from outside the repository.
#[derive(Clone, Debug, Default)]
pub struct Given {
    /// Sceptre's `--var-file`s. A later one wins.
    pub var_files: Vec<Node>,
    /// Sceptre's `--var`s, which win over the files. Dots in a name go into maps.
    pub vars: Vec<(String, String)>,
    /// Environment variables and GitLab's CI/CD variables.
    pub environment: BTreeMap<String, String>,
}

/// What to write, and what to tell.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Adoption {
    /// The text of the config.
    pub config: String,
    /// Other files that the config names, by path. None of them exists yet.
    pub files: BTreeMap<String, String>,
    /// Every stack that was found.
    pub stacks: Vec<Found>,
    /// What was not carried over, in the order of the files.
    pub notes: Vec<Problem>,
    /// Why the config is not valid. Empty if it is.
    pub errors: Vec<Problem>,
}

/// One stack of an [`Adoption`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    /// Its name in the config.
    pub name: String,
    /// Its engine's key.
    pub engine: &'static str,
    /// The file that it was made from.
    pub file: String,
    /// How it is written.
    pub standing: Standing,
}

/// Adopts what is in `tree`. It fails only if `blobs` does.
pub fn adopt(
    tree: &Tree,
    blobs: &dyn Blobs,
    resolver: Resolver<'_>,
    given: &Given,
) -> Result<Adoption, String> {
    let repository = repository::Repository::open(tree, blobs, resolver.cache)?;
    let mut draft = sources::read(&repository, given);
    let errors = settle::settle(&mut draft, &repository, resolver);
    repository.close()?;

    let of_stacks = draft.stacks.iter().flat_map(|stack| &stack.notes);
    let notes: BTreeSet<_> = draft.notes.iter().chain(of_stacks).cloned().collect();
    let found = |stack: &draft::Stack| Found {
        name: stack.name.clone(),
        engine: stack.engine,
        file: stack.origin.file().to_owned(),
        standing: stack.standing,
    };
    Ok(Adoption {
        config: write::config(&draft),
        stacks: draft.stacks.iter().map(found).collect(),
        notes: notes.into_iter().collect(),
        files: draft.files,
        errors,
    })
}
