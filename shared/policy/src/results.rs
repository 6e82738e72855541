//! What a rule's value says.

use serde_json::Value;

/// The messages in the value of the rule `name`. Whatever is neither empty nor false is one.
pub(crate) fn messages(name: &str, value: &Value) -> Vec<String> {
    match value {
        Value::Null | Value::Bool(false) => Vec::new(),
        Value::Bool(true) => vec![format!("the rule {name} holds")],
        Value::Array(results) => results.iter().map(message).collect(),
        // In Rego v1, `deny[msg] if …` and `deny.public if …` make an object.
        Value::Object(members) if !members.contains_key("msg") => {
            let holding = members.iter().filter(|(key, value)| !messages(key, value).is_empty());
            holding.map(|(key, _)| key.clone()).collect()
        }
        result => vec![message(result)],
    }
}

fn message(result: &Value) -> String {
    let text = result.get("msg").unwrap_or(result).as_str();
    text.map_or_else(|| result.to_string(), str::to_owned)
}

/// The suffixes in the value of `exception`, which is a set of lists.
pub(crate) fn suffixes(value: &Value) -> Vec<String> {
    let lists = value.as_array().into_iter().flatten().filter_map(Value::as_array);
    lists.flatten().filter_map(Value::as_str).map(str::to_owned).collect()
}
