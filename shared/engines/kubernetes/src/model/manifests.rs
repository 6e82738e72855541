//! Reads files of plain manifests, and of policies.

use std::collections::BTreeMap;

use stackhook_domain::model::{Checked, Found, path};
use stackhook_domain::problem::{Location, Problem, quoted};

use super::gather::{Document, Gatherer};
use super::{chart, kustomization};
use crate::annotations::Rules;
use crate::object::{Key, Object};
use crate::{UNKNOWN, policy};

const ENDINGS: [&str; 3] = [".yaml", ".yml", ".json"];

/// Checks the manifests at `written`, and gives the paths of their files.
pub(super) fn objects<'f>(
    written: &str,
    found: Found<'f>,
    namespace: &str,
    at: &Location,
    gatherer: &mut Gatherer<'_, 'f>,
) -> Checked<Vec<String>> {
    let (paths, documents) = read(written, found, at, gatherer)?;
    let mut seen = BTreeMap::new();
    for Document { node, json } in documents {
        let refuse = |cause: String| node.error(cause);
        let objects = gatherer.take(Object::all_in(json).map_err(refuse)).unwrap_or_default();
        for object in objects {
            gatherer.take(Rules::of(&object.body).map_err(refuse));
            gatherer.take(note(object.key, namespace, &node.location, &mut seen));
        }
    }
    Ok(paths)
}

/// Checks the policies at `written`, and gives the paths of their files.
pub(super) fn policies<'f>(
    written: &str,
    found: Found<'f>,
    at: &Location,
    gatherer: &mut Gatherer<'_, 'f>,
) -> Checked<Vec<String>> {
    let (paths, documents) = read(written, found, at, gatherer)?;
    let mut count = 0;
    for document in documents {
        let rules = policy::rules(&document.json, None);
        let rules = rules.map_err(|flaw| document.locate(&flaw.path).error(flaw.cause));
        count += gatherer.take(rules).unwrap_or_default().len();
    }
    if count == 0 {
        gatherer.warn(at.warning(format!("{} has no policy that is in force", quoted(written))));
    }
    Ok(paths)
}

fn note(
    mut key: Key,
    namespace: &str,
    at: &Location,
    seen: &mut BTreeMap<Key, Location>,
) -> Result<(), Problem> {
    let shown = key.to_string();
    if key.namespace.is_empty() {
        namespace.clone_into(&mut key.namespace);
    }
    match seen.insert(key, at.clone()) {
        Some(first) if !shown.contains(UNKNOWN) => Err(at
            .error(format!("{shown} is here again"))
            .with_help(format!("It is also at {first}."))),
        _ => Ok(()),
    }
}

/// One file, or the YAML and JSON files below a folder.
fn read<'f>(
    written: &str,
    found: Found<'f>,
    at: &Location,
    gatherer: &mut Gatherer<'_, 'f>,
) -> Checked<(Vec<String>, Vec<Document>)> {
    let files = match found {
        Found::File(file) => vec![(written.to_owned(), file)],
        Found::Folder(folder) => (gatherer.list(&folder, at)?.into_iter())
            .filter(|(name, _)| is_manifest(name))
            .map(|(name, file)| (path::child(written, &name), file))
            .collect(),
    };
    let needs_tool = |name: &str| name == chart::FILE || kustomization::FILES.contains(&name);
    if let Some((name, _)) = files.iter().find(|(name, _)| needs_tool(path::file_name(name))) {
        let problem = at.error(format!("{} is not a plain manifest", quoted(name)));
        return Err(problem.with_help("Name the folder that it is directly in.").into());
    }
    let mut documents = Vec::new();
    for (name, file) in &files {
        let read = gatherer.read(name, file, at);
        documents.extend(gatherer.take(read).unwrap_or_default());
    }
    if documents.is_empty() && !gatherer.has_failed() {
        let problem = at.error(format!("{} has no manifest", quoted(written)));
        let help = "Files must end in `.yaml`, `.yml` or `.json`. To remove all objects, remove the stack.";
        return Err(problem.with_help(help).into());
    }
    Ok((files.into_iter().map(|(name, _)| name).collect(), documents))
}

fn is_manifest(name: &str) -> bool {
    ENDINGS.iter().any(|ending| name.ends_with(ending))
        && !name.split('/').any(|part| part.starts_with('.'))
        && path::file_name(name) != "stackhook.yaml"
}
