//! Tells managed state from a backend of the user's own, and names the instance after its state.

use std::collections::BTreeMap;

use stackhook_domain::expr::Expr;
use stackhook_domain::model::Entry;
use stackhook_domain::problem::Problem;
use stackhook_domain::tree::blob_hash;
use stackhook_domain::yaml::Node;
use stackhook_stateful::{identifier, sanitised};

use super::module::Module;
use super::outline::Backend;

/// The attributes that say where a backend keeps a state. The last is the most telling. Identities
/// are made from this, so an entry can never change.
const PLACES: [(&str, &[&str]); 8] = [
    ("azurerm", &["storage_account_name", "container_name", "key"]),
    ("cloud", &["organization", "name"]),
    ("consul", &["path"]),
    ("gcs", &["bucket", "prefix"]),
    ("http", &["address"]),
    ("kubernetes", &["secret_suffix"]),
    ("remote", &["organization", "name"]),
    ("s3", &["bucket", "key"]),
];

/// How much of the place's end is readable in a name.
const SHOWN_CHARS: usize = 40;

/// Reads `backend_config`.
pub(super) fn config(node: &Node<Expr>) -> Result<BTreeMap<String, Expr>, Problem> {
    let mut config = BTreeMap::new();
    for pair in node.pairs()? {
        let value = pair.value.scalar()?;
        if value.has_secret() {
            let problem = pair.value.error("`backend_config` cannot hold a secret");
            return Err(problem.with_help("Pass it in `env`, under the backend's own variable."));
        }
        config.insert(pair.key.to_string(), value.clone());
    }
    Ok(config)
}

/// The physical name, less the workspace. Two entries that would share a state get the same one,
/// which the resolver refuses.
pub(super) fn name(
    entry: &Entry<'_>,
    root: &Module,
    config: &BTreeMap<String, Expr>,
) -> Result<String, Problem> {
    const MOVE_IN: &str = "move the state in with `stackhook state push`";
    let at = |key| entry.block.setting(key).unwrap_or(entry.block);
    let place = match &root.outline.backend {
        Some(backend) if backend.kind == "local" => {
            let problem = backend.location.error("a local state would be lost when its job ends");
            return Err(problem.with_help(format!("Remove this block, and {MOVE_IN}.")));
        }
        Some(backend) => place(backend, config),
        None if root.has_state => {
            let problem = at("dir").error("a committed `terraform.tfstate` is not used");
            return Err(problem.with_help(format!("Take it out of Git, and {MOVE_IN}.")));
        }
        None if !config.is_empty() => {
            let problem = at("backend_config").error("the root module has no `backend` block");
            return Err(problem.with_help("Add one, or leave this out to have the state managed."));
        }
        None => None,
    };
    match entry.block.setting("name") {
        Some(node) => identifier(node),
        None => Ok(place.unwrap_or_else(|| sanitised(entry.id.stack()))),
    }
}

/// A name for where `backend` keeps the state, if the sources tell.
pub(super) fn place(backend: &Backend, config: &BTreeMap<String, Expr>) -> Option<String> {
    let (kind, keys) = PLACES.iter().find(|(kind, _)| *kind == backend.kind)?;
    let value = |key: &&str| match config.get(*key) {
        Some(given) => Some(given.to_string()),
        None => backend.attributes.get(*key)?.clone(),
    };
    let values = keys.iter().map(value).collect::<Option<Vec<String>>>()?;
    let last = sanitised(values.last()?);
    let shown = last.get(last.len().saturating_sub(SHOWN_CHARS)..)?;
    Some(format!("{kind}-{shown}-{}", blob_hash(values.join("\0").as_bytes()).short()))
}
