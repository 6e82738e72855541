//! The record of calls.

use std::collections::VecDeque;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use super::lock;
use super::wire::Answer;

/// A world that runs for days forgets its oldest calls.
const KEPT_CALLS: usize = 500_000;

/// A place in the record of calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mark(usize);

/// One signed call to AWS.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    /// When it arrived.
    pub at: jiff::Timestamp,
    /// The service's signing name: `cloudformation`, `dynamodb`, `s3`, `sqs`, …
    pub service: String,
    /// The API action, such as `CreateChangeSet`.
    pub action: String,
    /// The access key that signed it.
    pub access_key: String,
    /// The name of the caller's role, if it was assumed through the proxy.
    pub role: Option<String>,
    /// The function of the installation that made it, such as `planner`.
    pub function: Option<String>,
    /// The stack, table, queue, parameter, secret, role or `bucket/key` that it names.
    pub resource: Option<String>,
    /// The HTTP status of the answer; `None` while it is under way, or if the answer was lost.
    pub status: Option<u16>,
    /// The size of the request's body.
    pub sent: usize,
    /// The size of the answer's.
    pub received: usize,
    /// Whether it was turned away for its rate.
    pub throttled: bool,
}

/// Selects calls. The default selects all of them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CallFilter {
    since: Mark,
    service: Option<String>,
    action: Option<String>,
    role: Option<String>,
    prefix: Option<String>,
    containing: Option<String>,
    by_functions: bool,
}

impl CallFilter {
    /// Every call.
    pub fn all() -> Self {
        Self::default()
    }

    /// Calls to one service, by its signing name.
    pub fn service(service: impl Into<String>) -> Self {
        Self { service: Some(service.into()), ..Self::default() }
    }

    /// CloudFormation calls on stacks whose names start with `prefix`.
    pub fn stacks(prefix: impl Into<String>) -> Self {
        Self::service("cloudformation").prefix(prefix)
    }

    /// Only calls made after the mark was taken.
    pub fn since(self, since: Mark) -> Self {
        Self { since, ..self }
    }

    /// Only calls that the installation's functions make.
    pub fn by_functions(self) -> Self {
        Self { by_functions: true, ..self }
    }

    /// Only one API action.
    pub fn action(self, action: impl Into<String>) -> Self {
        Self { action: Some(action.into()), ..self }
    }

    /// Only calls by a role whose name contains `role`.
    pub fn role(self, role: impl Into<String>) -> Self {
        Self { role: Some(role.into()), ..self }
    }

    /// Only calls on a resource whose name starts with `prefix`.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: Some(prefix.into()), ..self }
    }

    /// Only calls on a resource whose name contains `text`.
    pub fn containing(self, text: impl Into<String>) -> Self {
        Self { containing: Some(text.into()), ..self }
    }

    pub(super) fn matches(&self, call: &Call) -> bool {
        let resource = call.resource.as_deref().unwrap_or_default();
        self.service.as_ref().is_none_or(|service| *service == call.service)
            && (!self.by_functions || call.function.is_some())
            && self.action.as_ref().is_none_or(|action| *action == call.action)
            && self
                .role
                .as_ref()
                .is_none_or(|role| call.role.as_ref().is_some_and(|name| name.contains(role)))
            && self.prefix.as_ref().is_none_or(|prefix| resource.starts_with(prefix))
            && self.containing.as_ref().is_none_or(|text| resource.contains(text))
    }
}

#[derive(Default)]
pub(super) struct CallLog(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    forgotten: usize,
    calls: VecDeque<Call>,
}

impl CallLog {
    pub(super) fn mark(&self) -> Mark {
        let kept = lock(&self.0);
        Mark(kept.forgotten + kept.calls.len())
    }

    /// Records a call as it arrives, and returns its place.
    pub(super) fn begin(&self, call: Call) -> Mark {
        let mut kept = lock(&self.0);
        if kept.calls.len() == KEPT_CALLS {
            kept.calls.pop_front();
            kept.forgotten += 1;
        }
        kept.calls.push_back(call);
        Mark(kept.forgotten + kept.calls.len() - 1)
    }

    pub(super) fn end(&self, place: Mark, answer: &Answer, throttled: bool) {
        let mut kept = lock(&self.0);
        if let Some(call) =
            place.0.checked_sub(kept.forgotten).and_then(|index| kept.calls.get_mut(index))
        {
            call.status = Some(answer.status.as_u16());
            (call.received, call.throttled) = (answer.body.len(), throttled);
        }
    }

    pub(super) fn select(&self, filter: &CallFilter) -> Vec<Call> {
        let kept = lock(&self.0);
        let since = kept.calls.iter().skip(filter.since.0.saturating_sub(kept.forgotten));
        since.filter(|call| filter.matches(call)).cloned().collect()
    }
}
