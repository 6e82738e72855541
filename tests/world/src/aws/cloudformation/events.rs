//! Stack events. The emulator reports every resource as updated, one at a time, and skips the clean-up.

use super::change::{Action, Change};
use super::emulator::{As, Outcome};
use super::exchange::Exchange;
use super::execution::OWN_TOKEN;
use super::form::Form;
use super::locations::restore;
use super::resource_types::NESTED_STACK;
use super::xml::Xml;

impl Exchange<'_> {
    pub(super) async fn describe_stack_events(&mut self) -> Outcome {
        self.existing_stack().await?;
        self.record.stale = None;
        let mut emulated = self.pass_on().await?.take("StackEvents");
        emulated.reverse();
        self.name_failed_children(&mut emulated).await?;

        let mut events = Vec::new();
        for operation in emulated.chunk_by(|one, next| token(one) == token(next)) {
            let token = operation.first().map_or("", token);
            let Some(changes) = self.record.operations.get(token) else {
                events.extend_from_slice(operation);
                continue;
            };
            // An execution that was deferred has had its first event already.
            let announced = self.record.events.iter().any(|event| self::token(event) == token);
            events.extend(retell(operation, changes).into_iter().skip(announced.into()));
        }
        let events = merge(events, &self.record.events).into_iter().rev().map(|mut event| {
            if token(&event).starts_with(OWN_TOKEN) {
                event.take("ClientRequestToken");
            }
            event
        });
        Ok(Xml::node("", [Xml::node("StackEvents", events)]))
    }

    /// The emulator passes a nested stack's error up. AWS only says which stack to look in.
    async fn name_failed_children(&self, events: &mut [Xml]) -> Outcome<()> {
        let failed_child = |event: &&mut Xml| {
            event.get("ResourceType") == NESTED_STACK
                && matches!(status(event), "CREATE_FAILED" | "UPDATE_FAILED")
                && event.get("PhysicalResourceId").is_empty()
        };
        for event in events.iter_mut().filter(failed_child) {
            let stacks = self
                .emulator
                .list(As::Administrator, Form::new("ListStacks", []), "StackSummaries")
                .await?;
            let prefix = format!("{}-{}-", self.name, event.get("LogicalResourceId"));
            // The emulator names a child PARENT-LOGICAL-, and twelve more characters.
            let children = stacks.iter().filter(|it| {
                it.get("StackName").strip_prefix(&prefix).is_some_and(|end| end.len() == 12)
            });
            let mut candidates: Vec<_> = children.map(|child| child.get("StackId")).collect();
            let reason = restore(event.get("ResourceStatusReason"));
            event.set("ResourceStatusReason", &reason);
            while let Some(child) = candidates.pop() {
                let request = Form::new("DescribeStackEvents", [("StackName", child)]);
                let inner = self.emulator.list(As::Administrator, request, "StackEvents").await?;
                if let Some(cause) = inner
                    .iter()
                    .find(|it| token(it) == token(event) && status(it).ends_with("_FAILED"))
                {
                    let verb = if status(cause) == "CREATE_FAILED" { "create" } else { "update" };
                    let reason = format!(
                        "Embedded stack {child} was not successfully {verb}d: \
                         The following resource(s) failed to {verb}: [{}]. ",
                        cause.get("LogicalResourceId")
                    );
                    event.set("PhysicalResourceId", child);
                    event.set("ResourceStatusReason", &reason);
                    break;
                }
            }
        }
        Ok(())
    }
}

fn token(event: &Xml) -> &str {
    event.get("ClientRequestToken")
}

fn status(event: &Xml) -> &str {
    event.get("ResourceStatus")
}

fn is_of_stack(event: &Xml) -> bool {
    event.get("PhysicalResourceId") == event.get("StackId")
}

/// Two lists that are oldest first, as one. Within a millisecond an operation's start comes first.
fn merge(mut events: Vec<Xml>, imposed: &[Xml]) -> Vec<Xml> {
    let mut earliest = 0;
    for event in imposed {
        let time = event.get("Timestamp");
        let precedes = |other: &&Xml| {
            other.get("Timestamp") < time
                || (other.get("Timestamp") == time && token(other) != token(event))
        };
        earliest += events.iter().skip(earliest).take_while(precedes).count();
        events.insert(earliest, event.clone());
        earliest += 1;
    }
    events
}

