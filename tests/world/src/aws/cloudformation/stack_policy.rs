//! Stack policies, which the emulator stores and does not apply.

use serde_json::Value;

use super::change::{Action, Change, Replacement};
use super::template::{at, one_or_many, text};

/// Why the policy forbids a change. With a policy, whatever it does not allow is denied.
pub(super) fn denial(policy: &Value, change: &Change) -> Option<String> {
    let action = match (change.action, change.replacement()) {
        (Action::Add | Action::Import | Action::SyncWithActual, _) => return None,
        (Action::Remove, _) => "Update:Delete",
        (Action::Modify, Replacement::True) => "Update:Replace",
        (Action::Modify, _) => "Update:Modify",
    };
    let resource = format!("LogicalResourceId/{}", change.logical_id);
    let applies = |statement: &Value| {
        let types = ["StringEquals", "StringLike"]
            .map(|test| at(at(at(statement, "Condition"), test), "ResourceType"));
        covers(statement, "Action", action)
            && covers(statement, "Resource", &resource)
            && types
                .iter()
                .all(|patterns| patterns.is_null() || any_matches(patterns, &change.kind))
    };
    let statements = at(policy, "Statement");
    let statements = statements.as_array().map_or(std::slice::from_ref(statements), Vec::as_slice);
    let first = |effect| {
        statements
            .iter()
            .position(|statement| text(statement, "Effect") == effect && applies(statement))
    };
    let culprit = match (first("Deny"), first("Allow")) {
        (Some(index), _) => format!("Statement [#{}] does not allow", index + 1),
        (None, None) => "No statement allows".to_owned(),
        (None, Some(_)) => return None,
    };
    Some(format!("Action denied by stack policy: {culprit} [{action}] for resource [{resource}];"))
}

fn covers(statement: &Value, element: &str, name: &str) -> bool {
    match statement.get(element) {
        Some(patterns) => any_matches(patterns, name),
        None => !any_matches(at(statement, &format!("Not{element}")), name),
    }
}

fn any_matches(patterns: &Value, name: &str) -> bool {
    one_or_many(patterns).into_iter().any(|pattern| matches(pattern, name))
}

fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    name.strip_prefix(start).is_some_and(|tail| {
        (0..=tail.len()).filter_map(|at| tail.get(at..)).any(|end| matches(rest, end))
    })
}
