//! A resource's values with their marks, and the differences between two of them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use stackhook_domain::plan::{self, Difference};

/// A value of which parts are secret or not known yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shown {
    /// Not set.
    Absent,
    /// Not known before the apply.
    Unknown,
    /// A secret. Its value is only ever compared.
    Hidden(Value),
    /// Text, a number or a boolean.
    Scalar(String),
    /// A map, or a list by its positions.
    Members(BTreeMap<String, Shown>),
}

impl Shown {
    /// `value`, whose members `member` converts. It gets each one's key or position.
    pub fn of(value: &Value, mut member: impl FnMut(&str, &Value) -> Self) -> Self {
        let mut named = |key: String, value: &Value| (key.clone(), member(&key, value));
        match value {
            Value::Null => Self::Absent,
            Value::String(text) => Self::Scalar(text.clone()),
            Value::Bool(_) | Value::Number(_) => Self::Scalar(value.to_string()),
            Value::Array(items) => Self::Members(
                items.iter().enumerate().map(|(at, item)| named(at.to_string(), item)).collect(),
            ),
            Value::Object(members) => {
                Self::Members(members.iter().map(|(key, it)| named(key.clone(), it)).collect())
            }
        }
    }

    /// As one value of a plan.
    pub fn value(&self) -> plan::Value {
        match self {
            Self::Absent => plan::Value::Absent,
            Self::Unknown => plan::Value::Unknown,
            Self::Hidden(_) => plan::Value::Hidden,
            Self::Scalar(text) => plan::Value::Text(text.clone()),
            Self::Members(_) if self.any(&|part| matches!(part, Self::Hidden(_))) => {
                plan::Value::Hidden
            }
            Self::Members(_) if self.any(&|part| *part == Self::Unknown) => plan::Value::Unknown,
            Self::Members(_) => plan::Value::Text(self.json().to_string()),
        }
    }

    fn any(&self, test: &dyn Fn(&Self) -> bool) -> bool {
        match self {
            Self::Members(members) => members.values().any(|member| member.any(test)),
            leaf => test(leaf),
        }
    }

    fn json(&self) -> Value {
        let Self::Members(members) = self else {
            return if let Self::Scalar(text) = self { text.as_str().into() } else { Value::Null };
        };
        let item = |at: usize| members.get(&at.to_string()).map(Self::json);
        let list = (0..members.len()).map(item).collect::<Option<Value>>();
        list.unwrap_or_else(|| members.iter().map(|(key, it)| (key.clone(), it.json())).collect())
    }

    fn members(&self) -> impl Iterator<Item = &String> {
        let members = if let Self::Members(members) = self { Some(members.keys()) } else { None };
        members.into_iter().flatten()
    }

    fn member(&self, key: &str) -> &Self {
        match self {
            Self::Members(members) => members.get(key).unwrap_or(&Self::Absent),
            _ => &Self::Absent,
        }
    }
}

/// Each changed leaf, by its path.
pub fn differences(before: &Shown, after: &Shown) -> Vec<Difference> {
    let mut found = Vec::new();
    compare("", before, after, &mut found);
    found
}

fn compare(path: &str, before: &Shown, after: &Shown, found: &mut Vec<Difference>) {
    let opens = |side: &Shown| matches!(side, Shown::Members(_) | Shown::Absent);
    if opens(before) && opens(after) {
        // Shorter first, so that position 10 follows position 9.
        let order = |key: &String| if key.parse::<usize>().is_ok() { key.len() } else { 0 };
        let keys = before.members().chain(after.members()).map(|key| (order(key), key));
        for (_, key) in keys.collect::<BTreeSet<_>>() {
            let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
            compare(&path, before.member(key), after.member(key), found);
        }
    } else if before != after {
        found.push(difference(path, before, after));
    }
}

/// Both sides whole. What is secret on one is hidden on both.
pub fn difference(path: &str, before: &Shown, after: &Shown) -> Difference {
    let mut sides = [before.value(), after.value()];
    if sides.contains(&plan::Value::Hidden) {
        let texts = sides.iter_mut().filter(|side| matches!(side, plan::Value::Text(_)));
        texts.for_each(|side| *side = plan::Value::Hidden);
    }
    let [before, after] = sides;
    Difference { path: path.to_owned(), before, after, replaces: false }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    /// Text that starts with `!` is a secret, and `?` is unknown.
    fn shown(value: &Value) -> Shown {
        match value.as_str() {
            Some("?") => Shown::Unknown,
            Some(text) if text.starts_with('!') => Shown::Hidden(value.clone()),
            _ => Shown::of(value, |_, member| shown(member)),
        }
    }

    fn compared(before: Value, after: Value) -> Vec<String> {
        let found = differences(&shown(&before), &shown(&after));
        found.iter().map(|it| format!("{} {:?} {:?}", it.path, it.before, it.after)).collect()
    }

    #[test]
    fn only_changed_leaves_are_listed() {
        let before = json!({"size": 5, "tags": {"a": "1"}, "ids": ["x"], "none": [], "key": "!1"});
        let after = json!({"size": 10, "tags": {"a": "1", "b": "2"}, "ids": "?", "key": "!1"});
        let expected = [
            r#"ids Text("[\"x\"]") Unknown"#,
            r#"size Text("5") Text("10")"#,
            r#"tags.b Absent Text("2")"#,
        ];
        assert_eq!(compared(before, after), expected);
    }

    #[test]
    fn what_is_secret_on_one_side_is_hidden_on_both() {
        let found = compared(json!({"a": "old", "b": ["!x"]}), json!({"a": "!new", "b": "?"}));
        assert_eq!(found, ["a Hidden Hidden", "b Hidden Unknown"]);
    }

    fn values() -> impl Strategy<Value = Value> {
        let leaf = prop::sample::select(vec![json!(null), json!(1), json!("?"), json!("!s3cret")]);
        leaf.prop_recursive(3, 20, 3, |inner| {
            let map = prop::collection::btree_map("[ab0]", inner.clone(), 0..3);
            let list = prop::collection::vec(inner, 0..3);
            prop_oneof![list.prop_map(Value::from), map.prop_map(Value::from_iter)]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_difference_shows_a_secret(before in values(), after in values()) {
            prop_assert!(compared(before.clone(), before.clone()).is_empty());
            prop_assert!(!compared(before, after).concat().contains("s3cret"));
        }
    }
}
