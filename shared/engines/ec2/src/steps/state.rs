//! What an operation remembers between its steps.

use serde::{Deserialize, Serialize};
use stackhook_domain::plan::Outputs;
use stackhook_driver::ports::engine::Opaque;

use crate::decide::refresh::Wanted;
use crate::decide::release::Revision;
use crate::model::spec::Release;

const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum State {
    /// Nothing is decided, or a plan was given that nobody will carry out.
    #[default]
    Looking,
    /// The group was seen to be as wanted.
    InPlace(Outputs),
    /// The deletion is planned.
    Leaving,
    /// A deployment is planned. Its bundle may not be in S3 yet.
    Pushing(Box<Order>),
    /// The deployment may have been created.
    Creating(Box<Order>),
    Deploying(Box<Order>, Watch),
    /// A refresh is planned.
    Ready(Box<Wanted>),
    /// The refresh may have been started. It would be newer than the one with the id `after`.
    Starting {
        wanted: Box<Wanted>,
        after: Option<String>,
    },
    Refreshing(Box<Wanted>, Watch),
}

/// The deployment that was planned.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Order {
    pub release: Release<String>,
    pub revision: Revision,
    /// The second, by AWS's clock, at which the group's latest deployment was made.
    pub since: Option<i64>,
}

/// A deployment or refresh that is being followed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Watch {
    pub id: String,
    /// Whether it was told to stop.
    pub is_stopping: bool,
    /// How often something that should soon appear was looked for in vain.
    pub misses: u32,
}

impl Watch {
    const PATIENCE: u32 = 5;

    pub(super) fn of(id: String) -> Self {
        Self { id, is_stopping: false, misses: 0 }
    }

    /// Counts a look in vain, and says whether another is worth it.
    pub(super) fn looks_again(&mut self) -> bool {
        self.misses = self.misses.saturating_add(1);
        self.misses < Self::PATIENCE
    }
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    state: State,
}

impl State {
    pub(super) fn read(stored: &Opaque) -> Option<Self> {
        Stored::deserialize(stored).ok().filter(|it| it.version == VERSION).map(|it| it.state)
    }

    pub(super) fn stored(self) -> Opaque {
        serde_json::to_value(Stored { version: VERSION, state: self }).unwrap_or_default()
    }

    /// Whether the machines may be changing because of this operation.
    pub(super) fn may_be_running(&self) -> bool {
        matches!(
            self,
            Self::Creating(_) | Self::Deploying(..) | Self::Starting { .. } | Self::Refreshing(..)
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_stored_state_is_read_unless_it_is_newer() {
        let order = json!({
            "release": {
                "application": "web", "group": "live", "source": { "folder": { "path": "web" } },
                "conduct": { "ignore_stop_failures": false },
            },
            "revision": { "bucket": "b", "key": "k.zip", "bundle_type": "zip" },
        });
        let watch = json!({ "id": "d-1", "is_stopping": true, "misses": 0 });
        let mut stored = json!({ "version": 1, "state": { "deploying": [order, watch] } });
        let state = State::read(&stored).unwrap();
        assert!(state.may_be_running());
        assert_eq!(State::read(&state.clone().stored()), Some(state));
        stored["version"] = json!(2);
        assert_eq!(State::read(&stored), None);
    }
}
