//! How a live instance differs from what was applied.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::pattern::Pattern;
use crate::plan::{Difference, Plan, Value, Verb};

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

/// What a heal must leave alone, by the rule `ignore_drift`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spared {
    patterns: Vec<Pattern>,
    /// The drift that they hid, as resource and path. The path is empty for a whole resource.
    found: BTreeSet<(String, String)>,
}

impl Drift {
    /// Takes out what `globs` cover, and returns it.
    pub fn ignore(&mut self, globs: &[String]) -> Spared {
        let patterns = globs.iter().filter_map(|glob| Pattern::new(glob).ok()).collect();
        let mut spared = Spared { patterns, found: BTreeSet::new() };
        self.resources.retain_mut(|Drifted { name, change, .. }| match change {
            Change::Modified(properties) if !properties.is_empty() => {
                properties.retain(|property| !spared.hides(name, &property.path));
                !properties.is_empty()
            }
            _ => !spared.hides(name, ""),
        });
        spared
    }

    /// Each thing that differs, as `Resource.Property` or `Resource`.
    pub fn paths(&self) -> BTreeSet<String> {
        let mut paths = BTreeSet::new();
        for Drifted { name, change, .. } in &self.resources {
            match change {
                Change::Modified(properties) if !properties.is_empty() => {
                    paths.extend(properties.iter().map(|property| joined(name, &property.path)));
                }
                _ => _ = paths.insert(name.clone()),
            }
        }
        paths
    }
}

impl Spared {
    fn hides(&mut self, name: &str, path: &str) -> bool {
        let covered = self.covers(name, path);
        self.found.extend(covered.then(|| (name.to_owned(), path.to_owned())));
        covered
    }

    /// A glob covers all that is below what it matches.
    fn covers(&self, name: &str, path: &str) -> bool {
        let whole = joined(name, path);
        prefixes(&whole).any(|part| self.patterns.iter().any(|pattern| pattern.matches(part)))
    }

    /// The spared things that `plan` would change. `own` is the instance's physical name.
    pub fn undone_by(&self, plan: &Plan, own: &str) -> Vec<String> {
        let mut undone = BTreeSet::new();
        self.add_touched(&mut undone, own, &plan.settings);
        for action in &plan.actions {
            if action.verb != Verb::Create {
                self.add_touched(&mut undone, &action.name, &action.differences);
            }
            // Only an update that lists its properties is known to leave the others alone.
            if action.verb != Verb::Update || action.differences.is_empty() {
                undone.extend(self.found_in(&action.name).map(|path| joined(&action.name, path)));
            }
        }
        if plan.changes() && plan.actions.is_empty() && plan.settings.is_empty() {
            undone.extend(self.found.iter().map(|(name, path)| joined(name, path)));
        }
        undone.into_iter().collect()
    }

    fn add_touched(&self, undone: &mut BTreeSet<String>, name: &str, differences: &[Difference]) {
        for Difference { path, .. } in differences {
            let is_above = |found: &str| prefixes(found).any(|part| part == path);
            if self.covers(name, path) || self.found_in(name).any(is_above) {
                undone.insert(joined(name, path));
            }
        }
    }

    fn found_in<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.found.iter().filter(move |(found, _)| found == name).map(|(_, path)| path.as_str())
    }
}

fn joined(name: &str, path: &str) -> String {
    if path.is_empty() { name.to_owned() } else { format!("{name}.{path}") }
}

/// `a`, `a.b` and `a.b[0]` for `a.b[0]`.
fn prefixes(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices(['.', '[']).filter_map(|(at, _)| path.get(..at)).chain([path])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::{Action, Effect};

    fn ignoring(glob: &str) -> (Vec<String>, Spared) {
        let property = |path: &str| Property {
            path: path.into(),
            expected: Value::Absent,
            actual: Value::Hidden,
        };
        let resource =
            |name: &str, change| Drifted { name: name.into(), resource_type: "T".into(), change };
        let queue = Change::Modified(vec![property("Delay"), property("Tags.0.Value")]);
        let resources = vec![resource("Queue", queue), resource("Topic", Change::Deleted)];
        let mut drift = Drift { resources, unchecked: Vec::new() };
        let spared = drift.ignore(&[glob.to_owned()]);
        (drift.paths().into_iter().collect(), spared)
    }

    fn plan(verb: Verb, name: &str, paths: &[&str]) -> Plan {
        let difference = |path: &&str| Difference {
            path: (*path).into(),
            before: Value::Hidden,
            after: Value::Absent,
            replaces: false,
        };
        let action = Action {
            verb,
            resource_type: "T".into(),
            name: name.into(),
            data: None,
            security: false,
            differences: paths.iter().map(difference).collect(),
        };
        Plan { effect: Effect::Update, actions: vec![action], ..Plan::default() }
    }

    #[test]
    fn a_glob_covers_all_below_it_and_no_more() {
        assert_eq!(ignoring("*.Tags").0, ["Queue.Delay", "Topic"]);
        assert_eq!(ignoring("Queue").0, ["Topic"]);
        assert_eq!(ignoring("Topic").0, ["Queue.Delay", "Queue.Tags.0.Value"]);
        for idle in ["Queue.Del", "Topic.*", "Delay"] {
            assert_eq!(ignoring(idle).0.len(), 3, "{idle}");
        }
    }

    #[test]
    fn a_plan_that_may_undo_what_is_ignored_is_noticed() {
        let spared = ignoring("*.Tags.*.Value").1;
        let undone = |verb, name, paths| spared.undone_by(&plan(verb, name, paths), "stack");
        assert_eq!(undone(Verb::Update, "Queue", &["Delay"]), [""; 0]);
        assert_eq!(undone(Verb::Create, "Topic", &["Tags.0.Value"]), [""; 0]);
        assert_eq!(undone(Verb::Update, "Queue", &["Delay", "Tags"]), ["Queue.Tags"]);
        assert_eq!(undone(Verb::Update, "Other", &["Tags.1.Value"]), ["Other.Tags.1.Value"]);
        assert_eq!(undone(Verb::Update, "Queue", &[]), ["Queue.Tags.0.Value"]);
        assert_eq!(undone(Verb::Replace, "Queue", &["Delay"]), ["Queue.Tags.0.Value"]);
    }
}
