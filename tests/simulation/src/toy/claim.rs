//! What an operation says of itself. The judge holds it to that, and believes none of it.

use futures::FutureExt as _;
use serde_json::Value;
use stackhook_domain::time::Timestamp;
use stackhook_driver::ports::engine::{Job, Mode};
use stackhook_driver::ports::store::{Key, Objects as _, Table as _};

use crate::world::State;

/// Why a deployment happens. From outside, a rollback looks like a stale apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Change,
    Heal,
    Redeploy,
    Pinned,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Claim {
    pub kind: Kind,
    /// Whether it may pass a freeze.
    pub urgent: bool,
    /// When it got its lock.
    pub began: Timestamp,
}

impl Claim {
    pub fn of(state: &State, job: &Job<'_>) -> Self {
        let operation = stored(state, job.token).expect("a running apply has a record");
        let work = &operation["open"];
        let terms = &work["order"]["task"]["change"]["terms"];
        let is = |term: &str| terms[term].as_bool().expect("a permit has terms");
        let kind = match job.mode {
            _ if is("pinned") => Kind::Pinned,
            Mode::Change => Kind::Change,
            Mode::Heal => Kind::Heal,
            Mode::Redeploy => Kind::Redeploy,
        };
        let began = work["stage"]["running"]["began"].as_u64().expect("it has begun");
        Self { kind, urgent: is("urgent"), began: Timestamp(began) }
    }
}

fn stored(state: &State, token: &str) -> Option<Value> {
    let key = Key { partition: format!("apply#{token}"), name: "operation".to_owned() };
    let item = state.table.get(&[key]).now_or_never()?.ok()?.pop()??;
    let mut place = serde_json::from_str::<Value>(&item.body).ok()?["data"]["state"].take();
    let Some(name) = place["object"].as_str() else { return Some(place["inline"].take()) };
    let object = state.objects.get(name).now_or_never()?.ok()??;
    Some(serde_json::from_slice::<Value>(&object).ok()?["data"].take())
}
