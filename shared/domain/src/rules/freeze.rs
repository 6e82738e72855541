//! Freezes, which stop applies and heals until someone lifts them.

use serde::{Deserialize, Serialize};

use super::window::{Window, opening};
use crate::command::Selection;
use crate::ids::InstanceId;
use crate::report::Wait;
use crate::time::Timestamp;

/// One freeze of a repository.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Freeze {
    /// A name, `name@target` or glob. `None` covers every stack.
    pub stacks: Option<String>,
    /// Why.
    pub reason: String,
    /// Who asked for it.
    pub by: String,
    /// When.
    pub since: Timestamp,
    /// Whether it was set in the console, which can lift no other.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub console: bool,
}

/// A repository's freezes, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Freezes(pub Vec<Freeze>);

impl Freezes {
    /// The latest that covers `instance`.
    pub fn of(&self, instance: &InstanceId) -> Option<&Freeze> {
        let covers =
            |freeze: &&Freeze| Selection(Vec::from_iter(freeze.stacks.clone())).includes(instance);
        self.0.iter().rfind(covers)
    }

    /// What keeps an apply of `instance`, under these windows, from starting at `now`.
    pub fn restraint(
        &self,
        instance: &InstanceId,
        windows: &[Window],
        now: Timestamp,
    ) -> Option<Wait> {
        let frozen = self.of(instance).map(|freeze| Wait::Freeze(freeze.reason.clone()));
        frozen.or_else(|| closed(windows, now))
    }
}

/// The wait for `windows`, unless they are all open at `now`.
pub fn closed(windows: &[Window], now: Timestamp) -> Option<Wait> {
    let opens = opening(windows, now);
    (opens != Some(now)).then_some(Wait::Window(opens))
}
