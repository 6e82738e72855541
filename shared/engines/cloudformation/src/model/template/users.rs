//! Which parts of a template use which.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::evaluate::{Piece, pieces, sub_arguments};
use super::{Template, call};

/// What depends on some parameters or resources.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Users {
    /// Logical ids.
    pub resources: BTreeSet<String>,
    /// Names of outputs.
    pub outputs: BTreeSet<String>,
}

/// Something that can be named. Conditions and outputs have names of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Name<'a> {
    /// A parameter, pseudo parameter or resource.
    Value(&'a str),
    Condition(&'a str),
    Output(&'a str),
}

impl Template {
    /// What uses any of `names`, directly or through other resources and conditions.
    ///
    /// `names` are parameters, pseudo parameters or resources.
    pub fn users_of(&self, names: &BTreeSet<String>) -> Users {
        let mut users_by_name: BTreeMap<Name<'_>, Vec<Name<'_>>> = BTreeMap::new();
        let mut note = |user, used: Vec<_>| {
            used.into_iter().for_each(|name| users_by_name.entry(name).or_default().push(user));
        };
        for (name, condition) in &self.conditions {
            note(Name::Condition(name), names_in(condition));
        }
        for (id, resource) in &self.resources {
            note(Name::Value(id), names_in(&resource.properties));
            note(Name::Value(id), resource.condition.iter().map(|c| Name::Condition(c)).collect());
        }
        for (name, output) in &self.outputs {
            note(Name::Output(name), names_in(&output.value));
            note(Name::Output(name), output.export.iter().flat_map(names_in).collect());
            note(Name::Output(name), output.condition.iter().map(|c| Name::Condition(c)).collect());
        }

        let mut users = Users::default();
        let mut pending: Vec<Name<'_>> = names.iter().map(|name| Name::Value(name)).collect();
        while let Some(name) = pending.pop() {
            for user in users_by_name.remove(&name).unwrap_or_default() {
                match user {
                    Name::Value(id) => _ = users.resources.insert(id.to_owned()),
                    Name::Output(name) => _ = users.outputs.insert(name.to_owned()),
                    Name::Condition(_) => {}
                }
                pending.push(user);
            }
        }
        users
    }

    /// The parameters and resources whose values `value` is built from.
    pub(in crate::model) fn values_in(value: &Value) -> impl Iterator<Item = &str> {
        names_in(value).into_iter().filter_map(|name| match name {
            Name::Value(name) => Some(name),
            _ => None,
        })
    }
}

fn names_in(value: &Value) -> Vec<Name<'_>> {
    let mut names = Vec::new();
    let mut pending = vec![value];
    while let Some(value) = pending.pop() {
        names.extend(named_by_call(value));
        match value {
            Value::Array(items) => pending.extend(items),
            Value::Object(map) => pending.extend(map.values()),
            _ => {}
        }
    }
    names
}

/// What `value` itself names, if it is a call; not what its arguments do.
pub(super) fn named_by_call(value: &Value) -> Vec<Name<'_>> {
    match call(value) {
        Some(("Ref", Value::String(name))) => vec![Name::Value(name)],
        Some(("Condition", Value::String(name))) => vec![Name::Condition(name)],
        Some(("Fn::GetAtt", arguments)) => first(arguments).map(Name::Value).into_iter().collect(),
        Some(("Fn::If", arguments)) => first(arguments).map(Name::Condition).into_iter().collect(),
        Some(("Fn::Sub", argument)) => {
            let Some((text, own)) = sub_arguments(argument) else { return Vec::new() };
            let outer = pieces(text).into_iter().filter_map(|piece| match piece {
                Piece::Variable(name) if own.is_none_or(|own| own.get(name).is_none()) => {
                    name.split('.').next().map(Name::Value)
                }
                _ => None,
            });
            outer.collect()
        }
        _ => Vec::new(),
    }
}

fn first(arguments: &Value) -> Option<&str> {
    arguments.get(0)?.as_str()
}
