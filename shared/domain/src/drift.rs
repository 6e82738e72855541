//! How a live instance differs from what was applied.

use serde::{Deserialize, Serialize};

use crate::plan::Value;

/// The result of checking one instance. It holds no secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Drift {
    /// What differs. Empty when all that could be checked is in order.
    pub resources: Vec<Drifted>,
    /// The names of resources that could not be checked.
    pub unchecked: Vec<String>,
}

/// A resource, or the instance itself, that is not as it was applied.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Drifted {
    /// Its name in the sources; for the instance itself, its physical name.
    pub name: String,
    /// Its type.
    #[serde(rename = "type")]
    pub resource_type: String,
    /// What happened to it.
    pub change: Change,
}

/// What happened to a resource behind stackhook's back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// It is gone.
    Deleted,
    /// These properties differ.
    Modified(Vec<Property>),
}

/// One property that differs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Property {
    /// Where it is in the resource.
    pub path: String,
    /// What was applied.
    pub expected: Value,
    /// What is live.
    pub actual: Value,
}
