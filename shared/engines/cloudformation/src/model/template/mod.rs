//! What a template declares, whatever its syntax.

mod evaluate;
mod lint;
mod loops;
mod parameter;
mod users;

use std::collections::BTreeMap;

use serde_json::{Map, Value};
use stackhook_domain::yaml::{self, Node};

pub use evaluate::Scope;
pub(crate) use evaluate::partition;
pub(super) use evaluate::{Import, imports_in};
pub(super) use lint::lint;
pub(super) use loops::LOOP_PREFIX;
pub use parameter::Parameter;
pub use users::Users;

/// Transforms that are known to leave the names in `Outputs` alone.
const TAME_TRANSFORMS: [&str; 3] =
    ["AWS::Serverless-", "AWS::LanguageExtensions", "AWS::SecretsManager-"];

/// The key that calls a macro or `AWS::Include`.
pub(super) const MACRO_CALL: &str = "Fn::Transform";

/// A template's declarations.
///
/// Its JSON values are canonical, so that YAML and JSON twins are equal: functions in their long
/// form, `Fn::GetAtt` as a list, and every scalar a string.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Template {
    /// By name.
    pub parameters: BTreeMap<String, Parameter>,
    /// By logical id, with `Fn::ForEach` over literal lists written out.
    pub resources: BTreeMap<String, Resource>,
    /// By name, likewise.
    pub outputs: BTreeMap<String, Output>,
    /// The names under `Transform`.
    pub transforms: Vec<String>,
    pub(crate) conditions: Map<String, Value>,
    mappings: Value,
    imports: Vec<Import>,
    calls_macro: bool,
    outputs_generated: bool,
}

/// A member of `Resources`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resource {
    /// Its `Type`.
    pub kind: String,
    /// `None` if absent, or given by a function.
    pub deletion_policy: Option<String>,
    /// `None` if absent, or given by a function.
    pub update_replace_policy: Option<String>,
    /// The condition on which it exists.
    pub condition: Option<String>,
    /// Null if absent.
    pub properties: Value,
}

/// A member of `Outputs`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Output {
    /// Its `Value`.
    pub value: Value,
    /// The name that it is exported under.
    pub export: Option<Value>,
    /// The condition on which it exists.
    pub condition: Option<String>,
}

impl Template {
    /// Reads YAML or JSON, leaving out what is malformed. Errors are reported against `name`.
    pub fn read(name: &str, bytes: &[u8]) -> Result<Self, String> {
        let (root, _) = yaml::parse_tolerant(name, bytes).map_err(|problem| problem.to_string())?;
        root.pairs().map_err(|problem| problem.to_string())?;
        Ok(Self::from_tree(&root))
    }

    pub(super) fn from_tree(root: &Node) -> Self {
        let section = |name| root.get(name).map(canonical).unwrap_or_default();
        let (resources, outputs) = (section("Resources"), section("Outputs"));
        let calls_macro = root.get(MACRO_CALL).is_some()
            || [&resources, &outputs].into_iter().any(mentions_macro);
        let (resources, outputs) = (loops::expand(resources), loops::expand(outputs));
        let transforms = transform_names(&section("Transform"));
        let is_tame = |name: &String| TAME_TRANSFORMS.iter().any(|tame| name.starts_with(tame));

        let mut imports = Vec::new();
        for member in resources.values().chain(outputs.values()) {
            imports.extend(imports_in(member, member.get("Condition").and_then(Value::as_str)));
        }
        let declared = root.get("Parameters").and_then(Node::as_map).unwrap_or_default();
        Self {
            parameters: (declared.iter())
                .map(|pair| (pair.key.to_string(), Parameter::from_tree(&pair.value)))
                .collect(),
            outputs_generated: root.get(MACRO_CALL).is_some()
                || !transforms.iter().all(is_tame)
                || outputs.keys().any(|name| name.starts_with("Fn::")),
            resources: members(resources, Resource::from_value),
            outputs: members(outputs, Output::from_value),
            conditions: loops::expand(section("Conditions")),
            mappings: section("Mappings"),
            transforms,
            imports,
            calls_macro,
        }
    }

    /// Whether a transform or macro changes it before CloudFormation reads it.
    pub(crate) fn is_transformed(&self) -> bool {
        self.calls_macro || !self.transforms.is_empty()
    }

    /// Whether the stack can have outputs that are not in [`Template::outputs`].
    pub(crate) fn generates_outputs(&self) -> bool {
        self.outputs_generated
    }
}

impl Resource {
    fn from_value(mut value: Value) -> Option<Self> {
        Some(Self {
            kind: text_at(&value, "Type")?,
            deletion_policy: text_at(&value, "DeletionPolicy"),
            update_replace_policy: text_at(&value, "UpdateReplacePolicy"),
            condition: text_at(&value, "Condition"),
            properties: value.get_mut("Properties").map(Value::take).unwrap_or_default(),
        })
    }
}

impl Output {
    fn from_value(value: Value) -> Option<Self> {
        Some(Self {
            value: value.get("Value")?.clone(),
            export: value.pointer("/Export/Name").cloned(),
            condition: text_at(&value, "Condition"),
        })
    }
}

fn members<T>(section: Map<String, Value>, read: fn(Value) -> Option<T>) -> BTreeMap<String, T> {
    section.into_iter().filter_map(|(name, value)| Some((name, read(value)?))).collect()
}

fn text_at(value: &Value, key: &str) -> Option<String> {
    value.get(key)?.as_str().map(str::to_owned)
}

fn transform_names(section: &Value) -> Vec<String> {
    match section {
        Value::String(name) => vec![name.clone()],
        Value::Array(items) => items.iter().flat_map(transform_names).collect(),
        other => text_at(other, "Name").into_iter().collect(),
    }
}

fn mentions_macro(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(mentions_macro),
        Value::Object(map) => map.contains_key(MACRO_CALL) || map.values().any(mentions_macro),
        _ => false,
    }
}

/// The name and argument of the function that `value` calls, if it has that shape.
fn call(value: &Value) -> Option<(&str, &Value)> {
    let map = value.as_object().filter(|map| map.len() == 1)?;
    map.iter().next().map(|(name, argument)| (name.as_str(), argument))
}

/// `node` with short forms written out and every scalar a string.
pub(super) fn canonical(node: &Node) -> Value {
    let value = match &node.value {
        yaml::Value::Null => Value::Null,
        yaml::Value::Scalar { text, plain } => match &**text {
            "True" | "TRUE" | "False" | "FALSE" if *plain && node.tag.is_none() => {
                text.to_lowercase().into()
            }
            text => text.into(),
        },
        yaml::Value::List(items) => items.iter().map(canonical).collect(),
        yaml::Value::Map(pairs) => {
            pairs.iter().map(|pair| member(&pair.key, canonical(&pair.value))).collect()
        }
    };
    match node.tag.as_deref().map(|tag| tag.trim_start_matches('!')) {
        None => value,
        Some(name @ ("Ref" | "Condition")) => Value::from_iter([member(name, value)]),
        Some(name) => Value::from_iter([member(&format!("Fn::{name}"), value)]),
    }
}

fn member(key: &str, value: Value) -> (String, Value) {
    let dotted = value.as_str().filter(|_| key == "Fn::GetAtt").and_then(|at| at.split_once('.'));
    let listed = dotted.map(|(resource, attribute)| Value::from([resource, attribute]));
    (key.to_owned(), listed.unwrap_or(value))
}
