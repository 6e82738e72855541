//! Compares two versions of a stack as a change set does.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::change::{Action, Change, Detail, Replacement};
use super::drift::Drifted;
use super::evaluate::{
    Evaluator, Surroundings, UNKNOWN, Version, missing_export, plain, references,
};
use super::resource_types::{NESTED_STACK, recreation};
use super::template::{at, entries, map_scalars, text};

pub(super) const MASK: &str = "****";

const ATTRIBUTES: [&str; 5] =
    ["Metadata", "CreationPolicy", "UpdatePolicy", "DeletionPolicy", "UpdateReplacePolicy"];

pub(super) struct Comparison<'a> {
    pub before: &'a Version,
    pub after: &'a Version,
    pub around: &'a Surroundings,
    /// The stack's own tags change.
    pub retagged: bool,
    /// The emulator's `RequiresRecreation` by type and property, for types not known here.
    pub hints: &'a BTreeMap<(String, String), String>,
    /// What has drifted, if the change set is drift-aware.
    pub drifted: Option<&'a BTreeMap<String, Drifted>>,
}

#[derive(Default)]
pub(super) struct Difference {
    pub changes: BTreeMap<String, Change>,
    pub outputs_differ: bool,
    /// An import that no stack exports.
    pub missing_export: Option<String>,
    /// Exports that change or go, each with the verb for it.
    pub disturbed_exports: Vec<(String, &'static str)>,
    /// The nested stacks of the new version.
    pub children: Vec<Child>,
    /// The drifted resources that an execution puts back.
    pub repairs: Vec<Drifted>,
}

pub(super) struct Child {
    /// Its entry, with no details, for when only what is inside it changes.
    pub entry: Change,
    pub url: String,
    /// What it is passed. `None` is the same value as last time.
    pub parameters: BTreeMap<String, Option<String>>,
}

impl Comparison<'_> {
    pub(super) fn run(&self) -> Difference {
        let before = Evaluator::new(self.before, self.around, BTreeSet::new());
        let deployed = before.section("Resources");
        let live = deployed.iter().filter_map(|(&id, resource)| match self.drift_of(id) {
            Some(drifted) => Some((id, drifted.live(resource.clone())?)),
            None => Some((id, resource.clone())),
        });
        let old: BTreeMap<_, _> = live.collect();
        // A change spreads to what refers to it, so go round until nothing more is reached.
        let mut modified = BTreeMap::new();
        let (after, new, mut changes) = loop {
            let replaced = modified.iter().filter(|(_, how)| **how == Replacement::True);
            let after = Evaluator::new(
                self.after,
                self.around,
                replaced.map(|(id, _)| String::clone(id)).collect(),
            );
            let new = after.section("Resources");
            let ids: BTreeSet<&str> = old.keys().chain(new.keys()).copied().collect();
            let changes = ids
                .into_iter()
                .filter_map(|id| self.change(id, old.get(id), new.get(id), &modified));
            let changes: BTreeMap<_, _> =
                changes.map(|change| (change.logical_id.clone(), change)).collect();

            let known = modified.clone();
            for change in changes
                .values()
                .filter(|change| change.details.iter().any(|it| it.attribute == "Properties"))
            {
                let how = modified.entry(change.logical_id.clone()).or_insert(Replacement::False);
                *how = change.replacement().max(*how);
            }
            if modified == known {
                break (after, new, changes);
            }
        };
        let mut repairs = Vec::new();
        for (id, resource) in &new {
            let Some(mut drifted) = self.drift_of(id).cloned() else { continue };
            changes.entry((*id).to_owned()).or_insert_with(|| Change {
                action: Action::SyncWithActual,
                ..self.entry(id, old.get(id), Some(resource))
            });
            if let Some(gone) = deployed.get(id).filter(|_| drifted.actual.is_none()) {
                drifted.expected = at(gone, "Properties").clone();
            }
            repairs.push(drifted);
        }
        changes.values_mut().for_each(|change| self.mask(change));

        let (old_outputs, new_outputs) = (before.section("Outputs"), after.section("Outputs"));
        let new_exports = exports(&new_outputs);
        let disturbed = exports(&old_outputs).into_iter().filter_map(|(name, value)| {
            match new_exports.get(name) {
                None => Some((name.to_owned(), "deleted")),
                Some(new) => (*new != value).then(|| (name.to_owned(), "updated")),
            }
        });
        let nested = new.iter().filter(|(_, resource)| text(resource, "Type") == NESTED_STACK);
        Difference {
            changes,
            repairs,
            outputs_differ: old_outputs != new_outputs,
            missing_export: new.values().chain(new_outputs.values()).find_map(missing_export),
            disturbed_exports: disturbed.collect(),
            children: nested.map(|(id, resource)| self.child(id, old.get(id), resource)).collect(),
        }
    }

    fn drift_of(&self, id: &str) -> Option<&Drifted> {
        self.drifted?.get(id)
    }

    fn entry(&self, id: &str, old: Option<&Value>, new: Option<&Value>) -> Change {
        Change {
            action: match (old, new) {
                (None, _) => Action::Add,
                (_, None) => Action::Remove,
                _ => Action::Modify,
            },
            logical_id: id.to_owned(),
            kind: new.or(old).map_or("", |resource| text(resource, "Type")).to_owned(),
            physical_id: old.and(self.around.physical.get(id)).cloned().unwrap_or_default(),
            details: Vec::new(),
            before: old.cloned().unwrap_or_default(),
            after: new.cloned().unwrap_or_default(),
            nested: String::new(),
            drift: self.drifted.map_or("", |all| all.get(id).map_or("IN_SYNC", Drifted::status)),
        }
    }

