//! Which deployment is ours, and how it stands. A service that rolled back looks healthy, so
//! only our own deployment counts.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use stackhook_domain::time::Timestamp;

use super::live::{Record, Service};
use super::memo::Memo;
use super::order::{Order, Update};
use crate::json::short;

/// How long ECS may describe a new service as missing.
const LAG: Duration = Duration::from_secs(60);

/// One call that starts a deployment, and what was there before it. `UpdateService` takes no
/// token, so this is how a later step tells whether the call was made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub(crate) order: Order,
    pub(crate) update: Update,
    /// The revision that the service had.
    pub(crate) previous: Option<String>,
    /// The ids of the deployments, and the ARNs of the recent records, that are not ours.
    pub(crate) earlier: Vec<String>,
    pub(crate) since: Timestamp,
}

/// What became of an attempt whose answer is not at hand.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Trace {
    /// The call was not made, or making it again does no harm.
    None,
    /// It started the deployment with this id, which is empty if that has left the service.
    Started(String),
    /// It started one that the service does not show yet.
    Lagging,
    /// Someone else started one.
    Overtaken,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Done,
    /// With the words for it.
    Going(String),
    /// With the cause.
    Failed(String),
}

impl Attempt {
    fn is_earlier(&self, id: &str) -> bool {
        self.earlier.iter().any(|earlier| earlier == id)
    }

    pub(crate) fn trace(
        &self,
        live: &Service,
        record: Option<&Record>,
        last: Option<&Memo>,
    ) -> Trace {
        let new = live.primary().filter(|primary| !self.is_earlier(&primary.id));
        let is_set = self.order.creates || self.order.update(live, last).is_carried_out();
        match (new, record) {
            (_, Some(record)) if record.is_rolled_back() => Trace::Started(String::new()),
            (Some(new), _) if is_set && new.task_definition == self.order.revision() => {
                Trace::Started(new.id.clone())
            }
            (Some(_), _) => Trace::Overtaken,
            (None, Some(record)) if record.is_abandoned() => Trace::Started(String::new()),
            (None, Some(_)) => Trace::Lagging,
            (None, None) => Trace::None,
        }
    }

    /// How the deployment `id` stands.
    pub(crate) fn standing(
        &self,
        id: &str,
        live: Option<&Service>,
        record: Option<&Record>,
        now: Timestamp,
    ) -> Standing {
        let revision = short(self.order.revision());
        let failed = |how: &str, reason: &str| {
            let reason = if reason.is_empty() { String::new() } else { format!(": {reason}") };
            let reason = reason.trim_end_matches('.');
            Standing::Failed(format!("The deployment of {revision} {how}{reason}."))
        };
        let unseen = Standing::Going(format!("waiting for ECS to start {revision}"));
        let live = match live {
            Some(live) if !live.is_draining() => live,
            None if self.order.creates && now.since(self.since) < LAG => return unseen,
            _ => return failed("ended", "someone deleted the service"),
        };
        let primary = live.primary();
        let is_replaced = primary.is_some_and(|it| it.id != id && !self.is_earlier(&it.id));
        match (live.deployment(id), record) {
            (Some(ours), _) if ours.has_failed() => failed("failed", &ours.rollout_state_reason),
            (_, Some(it)) if it.is_rolled_back() => failed("was rolled back", &it.status_reason),
            _ if is_replaced => failed("was replaced", "someone else started another"),
            (_, Some(it)) if it.is_abandoned() => failed("was stopped", &it.status_reason),
            (Some(ours), _) if ours.status != "PRIMARY" => failed("was rolled back", ""),
            (Some(ours), _) => {
                let is_short =
                    self.order.count.is_some() && ours.running_count < ours.desired_count;
                let is_recorded = record.is_none_or(Record::has_ended);
                if live.rollout().is_none() && is_recorded && !is_short {
                    Standing::Done
                } else {
                    Standing::Going(live.counts(ours))
                }
            }
            (None, _) => unseen,
        }
    }

    /// A rollback leaves the count, and a revert in Git would not set it. One that someone else
    /// has set since stays. A stale read may still show the count from before.
    pub(crate) fn count_to_restore(&self, live: &Service) -> Option<&Value> {
        let before = self.update.undo.get("desiredCount")?;
        let count = live.desired_count;
        (self.order.count == Some(count) || *before == count).then_some(before)
    }

    /// Where a failure has left the service, in a sentence.
    pub(crate) fn aftermath(&self, id: &str, live: Option<&Service>) -> String {
        let Some((live, primary)) = live.and_then(|live| Some((live, live.primary()?))) else {
            return "The service is gone.".to_owned();
        };
        let (revision, counts) = (short(&primary.task_definition), live.counts(primary));
        if live.rollout().is_some() {
            format!("The service has not settled ({counts}). Look at it in ECS.")
        } else if primary.has_failed() {
            format!("ECS did not roll back ({counts}). Deploy a fix, or revert.")
        } else if primary.id != id && self.previous.as_ref() == Some(&primary.task_definition) {
            format!("The service is back on {revision}.")
        } else {
            format!("The service runs {revision}.")
        }
    }
}

/// When something that began at `since` is late. It leaves time to go back before `deadline`.
pub(crate) fn due(since: Timestamp, timeout: Duration, deadline: Timestamp) -> Timestamp {
    since + timeout.min(deadline.since(since) / 4 * 3)
}
