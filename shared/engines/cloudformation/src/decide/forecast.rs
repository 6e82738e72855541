//! Tells from the templates what no change set can, since it would need a value that is not there.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;
use stackhook_domain::plan::{Action, Difference, Value, Verb};

use super::actions::{Actions, Level};
use super::kinds;
use super::schemas::Schemas;
use super::side::{Mention, mentions, shown};

/// Adds the actions that the difference between the two templates calls for.
pub(super) fn compare(level: &Level<'_>, schemas: &Schemas, actions: &mut Actions) {
    let Some(after) = &level.after else { return };
    let existed = |name: &str| level.before.as_ref().is_some_and(|b| b.has(name) != Some(false));
    for (name, resource) in &after.template.resources {
        if after.has(name) == Some(false) {
            continue;
        }
        let properties = after.properties(name);
        let Some(before) = level.before.as_ref().filter(|_| existed(name)) else {
            let mut action = level.action(name, &resource.kind, Verb::Create, None);
            action.differences = level.first_values(name, &properties);
            actions.insert(action.name.clone(), action);
            compare(&level.nested(name), schemas, actions);
            continue;
        };
        let earlier = before.properties(name);
        for path in earlier.keys().chain(properties.keys()).collect::<BTreeSet<_>>() {
            let (then, now) = (earlier.get(path), properties.get(path));
            if then != now {
                let mut difference = level.difference(name, path, [shown(then), shown(now)]);
                difference.replaces = schemas.may_replace(&resource.kind, path);
                record(level, name, &resource.kind, difference, actions);
            }
        }
    }
    for (name, resource) in level.before.iter().flat_map(|before| &before.template.resources) {
        if existed(name) && after.has(name) == Some(false) {
            actions
                .insert(level.path(name), level.action(name, &resource.kind, Verb::Delete, None));
        }
    }
}

/// Marks what uses `parameters` as changing, and then what uses that, until nothing is added.
pub(super) fn spread(
    level: &Level<'_>,
    parameters: &BTreeSet<String>,
    schemas: &Schemas,
    actions: &mut Actions,
) {
    let Some(after) = &level.after else { return };
    let mut roots = parameters.clone();
    roots.extend(
        after.template.resources.keys().filter(|n| actions.contains_key(&level.path(n))).cloned(),
    );
    let conditional = after.users_of(parameters).resources;
    let users = after.users_of(&roots).resources;
    let mut unmarked: BTreeMap<_, _> = (after.template.resources.iter())
        .filter(|(name, _)| users.contains(*name) && after.has(name) != Some(false))
        .map(|(name, resource)| (name, (resource, after.properties(name))))
        .collect();

    for (&name, (resource, _)) in &unmarked {
        if after.has(name).is_none() && conditional.contains(name) {
            mark_condition(level, name, &resource.kind, actions);
        }
    }
    let mut added = true;
    while std::mem::take(&mut added) {
        for (&name, (resource, properties)) in &mut unmarked {
            let is_conditional = conditional.contains(name);
            let moves = |value: &Json, actions: &Actions| {
                Movers { parameters, prefix: &level.prefix, actions }.reach(value, is_conditional)
            };
            let moving: Vec<_> =
                properties.extract_if(.., |_, value| moves(value, actions)).collect();
            for (path, value) in moving {
                added = true;
                if path == "Parameters" && kinds::is_stack(&resource.kind) {
                    let passed = value.as_object().into_iter().flatten();
                    let passed = passed.filter(|(_, value)| moves(value, actions));
                    let passed = passed.map(|(key, _)| key.clone()).collect();
                    spread(&level.nested(name), &passed, schemas, actions);
                }
                let today = level.before.as_ref().map(|side| side.properties(name));
                let today = today.map_or(Value::Unknown, |today| shown(today.get(&path)));
                let mut difference = level.difference(name, &path, [today, Value::Unknown]);
                difference.replaces = schemas.may_replace(&resource.kind, &path);
                record(level, name, &resource.kind, difference, actions);
            }
        }
    }
}

/// A resource whose condition may turn either way: it may come, or it may go.
fn mark_condition(level: &Level<'_>, name: &str, kind: &str, actions: &mut Actions) {
    let mut difference = level.difference(name, "Condition", [Value::Unknown, Value::Unknown]);
    if level.before.as_ref().is_some_and(|before| before.has(name) == Some(false)) {
        let create = || level.action(name, kind, Verb::Create, None);
        actions.entry(level.path(name)).or_insert_with(create);
    }
    difference.replaces = true;
    record(level, name, kind, difference, actions);
}

/// Adds a difference to a resource's action, in place of what was known of that property.
fn record(
    level: &Level<'_>,
    name: &str,
    kind: &str,
    mut difference: Difference,
    actions: &mut Actions,
) {
    let update = || level.action(name, kind, Verb::Update, None);
    let action = actions.entry(level.path(name)).or_insert_with(update);
    match action.verb {
        Verb::Delete | Verb::Import => return,
        Verb::Create => (difference.before, difference.replaces) = (Value::Absent, false),
        Verb::Update if difference.replaces => {
            let differences = std::mem::take(&mut action.differences);
            *action = Action { differences, ..level.action(name, kind, Verb::MayReplace, None) };
        }
        Verb::Update | Verb::MayReplace | Verb::Replace => {}
    }
    match action.differences.iter_mut().find(|known| known.path == difference.path) {
        Some(known) => {
            known.after = difference.after;
            known.replaces |= difference.replaces;
        }
        None => action.differences.push(difference),
    }
}

/// What may be different after an apply.
pub(super) struct Movers<'a> {
    pub(super) parameters: &'a BTreeSet<String>,
    pub(super) prefix: &'a str,
    pub(super) actions: &'a Actions,
}

impl Movers<'_> {
    /// Whether the reduced `value` may be different. `is_conditional`: a condition in it may turn.
    pub(super) fn reach(&self, value: &Json, is_conditional: bool) -> bool {
        let action = |name: &str| self.actions.get(&format!("{}{name}", self.prefix));
        mentions(value).into_iter().any(|mention| match mention {
            Mention::Name(name) => {
                self.parameters.contains(name) || action(name).is_some_and(is_new)
            }
            Mention::Attribute(name, attribute) => {
                action(name).is_some_and(|action| is_new(action) || !outlasts(attribute, action))
            }
            Mention::Condition => is_conditional,
            Mention::SecretReference => false,
        })
    }
}

/// Whether another physical resource may be behind the name afterwards.
fn is_new(action: &Action) -> bool {
    action.verb != Verb::Update || kinds::is_custom(&action.resource_type)
}

/// Whether an attribute stays through an update in place: those that identify the resource do.
fn outlasts(attribute: &str, update: &Action) -> bool {
    let identifies = ["Arn", "Id", "Name", "Url"].iter().any(|end| attribute.ends_with(end));
    let counts = ["Version", "Revision", "Latest"].iter().any(|word| attribute.contains(word));
    let is_changed = update.differences.iter().any(|difference| difference.path == attribute);
    identifies && !counts && !is_changed && !kinds::is_stack(&update.resource_type)
}
