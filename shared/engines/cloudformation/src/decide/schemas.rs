//! Which properties can replace a resource. A change set tells that only for values that it has.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::kinds;

/// For each resource type whose schema is known, the properties whose change can replace it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Schemas(pub(crate) BTreeMap<String, BTreeSet<String>>);

impl Schemas {
    /// Without a schema, only tags are taken to be harmless.
    pub(super) fn may_replace(&self, kind: &str, property: &str) -> bool {
        match self.0.get(kind) {
            Some(replacing) => replacing.contains(property),
            None => !kinds::is_stack(kind) && property != "Tags",
        }
    }
}

/// The registry type whose schema speaks for `kind`.
pub(crate) fn registered_as(kind: &str) -> Option<&str> {
    match kind {
        "AWS::Serverless::Function" => Some("AWS::Lambda::Function"),
        _ if kinds::is_custom(kind) || kind.starts_with("AWS::Serverless::") => None,
        _ => Some(kind),
    }
}

/// Reads the top-level properties that are, or contain, one that is set only at creation.
pub(crate) fn replacing_properties(schema: &str) -> Option<BTreeSet<String>> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Schema {
        create_only_properties: Vec<String>,
        conditional_create_only_properties: Vec<String>,
    }
    let schema: Schema = serde_json::from_str(schema).ok()?;
    let all =
        schema.create_only_properties.iter().chain(&schema.conditional_create_only_properties);
    Some(all.filter_map(|pointer| pointer.split('/').nth(2)).map(str::to_owned).collect())
}
