//! Turns a change set into a plan's actions.

use std::collections::BTreeMap;

use serde_json::Value as Json;
use stackhook_domain::plan::{Action, Data, Difference, Value, Verb};

use super::change_set::{Change, Changes, Detail, dotted};
use super::kinds;
use super::secrecy::Secrecy;
use super::side::{Side, shown};
use crate::model::Template;

/// What CloudFormation writes for a value that only the apply will tell.
const KNOWN_AFTER_APPLY: &str = "{{changeSet:KNOWN_AFTER_APPLY}}";
/// What stands for it inside a larger value. Reports say the same of a whole one.
const UNKNOWN_PART: &str = "(unknown until applied)";

/// A plan's actions, by name.
pub(super) type Actions = BTreeMap<String, Action>;

/// One stack of a plan: the root, or a nested one.
pub(super) struct Level<'a> {
    /// What its resources' names start with, such as `Network/`.
    pub(super) prefix: String,
    pub(super) before: Option<Side<'a>>,
    pub(super) after: Option<Side<'a>>,
    pub(super) secrecy: Secrecy<'a>,
    /// The local nested templates, by full name.
    pub(super) templates: &'a BTreeMap<String, Template>,
}

impl Level<'_> {
    /// The stack that the resource `name` nests. Its live template is not known.
    pub(super) fn nested(&self, name: &str) -> Self {
        let path = self.path(name);
        let template = self.templates.get(&path);
        Self {
            prefix: format!("{path}/"),
            before: None,
            after: self.after.as_ref().zip(template).map(|(side, one)| side.nested(name, one)),
            secrecy: Secrecy::new(template, self.secrecy.passed_to(name)),
            templates: self.templates,
        }
    }

    pub(super) fn path(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    /// An action with no differences yet. Without a `policy`, the templates' is taken.
    pub(super) fn action(
        &self,
        name: &str,
        kind: &str,
        verb: Verb,
        policy: Option<&str>,
    ) -> Action {
        let [before, after] = [&self.before, &self.after]
            .map(|side| side.as_ref().and_then(|side| side.template.resources.get(name)));
        let data = match verb {
            Verb::Delete => {
                kinds::fate(kind, policy.or(before.and_then(|r| r.deletion_policy.as_deref())))
            }
            Verb::Replace | Verb::MayReplace => {
                kinds::fate(kind, policy.or(after.and_then(|r| r.update_replace_policy.as_deref())))
            }
            Verb::Create | Verb::Import | Verb::Update => None,
        };
        Action {
            verb,
            resource_type: kind.to_owned(),
            name: self.path(name),
            data,
            security: kinds::grants_access(kind),
            differences: Vec::new(),
        }
    }

    pub(super) fn difference(&self, name: &str, path: &str, values: [Value; 2]) -> Difference {
        let [before, after] = values.map(|value| self.secrecy.veil(name, path, value));
        Difference { path: path.to_owned(), before, after, replaces: false }
    }

    /// The properties of a new resource.
    pub(super) fn first_values(
        &self,
        name: &str,
        properties: &BTreeMap<String, Json>,
    ) -> Vec<Difference> {
        let first = |(path, value): (&String, &Json)| {
            self.difference(name, path, [Value::Absent, known(shown(Some(value)))])
        };
        properties.iter().map(first).collect()
    }
}

/// Adds the actions of `changes`, and of the stacks nested in it.
pub(super) fn gather(changes: &Changes, level: &Level<'_>, actions: &mut Actions) {
    let mut described: BTreeMap<&str, Vec<&Change>> = BTreeMap::new();
    for change in changes.valued.iter().chain(&changes.plain) {
        described.entry(&change.name).or_default().push(change);
    }
    for (name, versions) in described {
        let Some(mut action) = merge(name, &versions, level) else { continue };
        if changes.sealed && action.verb == Verb::Update && kinds::is_stack(&action.resource_type) {
            // Anything may happen inside it.
            (action.verb, action.data) = (Verb::MayReplace, Some(Data::Lost));
        } else if let Some(nested) = changes.nested.get(name) {
            let count = actions.len();
            gather(nested, &level.nested(name), actions);
            let mut details = versions.iter().flat_map(|change| &change.details);
            if actions.len() > count {
                // Its resources say what is lost.
                action.data.take_if(|data| *data == Data::Lost);
            } else if action.verb == Verb::Update && details.all(|detail| detail.automatic) {
                continue;
            }
        }
        actions.insert(action.name.clone(), action);
    }
}

