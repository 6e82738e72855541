//! Foresees what a server-side apply would change, from the live object alone.
//!
//! The server adds defaults and respells values, so a live object never equals its manifest. But it
//! records who set each field, and whoever changes a field takes it over. So while the manifest is
//! the one that was applied, a field that is still stackhook's has not drifted.

use serde_json::Value as Json;

use crate::fields::{Claims, Managed, is_leaf};
use crate::json::{Lookup, child, is_empty, members, plain};
use crate::object::{DIGEST, HOLDS_SECRETS, OWNER, Object};

/// What the server fills in within values that have one manager, as JSON.
const DEFAULTS: [(&str, &str); 11] = [
    ("protocol", "\"TCP\""),
    ("apiVersion", "\"v1\""),
    ("kind", "\"PersistentVolumeClaim\""),
    ("volumeMode", "\"Filesystem\""),
    ("status", "{\"phase\":\"Pending\"}"),
    ("apiGroup", "\"rbac.authorization.k8s.io\""),
    ("scope", "\"*\""),
    ("divisor", "\"0\""),
    ("expirationSeconds", "3600"),
    ("defaultMode", "420"),
    ("port", "443"),
];

/// The fields at or under which values are quantities, such as `0.5` for `500m`.
const QUANTITIES: [&str; 8] =
    ["limits", "requests", "hard", "capacity", "sizeLimit", "divisor", "averageValue", "overhead"];

/// One value that differs. Null is one that is not set.
#[derive(Clone, Debug, PartialEq)]
pub struct Delta {
    /// Where it is. An item of a list goes by its name, if it has one.
    pub path: String,
    /// What it is.
    pub live: Json,
    /// What it would be.
    pub wanted: Json,
}

impl Delta {
    pub(crate) fn new(path: impl Into<String>, live: &Json, wanted: &Json) -> Self {
        Self { path: path.into(), live: live.clone(), wanted: wanted.clone() }
    }
}

/// What applying `wanted` changes in `live`. With `by_hand`, fields that people added go too.
pub fn compare(wanted: &Object, live: &Json, by_hand: bool) -> Vec<Delta> {
    let unchanged = live.annotation(DIGEST) == Some(&wanted.digest());
    let mut walk = Walk { unchanged, deltas: Vec::new() };
    walk.value("", &wanted.body, live, Managed::of(live).claims(by_hand), false);
    let is_mark = |path: &str| {
        let key = path.strip_prefix("metadata.annotations.");
        key.is_some_and(|key| [OWNER, DIGEST, HOLDS_SECRETS].contains(&key))
    };
    walk.deltas.retain(|delta| !is_mark(&delta.path));
    walk.deltas
}

struct Walk {
    /// Whether the manifest is the one that was last applied.
    unchanged: bool,
    deltas: Vec<Delta>,
}

impl Walk {
    /// `atomic` says that the value is inside one that an apply replaces as a whole.
    fn value(&mut self, path: &str, wanted: &Json, live: &Json, claims: Claims<'_>, atomic: bool) {
        let ours = !claims.ours.is_null();
        if self.unchanged && is_still_ours(wanted, live, claims) {
            return;
        }
        let atomic = atomic || is_leaf(claims.all);
        match (wanted, live) {
            (Json::Null, _) => self.unwanted(path, live, claims, atomic),
            (Json::Object(_), Json::Object(_)) => self.map(path, wanted, live, claims, atomic),
            (Json::Array(wanted), Json::Array(live)) => self.list(path, wanted, live, claims),
            (_, Json::Null) if is_empty(wanted) && !is_selector(path) => {}
            (_, Json::Null) if is_zero(wanted) && (ours || atomic) => {}
            // Fields that the server does not keep are still recorded as set.
            (Json::Object(_), Json::Null) if ours || path.starts_with("metadata") => {
                self.map(path, wanted, live, claims, atomic);
            }
            _ if same(path, wanted, live) => {}
            _ => self.deltas.push(Delta::new(path, live, wanted)),
        }
    }

    fn map(&mut self, path: &str, wanted: &Json, live: &Json, claims: Claims<'_>, atomic: bool) {
        // An empty map that was applied is claimed as a leaf, but its defaults are nobody's.
        let atomic = atomic && !(is_empty(wanted) && is_leaf(claims.ours) && !is_selector(path));
        for (key, value) in members(wanted) {
            self.value(&child(path, key), value, live.member(key), claims.member(key), atomic);
        }
        for (key, value) in members(live).filter(|(key, _)| wanted.get(key).is_none()) {
            if !(atomic && is_default(key, value)) {
                self.unwanted(&child(path, key), value, claims.member(key), atomic);
            }
        }
    }

    fn list(&mut self, path: &str, wanted: &[Json], live: &[Json], claims: Claims<'_>) {
        let Some(keys) = claims.list_keys() else {
            let none = claims.member("");
            for index in 0..wanted.len().max(live.len()) {
                let [wanted, live] = [wanted, live].map(|it| it.get(index).unwrap_or(&Json::Null));
                if wanted.is_null() != live.is_null() {
                    self.deltas.push(Delta::new(child(path, index), live, wanted));
                } else {
                    self.value(&child(path, index), wanted, live, none, true);
                }
            }
            return;
        };
        let mut unmatched: Vec<&Json> = live.iter().collect();
        for item in wanted {
            let path = child(path, label(item, &keys));
            match unmatched.iter().position(|other| is_same_item(item, other, &keys)) {
                Some(index) => {
                    let live = unmatched.remove(index);
                    self.value(&path, item, live, claims.item(live), false);
                }
                None => self.deltas.push(Delta::new(path, &Json::Null, item)),
            }
        }
        for item in unmatched {
            self.unwanted(&child(path, label(item, &keys)), item, claims.item(item), false);
        }
    }

