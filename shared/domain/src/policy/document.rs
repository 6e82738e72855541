//! A YAML or JSON file as a policy sees it.

use serde_json::Value as Json;

use crate::yaml::{Node, Value};

/// `node` with plain booleans and numbers typed, and CloudFormation's short forms written out.
pub fn document(node: &Node) -> Json {
    let value = match &node.value {
        Value::Null => Json::Null,
        Value::Scalar { text, plain: true } if node.tag.is_none() => typed(text),
        Value::Scalar { text, .. } => (**text).into(),
        Value::List(items) => items.iter().map(document).collect(),
        Value::Map(pairs) => pairs.iter().map(|pair| (&*pair.key, document(&pair.value))).collect(),
    };
    match node.tag.as_deref().map(|tag| tag.trim_start_matches('!')) {
        None => value,
        Some(name @ ("Ref" | "Condition")) => Json::from_iter([(name, value)]),
        Some(name) => Json::from_iter([(format!("Fn::{name}"), value)]),
    }
}

/// What `text` means without quotes. A number that would be written otherwise stays text.
pub fn typed(text: &str) -> Json {
    match text {
        "true" | "True" | "TRUE" => true.into(),
        "false" | "False" | "FALSE" => false.into(),
        _ => match text.parse::<serde_json::Number>() {
            Ok(number) if number.to_string() == text => number.into(),
            _ => text.into(),
        },
    }
}