/// One action from the descriptions of one resource. Where they disagree, the worse counts.
fn merge(name: &str, versions: &[&Change], level: &Level<'_>) -> Option<Action> {
    let (verb, worst) =
        versions.iter().filter_map(|change| Some((verb(change)?, change))).max_by_key(|x| x.0)?;
    let policy = versions.iter().map(|change| &*change.policy).find(|policy| !policy.is_empty());
    let mut action = level.action(name, &worst.kind, verb, policy);
    action.differences = match verb {
        Verb::Create => {
            let context = versions.iter().find_map(|change| properties_of(change.after.as_ref()?));
            let written = || level.after.as_ref().map(|side| side.properties(name));
            level.first_values(name, &context.or_else(written).unwrap_or_default())
        }
        Verb::Import | Verb::Delete => Vec::new(),
        Verb::Update | Verb::MayReplace | Verb::Replace => {
            let details = versions.iter().flat_map(|change| &change.details);
            let details: Vec<_> = details.filter(|detail| !detail.is_untouched).collect();
            let has_drifted = versions.iter().any(|change| change.drift == "MODIFIED");
            differences(name, &details, verb, has_drifted, level)
        }
    };
    Some(action)
}

fn verb(change: &Change) -> Option<Verb> {
    Some(match (&*change.action, &*change.replacement) {
        ("Add", _) => Verb::Create,
        ("Import", _) => Verb::Import,
        ("Remove", _) => Verb::Delete,
        ("SyncWithActual", _) => return None,
        // There is nothing left to replace, and so nothing to lose.
        ("Modify", _) if change.drift == "DELETED" => Verb::Create,
        ("Modify", "False" | "") => Verb::Update,
        (_, "True") => Verb::Replace,
        _ => Verb::MayReplace,
    })
}

fn properties_of(context: &str) -> Option<BTreeMap<String, Json>> {
    let mut context: Json = serde_json::from_str(context).ok()?;
    serde_json::from_value(context.get_mut("Properties")?.take()).ok()
}

fn differences(
    name: &str,
    details: &[&Detail],
    verb: Verb,
    has_drifted: bool,
    level: &Level<'_>,
) -> Vec<Difference> {
    let has_values = |detail: &Detail| detail.before.is_some() || detail.after.is_some();
    let mut found: BTreeMap<String, Difference> = BTreeMap::new();
    for &detail in details.iter().filter(|detail| !detail.automatic) {
        let top = subject(detail);
        let mut siblings = details.iter().filter(|other| subject(other) == top);
        let (path, values) = if has_values(detail) {
            let value =
                |text: &Option<String>| known(text.clone().map_or(Value::Absent, Value::Text));
            let path = detail.pointer.as_deref().map_or_else(|| top.to_owned(), dotted);
            (path, [value(&detail.before), value(&detail.after)])
        } else if siblings.clone().any(|other| has_values(other)) {
            continue;
        } else {
            (top.to_owned(), written_values(name, top, has_drifted, level))
        };
        let is_cause =
            detail.replaces || siblings.any(|other| other.replaces && !has_values(other));
        let difference =
            found.entry(path).or_insert_with_key(|path| level.difference(name, path, values));
        difference.replaces |= is_cause && verb != Verb::Update;
    }
    found.into_values().collect()
}

/// The property, or else the attribute, that a detail is about.
fn subject(detail: &Detail) -> &str {
    detail.property.as_deref().unwrap_or(&detail.attribute)
}

/// A value before and after as the templates have it, for when the change set gives none.
fn written_values(name: &str, subject: &str, has_drifted: bool, level: &Level<'_>) -> [Value; 2] {
    let values = [&level.before, &level.after].map(|side| {
        let Some((side, resource)) =
            side.as_ref().and_then(|side| Some((side, side.template.resources.get(name)?)))
        else {
            return Value::Unknown;
        };
        let policy = |policy: &Option<String>| policy.clone().map_or(Value::Absent, Value::Text);
        match subject {
            "DeletionPolicy" => policy(&resource.deletion_policy),
            "UpdateReplacePolicy" => policy(&resource.update_replace_policy),
            property => shown(side.properties(name).get(property)),
        }
    });
    match values {
        // It changes for a reason that the templates do not show.
        [Value::Absent, Value::Absent] => [Value::Unknown, Value::Unknown],
        // The live template no longer tells what is there.
        [_, after] if has_drifted => [Value::Unknown, after],
        [before, after] if before == after => [before, Value::Unknown],
        values => values,
    }
}

fn known(value: Value) -> Value {
    match value {
        Value::Text(text) if text.starts_with("{{changeSet:") => Value::Unknown,
        Value::Text(text) => Value::Text(text.replace(KNOWN_AFTER_APPLY, UNKNOWN_PART)),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_is_partly_unknown_keeps_the_rest() {
        let text = |text: &str| Value::Text(text.to_owned());
        assert_eq!(known(text("{{changeSet:KNOWN_AFTER_APPLY}}")), Value::Unknown);
        assert_eq!(
            known(text(r#"{"Arn":"{{changeSet:KNOWN_AFTER_APPLY}}","Tries":3}"#)),
            text(r#"{"Arn":"(unknown until applied)","Tries":3}"#)
        );
    }
}
