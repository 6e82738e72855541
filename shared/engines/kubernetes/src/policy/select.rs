//! Chooses namespaces and objects.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value as Json;
use stackhook_domain::pattern::Pattern;

use crate::json::Lookup;

/// A label selector. An empty one selects all.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Labels {
    match_labels: BTreeMap<String, String>,
    match_expressions: Vec<Expression>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Expression {
    key: String,
    operator: Operator,
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

/// A `namespaceSelector`. An empty one selects none.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Namespaces {
    include: Vec<Pattern>,
    exclude: Vec<Pattern>,
    match_labels: Option<BTreeMap<String, String>>,
    match_expressions: Option<Vec<Expression>>,
}

impl Labels {
    pub(super) fn selects(&self, object: &Json) -> bool {
        has_labels(object, &self.match_labels, &self.match_expressions)
    }
}

impl Namespaces {
    pub(super) fn is_empty(&self) -> bool {
        self.include.is_empty() && self.match_labels.is_none() && self.match_expressions.is_none()
    }

    pub(super) fn selects(&self, namespace: &Json) -> bool {
        let name = namespace.text("metadata.name");
        let listed = |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.matches(name));
        let expressions = self.match_expressions.as_deref().unwrap_or_default();
        !self.is_empty()
            && (self.include.is_empty() || listed(&self.include))
            && !listed(&self.exclude)
            && has_labels(namespace, self.match_labels.iter().flatten(), expressions)
    }
}

fn has_labels<'a>(
    object: &Json,
    labels: impl IntoIterator<Item = (&'a String, &'a String)>,
    expressions: &[Expression],
) -> bool {
    let label = |key: &str| object.at("metadata.labels").member(key).as_str();
    let holds = |Expression { key, operator, values }: &Expression| {
        let is_listed = label(key).is_some_and(|value| values.iter().any(|it| it == value));
        match operator {
            Operator::In => is_listed,
            Operator::NotIn => !is_listed,
            Operator::Exists => label(key).is_some(),
            Operator::DoesNotExist => label(key).is_none(),
        }
    };
    labels.into_iter().all(|(key, value)| label(key) == Some(value))
        && expressions.iter().all(holds)
}
