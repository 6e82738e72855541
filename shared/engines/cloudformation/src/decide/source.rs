//! The template as policies see it.

use serde_json::{Value, json};
use stackhook_domain::policy::{document, typed};
use stackhook_domain::yaml;

use crate::model::Package;

/// The resources of local nested templates are among its own, as `Parent/Child`, so that a
/// policy cannot be avoided by moving a resource there.
pub(crate) fn source(package: &Package) -> Option<Value> {
    let (root, _) = yaml::parse_tolerant("template", package.body.as_bytes()).ok()?;
    let mut source = document(&root);
    let resources = source.get_mut("Resources")?.as_object_mut()?;
    for (parent, template) in &package.nested {
        for (name, resource) in &template.resources {
            let mut nested =
                json!({ "Type": resource.kind, "Properties": retyped(&resource.properties) });
            if let (Some(policy), Some(members)) =
                (&resource.deletion_policy, nested.as_object_mut())
            {
                members.insert("DeletionPolicy".to_owned(), policy.as_str().into());
            }
            resources.insert(format!("{parent}/{name}"), nested);
        }
    }
    Some(source)
}

/// A nested template is kept with every scalar as text. Ids, such as an account's, stay that.
fn retyped(value: &Value) -> Value {
    const LONGEST_QUANTITY: usize = 9;
    match value {
        Value::String(text) if text.len() <= LONGEST_QUANTITY => typed(text),
        Value::Array(items) => items.iter().map(retyped).collect(),
        Value::Object(members) => {
            members.iter().map(|(key, value)| (key, retyped(value))).collect()
        }
        other => other.clone(),
    }
}
