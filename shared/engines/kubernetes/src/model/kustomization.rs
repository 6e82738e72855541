//! Follows a kustomization to every file that it reads.

use std::collections::BTreeSet;

use serde_json::Value as Json;
use stackhook_domain::model::{Checked, FolderRef, Found};
use stackhook_domain::problem::{Location, quoted};

use super::gather::{Document, Gatherer};
use crate::json::{Lookup, child};

/// The names that kustomize looks for.
pub(super) const FILES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// How many kustomizations one may reach. Links can make that endless.
const MOST_FOLDERS: usize = 1000;

/// What a path in a kustomization leads to.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// YAML, in which `${{ … }}` works, or another kustomization.
    Resource,
    /// The same, where the YAML configures a plug-in and may name files itself.
    Plugin,
    /// Content that is taken as it is. The path may have `KEY=` before it.
    Data,
}

/// Where a kustomization has paths. `*` is each item of a list.
const KUSTOMIZATION: [(&str, Role); 19] = [
    ("resources.*", Role::Resource),
    ("bases.*", Role::Resource),
    ("components.*", Role::Resource),
    ("patches.*.path", Role::Resource),
    ("patchesJson6902.*.path", Role::Resource),
    ("patchesStrategicMerge.*", Role::Resource),
    ("replacements.*.path", Role::Data),
    ("generators.*", Role::Plugin),
    ("transformers.*", Role::Plugin),
    ("validators.*", Role::Plugin),
    ("configurations.*", Role::Data),
    ("crds.*", Role::Data),
    ("openapi.path", Role::Data),
    ("configMapGenerator.*.files.*", Role::Data),
    ("configMapGenerator.*.envs.*", Role::Data),
    ("configMapGenerator.*.env", Role::Data),
    ("secretGenerator.*.files.*", Role::Data),
    ("secretGenerator.*.envs.*", Role::Data),
    ("secretGenerator.*.env", Role::Data),
];

/// The same for the configuration of a built-in plug-in.
const PLUGIN: [(&str, Role); 6] = [
    ("path", Role::Resource),
    ("paths.*", Role::Resource),
    ("files.*", Role::Data),
    ("envs.*", Role::Data),
    ("replacements.*.path", Role::Data),
    ("targetFilePath", Role::Data),
];

/// The name of the kustomization file in `folder`.
pub(super) fn file_in(folder: &FolderRef<'_>) -> Option<&'static str> {
    FILES.into_iter().find(|name| folder.tree.entries.contains_key(*name))
}

/// A path that is yet to be followed.
struct Lead {
    folder: String,
    path: String,
    role: Role,
    at: Location,
}

/// Keeps the kustomization in `folder`, with its bases, patches and data.
pub(super) fn gather(folder: &str, at: &Location, gatherer: &mut Gatherer<'_, '_>) {
    let (folder, path) = (folder.to_owned(), String::new());
    let mut leads = vec![Lead { folder, path, role: Role::Resource, at: at.clone() }];
    let mut visited = BTreeSet::new();
    while let Some(lead) = leads.pop() {
        let more = follow(&lead, &mut visited, gatherer);
        leads.extend(gatherer.take(more).unwrap_or_default());
    }
}

fn follow(
    lead: &Lead,
    visited: &mut BTreeSet<String>,
    gatherer: &mut Gatherer<'_, '_>,
) -> Checked<Vec<Lead>> {
    let Lead { folder, path, role, at } = lead;
    if *role == Role::Data {
        let path = path.split_once('=').map_or(path.as_str(), |(_, path)| path);
        let (written, file) = gatherer.file(folder, path, at)?;
        gatherer.keep(&written, &file);
        return Ok(Vec::new());
    }
    // A patch or a plug-in's configuration can stand in the place of its path.
    if path.contains('\n') || path.starts_with('{') {
        return Ok(Vec::new());
    }
    if path.contains("://") || ["git@", "github.com/"].iter().any(|it| path.starts_with(it)) {
        if !["ref=", "version=", "/releases/download/"].iter().any(|pin| path.contains(pin)) {
            let warning = at.warning(format!("a change to {} deploys nothing", quoted(path)));
            gatherer.warn(warning.with_help("Name a fixed version, as `?ref=v1.2.3` does."));
        }
        return Ok(Vec::new());
    }
    match gatherer.find(folder, path, at)? {
        (written, Found::File(file)) => {
            let documents = gatherer.read(&written, &file, at)?;
            let is_plugin =
                |it: &&Document| *role == Role::Plugin && it.json.text("apiVersion") == "builtin";
            let plugins = documents.iter().filter(is_plugin);
            Ok(plugins.flat_map(|it| leads_in(it, folder, &PLUGIN)).collect())
        }
        (written, Found::Folder(_)) if !visited.insert(written.clone()) => Ok(Vec::new()),
        (_, Found::Folder(_)) if visited.len() > MOST_FOLDERS => {
            Err(at.error(format!("this reaches more than {MOST_FOLDERS} kustomizations")).into())
        }
        (written, Found::Folder(found)) => {
            let Some(name) = file_in(&found) else {
                let problem = at.error(format!("{} has no `kustomization.yaml`", quoted(&written)));
                return Err(problem.with_help("Add one, or name the files one by one.").into());
            };
            let (own, file) = gatherer.file(&written, name, at)?;
            let documents = gatherer.read(&own, &file, at)?;
            if let Some(document) = documents.iter().find(|it| it.json.has("helmCharts")) {
                let problem = document.locate("helmCharts").error("`helmCharts` is not supported");
                return Err(problem.with_help("Give the chart a stack of its own.").into());
            }
            Ok(documents.iter().flat_map(|it| leads_in(it, &written, &KUSTOMIZATION)).collect())
        }
    }
}

fn leads_in(document: &Document, folder: &str, places: &[(&str, Role)]) -> Vec<Lead> {
    let mut leads = Vec::new();
    for (pattern, role) in places {
        let mut found = vec![(String::new(), &document.json)];
        for step in pattern.split('.') {
            found = found.into_iter().flat_map(|(path, value)| below(&path, value, step)).collect();
        }
        leads.extend(found.into_iter().filter_map(|(place, value)| {
            let (path, at) = (value.as_str()?.to_owned(), document.locate(&place).clone());
            Some(Lead { folder: folder.to_owned(), path, role: *role, at })
        }));
    }
    leads
}

fn below<'a>(path: &str, value: &'a Json, step: &str) -> Vec<(String, &'a Json)> {
    match value.as_array().filter(|_| step == "*") {
        Some(items) => items.iter().enumerate().map(|(at, item)| (child(path, at), item)).collect(),
        None => vec![(child(path, step), value.member(step))],
    }
}
