//! Folders of Terraform or OpenTofu code.

use std::collections::{BTreeMap, BTreeSet};

use stackhook_domain::model::path;
use stackhook_domain::problem::{Location, Problem, listed};
use stackhook_terraform::{KEY, Survey};

use super::atlantis::Discovery;
use super::{spelled, upward};
use crate::draft::{Draft, Stack, gap};
use crate::repository::{Repository, extension, line_with, top};

/// Where code lives that is deployed only if it has a backend.
const LIBRARIES: [&str; 7] =
    ["example", "examples", "fixtures", "module", "modules", "test", "tests"];

const WORKSPACE: &str = "terraform.workspace";

/// One folder's source files.
pub(super) struct Module {
    pub(super) first_file: String,
    /// Where its `backend` or `cloud` block is, and whether that leaves the state's place open.
    backend: Option<(Location, bool)>,
    has_tofu_files: bool,
}

/// Every folder that has code.
pub(super) struct Modules {
    pub(super) by_folder: BTreeMap<String, Module>,
    called: BTreeSet<String>,
}

impl Modules {
    pub(super) fn find(repository: &Repository<'_>) -> Self {
        let mut modules = Self { by_folder: BTreeMap::new(), called: BTreeSet::new() };
        for file in repository.paths() {
            let kind = extension(file.strip_suffix(".json").unwrap_or(file));
            if !["tf", "tofu"].contains(&kind) {
                continue;
            }
            let folder = path::parent(file);
            let empty =
                Module { first_file: file.to_owned(), backend: None, has_tofu_files: false };
            let module = modules.by_folder.entry(folder.to_owned()).or_insert(empty);
            module.has_tofu_files |= kind == "tofu";
            // The resolver tells of a file that cannot be read.
            let read = repository.bytes(file, &top(file)).and_then(|it| Survey::read(file, &it));
            let Ok(Survey { calls, backend }) = read else { continue };
            module.backend = backend.or(module.backend.take());
            let called = calls.iter().filter_map(|source| path::join(folder, source));
            modules.called.extend(called.filter(|called| called != folder));
        }
        modules
    }

    /// The stack of the root module in `folder`. `has_backend_config` completes its backend.
    pub(super) fn complete(
        &self,
        repository: &Repository<'_>,
        folder: &str,
        has_backend_config: bool,
        stack: &mut Stack,
    ) {
        let module = self.by_folder.get(folder);
        let pinned = |name: &str| {
            let file =
                upward(folder).map(|it| path::child(it, name)).find(|it| repository.has(it))?;
            repository.text(&file).ok()
        };
        let lock = path::child(folder, ".terraform.lock.hcl");
        let tofu = pinned(".opentofu-version");
        let is_tofu = tofu.is_some()
            || module.is_some_and(|module| module.has_tofu_files)
            || (repository.has(&lock)
                && repository.glance(&lock).contains("registry.opentofu.org"));
        stack.set("dir", spelled(folder));
        if is_tofu {
            stack.set("tool", "opentofu");
        }
        if let Some((version, at)) = if is_tofu { tofu } else { pinned(".terraform-version") } {
            set_version(stack, version.trim(), &at);
        }
        match module.map(|module| (&module.backend, top(&module.first_file))) {
            Some((None, at)) => {
                let help = "If it is deployed, move its state in with `stackhook state push`.";
                stack.doubt(gap(
                    &at,
                    "there is no backend, so stackhook starts an empty state",
                    help,
                ));
            }
            Some((Some((at, true)), _)) if !has_backend_config => {
                let help = "Write what `init` was given under `backend_config`.";
                stack.set_aside(gap(at, "this backend does not say where the state is", help));
            }
            _ => {}
        }
    }
}

pub(super) fn set_version(stack: &mut Stack, version: &str, at: &Location) {
    let version = version.trim_start_matches('v');
    let numbers = version.split('-').next().unwrap_or_default().split('.');
    if numbers.clone().count() == 3 && numbers.into_iter().all(|it| it.parse::<u32>().is_ok()) {
        stack.set("version", version);
    } else {
        stack.note(gap(at, "this is no exact version", "Set `version`, or the image's is used."));
    }
}

pub(super) fn read(
    repository: &Repository<'_>,
    modules: &Modules,
    discovery: &Discovery,
    draft: &mut Draft,
) {
    for (folder, module) in &modules.by_folder {
        let at = top(&module.first_file);
        let is_library = folder.split('/').any(|part| LIBRARIES.contains(&part));
        let is_called = modules.called.contains(folder);
        if discovery.is_listed(folder) || (is_called && module.backend.is_none()) {
            continue;
        }
        if is_library && module.backend.is_none() {
            let message = "this is taken for a module or an example, and is no stack";
            draft.note(gap(&at, message, "If it is deployed, add a `terraform` stack for it."));
            continue;
        }
        let mut stack =
            draft.begin(if folder.is_empty() { KEY } else { folder.as_str() }, KEY, &at);
        modules.complete(repository, folder, false, &mut stack);
        if let Some(problem) = loose_values(repository, modules, folder) {
            stack.doubt(problem);
        }
        if let Some(problem) = unknown_workspace(repository, folder) {
            stack.doubt(problem);
        }
        if let Some(problem) = discovery.passes_over(folder) {
            stack.set_aside(problem);
        }
        draft.stacks.push(stack);
    }
}

/// Code that asks for its workspace is seldom deployed in the default one.
fn unknown_workspace(repository: &Repository<'_>, folder: &str) -> Option<Problem> {
    let names = repository.names_in(folder).into_iter();
    let at = names.filter(|name| ["tf", "tofu"].contains(&extension(name))).find_map(|name| {
        let file = path::child(folder, name);
        let text = repository.glance(&file);
        text.contains(WORKSPACE).then(|| line_with(&text, WORKSPACE, &top(&file)))
    })?;
    let help = "Write one stack for each that `terraform workspace list` gives, with `workspace`.";
    Some(gap(&at, "nothing says which workspaces are deployed", help))
}

/// The `.tfvars` files of `folder` that the tool does not read by itself.
fn loose_values(repository: &Repository<'_>, modules: &Modules, folder: &str) -> Option<Problem> {
    let is_loose = |file: &&str| {
        let (home, name) = (path::parent(file), path::file_name(file).trim_end_matches(".json"));
        let is_own = home == folder
            || (path::parent(home) == folder && !modules.by_folder.contains_key(home));
        let is_automatic =
            home == folder && (name == "terraform.tfvars" || name.ends_with(".auto.tfvars"));
        name.ends_with(".tfvars") && is_own && !is_automatic
    };
    let files: Vec<_> = repository.below(folder).filter(is_loose).collect();
    let message = format!("nothing says which state takes {}", listed(files.iter().copied()));
    let help = "Write one stack for each state, with its `var_files` and its `workspace`.";
    Some(gap(&top(files.first()?), message, help))
}
