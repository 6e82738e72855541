//! Who may change an instance, when, and what happens when nobody does.

mod freeze;
mod selector;
mod window;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::freeze::{Freeze, Freezes, closed};
pub use self::selector::{Condition, Requirement, Selector};
pub use self::window::Window;
use crate::ids::InstanceId;
use crate::pattern::Pattern;

/// A target's labels.
pub type Labels = BTreeMap<String, String>;

/// When an instance is applied. Later variants are stricter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApplyWhen {
    /// On merge, or by a command before it.
    #[default]
    Both,
    /// On merge only.
    OnMerge,
    /// Only by a command after the merge.
    Manual,
}

/// Which actions wait for a command if no request showed them. Later variants are stricter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Confirm {
    /// None.
    Never,
    /// Deleting or replacing what holds data, and deleting a stack.
    #[default]
    DataLoss,
    /// Deleting or replacing anything.
    Destructive,
    /// All.
    Always,
}

/// What a scan does. Later variants are stricter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DriftRule {
    /// It skips the instance.
    Off,
    /// It puts back what has drifted.
    Heal,
    /// It reports drift.
    #[default]
    Report,
}

/// What happens to an instance that left the config. Later variants are stricter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Removed {
    /// It is deleted.
    Delete,
    /// It stays, and stackhook gives up its ownership.
    #[default]
    Keep,
}

/// Those who are one of the users, or in one of the teams.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct People {
    /// Logins, without `@`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub users: Vec<String>,
    /// Teams or groups, as `organisation/team`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub teams: Vec<String>,
}

/// The rules of one instance.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rules {
    /// When it is applied.
    #[serde(skip_serializing_if = "is_default")]
    pub apply: ApplyWhen,
    /// Unset means one to apply before the merge, and none after it.
    #[serde(skip_serializing_if = "is_default")]
    pub approvals: Option<u32>,
    /// An approval counts if its giver is in every one of these.
    #[serde(skip_serializing_if = "is_default")]
    pub approvers: Vec<People>,
    /// A command that changes a target counts if its giver is in every one of these.
    #[serde(skip_serializing_if = "is_default")]
    pub appliers: Vec<People>,
    /// Which actions wait for a command if no request showed them.
    #[serde(skip_serializing_if = "is_default")]
    pub confirm: Confirm,
    /// Whether a request is merged once all its instances are applied.
    #[serde(skip_serializing_if = "is_default")]
    pub automerge: bool,
    /// What a scan does.
    #[serde(skip_serializing_if = "is_default")]
    pub drift: DriftRule,
    /// What happens once it leaves the config.
    #[serde(skip_serializing_if = "is_default")]
    pub removed: Removed,
    /// The `Resource.Property` globs that a scan leaves out.
    #[serde(skip_serializing_if = "is_default")]
    pub ignore_drift: Vec<String>,
    /// Applies and heals start only while every one of these is open.
    #[serde(skip_serializing_if = "is_default")]
    pub windows: Vec<Window>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn all_of<T: Clone + Ord>(ours: &[T], theirs: &[T]) -> Vec<T> {
    let mut all = [ours, theirs].concat();
    all.sort();
    all.dedup();
    all
}

impl Rules {
    /// The loosest rules that satisfy both.
    #[must_use]
    pub fn strictest(&self, other: &Self) -> Self {
        Self {
            apply: self.apply.max(other.apply),
            approvals: match (self.approvals, other.approvals) {
                (None, Some(0)) | (Some(0), None) => None,
                (ours, theirs) => ours.max(theirs),
            },
            approvers: all_of(&self.approvers, &other.approvers),
            appliers: all_of(&self.appliers, &other.appliers),
            confirm: self.confirm.max(other.confirm),
            automerge: self.automerge && other.automerge,
            drift: self.drift.max(other.drift),
            removed: self.removed.max(other.removed),
            ignore_drift: all_of(&self.ignore_drift, &other.ignore_drift),
            windows: all_of(&self.windows, &other.windows),
        }
    }
}

