//! What an apply would do, in one shape for all engines.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::policy::Ruling;

/// An instance's outputs, by name.
pub type Outputs = BTreeMap<String, String>;

/// What an apply would do to one instance. It holds no secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Plan {
    /// What happens to the instance as a whole.
    pub effect: Effect,
    /// What happens to its resources.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub actions: Vec<Action>,
    /// Changed settings of the instance itself, such as `Parameters.Size` or `Tags.team`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub settings: Vec<Difference>,
    /// Outputs that appear, go, or may change. One that is not listed keeps its value.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<Difference>,
    /// The outputs of an instance that is adopted as it is. No record has them yet, and those who
    /// use them are planned with these.
    #[serde(skip_serializing_if = "Outputs::is_empty")]
    pub adopted_outputs: Outputs,
    /// What the reader should know, in whole sentences.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// What the policies that bind the instance say of it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rulings: Vec<Ruling>,
    /// The link to the log of the job that made it, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<String>,
}

/// What an apply does to an instance as a whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// It is as it should be: present and equal, or absent when it is to be removed.
    #[default]
    Nothing,
    /// It does not exist yet.
    Create,
    /// It exists, and changes.
    Update,
    /// It exists but cannot be updated, so it is deleted and created again.
    Recreate,
    /// It is deleted.
    Delete,
}

/// What happens to one resource.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Action {
    /// The kind of change.
    #[serde(rename = "action")]
    pub verb: Verb,
    /// The resource's type, such as `AWS::SQS::Queue`.
    #[serde(rename = "type")]
    pub resource_type: String,
    /// Its name in the sources. In a nested stack: `Parent/Child`.
    pub name: String,
    /// What becomes of its data, when it is deleted or replaced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Data>,
    /// Whether it changes who may do or reach what: IAM, or a security group.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub security: bool,
    /// Its changed properties.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub differences: Vec<Difference>,
}

/// The kinds of change to a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verb {
    /// It is made.
    Create,
    /// It exists already, and is taken over.
    Import,
    /// It changes in place.
    Update,
    /// It changes, and only the apply will tell whether in place.
    MayReplace,
    /// A new one takes its place.
    Replace,
    /// It leaves the instance.
    Delete,
}

/// What becomes of a resource that is deleted or replaced.
///
/// An action without it concerns a resource that holds no data, or does not remove one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Data {
    /// The old resource stays in the account.
    Retained,
    /// A snapshot is taken first.
    Snapshot,
    /// It holds data, and that is gone.
    Lost,
}

/// One value, before and after.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Difference {
    /// Where it is, such as `VisibilityTimeout` or `Tags.0.Value`.
    pub path: String,
    /// Its value now.
    pub before: Value,
    /// Its value after the apply.
    pub after: Value,
    /// Whether this is what replaces the resource, or may.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replaces: bool,
}

/// A value as a plan may show it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Value {
    /// Not set.
    Absent,
    /// This text.
    Text(String),
    /// A secret.
    Hidden,
    /// Not known before the apply.
    Unknown,
}

impl Plan {
    /// Whether an apply would change anything.
    pub fn changes(&self) -> bool {
        self.effect != Effect::Nothing
    }

    /// Whether the output `key` may have another value after the apply.
    pub fn may_change_output(&self, key: &str) -> bool {
        self.effect == Effect::Recreate
            || self.effect == Effect::Create
            || self.outputs.iter().any(|output| output.path == key)
    }

    /// The plan with about `budget` bytes of values. Every action and every output stays, and
    /// what explains a replacement goes last. `whole_at` is where the whole plan is stored.
    #[must_use]
    pub fn abridged(&self, budget: usize, whole_at: &str) -> Self {
        let mut plan = self.clone();
        let mut left = budget;
        let mut dropped = 0;
        let (removals, others): (Vec<_>, Vec<_>) =
            plan.actions.iter_mut().partition(|action| crate::risk::removes(action.verb));
        let lists = removals.into_iter().chain(others).map(|action| &mut action.differences);
        for differences in [&mut plan.settings].into_iter().chain(lists) {
            differences.retain(|difference| {
                let fits = difference.size() <= left;
                left -= if fits { difference.size() } else { 0 };
                dropped += usize::from(!fits);
                fits
            });
        }
        if dropped > 0 {
            plan.warnings.push(format!("{dropped} more differences are in {whole_at}"));
        }
        plan
    }
}

impl Effect {
    /// Whether it changes an instance that is there already.
    pub fn alters_existing(self) -> bool {
        matches!(self, Self::Update | Self::Recreate | Self::Delete)
    }
}

impl Difference {
    fn size(&self) -> usize {
        let size = |value: &Value| if let Value::Text(text) = value { text.len() } else { 0 };
        self.path.len() + size(&self.before) + size(&self.after)
    }
}
