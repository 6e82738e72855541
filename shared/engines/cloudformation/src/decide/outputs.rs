//! Which outputs an apply may change, and which of them may leave the target.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use stackhook_aws::Masker;
use stackhook_domain::plan::{Difference, Outputs, Value, Verb};

use super::actions::Level;
use super::forecast::Movers;
use super::kinds;
use super::secrecy::Secrecy;
use super::settings::difference;
use super::side::{Mention, Side, mentions};
use super::stack::{Output, Stack};
use crate::model::Template;

/// An export that an apply removes or changes, or may.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Threat {
    pub(crate) export: String,
    pub(crate) certain: bool,
}

impl Threat {
    /// What it means that `importers` use the export.
    pub(crate) fn explain(&self, importers: &[String]) -> String {
        const NAMED: usize = 5;
        let mut names = importers.iter().take(NAMED).cloned().collect::<Vec<_>>().join(", ");
        if importers.len() > NAMED {
            names.push_str(&format!(" and {} more", importers.len() - NAMED));
        }
        let export = &self.export;
        if self.certain {
            format!(
                "The export `{export}` cannot change or go while it is imported by {names}. Take \
                 the import out and apply that first."
            )
        } else {
            format!(
                "The export `{export}` is imported by {names}. If it changes or goes while they \
                 use it, the apply fails."
            )
        }
    }
}

/// What becomes of one output that does not stay as it is.
struct Outlook {
    after: Value,
    /// Whether it surely changes.
    certain: bool,
}

/// The outputs that appear, go or may change, and the exports that this touches.
pub(super) fn compare(
    level: &Level<'_>,
    live: Option<&Stack>,
    movers: &Movers<'_>,
) -> (Vec<Difference>, Vec<Threat>) {
    let Some(after) = &level.after else { return Default::default() };
    let conditional = after.users_of(movers.parameters).outputs;
    let secret = SecretOutputs::of(after.template, &level.secrecy);
    let was_secret = level.before.as_ref().map(|b| SecretOutputs::of(b.template, &level.secrecy));
    let live_names = live.into_iter().flat_map(|stack| stack.outputs.keys());

    let (mut differences, mut threats) = (Vec::new(), Vec::new());
    for name in after.template.outputs.keys().chain(live_names).collect::<BTreeSet<_>>() {
        let today = live.and_then(|stack| stack.outputs.get(name));
        let outlook = outlook(name, today, level, after, movers, conditional.contains(name));
        if let Some(export) = today.and_then(|today| today.export.clone()) {
            let declared = after.template.outputs.get(name);
            let is_renamed = declared.is_some_and(|declared| match &declared.export {
                Some(new) => after.evaluate(new).is_some_and(|new| new != export),
                None => true,
            });
            if is_renamed || outlook.is_some() {
                // Another output may carry the export on, with the same value.
                let mut others = after.template.outputs.iter().filter(|&(other, _)| other != name);
                let is_moved = others.any(|(_, other)| {
                    other.export.as_ref().and_then(|new| after.evaluate(new)).as_ref()
                        == Some(&export)
                });
                let certain =
                    !is_moved && (is_renamed || outlook.as_ref().is_some_and(|one| one.certain));
                threats.push(Threat { export, certain });
            }
        }
        let Some(Outlook { after, .. }) = outlook else { continue };
        // Today's value may hold a secret that has been rotated since.
        let may_be_secret = was_secret.as_ref().unwrap_or(&secret).may_hold(name);
        let before = match today {
            None => Value::Absent,
            Some(_) if may_be_secret => Value::Hidden,
            Some(today) => Value::Text(today.value.clone()),
        };
        differences.push(difference(name, before, after));
    }
    (differences, threats)
}

