//! Faults that tests inject, each scoped to the calls that a filter selects.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::calls::{Call, CallFilter};
use super::lock;
use super::wire::{Answer, Protocol};

/// What happens to a call that a fault hits.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Effect {
    /// The service's own throttling error. The call is not carried out.
    Throttle,
    /// Throttles the calls beyond this many in any one second.
    RateLimit(usize),
    /// This error. The call is not carried out.
    Fail {
        /// The HTTP status.
        status: u16,
        /// The error code, such as `InternalFailure`.
        code: String,
    },
    /// The call is carried out after this long.
    Delay(Duration),
    /// The call is carried out, and the connection closes with no answer.
    LoseAnswer,
}

/// A fault: by default it hits every call that its filter selects, until it is removed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fault {
    effect: Effect,
    calls: CallFilter,
    body: Option<String>,
    after: u64,
    one_in: u64,
    times: Option<u64>,
}

impl Fault {
    /// A fault with `effect` on the calls that `calls` selects.
    pub fn new(effect: Effect, calls: CallFilter) -> Self {
        Self { effect, calls, body: None, after: 0, one_in: 1, times: None }
    }

    /// Only requests whose body contains `text`: the way to single out items of a shared table or queue.
    pub fn body_containing(self, text: impl Into<String>) -> Self {
        Self { body: Some(text.into()), ..self }
    }

    /// Lets the first `calls` pass.
    pub fn after(self, calls: u64) -> Self {
        Self { after: calls, ..self }
    }

    /// Hits the first call of every `calls`.
    pub fn one_in(self, calls: u64) -> Self {
        Self { one_in: calls.max(1), ..self }
    }

    /// Stops after this many hits.
    pub fn times(self, hits: u64) -> Self {
        Self { times: Some(hits), ..self }
    }
}

/// Names an injected fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FaultId(u64);

struct Armed {
    fault: Fault,
    seen: u64,
    hits: u64,
    admitted: VecDeque<Instant>,
}

impl Armed {
    fn strikes(&mut self, call: &Call, body: &[u8], now: Instant) -> bool {
        let fault = &self.fault;
        let selected = fault.times.is_none_or(|times| self.hits < times)
            && fault.calls.matches(call)
            && fault.body.as_ref().is_none_or(|text| String::from_utf8_lossy(body).contains(text));
        if !selected {
            return false;
        }
        self.seen += 1;
        if !(self.seen - 1)
            .checked_sub(fault.after)
            .is_some_and(|nth| nth.is_multiple_of(fault.one_in))
        {
            return false;
        }
        if let Effect::RateLimit(per_second) = fault.effect {
            self.admitted.retain(|at| now.duration_since(*at) < Duration::from_secs(1));
            if self.admitted.len() < per_second {
                self.admitted.push_back(now);
                return false;
            }
        }
        self.hits += 1;
        true
    }
}

#[derive(Default)]
pub(super) struct Faults(Mutex<Table>);

#[derive(Default)]
struct Table {
    issued: u64,
    armed: BTreeMap<FaultId, Armed>,
}

impl Faults {
    pub(super) fn add(&self, fault: Fault) -> FaultId {
        let mut table = lock(&self.0);
        table.issued += 1;
        let id = FaultId(table.issued);
        table.armed.insert(id, Armed { fault, seen: 0, hits: 0, admitted: VecDeque::new() });
        id
    }

    pub(super) fn hits(&self, id: FaultId) -> Option<u64> {
        lock(&self.0).armed.get(&id).map(|armed| armed.hits)
    }

    pub(super) fn remove(&self, id: FaultId) -> Option<u64> {
        lock(&self.0).armed.remove(&id).map(|armed| armed.hits)
    }

    /// The effect of the oldest fault that hits this call.
    pub(super) fn effect_on(&self, call: &Call, body: &[u8]) -> Option<Effect> {
        let now = Instant::now();
        let mut table = lock(&self.0);
        table
            .armed
            .values_mut()
            .find_map(|armed| armed.strikes(call, body, now).then(|| armed.fault.effect.clone()))
    }
}

/// The answer of a service that throttles.
pub(super) fn throttled(protocol: Protocol, service: &str) -> Answer {
    let (status, code, message) = match (service, protocol) {
        ("s3", _) => (503, "SlowDown", "Please reduce your request rate."),
        (_, Protocol::Query) => (400, "Throttling", "Rate exceeded"),
        (_, Protocol::Json) => (400, "ThrottlingException", "Rate exceeded"),
        (_, Protocol::Rest) => (429, "TooManyRequestsException", "Rate exceeded"),
    };
    Answer::error(protocol, service, status, code, message)
}