    fn change(
        &self,
        id: &str,
        old: Option<&Value>,
        new: Option<&Value>,
        modified: &BTreeMap<String, Replacement>,
    ) -> Option<Change> {
        let Some((old_resource, new_resource)) = old.zip(new) else {
            return Some(self.entry(id, old, new));
        };
        let kind = text(new_resource, "Type");
        let (old_properties, new_properties) =
            (at(old_resource, "Properties"), at(new_resource, "Properties"));
        let never =
            |attribute| Detail { attribute, recreation: "Never".into(), ..Detail::default() };

        let mut details = Vec::new();
        let untagged = kind.starts_with("Custom::")
            || (kind.starts_with("AWS::CloudFormation::") && kind != NESTED_STACK);
        if self.retagged && !untagged {
            details.push(never("Tags"));
        }
        for name in keys(old_properties, new_properties) {
            let paths = differing(
                format!("/Properties/{name}"),
                at(old_properties, name),
                at(new_properties, name),
            );
            details.extend(self.property_details(id, kind, name, paths, modified));
        }
        for attribute in ATTRIBUTES {
            let paths = differing(
                format!("/{attribute}"),
                at(old_resource, attribute),
                at(new_resource, attribute),
            );
            if !paths.is_empty() {
                details.push(Detail { source: "DirectModification", paths, ..never(attribute) });
            }
        }
        (!details.is_empty()).then(|| Change { details, ..self.entry(id, old, new) })
    }

    fn written(&self, id: &str, property: &str) -> &Value {
        at(at(self.after.template.entry("Resources", id), "Properties"), property)
    }

    fn property_details(
        &self,
        id: &str,
        kind: &str,
        property: &str,
        paths: Vec<String>,
        modified: &BTreeMap<String, Replacement>,
    ) -> Vec<Detail> {
        let hint = || {
            self.hints
                .get(&(kind.to_owned(), property.to_owned()))
                .map_or("Conditionally", String::as_str)
        };
        let differs = !paths.is_empty();
        let direct = Detail {
            attribute: "Properties",
            property: property.to_owned(),
            recreation: recreation(kind, property).unwrap_or_else(hint).to_owned(),
            source: "DirectModification",
            paths,
            ..Detail::default()
        };
        let causes =
            references(self.written(id, property)).into_iter().filter_map(|(name, attribute)| {
                let parameter_differs =
                    self.before.parameters.get(name) != self.after.parameters.get(name);
                let (source, cause, dynamic) = match (modified.get(name), attribute) {
                    (None, None) if differs && parameter_differs => {
                        ("ParameterReference", name.to_owned(), false)
                    }
                    (None, _) | (Some(Replacement::False), None) => return None,
                    (Some(how), None) => {
                        ("ResourceReference", name.to_owned(), *how != Replacement::True)
                    }
                    (Some(how), Some(attribute)) => (
                        "ResourceAttribute",
                        format!("{name}.{attribute}"),
                        *how != Replacement::True,
                    ),
                };
                Some(Detail { source, cause, dynamic, ..direct.clone() })
            });
        let mut details: Vec<_> = causes.collect();
        if differs {
            // Beside a cause that is certain, AWS also lists the edit itself, as dynamic.
            details.insert(
                0,
                Detail { dynamic: details.iter().any(|detail| !detail.dynamic), ..direct },
            );
        }
        details
    }

    fn child(&self, id: &str, old: Option<&Value>, new: &Value) -> Child {
        let passed = |resource| at(at(resource, "Properties"), "Parameters");
        let parameters = entries(passed(new)).map(|(name, value)| {
            let used = references(at(self.written(id, "Parameters"), name));
            let value = if used
                .iter()
                .any(|(_, attribute)| attribute.is_some_and(|it| it.starts_with("Outputs.")))
            {
                Some(UNKNOWN.to_owned())
            } else {
                old.is_none_or(|old| at(passed(old), name) != value).then(|| plain(value))
            };
            (name.clone(), value)
        });
        let mut entry = self.entry(id, old, Some(new));
        self.mask(&mut entry);
        Child {
            entry,
            url: text(at(new, "Properties"), "TemplateURL").to_owned(),
            parameters: parameters.collect(),
        }
    }

    fn mask(&self, change: &mut Change) {
        for (resource, version) in
            [(&mut change.before, self.before), (&mut change.after, self.after)]
        {
            for (name, secret) in &version.parameters {
                if version.template.is_secret(name) && !secret.is_empty() {
                    *resource = map_scalars(resource, &|text| text.replace(secret, MASK));
                }
            }
        }
    }
}

fn exports<'a>(outputs: &'a BTreeMap<&str, Value>) -> BTreeMap<&'a str, &'a Value> {
    outputs
        .values()
        .filter_map(|output| {
            Some((at(at(output, "Export"), "Name").as_str()?, at(output, "Value")))
        })
        .collect()
}

fn keys<'a>(left: &'a Value, right: &'a Value) -> BTreeSet<&'a String> {
    entries(left).chain(entries(right)).map(|(key, _)| key).collect()
}

/// Pointers to the innermost values that differ.
fn differing(path: String, old: &Value, new: &Value) -> Vec<String> {
    match (old, new) {
        _ if old == new => Vec::new(),
        (Value::Object(_), Value::Object(_)) => {
            let step = |key: &str| format!("{path}/{}", key.replace('~', "~0").replace('/', "~1"));
            keys(old, new)
                .into_iter()
                .flat_map(|key| differing(step(key), at(old, key), at(new, key)))
                .collect()
        }
        (Value::Array(left), Value::Array(right)) => {
            let indexes = 0..left.len().max(right.len());
            indexes
                .flat_map(|index| differing(format!("{path}/{index}"), &old[index], &new[index]))
                .collect()
        }
        _ => vec![path],
    }
}
