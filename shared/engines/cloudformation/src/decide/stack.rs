//! A live stack, and what its status allows.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

/// The status of a stack or of a resource, as AWS spells it. New ones are to be expected.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Status(String);

impl Status {
    /// A stack that only a change set has made: it is empty, and never moves by itself.
    pub(crate) const EMPTY: &str = "REVIEW_IN_PROGRESS";
    pub(crate) const DELETED: &str = "DELETE_COMPLETE";

    pub(crate) fn new(status: impl Into<String>) -> Self {
        Self(status.into())
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn is(&self, status: &str) -> bool {
        self.0 == status
    }

    /// Whether an operation is over.
    pub(crate) fn is_final(&self) -> bool {
        !self.0.ends_with("_IN_PROGRESS")
    }

    pub(crate) fn is_failed(&self) -> bool {
        self.0.ends_with("_FAILED")
    }

    pub(crate) fn standing(&self) -> Standing {
        match self.as_str() {
            Self::EMPTY | Self::DELETED => Standing::Vacant,
            "CREATE_COMPLETE"
            | "UPDATE_COMPLETE"
            | "IMPORT_COMPLETE"
            | "UPDATE_ROLLBACK_COMPLETE"
            | "IMPORT_ROLLBACK_COMPLETE" => Standing::Sound,
            "CREATE_FAILED" | "UPDATE_FAILED" => Standing::Halfway,
            "ROLLBACK_COMPLETE" | "ROLLBACK_FAILED" | "DELETE_FAILED" => Standing::Wrecked,
            "UPDATE_ROLLBACK_FAILED" => Standing::Stuck,
            _ if !self.is_final() => Standing::Busy,
            _ => Standing::NeedsPerson,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// What may be done with a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    /// There is none, or only an empty one: create it.
    Vacant,
    /// Update it.
    Sound,
    /// It failed with rollback turned off: update it the same way.
    Halfway,
    /// It can only be deleted.
    Wrecked,
    /// Its rollback failed: continue that first.
    Stuck,
    /// Wait.
    Busy,
    /// There is no safe move.
    NeedsPerson,
}

/// A stack as `DescribeStacks` gives it. Its outputs may hold secrets, so it is never stored.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stack {
    pub(crate) id: String,
    pub(crate) status: Status,
    /// When its last update began, in AWS's milliseconds.
    pub(crate) updated: Option<i64>,
    pub(crate) parameters: BTreeMap<String, Parameter>,
    pub(crate) outputs: BTreeMap<String, Output>,
    pub(crate) options: Options,
    pub(crate) protected: bool,
    /// The stack that it is nested in.
    pub(crate) parent: Option<String>,
}

impl Stack {
    pub(crate) fn mark(&self) -> Mark {
        Mark { id: self.id.clone(), status: self.status.clone(), updated: self.updated }
    }

    /// The parameters whose values AWS does not give away.
    pub(crate) fn no_echo(&self) -> impl Iterator<Item = &String> {
        self.parameters.iter().filter(|(_, one)| one.is_hidden()).map(|(name, _)| name)
    }
}

/// Enough of a stack to tell whether it has moved since.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mark {
    pub(crate) id: String,
    pub(crate) status: Status,
    pub(crate) updated: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Parameter {
    pub(crate) value: String,
    /// For one whose value names a Parameter Store entry: what that held.
    pub(crate) resolved: Option<String>,
}

impl Parameter {
    pub(crate) fn is_hidden(&self) -> bool {
        self.value == stackhook_aws::Masker::MASK
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Output {
    pub(crate) value: String,
    pub(crate) export: Option<String>,
}

/// The settings that a change set carries, besides parameters.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Options {
    pub(crate) tags: BTreeMap<String, String>,
    pub(crate) role: Option<String>,
    pub(crate) topics: BTreeSet<String>,
    pub(crate) alarms: BTreeSet<String>,
    pub(crate) monitoring_minutes: u32,
}

/// One resource of a live stack.
#[derive(Clone, Debug, Default)]
pub(crate) struct Member {
    pub(crate) name: String,
    pub(crate) kind: String,
    pub(crate) status: String,
    pub(crate) physical_id: Option<String>,
}

impl Member {
    /// Whether there is something that the stack still manages.
    pub(crate) fn exists(&self) -> bool {
        self.physical_id.is_some() && !matches!(&*self.status, "DELETE_COMPLETE" | "DELETE_SKIPPED")
    }

    /// Its id, if it is a nested stack.
    pub(crate) fn nested(&self) -> Option<&str> {
        let is_stack = super::kinds::is_stack(&self.kind) && self.exists();
        self.physical_id.as_deref().filter(|_| is_stack)
    }
}
