//! Turns what was observed into plans, drift and endings. No call, no clock.

pub(crate) mod deployment;
pub(crate) mod refresh;
pub(crate) mod release;
#[cfg(test)]
mod tests;
pub(crate) mod values;

use stackhook_domain::drift::{Change, Drift, Drifted, Property};
use stackhook_domain::plan::{Action, Difference, Effect, Plan, Value, Verb};

const UNCERTAIN: &str = "It uses values that may change when its upstream stacks are applied.";
const FROM_SOURCES: &str = "Its group is not there yet, so it is planned from its sources alone.";

fn text(text: impl Into<String>) -> Value {
    Value::Text(text.into())
}

fn gap(path: &str, expected: Value, actual: Value) -> Property {
    Property { path: path.to_owned(), expected, actual }
}

fn difference(path: &str, before: Value, after: Value) -> Difference {
    Difference { path: path.to_owned(), before, after, replaces: false }
}

/// What closing `gap` changes.
fn closing(gap: Property) -> Difference {
    difference(&gap.path, gap.actual, gap.expected)
}

/// `name` is the same in every plan, since people confirm actions by it.
fn action(verb: Verb, resource_type: &str, name: &str, differences: Vec<Difference>) -> Action {
    let (resource_type, name) = (resource_type.to_owned(), name.to_owned());
    Action { verb, resource_type, name, data: None, security: false, differences }
}

/// `"1 instance"`, `"2 instances"`.
pub(crate) fn instances(count: impl std::fmt::Display) -> String {
    let count = count.to_string();
    format!("{count} instance{}", if count == "1" { "" } else { "s" })
}

/// `name` and the gaps' paths are spelled as in a plan, since a heal's plan is compared with them.
fn modified(name: &str, resource_type: &str, gaps: Vec<Property>) -> Drift {
    if gaps.is_empty() {
        Drift::default()
    } else {
        drift(name, resource_type, Change::Modified(gaps))
    }
}

/// The drift of a group that is gone.
pub(crate) fn deleted(name: &str, resource_type: &str) -> Drift {
    drift(name, resource_type, Change::Deleted)
}

fn drift(name: &str, resource_type: &str, change: Change) -> Drift {
    let (name, resource_type) = (name.to_owned(), resource_type.to_owned());
    Drift { resources: vec![Drifted { name, resource_type, change }], ..Drift::default() }
}

/// The plan to delete an instance. Its group belongs to whoever made it.
pub(crate) fn removal() -> Plan {
    let warning = "stackhook stops deploying to the group, and removes nothing from AWS. The \
                   machines keep running until the stack that made them is deleted.";
    Plan { effect: Effect::Delete, warnings: vec![warning.to_owned()], ..Plan::default() }
}
