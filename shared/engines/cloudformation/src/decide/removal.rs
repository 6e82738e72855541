//! What goes when a stack is deleted, and what stands in the way of touching one.

use stackhook_domain::plan::{Action, Data, Effect, Plan, Value, Verb};

use super::kinds;
use super::settings::difference;
use super::stack::{Member, Stack};
use crate::model::Template;

/// The deletion of one resource, and the id of the stack that goes with it, if it nests one.
pub(crate) fn deletion<'a>(
    prefix: &str,
    member: &'a Member,
    template: Option<&Template>,
) -> (Action, Option<&'a str>) {
    let declared = template.and_then(|template| template.resources.get(&member.name));
    let data = kinds::fate(&member.kind, declared.and_then(|one| one.deletion_policy.as_deref()));
    let nested = member.nested().filter(|_| data != Some(Data::Retained));
    let action = Action {
        verb: Verb::Delete,
        resource_type: member.kind.clone(),
        name: format!("{prefix}{}", member.name),
        // A nested stack's own resources say what is lost.
        data: data.filter(|_| nested.is_none()),
        security: kinds::grants_access(&member.kind),
        differences: Vec::new(),
    };
    (action, nested)
}

/// The plan to delete `stack`. Its outputs' values are not shown, since they may hold secrets.
pub(crate) fn plan(stack: &Stack, actions: Vec<Action>, warnings: Vec<String>) -> Plan {
    let outputs = stack.outputs.keys().map(|name| difference(name, Value::Unknown, Value::Absent));
    let outputs = outputs.collect();
    Plan { effect: Effect::Delete, actions, outputs, warnings, ..Plan::default() }
}

/// Why `stack` may not be deleted. stackhook never lifts the protection by itself.
pub(crate) fn protection(stack: &Stack, name: &str) -> Option<String> {
    stack.protected.then(|| {
        format!(
            "The stack `{name}` ({}) has to be deleted, but has termination protection. If it \
             should go, run `aws cloudformation update-termination-protection \
             --no-enable-termination-protection --stack-name {name}` and try again.",
            stack.status
        )
    })
}
