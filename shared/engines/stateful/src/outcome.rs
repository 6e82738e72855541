//! What is read off a tool's plan or result in the same way for both tools.

use serde_json::Value;
use stackhook_domain::drift::{Change, Drift, Drifted, Property};
use stackhook_domain::plan::{self, Action, Difference, Effect, Plan, Verb};

use crate::{Shown, difference};

/// The drift that `actions` would put right. They come from a plan of what was last applied.
pub fn drift<'a>(actions: impl IntoIterator<Item = &'a Action>) -> Drift {
    let drifted = |action: &Action| {
        let change = match action.verb {
            Verb::Create => Change::Deleted,
            _ => Change::Modified(properties(action)),
        };
        Drifted { name: action.name.clone(), resource_type: action.resource_type.clone(), change }
    };
    Drift { resources: actions.into_iter().map(drifted).collect(), ..Drift::default() }
}

/// The result of a check that found no state. It cannot tell what exists, and a heal would make
/// everything a second time.
pub fn stateless(plan: &Plan) -> Option<Drift> {
    let unchecked = plan.actions.iter().map(|action| action.name.clone()).collect();
    (plan.effect == Effect::Create).then_some(Drift { unchecked, ..Drift::default() })
}

fn properties(action: &Action) -> Vec<Property> {
    // What would be computed anew is an effect of the repair, and did not drift.
    let known = action.differences.iter().filter(|it| it.after != plan::Value::Unknown);
    let property = |Difference { path, before, after, .. }: &Difference| Property {
        path: path.clone(),
        expected: after.clone(),
        actual: before.clone(),
    };
    let mut properties: Vec<_> = known.map(property).collect();
    if properties.is_empty() {
        let (expected, actual) = (plan::Value::Unknown, plan::Value::Unknown);
        properties.push(Property { path: "(resource)".to_owned(), expected, actual });
    }
    properties
}

/// Marks the inputs `names`, which stand under `key` in the entry, as values that an upstream
/// stack has yet to settle. Any of `outputs` may change with them.
pub fn uncertain<'a>(
    plan: &mut Plan,
    key: &str,
    names: &[String],
    outputs: impl IntoIterator<Item = &'a String>,
) {
    if names.is_empty() {
        return;
    }
    let may_change = |path: &str| difference(path, &Shown::Unknown, &Shown::Unknown);
    plan.settings.extend(names.iter().map(|name| may_change(&format!("{key}.{name}"))));
    for output in outputs {
        if !plan.outputs.iter().any(|listed| listed.path == *output) {
            plan.outputs.push(may_change(output));
        }
    }
    if plan.effect == Effect::Nothing {
        plan.effect = Effect::Update;
    }
}

/// An output as other stacks get it: text as it is, a list of plain values joined with commas as
/// CloudFormation has them, and anything else as JSON. `None` for null.
pub fn output_text(value: &Value) -> Option<String> {
    let plain = |item: &Value| {
        let text = output_text(item).filter(|_| !item.is_array() && !item.is_object())?;
        (!text.is_empty() && !text.contains([',', '['])).then_some(text)
    };
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        Value::Array(items) => {
            let items = items.iter().map(plain).collect::<Option<Vec<_>>>();
            Some(items.map_or_else(|| value.to_string(), |items| items.join(",")))
        }
        _ => Some(value.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_list_is_joined_unless_that_would_lose_something() {
        let text = |value| output_text(&value).unwrap();
        assert_eq!(text(json!(["a", 1])), "a,1");
        assert_eq!(text(json!(["a,b"])), r#"["a,b"]"#);
        assert_eq!(text(json!({"a": [1]})), r#"{"a":[1]}"#);
        assert_eq!(output_text(&Value::Null), None);
    }
}
