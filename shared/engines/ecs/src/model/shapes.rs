//! The fields that ECS's API takes, from `shapes.txt`. A test holds that against AWS's API model.
//!
//! The file has `Structure:` and then its `field:type`s; a `!` marks a required field.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::Value;

pub(crate) const TASK: &str = "RegisterTaskDefinitionRequest";
pub(crate) const SERVICE: &str = "CreateServiceRequest";

pub(crate) struct Field {
    pub(crate) name: &'static str,
    pub(crate) required: bool,
    /// What [`Shape::of`] reads.
    pub(crate) kind: &'static str,
}

pub(crate) enum Shape<'a> {
    Text,
    Integer,
    Number,
    Boolean,
    /// Any JSON.
    Free,
    /// One of these words, which have `|` between them.
    Choice(&'a str),
    List(&'a str),
    Map(&'a str),
    Structure(&'static [Field]),
}

static STRUCTURES: LazyLock<BTreeMap<&str, Vec<Field>>> = LazyLock::new(|| {
    let mut structures = BTreeMap::<_, Vec<_>>::new();
    let mut current = "";
    let words = include_str!("shapes.txt").split_whitespace();
    for (name, kind) in words.filter_map(|word| word.split_once(':')) {
        if kind.is_empty() {
            current = name;
        } else {
            let field =
                Field { name: name.trim_end_matches('!'), required: name.ends_with('!'), kind };
            structures.entry(current).or_default().push(field);
        }
    }
    structures
});

impl<'a> Shape<'a> {
    pub(crate) fn of(kind: &'a str) -> Self {
        let inside = |open, close| kind.strip_prefix(open)?.strip_suffix(close);
        match kind {
            "text" => Self::Text,
            "int" => Self::Integer,
            "number" => Self::Number,
            "bool" => Self::Boolean,
            _ => (inside('(', ')').map(Self::Choice))
                .or_else(|| inside('[', ']').map(Self::List))
                .or_else(|| inside('{', '}').map(Self::Map))
                .or_else(|| STRUCTURES.get(kind).map(|fields| Self::Structure(fields)))
                .unwrap_or(Self::Free),
        }
    }
}

/// Of what ECS describes, the part that a request could set.
pub(crate) fn settable(value: &Value, kind: &str) -> Value {
    match (Shape::of(kind), value) {
        (Shape::List(item), Value::Array(items)) => {
            items.iter().map(|value| settable(value, item)).collect()
        }
        (Shape::Structure(fields), Value::Object(members)) => (fields.iter())
            .filter_map(|field| {
                let value = members.get(field.name).filter(|value| !value.is_null())?;
                Some((field.name, settable(value, field.kind)))
            })
            .collect(),
        _ => value.clone(),
    }
}
