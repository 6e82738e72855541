//! One reader for each tool. Those that know a stack's name come before those that do not.

mod atlantis;
mod ecspresso;
mod git_sync;
mod gitlab;
mod kustomize;
mod loose;
mod parameter_files;
mod pulumi;
mod sam;
mod sceptre;
mod scripts;
mod templates;
mod terraform;
mod variables;

use stackhook_domain::model::path;
use stackhook_domain::problem::{Location, Problem, quoted};

use crate::Given;
use crate::draft::{Draft, gap};
use crate::repository::{Repository, top};

/// Files of tools that are not read, with whose they are and what to do.
const UNREAD: [(&str, &str, &str); 4] = [
    ("Chart.yaml", "a Helm chart", "Give it a `kubernetes` stack with its `path` and `values`."),
    ("cdk.json", "a CDK app", "Give it a stack whose `build` runs `cdk synth`."),
    ("serverless.yml", "a Serverless service", "Give it a stack whose `build` packages it."),
    ("terragrunt.hcl", "Terragrunt", "Write a `terraform` stack with its inputs and backend."),
];

pub(crate) fn read(repository: &Repository<'_>, given: &Given) -> Draft {
    let mut draft = Draft::default();
    sceptre::read(repository, given, &mut draft);
    sam::read(repository, &mut draft);
    gitlab::read(repository, given, &mut draft);
    scripts::read(repository, &mut draft);
    git_sync::read(repository, &mut draft);
    loose::read(repository, &mut draft);
    ecspresso::read(repository, given, &mut draft);
    let modules = terraform::Modules::find(repository);
    let discovery = atlantis::read(repository, &modules, &mut draft);
    terraform::read(repository, &modules, &discovery, &mut draft);
    pulumi::read(repository, &mut draft);
    kustomize::read(repository, &mut draft);
    for file in repository.paths() {
        if let Some((_, what, help)) = UNREAD.iter().find(|row| row.0 == path::file_name(file)) {
            draft.note(gap(&top(file), format!("{what} is not adopted"), *help));
        }
    }
    draft
}

/// Where `relative`, which is written at `at`, leads from `folder`.
fn inside(folder: &str, relative: &str, at: &Location) -> Result<String, Problem> {
    path::join(folder, relative).ok_or_else(|| {
        gap(at, format!("{} is outside the repository", quoted(relative)), "Move it in.")
    })
}

/// `folder` and the folders above it, up to the root.
fn upward(folder: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(folder), |folder| (!folder.is_empty()).then(|| path::parent(folder)))
}

/// A folder as the config names it.
fn spelled(folder: &str) -> &str {
    if folder.is_empty() { "." } else { folder }
}
