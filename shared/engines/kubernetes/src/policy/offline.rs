//! Judges a list of objects as if a cluster had just those.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use super::{Rule, Violation};
use crate::json::Lookup;
use crate::kinds::{defines, is_built_in};
use crate::object::Key;

/// The built-in kinds that are in no namespace.
const GLOBAL: [&str; 15] = [
    "APIService",
    "CSIDriver",
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "IngressClass",
    "MutatingWebhookConfiguration",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PriorityClass",
    "StorageClass",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
];
const DEFAULT: &str = "default";

impl Rule {
    /// Its violations in a cluster that has only `objects`, the namespaces that they are in, and
    /// `default`.
    pub fn judge_offline(&self, objects: &[Json]) -> Vec<Violation> {
        let key = self.key();
        let named = objects.iter().filter(|object| {
            let it = Key::of(object);
            it.class() == key.class() && (key.name.is_empty() || it.name == key.name)
        });
        if is_global(&key, objects) {
            return self.judge("", &Vec::from_iter(named.cloned()));
        }
        let mut places = namespaces(objects);
        places.retain(|_, namespace| self.selects_namespaces() && self.holds_in(namespace));
        if !self.selects_namespaces() {
            places.insert(place(&self.definition), Json::Null);
        }
        let judge = |namespace: &str| {
            let there = named.clone().filter(|object| place(object) == namespace);
            self.judge(namespace, &Vec::from_iter(there.cloned()))
        };
        places.into_keys().flat_map(judge).collect()
    }
}

fn place(object: &Json) -> &str {
    Some(object.text("metadata.namespace")).filter(|it| !it.is_empty()).unwrap_or(DEFAULT)
}

/// Without its definition, a custom kind counts as global if nothing gives it a namespace.
fn is_global(key: &Key, objects: &[Json]) -> bool {
    if is_built_in(&key.group) {
        return GLOBAL.contains(&key.kind.as_str());
    }
    match objects.iter().find(|object| defines(object, key)) {
        Some(definition) => definition.text("spec.scope") == "Cluster",
        None => {
            let mut keys = objects.iter().map(Key::of).chain([key.clone()]);
            keys.all(|it| it.class() != key.class() || it.namespace.is_empty())
        }
    }
}

fn namespaces(objects: &[Json]) -> BTreeMap<&str, Json> {
    let bare = |name| (name, json!({ "metadata": { "name": name } }));
    let mut all: BTreeMap<_, _> = objects.iter().map(place).chain([DEFAULT]).map(bare).collect();
    let given = objects.iter().filter(|object| Key::of(object).is_namespace());
    all.extend(given.map(|namespace| (namespace.text("metadata.name"), namespace.clone())));
    all
}