/// The events of an executed change set, oldest first, as AWS would tell them.
fn retell(events: &[Xml], changes: &[Change]) -> Vec<Xml> {
    let Some((start, rest)) = events.split_first() else { return Vec::new() };
    let work = rest
        .iter()
        .take_while(|event| !is_of_stack(event) && !status(event).starts_with("DELETE_"))
        .count();
    let (work, ending) = rest.split_at(work);

    let mut told = vec![start.clone().with(Xml::leaf("ResourceStatusReason", "User Initiated"))];
    for event in work {
        let change =
            changes.iter().find(|change| change.logical_id == event.get("LogicalResourceId"));
        let failed = status(event).ends_with("_FAILED");
        let mut event = event.clone();
        match change {
            Some(change) if change.action == Action::Add => {
                event.set("ResourceStatus", &status(&event).replace("UPDATE_", "CREATE_"));
            }
            Some(change) if event.get("PhysicalResourceId").is_empty() => {
                event.set("PhysicalResourceId", &change.physical_id)
            }
            None if !failed => continue,
            _ => {}
        }
        told.push(event.clone());
        if failed {
            cancel_siblings(&mut told, &event, changes);
        }
    }

    let succeeds = ending
        .iter()
        .find(|event| is_of_stack(event))
        .is_some_and(|event| status(event) == "UPDATE_COMPLETE");
    if let Some(first) = ending.first().filter(|_| succeeds) {
        let stack = [start.get("LogicalResourceId"), NESTED_STACK, start.get("StackId")];
        told.push(derived(first, stack, "UPDATE_COMPLETE_CLEANUP_IN_PROGRESS", ""));
        let reported = |change: &Change| {
            ending.iter().any(|event| event.get("LogicalResourceId") == change.logical_id)
        };
        for change in
            changes.iter().filter(|change| change.action == Action::Remove && !reported(change))
        {
            told.extend(
                ["DELETE_IN_PROGRESS", "DELETE_COMPLETE"]
                    .map(|status| derived(first, resource(change), status, "")),
            );
        }
    }
    told.extend_from_slice(ending);
    told
}

/// AWS works on several resources at once, so a failure cancels others: those not yet begun, else the last one done.
fn cancel_siblings(told: &mut Vec<Xml>, failure: &Xml, changes: &[Change]) {
    let about = |event: &Xml, change: &Change| event.get("LogicalResourceId") == change.logical_id;
    let siblings = || {
        changes
            .iter()
            .filter(|it| matches!(it.action, Action::Add | Action::Modify) && !about(failure, it))
    };
    let mut cancelled: Vec<_> =
        siblings().filter(|change| !told.iter().any(|event| about(event, change))).collect();
    if cancelled.is_empty()
        && let Some(index) = told.iter().rposition(|event| status(event).ends_with("_COMPLETE"))
    {
        let done = told.remove(index);
        cancelled.extend(siblings().find(|change| about(&done, change)));
    }
    told.extend(cancelled.into_iter().map(|change| match change.action {
        Action::Add => {
            derived(failure, resource(change), "CREATE_FAILED", "Resource creation cancelled")
        }
        _ => derived(failure, resource(change), "UPDATE_FAILED", "Resource update cancelled"),
    }));
}

fn resource(change: &Change) -> [&str; 3] {
    [&change.logical_id, &change.kind, &change.physical_id]
}

/// An event at the time of another, with an id that is the same on every read.
fn derived(
    beside: &Xml,
    [logical_id, kind, physical_id]: [&str; 3],
    status: &str,
    reason: &str,
) -> Xml {
    let mut event = beside.clone();
    event.set("EventId", &format!("{logical_id}-{status}-{}", beside.get("EventId")));
    event.set("LogicalResourceId", logical_id);
    event.set("ResourceType", kind);
    event.set("PhysicalResourceId", physical_id);
    event.set("ResourceStatus", status);
    event.set("ResourceStatusReason", reason);
    event
}