fn outlook(
    name: &str,
    today: Option<&Output>,
    level: &Level<'_>,
    after: &Side<'_>,
    movers: &Movers<'_>,
    is_conditional: bool,
) -> Option<Outlook> {
    let surely = |after| Some(Outlook { after, certain: true });
    let perhaps = |yes: bool| yes.then_some(Outlook { after: Value::Unknown, certain: false });
    let before = level.before.as_ref();
    let earlier = before.and_then(|side| side.template.outputs.get(name));
    let Some(declared) = after.template.outputs.get(name) else {
        let is_generated = earlier.is_none() && after.template.generates_outputs();
        return if is_generated { perhaps(true) } else { surely(Value::Absent) };
    };
    match after.holds(declared.condition.as_deref()) {
        Some(false) => return today.and(surely(Value::Absent)),
        None => {
            let same_conditions =
                before.is_some_and(|side| side.template.conditions == after.template.conditions);
            if is_conditional || earlier != Some(declared) || !same_conditions {
                return perhaps(true);
            }
            today?;
        }
        Some(true) => {}
    }
    let value = after.reduce(&declared.value);
    let is_as_written = before.zip(earlier).is_some_and(|(side, e)| side.reduce(&e.value) == value);
    match (today, &value) {
        (None, Json::String(text)) => surely(Value::Text(text.clone())),
        (None, _) => surely(Value::Unknown),
        (Some(today), Json::String(text)) if is_as_written || today.value == *text => None,
        (Some(_), Json::String(text)) => surely(Value::Text(text.clone())),
        (Some(_), _) => {
            let named = value.get("Ref").and_then(Json::as_str);
            let action = named.and_then(|name| movers.actions.get(name));
            if action.is_some_and(|action| action.verb == Verb::Replace) {
                return surely(Value::Unknown);
            }
            perhaps(!is_as_written || movers.reach(&value, is_conditional))
        }
    }
}

/// The outputs that a secret can get into. CloudFormation does not mask them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SecretOutputs {
    /// Built from a `NoEcho` parameter.
    fed: BTreeSet<String>,
    /// Taken from a resource that is given one.
    near: BTreeSet<String>,
}

impl SecretOutputs {
    pub(super) fn of(template: &Template, secrecy: &Secrecy<'_>) -> Self {
        let fed = template.outputs.iter().filter(|(_, output)| secrecy.feeds(&output.value));
        Self {
            fed: fed.map(|(name, _)| name.clone()).collect(),
            near: template.users_of(secrecy.parameters()).outputs,
        }
    }

    /// Those of `stack`, which runs `template`. The values of the `kept` parameters are not known.
    pub(crate) fn of_live(template: &Template, stack: &Stack, kept: &BTreeSet<String>) -> Self {
        let secrecy = Secrecy::new([template], stack.no_echo().cloned());
        let mut secret = Self::of(template, &secrecy);
        secret.add_unknown(template, &(secrecy.parameters() & kept));
        secret
    }

    /// No mask can find the `unknown` secrets, so an output also counts as fed by them when it
    /// comes from a nested stack or custom resource, which can hand back whatever it was given.
    pub(super) fn add_unknown(&mut self, template: &Template, unknown: &BTreeSet<String>) {
        let users = template.users_of(unknown).resources;
        let echoes = |mention: Mention<'_>| {
            let Mention::Attribute(name, _) = mention else { return false };
            let kind = template.resources.get(name).map_or("", |resource| &resource.kind);
            users.contains(name) && (kinds::is_stack(kind) || kinds::is_custom(kind))
        };
        for (name, output) in &template.outputs {
            if mentions(&output.value).into_iter().any(&echoes) {
                self.fed.insert(name.clone());
            }
        }
    }

    fn may_hold(&self, name: &str) -> bool {
        self.fed.contains(name) || self.near.contains(name)
    }

    /// The outputs that may be stored, and a warning for each other one. Those are left out
    /// rather than masked, so that no dependent stack is given a mask for a value.
    pub(crate) fn sift(&self, stack: &Stack, masker: Option<&Masker>) -> (Outputs, Vec<String>) {
        let (withheld, stored): (Outputs, Outputs) = (stack.outputs.iter())
            .map(|(name, output)| (name.clone(), output.value.clone()))
            .partition(|(name, value)| {
                self.fed.contains(name)
                    || self.near.contains(name) && masker.is_none_or(|masker| masker.finds(value))
                    || masker.is_some_and(|masker| masker.surely_finds(value))
            });
        let warn = |name| {
            format!(
                "The output `{name}` can hold a secret, so stackhook neither stores it nor gives \
                 it to other stacks. Give them the secret's reference instead."
            )
        };
        (stored, withheld.into_keys().map(warn).collect())
    }
}
