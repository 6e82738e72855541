//! A document as paths and values, with no trace of an order that ECS does not keep.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use stackhook_domain::plan::{self, Difference};

use crate::json::{UNKNOWN, text};

pub(super) type Fields = BTreeMap<String, String>;

/// Lists whose order means nothing.
const SETS: [&str; 7] = [
    "alarmNames",
    "lifecycleStages",
    "loadBalancers",
    "requiresCompatibilities",
    "securityGroups",
    "serviceRegistries",
    "subnets",
];

/// For a list of named items: the member that names one, and the member that is its whole value.
fn naming(list: &str) -> Option<(&'static str, Option<&'static str>)> {
    match list {
        "environment" | "properties" => Some(("name", Some("value"))),
        "secrets" | "secretOptions" => Some(("name", Some("valueFrom"))),
        "tags" => Some(("key", Some("value"))),
        "containerDefinitions" | "ulimits" | "volumes" | "volumeConfigurations" => {
            Some(("name", None))
        }
        "capacityProviderStrategy" => Some(("capacityProvider", None)),
        _ => None,
    }
}

/// Paths are like `containerDefinitions.api.environment.PORT`. An empty list or map has none.
pub(super) fn flatten(document: &Value) -> Fields {
    let mut fields = Fields::new();
    for (key, value) in document.as_object().into_iter().flatten() {
        walk(key.clone(), key, value, &mut fields);
    }
    fields
}

fn walk(path: String, name: &str, value: &Value, fields: &mut Fields) {
    match value {
        Value::Null => {}
        Value::Object(members) => {
            members
                .iter()
                .for_each(|(key, value)| walk(format!("{path}.{key}"), key, value, fields));
        }
        Value::Array(items) => walk_list(path, name, items, fields),
        Value::String(text) => _ = fields.insert(path, text.clone()),
        other => _ = fields.insert(path, other.to_string()),
    }
}

fn walk_list(path: String, name: &str, items: &[Value], fields: &mut Fields) {
    let mut items = items.to_vec();
    if SETS.contains(&name) {
        items.sort_by_cached_key(Value::to_string);
    }
    if items.iter().any(|item| !item.is_object()) {
        fields.insert(path, Value::Array(items).to_string());
        return;
    }
    let naming = naming(name);
    let mut taken = BTreeSet::new();
    for (index, item) in items.iter().enumerate() {
        let label = naming.map_or("", |(label, _)| text(item, label));
        let path = match label {
            "" | UNKNOWN => format!("{path}.{index}"),
            _ if taken.insert(label) => format!("{path}.{label}"),
            _ => format!("{path}.{label}#{index}"),
        };
        match naming {
            Some((_, Some(value))) => _ = fields.insert(path, text(item, value).to_owned()),
            _ => walk(path, "", item, fields),
        }
    }
}

pub(super) fn shown(text: Option<&str>) -> plan::Value {
    match text {
        None => plan::Value::Absent,
        Some(text) if text.contains(UNKNOWN) => plan::Value::Unknown,
        Some(text) => plan::Value::Text(text.to_owned()),
    }
}

pub(super) fn difference(path: &str, before: Option<&str>, after: Option<&str>) -> Difference {
    Difference {
        path: path.to_owned(),
        before: shown(before),
        after: shown(after),
        replaces: false,
    }
}

/// Every path whose value differs.
pub(super) fn differences(before: &Fields, after: &Fields) -> Vec<Difference> {
    let paths: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let differing = paths.into_iter().filter_map(|path| {
        let [before, after] = [before, after].map(|fields| fields.get(path).map(String::as_str));
        (before != after).then(|| difference(path, before, after))
    });
    differing.collect()
}
