//! Kustomizations that no other one builds on.

use std::collections::BTreeSet;

use stackhook_domain::model::path;
use stackhook_domain::yaml::Node;

use super::spelled;
use crate::draft::{Draft, gap};
use crate::repository::{Repository, top};

const FILES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// The keys that can name the folder of another kustomization.
const PARTS: [&str; 6] =
    ["bases", "components", "generators", "resources", "transformers", "validators"];

/// Folders whose members are named after where they go.
const VARIANTS: [&str; 5] = ["clusters", "env", "environments", "envs", "overlays"];

pub(super) fn read(repository: &Repository<'_>, draft: &mut Draft) {
    let files = repository.paths().filter(|file| FILES.contains(&path::file_name(file)));
    let found: Vec<_> =
        files.filter_map(|file| Some((file, draft.take(repository.yaml(file))?))).collect();
    let mut used = BTreeSet::new();
    for (file, root) in &found {
        let parts = PARTS.iter().filter_map(|key| root.get(key)?.as_list()).flatten();
        used.extend(parts.filter_map(|part| path::join(path::parent(file), part.as_str()?)));
    }
    for (file, root) in &found {
        let folder = path::parent(file);
        if used.contains(folder) || root.get("kind").and_then(Node::as_str) == Some("Component") {
            continue;
        }
        let parts: Vec<_> = folder.split('/').collect();
        let variant = parts.windows(2).find_map(|pair| match pair {
            [kind, name] if VARIANTS.contains(kind) => Some(*name),
            _ => None,
        });
        let name: Vec<_> = parts.iter().copied().filter(|part| !VARIANTS.contains(part)).collect();
        let name = if folder.is_empty() { "manifests".to_owned() } else { name.join("/") };
        let mut stack = draft.begin(&name, "kubernetes", &top(file));
        stack.place.cluster = Some(variant.unwrap_or("cluster").to_owned());
        let help = "Set the `cluster` of the stack's target.";
        stack.doubt(gap(
            &top(file),
            "nothing in the repository says which cluster this goes to",
            help,
        ));
        stack.set("path", spelled(folder));
        if let Some(namespace) = root.get("namespace").and_then(Node::as_str) {
            stack.set("namespace", namespace);
        }
        draft.stacks.push(stack);
    }
}
