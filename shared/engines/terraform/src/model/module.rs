//! Gathers a root module and the local modules below it.

use std::collections::{BTreeMap, BTreeSet};

use stackhook_domain::model::{Checked, FileRef, Files, path};
use stackhook_domain::problem::{Location, Problem, Problems, Severity, quoted};
use stackhook_stateful::Sources;

use super::outline::Outline;
use crate::Distribution;

/// Links can make a chain of calls that never comes back to the same path.
const MOST_MODULES: usize = 1000;

/// One folder's source files, read together.
#[derive(Default)]
pub(super) struct Module {
    pub(super) outline: Outline,
    /// False if a file could not be read, so that `outline` may lack something.
    pub(super) is_whole: bool,
    /// Whether a state file is committed in it.
    pub(super) has_state: bool,
    pub(super) warnings: Vec<Problem>,
}

/// Keeps the root module at `folder` with every local module that it calls, and gives the root.
pub(super) fn gather(
    files: &mut Files<'_>,
    sources: &mut Sources,
    tool: Distribution,
    folder: &str,
    at: &Location,
) -> Checked<Module> {
    let mut root = read(files, sources, tool, folder, at)?;
    let mut problems = Problems::default();
    let mut seen = BTreeSet::from([folder.to_owned()]);
    let mut pending = local_calls(folder, &root, &mut problems);
    while let Some((folder, at)) = pending.pop() {
        if seen.len() > MOST_MODULES {
            return Err(at.error(format!("over {MOST_MODULES} local modules are called")).into());
        }
        if seen.insert(folder.clone())
            && let Some(module) = problems.take(read(files, sources, tool, &folder, &at))
        {
            pending.extend(local_calls(&folder, &module, &mut problems));
            root.warnings.extend(module.warnings);
        }
    }
    problems.finish().map(|_| root)
}

fn local_calls(folder: &str, module: &Module, problems: &mut Problems) -> Vec<(String, Location)> {
    let found = module.outline.local_calls().filter_map(|(source, at)| {
        let leaves =
            || at.error(format!("the module {} is outside the repository", quoted(&source)));
        Some((problems.take(path::join(folder, &source).ok_or_else(leaves))?, at.clone()))
    });
    found.collect()
}

fn read(
    files: &mut Files<'_>,
    sources: &mut Sources,
    tool: Distribution,
    folder: &str,
    at: &Location,
) -> Checked<Module> {
    let listing = sources.folder(files, folder, at)?;
    let code = code(&listing, tool);
    if code.is_empty() {
        let folder = quoted(if folder.is_empty() { "." } else { folder });
        let problem = at.error(format!("{folder} has no `.tf` file"));
        let help = "Name a module's own folder. `.tofu` files need `tool: opentofu`.";
        return Err(problem.with_help(help).into());
    }
    let has_state = listing.contains_key("terraform.tfstate");
    let mut module = Module { is_whole: true, has_state, ..Module::default() };
    let mut problems = Problems::default();
    for file in code {
        let parsed = files.parsed(file, at, |bytes| {
            Ok(Outline::read(&file.path, bytes).map_err(|problem| unread(problem, bytes)))
        });
        match problems.take(parsed).as_deref() {
            Some(Ok(outline)) => module.outline.merge(outline),
            Some(Err(problem)) if problem.is_error() => problems.add(problem.clone()),
            Some(Err(warning)) => {
                module.is_whole = false;
                module.warnings.push(warning.clone());
            }
            None => {}
        }
    }
    problems.finish().map(|_| module)
}

/// The tool has the last word on syntax, and the better message. But an instance whose backend is
/// overlooked would get another identity, which reads as a removal.
fn unread(problem: Problem, bytes: &[u8]) -> Problem {
    let text = String::from_utf8_lossy(bytes);
    let names_backend = text.lines().any(|line| {
        let mut words = line.split([' ', '\t', '"', '{']).filter(|word| !word.trim().is_empty());
        matches!(words.next(), Some("backend" | "cloud")) && !line.contains('=')
    });
    if names_backend || (problem.file.ends_with(".json") && text.contains("\"backend\"")) {
        return problem;
    }
    let help = "stackhook cannot read this file, and leaves it to the tool.";
    Problem { severity: Severity::Warning, ..problem }.with_help(help)
}

/// The files that the tool reads, in its order: overrides last.
fn code(listing: &BTreeMap<String, FileRef>, tool: Distribution) -> Vec<&FileRef> {
    let is_tofu = tool == Distribution::OpenTofu;
    let mut chosen = Vec::new();
    for (name, file) in listing.iter().filter(|(name, _)| !name.starts_with('.')) {
        let bare = name.strip_suffix(".json").unwrap_or(name);
        let json = if bare == name { "" } else { ".json" };
        let stem = match bare.rsplit_once('.') {
            Some((stem, "tofu")) if is_tofu => stem,
            Some((stem, "tf"))
                if is_tofu && listing.contains_key(&format!("{stem}.tofu{json}")) =>
            {
                continue;
            }
            Some((stem, "tf")) => stem,
            _ => continue,
        };
        chosen.push((stem == "override" || stem.ends_with("_override"), file));
    }
    chosen.sort_by_key(|(overrides, _)| *overrides);
    chosen.into_iter().map(|(_, file)| file).collect()
}