    /// A live value that the manifest lacks. It goes if stackhook set it.
    fn unwanted(&mut self, path: &str, live: &Json, claims: Claims<'_>, atomic: bool) {
        let ours = if self.unchanged { &Json::Null } else { claims.ours };
        let whole = |claim: &Json| is_leaf(claim) || claim.get(".").is_some();
        let in_parts = !ours.is_null() || !claims.by_hand.is_null();
        match live {
            _ if is_empty(live) => {}
            _ if (atomic && claims.all.is_null()) || whole(ours) || whole(claims.by_hand) => {
                self.deltas.push(Delta::new(path, live, &Json::Null));
            }
            Json::Object(_) if in_parts => self.map(path, &Json::Null, live, claims, false),
            Json::Array(items) if in_parts => self.list(path, &[], items, claims),
            _ => {}
        }
    }
}

/// Whether stackhook holds the value as a whole. A map or list whose last member someone took over
/// or removed is also claimed as a leaf, so that alone does not tell.
fn is_still_ours(wanted: &Json, live: &Json, claims: Claims<'_>) -> bool {
    let is_there = |wanted: &Json, live: &Json| is_empty(wanted) || !is_empty(live);
    let is_whole = match wanted {
        Json::Object(map) => map.iter().all(|(key, value)| is_there(value, live.member(key))),
        Json::Array(_) => is_there(wanted, live),
        _ => true,
    };
    is_whole && is_leaf(claims.ours) && is_leaf(claims.all)
}

/// Whether an empty map at `path` selects everything, and so takes the place of what is there.
fn is_selector(path: &str) -> bool {
    path.ends_with("elector")
}

fn is_zero(value: &Json) -> bool {
    *value == false || *value == 0
}

/// Whether the server would put `value` at `key` by itself.
pub(crate) fn is_default(key: &str, value: &Json) -> bool {
    DEFAULTS.iter().any(|(name, default)| *name == key && value.to_string().as_str() == *default)
}

fn is_same_item(wanted: &Json, live: &Json, keys: &[String]) -> bool {
    let agrees = |key: &String| match (wanted.member(key), live.member(key)) {
        (Json::Null, live) => key != "protocol" || is_default(key, live),
        (wanted, live) => wanted == live,
    };
    if keys.is_empty() { wanted == live } else { keys.iter().all(agrees) }
}

/// What stands for an item in a path. The name of a value is never the value, which may be secret.
fn label(item: &Json, keys: &[String]) -> String {
    let parts = keys.iter().map(|key| (key, item.member(key)));
    let parts = parts.filter(|(key, value)| !value.is_null() && !is_default(key, value));
    let label = parts.map(|(_, value)| plain(value)).collect::<Vec<_>>().join("/");
    if label.is_empty() { "-".to_owned() } else { label }
}

/// Whether two single values at `path` mean the same.
pub(crate) fn same(path: &str, wanted: &Json, live: &Json) -> bool {
    let is_quantity = || path.split('.').any(|field| QUANTITIES.contains(&field));
    let amounts = || Some((quantity(wanted)?, quantity(live)?));
    wanted == live
        || ((is_quantity() || (wanted.is_number() && live.is_f64()))
            && amounts().is_some_and(|(a, b)| (a - b).abs() <= a.abs() * 1e-12))
}

pub(crate) fn quantity(value: &Json) -> Option<f64> {
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

    let Some(text) = value.as_str() else { return value.as_f64() };
    let decimal = DECIMAL.into_iter().zip((-3..).map(|power| 1000_f64.powi(power)));
    let binary = BINARY.into_iter().zip((1..).map(|power| 1024_f64.powi(power)));
    binary
        .chain(decimal)
        .find_map(|(unit, factor)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * factor))
}

/// Where `wanted` and `again`, two renderings of one manifest, differ, the value is random or a
/// time. There the live value is kept, so that a chart's passwords do not change with each apply.
///
/// Gives the paths of the values that were kept.
pub fn keep_random(wanted: &mut Json, again: &Json, live: &Json, path: &str) -> Vec<String> {
    match wanted {
        _ if wanted == again || live.is_null() => Vec::new(),
        Json::Object(map) => (map.iter_mut())
            .flat_map(|(key, value)| {
                keep_random(value, again.member(key), live.member(key), &child(path, key))
            })
            .collect(),
        Json::Array(items) => (items.iter_mut().enumerate())
            .flat_map(|(index, item)| {
                let again = again.get(index).unwrap_or(&Json::Null);
                let live = match item.get("name") {
                    Some(name) => {
                        live.as_array().into_iter().flatten().find(|it| it.at("name") == name)
                    }
                    None => live.get(index),
                };
                keep_random(item, again, live.unwrap_or(&Json::Null), &child(path, index))
            })
            .collect(),
        _ => {
            *wanted = live.clone();
            vec![path.to_owned()]
        }
    }
}