/// One rule's value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Setting {
    /// `apply`
    Apply(ApplyWhen),
    /// `approvals`
    Approvals(u32),
    /// `approvers`; `None` is anyone who can write.
    Approvers(Option<People>),
    /// `appliers`; `None` is anyone who can write.
    Appliers(Option<People>),
    /// `confirm`
    Confirm(Confirm),
    /// `automerge`
    Automerge(bool),
    /// `drift`
    Drift(DriftRule),
    /// `removed`
    Removed(Removed),
    /// `ignore_drift`
    IgnoreDrift(Vec<String>),
    /// `window`; `None` is always.
    Window(Option<Window>),
}

/// One item of the config's `rules`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rule {
    /// The stacks that it is for; none means all.
    pub stacks: Vec<Pattern>,
    /// The targets that it is for.
    pub targets: Selector,
    /// What it sets.
    pub settings: Vec<Setting>,
}

/// The config's `rules`, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RuleBook(pub Vec<Rule>);

impl RuleBook {
    /// The rules of `instance`, which need not be in the config, on a target with `labels`.
    pub fn rules_for(&self, instance: &InstanceId, labels: &Labels) -> Rules {
        self.overriding(Rules::default(), instance, labels)
    }

    /// Like [`RuleBook::rules_for`], with `rules` in place of the defaults.
    pub fn overriding(&self, mut rules: Rules, instance: &InstanceId, labels: &Labels) -> Rules {
        let applies = |rule: &&Rule| {
            let named = |pattern: &Pattern| pattern.matches_stack(instance.stack());
            rule.targets.selects(instance.target(), labels)
                && (rule.stacks.is_empty() || rule.stacks.iter().any(named))
        };
        for setting in self.0.iter().filter(applies).flat_map(|rule| &rule.settings) {
            match setting.clone() {
                Setting::Apply(when) => rules.apply = when,
                Setting::Approvals(count) => rules.approvals = Some(count),
                Setting::Approvers(people) => rules.approvers = Vec::from_iter(people),
                Setting::Appliers(people) => rules.appliers = Vec::from_iter(people),
                Setting::Confirm(confirm) => rules.confirm = confirm,
                Setting::Automerge(automerge) => rules.automerge = automerge,
                Setting::Drift(drift) => rules.drift = drift,
                Setting::Removed(removed) => rules.removed = removed,
                Setting::IgnoreDrift(globs) => rules.ignore_drift = globs,
                Setting::Window(window) => rules.windows = Vec::from_iter(window),
            }
        }
        rules
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unset_approvals_lie_between_none_and_one() {
        let with = |approvals| Rules { approvals, ..Rules::default() };
        let rising = [Some(0), None, Some(1), Some(2)].map(with);
        for (index, looser) in rising.iter().enumerate() {
            for stricter in &rising[index..] {
                assert_eq!(&looser.strictest(stricter), stricter);
                assert_eq!(&stricter.strictest(looser), stricter);
            }
        }
    }

    #[test]
    fn a_request_cannot_loosen_any_rule() {
        let only = |user: &str| People { users: vec![user.to_owned()], teams: Vec::new() };
        let strict = Rules {
            apply: ApplyWhen::Manual,
            confirm: Confirm::Always,
            approvers: vec![only("ada")],
            appliers: vec![only("ada")],
            ..Rules::default()
        };
        let loose = Rules {
            confirm: Confirm::Never,
            approvers: vec![only("bob")],
            automerge: true,
            drift: DriftRule::Off,
            removed: Removed::Delete,
            ..Rules::default()
        };
        let both = Rules { approvers: vec![only("ada"), only("bob")], ..strict.clone() };
        assert_eq!(loose.strictest(&strict), both);
        assert_eq!(strict.strictest(&loose), both);
    }

    #[test]
    fn defaults_are_not_stored() {
        assert_eq!(serde_json::to_string(&Rules::default()).unwrap(), "{}");
    }
}
