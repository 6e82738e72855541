//! The list of what an instance may have put into its cluster, kept there in a ConfigMap.
//!
//! An object is listed before it is applied, and stays listed until it is gone. So an apply that
//! dies leaves nothing that the next one does not know of.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::json::Lookup;
use crate::object::{Key, OWNER};

const VERSION: u32 = 1;

/// The label that every inventory has.
pub const LABEL: &str = "stackhook/inventory";

/// One instance's record.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inventory {
    /// Its objects.
    pub objects: BTreeSet<Key>,
    /// Whether a sync has ever succeeded.
    pub installed: bool,
    /// The digest of the hooks of the last sync that ran them. `None` while they are owed.
    pub hooks: Option<String>,
    /// Whether a deletion has hooks to run, and so needs the sources.
    pub delete_hooks: bool,
}

impl Inventory {
    /// The ConfigMap of `owner`, which is `namespace/name`.
    pub fn key(owner: &str) -> Key {
        let (namespace, name) = owner.split_once('/').unwrap_or(("default", owner));
        Key {
            group: String::new(),
            kind: "ConfigMap".to_owned(),
            namespace: namespace.to_owned(),
            name: format!("stackhook.{name}"),
        }
    }

    /// Like [`Inventory::key`], for an annotation that anyone may have written.
    pub fn named_by(owner: &str) -> Option<Key> {
        let is_label = |text: &str| {
            !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        };
        let (namespace, name) = owner.split_once('/')?;
        (is_label(namespace) && is_label(name)).then(|| Self::key(owner))
    }

    /// Reads a ConfigMap.
    pub fn read(live: &Json) -> Result<Self, String> {
        let key = Key::of(live);
        if live.text("data.version").parse().is_ok_and(|version: u32| version > VERSION) {
            return Err(format!("A newer stackhook wrote the inventory, {key}. Upgrade this one."));
        }
        serde_json::from_str(live.text("data.inventory")).map_err(|error| {
            format!(
                "The inventory, {key}, cannot be read: {error}. Delete it: the next apply writes \
                 it anew, and prunes nothing that it listed."
            )
        })
    }

    /// As a ConfigMap.
    pub fn manifest(&self, owner: &str) -> Json {
        let Key { namespace, name, .. } = Self::key(owner);
        json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {
                "namespace": namespace,
                "name": name,
                "labels": {LABEL: "true"},
                "annotations": {OWNER: owner},
            },
            "data": {"version": VERSION.to_string(), "inventory": json!(self).to_string()},
        })
    }
}
