//! What a config leaves to be found out: which targets there are, and where a stack is placed.
//!
//! A commit and a [`Fleet`] together decide the instances, so a run keeps the fleet that it read
//! the commit with.

mod discovery;
mod placement;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use self::discovery::{DISCOVERED_BY, Discovery, Listed, Member, Query, Roster, Source};
pub use self::placement::{Candidate, Choice, Placement, Rated, Room, Terms};
use crate::ids::Identity;
use crate::reference::Reference;

/// What is known beside Git. With nothing known, an entry with `discover` is one stand-in target,
/// and a stack with `placement` is on every target that it could go to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fleet {
    /// What the entries with `discover` stand for, by entry.
    pub rosters: BTreeMap<String, Roster>,
    /// Where the stacks with `placement` go.
    pub choices: Choices,
}

/// By stack; with `for_each`, by its name with the key.
pub type Choices = BTreeMap<String, Choice>;

impl Fleet {
    /// Whether nothing is known.
    pub fn is_empty(&self) -> bool {
        self.rosters.is_empty() && self.choices.is_empty()
    }

    /// Whether a listing has changed the targets of an entry that is as it was in `earlier`.
    pub fn was_relisted_since(&self, earlier: &Self) -> bool {
        self.rosters.iter().any(|(entry, now)| {
            let then = earlier.rosters.get(entry);
            then.is_some_and(|then| then.query == now.query && then.members != now.members)
        })
    }
}

/// A question for a worker, which changes nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Probe {
    /// Where it is asked, and of which engine. Equal questions have one identity.
    pub identity: Identity,
    /// What that engine is told.
    pub spec: serde_json::Value,
    /// The references in `spec`.
    pub references: BTreeSet<Reference>,
}

/// The answer to a [`Probe`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Survey {
    /// All that a [`Query`] stands for.
    Listed(Listed),
    /// What a cluster has free.
    Room(Room),
}
