//! Finds the marked values in a plan or a state.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{at, items, members};

const MASK: &str = "****";

/// A shorter value would be found everywhere by chance. It stays hidden where it is marked.
const SHORTEST: usize = 6;

/// Keys that hold a resource's or an output's values, each with the key of its marks.
const MARKED: [(&str, &str); 5] = [
    ("after", "after_sensitive"),
    ("before", "before_sensitive"),
    ("default", "sensitive"),
    ("value", "sensitive"),
    ("values", "sensitive_values"),
];

/// The last words of the attributes that identify a resource.
const IDENTIFIERS: [&str; 9] =
    ["address", "arn", "endpoint", "engine", "id", "name", "region", "url", "username"];

/// Replaces every marked value, and gives what it took out.
pub(super) fn redact(document: &mut Value) -> Vec<Value> {
    let mut taken = Vec::new();
    for name in sensitive_variables(document) {
        let variable = document.get_mut("variables").and_then(|all| all.get_mut(&name));
        if let Some(value) = variable.and_then(|variable| variable.get_mut("value")) {
            take(value, &Value::Bool(true), &mut taken);
        }
    }
    walk(document, &mut taken);
    taken
}

/// The marked texts. Providers mark whole attributes, such as the value of any SSM parameter, so a
/// resource's own name or address is no secret for being copied into one.
pub(super) fn values(document: &Value) -> BTreeSet<String> {
    let mut public = document.clone();
    let mut secrets = BTreeSet::new();
    redact(&mut public).iter().for_each(|value| texts(value, &mut secrets));
    drop_identifiers(&public, &mut secrets);
    for name in sensitive_variables(document) {
        let value = at(document, "/variables").get(&name).map(|variable| at(variable, "/value"));
        secrets.extend(value.and_then(Value::as_str).map(str::to_owned));
    }
    secrets.retain(|secret| secret.len() >= SHORTEST);
    secrets
}

fn sensitive_variables(document: &Value) -> Vec<String> {
    let declared = members(document, "/configuration/root_module/variables");
    declared.filter(|(_, it)| at(it, "/sensitive") == true).map(|(name, _)| name.clone()).collect()
}

fn walk(node: &mut Value, taken: &mut Vec<Value>) {
    match node {
        Value::Array(items) => items.iter_mut().for_each(|item| walk(item, taken)),
        Value::Object(members) => {
            for (key, marks) in MARKED {
                if let Some(marks) = members.get(marks).cloned()
                    && let Some(value) = members.get_mut(key)
                {
                    take(value, &marks, taken);
                }
            }
            members.values_mut().for_each(|member| walk(member, taken));
        }
        _ => {}
    }
}

fn take(value: &mut Value, marks: &Value, taken: &mut Vec<Value>) {
    match (value, marks) {
        (Value::Null, _) => {}
        (value, Value::Bool(true)) => taken.push(std::mem::replace(value, MASK.into())),
        (Value::Array(items), Value::Array(marks)) => {
            items.iter_mut().zip(marks).for_each(|(item, marks)| take(item, marks, taken));
        }
        (Value::Object(members), Value::Object(marks)) => {
            for (key, member) in members {
                take(member, marks.get(key).unwrap_or(&Value::Null), taken);
            }
        }
        _ => {}
    }
}

fn parts(value: &Value) -> impl Iterator<Item = &Value> {
    items(value, "").chain(members(value, "").map(|(_, member)| member))
}

fn texts(value: &Value, found: &mut BTreeSet<String>) {
    found.extend(value.as_str().map(str::to_owned));
    parts(value).for_each(|part| texts(part, found));
}

fn drop_identifiers(node: &Value, secrets: &mut BTreeSet<String>) {
    for (key, _) in MARKED.iter().filter(|(_, marks)| node.get(marks).is_some_and(Value::is_object))
    {
        for (name, value) in node.get(key).into_iter().flat_map(|values| members(values, "")) {
            if IDENTIFIERS.contains(&name.rsplit('_').next().unwrap_or(name)) {
                secrets.remove(value.as_str().unwrap_or_default());
            }
        }
    }
    parts(node).for_each(|part| drop_identifiers(part, secrets));
}
