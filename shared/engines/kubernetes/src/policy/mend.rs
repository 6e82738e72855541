//! Finds the nearest object that complies. One that complies is its own.

use std::collections::BTreeSet;

use serde_json::{Map, Value as Json};

use crate::diff::{Delta, is_default, same};
use crate::json::{Lookup, child, is_empty, members, put};
use crate::object::{DIGEST, HOLDS_SECRETS, OWNER};

/// Labels and annotations that tools keep for themselves, and that no policy lists.
const BOOKKEEPING: [&str; 6] = [
    "kubernetes.io/metadata.name",
    "kubectl.kubernetes.io/last-applied-configuration",
    "deployment.kubernetes.io/revision",
    OWNER,
    DIGEST,
    HOLDS_SECRETS,
];

/// `live` with all that `wanted` has. With `only`, what `wanted` lacks goes.
pub(super) fn object(wanted: &Json, live: &Json, only: bool, only_metadata: bool) -> Json {
    let is_fixed = |key: &str| match (live.text("kind"), key) {
        (_, "apiVersion" | "kind" | "metadata" | "status") => true,
        ("Namespace", "spec") | ("Secret", "type") => wanted.get(key).is_none(),
        _ => false,
    };
    let part = |of: &Json, fixed: bool| -> Map<String, Json> {
        let chosen = members(of).filter(|(key, _)| is_fixed(key) == fixed);
        chosen.map(|(key, value)| (key.clone(), value.clone())).collect()
    };
    let mut mended = map("", &part(wanted, false).into(), &part(live, false).into(), only);
    mended.extend(part(live, true));
    let mut mended = Json::Object(mended);
    let metadata = members(wanted.at("metadata")).filter(|(key, _)| *key != "namespace");
    for (key, given) in metadata {
        let only = only_metadata && matches!(key.as_str(), "labels" | "annotations");
        let value = value(key, given, live.at("metadata").member(key), only);
        if !value.is_null() {
            put(&mut mended, &["metadata", key], value);
        }
    }
    let status = value("status", wanted.at("status"), live.at("status"), false);
    if !status.is_null() {
        put(&mut mended, &["status"], status);
    }
    mended
}

fn value(path: &str, wanted: &Json, live: &Json, only: bool) -> Json {
    match (wanted, live) {
        (Json::Null, _) if !only => live.clone(),
        (_, Json::Null) if is_empty(wanted) => Json::Null,
        (Json::Object(_), Json::Object(_)) => map(path, wanted, live, only).into(),
        (Json::Array(wanted), Json::Array(live)) => list(path, wanted, live, only).into(),
        _ if same(path, wanted, live) => live.clone(),
        _ => wanted.clone(),
    }
}

fn map(path: &str, wanted: &Json, live: &Json, only: bool) -> Map<String, Json> {
    let stays = |key: &str, value: &Json| {
        let is_blank = is_empty(value) && !value.is_string();
        !only || is_blank || is_default(key, value) || BOOKKEEPING.contains(&key)
    };
    let extra = members(live).filter(|(key, value)| wanted.get(key).is_none() && stays(key, value));
    let given = members(wanted).filter_map(|(key, wanted)| {
        let mended = match live.get(key) {
            // A label or a data key means something even with no text.
            None if *wanted == "" && is_free_form(path) => wanted.clone(),
            live => value(&child(path, key), wanted, live.unwrap_or(&Json::Null), only),
        };
        (!mended.is_null() || live.get(key) == Some(&Json::Null)).then(|| (key.clone(), mended))
    });
    extra.map(|(key, value)| (key.clone(), value.clone())).chain(given).collect()
}

fn is_free_form(path: &str) -> bool {
    matches!(path.rsplit('.').next(), Some("labels" | "annotations" | "data"))
}

/// Order does not count. An item that does not comply merges with the one of the same `name`.
fn list(path: &str, wanted: &[Json], live: &[Json], only: bool) -> Vec<Json> {
    let mut mended: Vec<(&Json, Option<Json>)> = live.iter().map(|item| (item, None)).collect();
    let mut added = Vec::new();
    for item in wanted {
        let complies = |live: &Json| value(path, item, live, only) == *live;
        let is_namesake = |live: &Json| item.has("name") && item.at("name") == live.at("name");
        let free = |test: &dyn Fn(&Json) -> bool| {
            mended.iter().position(|(live, taken)| taken.is_none() && test(live))
        };
        let index = free(&complies).or_else(|| free(&is_namesake));
        match index.and_then(|index| mended.get_mut(index)) {
            Some((live, taken)) => *taken = Some(value(path, item, live, only)),
            // Another item of the rule was matched with the one that has this too.
            None if !only && live.iter().any(complies) => {}
            None => added.push(item.clone()),
        }
    }
    let kept =
        mended.into_iter().filter_map(|(live, taken)| taken.or((!only).then(|| live.clone())));
    kept.chain(added).collect()
}

/// Where two values differ.
pub(super) fn deltas(path: &str, live: &Json, mended: &Json) -> Vec<Delta> {
    match (live, mended) {
        _ if live == mended => Vec::new(),
        (Json::Object(before), Json::Object(after)) => {
            let keys: BTreeSet<&String> = before.keys().chain(after.keys()).collect();
            let within =
                |key: &String| deltas(&child(path, key), live.member(key), mended.member(key));
            keys.into_iter().flat_map(within).collect()
        }
        (Json::Array(before), Json::Array(after)) if before.len() == after.len() => {
            let pairs = before.iter().zip(after).enumerate();
            pairs.flat_map(|(index, (a, b))| deltas(&child(path, index), a, b)).collect()
        }
        _ => vec![Delta::new(path, live, mended)],
    }
}
