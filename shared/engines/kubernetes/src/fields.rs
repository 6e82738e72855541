//! Who set which field, as the API server records it in `metadata.managedFields`.

use serde_json::{Value as Json, json};

use crate::MANAGER;
use crate::json::{Lookup, members, put, take};

/// The commands with which people edit a live object. Those that write a whole object are left
/// out, because they also claim every default.
const BY_HAND: [&str; 3] = ["kubectl-edit", "kubectl-patch", "kubectl-set"];

/// Three sets of fields, each as a tree in the server's `FieldsV1` form.
#[derive(Default)]
pub(crate) struct Managed {
    ours: Json,
    by_hand: Json,
    all: Json,
}

impl Managed {
    pub(crate) fn of(live: &Json) -> Self {
        let mut managed = Self::default();
        for entry in live.items("metadata.managedFields") {
            unite(&mut managed.all, entry.at("fieldsV1"));
            if is_ours(entry) {
                unite(&mut managed.ours, entry.at("fieldsV1"));
            } else if is_by_hand(entry) {
                unite(&mut managed.by_hand, entry.at("fieldsV1"));
            }
        }
        // Labels and annotations are how people steer controllers, so these stay theirs.
        take(&mut managed.by_hand, "", "f:metadata");
        managed
    }

    /// The claims on the whole object. Without `by_hand`, fields that people added count as theirs.
    pub(crate) fn claims(&self, by_hand: bool) -> Claims<'_> {
        let by_hand = if by_hand { &self.by_hand } else { &Json::Null };
        Claims { ours: &self.ours, by_hand, all: &self.all }
    }
}

/// The parts of [`Managed`] that concern one value. Null is no claim.
#[derive(Clone, Copy)]
pub(crate) struct Claims<'a> {
    pub(crate) ours: &'a Json,
    pub(crate) by_hand: &'a Json,
    pub(crate) all: &'a Json,
}

impl Claims<'_> {
    /// The claims on a member of a map.
    pub(crate) fn member(self, key: &str) -> Self {
        self.under(&format!("f:{key}"))
    }

    /// The claims on an item of a list that merges.
    pub(crate) fn item(self, item: &Json) -> Self {
        let names_it = |name: &&String| match name.split_once(':') {
            Some(("v", value)) => parsed(value) == *item,
            Some(("k", keys)) => members(&parsed(keys)).all(|(key, it)| item.member(key) == it),
            _ => false,
        };
        self.under(members(self.all).map(|(name, _)| name).find(names_it).map_or("", |name| name))
    }

    /// The fields that tell the items of a list apart: none if whole values do. `None` if the
    /// list does not merge, but is replaced as one.
    pub(crate) fn list_keys(self) -> Option<Vec<String>> {
        members(self.all).find_map(|(name, _)| match name.split_once(':')? {
            ("v", _) => Some(Vec::new()),
            ("k", keys) => Some(members(&parsed(keys)).map(|(key, _)| key.clone()).collect()),
            _ => None,
        })
    }

    fn under(self, name: &str) -> Self {
        Self {
            ours: self.ours.member(name),
            by_hand: self.by_hand.member(name),
            all: self.all.member(name),
        }
    }
}

/// Whether `claim` is on a value as one, with no parts.
pub(crate) fn is_leaf(claim: &Json) -> bool {
    claim.as_object().is_some_and(serde_json::Map::is_empty)
}

/// A merge patch that makes stackhook the manager of what people set on `live` by hand, so that
/// the next apply removes what the manifest lacks. `None` if they set nothing.
pub fn reclaimed(live: &Json) -> Option<Json> {
    let Managed { mut ours, by_hand, .. } = Managed::of(live);
    members(&by_hand).next()?;
    unite(&mut ours, &by_hand);
    let mut entries = Vec::new();
    for entry in live.items("metadata.managedFields") {
        let fields = match entry.at("fieldsV1.f:metadata") {
            _ if is_ours(entry) => std::mem::take(&mut ours),
            Json::Null if is_by_hand(entry) => continue,
            metadata if is_by_hand(entry) => json!({"f:metadata": metadata}),
            _ => entry.at("fieldsV1").clone(),
        };
        let mut entry = entry.clone();
        put(&mut entry, &["fieldsV1"], fields);
        entries.push(entry);
    }
    if !ours.is_null() {
        entries.push(json!({
            "manager": MANAGER, "operation": "Apply", "apiVersion": live.at("apiVersion"),
            "fieldsType": "FieldsV1", "fieldsV1": ours,
        }));
    }
    let version = live.at("metadata.resourceVersion");
    Some(json!({"metadata": {"resourceVersion": version, "managedFields": entries}}))
}

fn is_ours(entry: &Json) -> bool {
    entry.text("manager") == MANAGER && entry.text("operation") == "Apply"
}

fn is_by_hand(entry: &Json) -> bool {
    BY_HAND.contains(&entry.text("manager")) && !entry.has("subresource")
}

fn parsed(text: &str) -> Json {
    serde_json::from_str(text).unwrap_or_default()
}

fn unite(set: &mut Json, other: &Json) {
    match set {
        Json::Object(known) => {
            for (name, inner) in members(other) {
                unite(known.entry(name).or_insert(Json::Null), inner);
            }
        }
        _ => *set = other.clone(),
    }
}
