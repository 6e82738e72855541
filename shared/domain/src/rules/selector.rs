//! Choices of targets, with the meaning that Kubernetes gives to label selectors.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Labels;
use crate::fleet::DISCOVERED_BY;

/// A choice of targets.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Selector {
    /// Every target.
    #[default]
    All,
    /// The targets with these names, and those that entries with these names have discovered.
    Names(Vec<String>),
    /// The targets that have all of these labels.
    Labels(Labels),
    /// The targets whose labels meet all of these.
    Matching(Vec<Requirement>),
}

/// What a selector asks of one label.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Requirement {
    /// The label's key.
    pub key: String,
    /// What must be true of it.
    pub condition: Condition,
}

/// What must be true of a label.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    /// It has one of these values.
    In(BTreeSet<String>),
    /// It has none of these values, or is absent.
    NotIn(BTreeSet<String>),
    /// It has any value.
    Exists,
    /// It is absent.
    DoesNotExist,
}

impl Selector {
    /// Whether it chooses the target with this name and these labels.
    pub fn selects(&self, target: &str, labels: &Labels) -> bool {
        match self {
            Self::All => true,
            Self::Names(names) => {
                let entry = labels.get(DISCOVERED_BY);
                names.iter().any(|name| name == target || Some(name) == entry)
            }
            Self::Labels(wanted) => {
                wanted.iter().all(|(key, value)| labels.get(key) == Some(value))
            }
            Self::Matching(requirements) => requirements.iter().all(|it| it.is_met_by(labels)),
        }
    }
}

impl Requirement {
    pub(crate) fn is_met_by(&self, labels: &Labels) -> bool {
        let value = labels.get(&self.key);
        match &self.condition {
            Condition::In(values) => value.is_some_and(|value| values.contains(value)),
            Condition::NotIn(values) => value.is_none_or(|value| !values.contains(value)),
            Condition::Exists => value.is_some(),
            Condition::DoesNotExist => value.is_none(),
        }
    }
}
