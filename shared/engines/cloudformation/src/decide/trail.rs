//! Finds one operation in a stack's events.

use aws_sdk_cloudformation::primitives::{DateTime, DateTimeFormat};
use stackhook_aws::Masker;

use super::kinds;
use super::stack::Status;

/// Reasons that CloudFormation gives in just these words, so that they hold no secret.
const USER_INITIATED: &str = "User Initiated";
const CANCELLED: [&str; 2] = ["Resource creation cancelled", "Resource update cancelled"];

const WITHHELD: &str = "the reason is not shown, since it could quote a secret that stackhook can \
                        no longer read; see the stack's events in the CloudFormation console";

/// One of a stack's events. Its reason may quote a secret.
#[derive(Clone, Debug, Default)]
pub(crate) struct Event {
    /// In AWS's milliseconds.
    pub(crate) at: i64,
    /// Whether it is about the stack itself.
    pub(crate) of_stack: bool,
    /// Whether it only repeats the status, to say that the configuration is complete.
    pub(crate) repeats: bool,
    pub(crate) name: String,
    pub(crate) kind: String,
    pub(crate) physical_id: Option<String>,
    pub(crate) status: Status,
    pub(crate) reason: Option<String>,
    pub(crate) token: Option<String>,
}

impl Event {
    /// Whether the operation that was started with `token` begins here.
    pub(crate) fn starts(&self, token: &str, statuses: &[&str]) -> bool {
        self.of_stack
            && !self.repeats
            && self.token.as_deref() == Some(token)
            && statuses.contains(&self.status.as_str())
    }

    /// A line of the log.
    pub(crate) fn line(&self) -> String {
        let time = DateTime::from_secs(self.at / 1000).fmt(DateTimeFormat::DateTime);
        let Self { name, kind, status, .. } = self;
        let reason = self.reason.as_deref().map(|why| format!(": {why}")).unwrap_or_default();
        format!("{} {name} ({kind}) {status}{reason}", time.unwrap_or_default())
    }

    /// Whether it failed for a reason of its own, and not because another resource did.
    pub(super) fn is_cause(&self) -> bool {
        let is_cancelled = self.reason.as_deref().is_some_and(|why| {
            why.contains("creation cancelled") || why.contains("update cancelled")
        });
        !self.of_stack && self.status.is_failed() && !is_cancelled
    }
}

/// The events of one operation.
#[derive(Clone, Debug)]
pub(crate) struct Trail {
    /// Oldest first.
    pub(crate) events: Vec<Event>,
    /// The status that it ended in, once it has.
    pub(crate) end: Option<Status>,
    /// Whether another operation has begun since.
    pub(crate) overtaken: bool,
}

impl Trail {
    /// Takes the operation that begins with the first of `events`, which are oldest first.
    pub(crate) fn new(mut events: Vec<Event>) -> Self {
        let last = events.iter().position(|event| event.of_stack && event.status.is_final());
        let later = last.map(|last| events.split_off(last + 1)).unwrap_or_default();
        let end = last.and(events.last()).map(|event| event.status.clone());
        let overtaken = later.iter().any(|event| event.of_stack && !event.status.is_final());
        Self { events, end, overtaken }
    }

    /// The resources that failed to go while an update cleaned up, which does not fail it.
    pub(crate) fn left_behind(&self, masker: Option<&Masker>) -> Vec<String> {
        let failed = self.events.iter().enumerate().filter(|(index, event)| {
            let mut later = self.events.iter().skip(index + 1);
            !event.of_stack
                && event.status.is("DELETE_FAILED")
                && later.all(|later| later.physical_id != event.physical_id)
        });
        let warn = |(_, event): (usize, &Event)| {
            let id = masker.zip(event.physical_id.as_deref()).map(|(masker, id)| masker.mask(id));
            format!(
                "{} ({}) could not be deleted, and is no longer part of the stack. Delete {} by \
                 hand. {}",
                event.name,
                event.kind,
                id.as_deref().unwrap_or("it"),
                event.reason.as_deref().unwrap_or_default(),
            )
        };
        failed.map(warn).collect()
    }

    /// The events from where the stack began to roll back.
    pub(crate) fn rollback(&self) -> &[Event] {
        let is_rollback =
            |event: &Event| event.of_stack && event.status.as_str().contains("ROLLBACK");
        let start = self.events.iter().position(is_rollback);
        start.and_then(|start| self.events.get(start..)).unwrap_or_default()
    }
}

/// Takes the secrets out of the events' reasons; without a masker, the reasons themselves.
pub(crate) fn conceal(events: &mut [Event], masker: Option<&Masker>) {
    for reason in events.iter_mut().filter_map(|event| event.reason.as_mut()) {
        if reason != USER_INITIATED && !CANCELLED.contains(&reason.as_str()) {
            *reason = masker.map_or_else(|| WITHHELD.to_owned(), |masker| masker.mask(reason));
        }
    }
}

/// The first resource to fail in `events`, and the id of the stack that it nests, if it does.
pub(crate) fn culprit(events: &[Event]) -> Option<(&Event, Option<&str>)> {
    let first = events.iter().find(|event| event.is_cause())?;
    let mut same = events.iter().filter(|event| event.name == first.name && !event.of_stack);
    let id = first.physical_id.as_deref().or_else(|| same.find_map(|e| e.physical_id.as_deref()));
    Some((first, id.filter(|_| kinds::is_stack(&first.kind))))
}

/// What the stack itself said, for a failure that is no resource's, such as an alarm.
pub(crate) fn stack_reason(events: &[Event]) -> Option<&str> {
    let reasons =
        events.iter().filter(|e| e.of_stack && !e.repeats).filter_map(|e| e.reason.as_deref());
    reasons.into_iter().find(|why| *why != USER_INITIATED)
}
