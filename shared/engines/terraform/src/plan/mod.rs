//! Reads what `show -json` prints for a plan or a state.

mod actions;
mod secrets;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use serde_json::Value;
use stackhook_domain::drift::Drift;
use stackhook_domain::plan::{Action, Effect, Outputs, Plan, Verb};
use stackhook_stateful::{Shown, difference, drift, output_text, stateless, uncertain};

use crate::Settings;

/// A plan or a state, with its secrets in clear.
pub struct Document(Value);

impl Document {
    /// Reads it, or says why not.
    pub fn read(json: &[u8]) -> Result<Self, String> {
        let document: Value = serde_json::from_slice(json)
            .map_err(|error| format!("What `show -json` printed cannot be read: {error}."))?;
        match at(&document, "/format_version").as_str() {
            Some(format) if format.starts_with("1.") => Ok(Self(document)),
            format => Err(format!(
                "`show -json` printed format {}, and stackhook reads 1.x. Choose another `version`.",
                format.unwrap_or("none")
            )),
        }
    }

    /// The values to mask wherever they appear, because a copy can lose its mark.
    pub fn secrets(&self) -> BTreeSet<String> {
        secrets::values(&self.0)
    }

    /// The document itself, less every marked value.
    pub fn into_masked(mut self) -> Value {
        secrets::redact(&mut self.0);
        self.0
    }

    /// The plan in the common shape. `deletes` says that it was made with `-destroy`.
    pub fn plan(&self, deletes: bool) -> Plan {
        let actions: Vec<_> =
            items(&self.0, "/resource_changes").filter_map(actions::action).collect();
        let outputs: Vec<_> = members(&self.0, "/output_changes")
            .filter_map(|(name, change)| actions::output(name, change))
            .collect();
        // Not by `prior_state`, which already has the outputs that this plan could compute.
        let exists = members(&self.0, "/output_changes")
            .any(|(_, it)| !at(it, "/before").is_null())
            || items(&self.0, "/resource_drift").next().is_some()
            || items(&self.0, "/resource_changes").any(|resource| {
                at(resource, "/mode") == "managed" && !at(resource, "/change/before").is_null()
            });
        let effect = match (actions.is_empty() && outputs.is_empty(), deletes, exists) {
            (true, ..) => Effect::Nothing,
            (_, true, _) => Effect::Delete,
            (.., true) => Effect::Update,
            (.., false) => Effect::Create,
        };
        Plan { effect, actions, outputs, ..Plan::default() }
    }

    /// Marks in `plan` the variables `names`, which may change, and what uses them directly.
    pub fn mark_uncertain(&self, plan: &mut Plan, names: &[String], settings: &Settings) {
        let references: Vec<String> = names.iter().map(|name| format!("var.{name}")).collect();
        for resource in items(&self.0, "/configuration/root_module/resources") {
            let (name, kind) = (text(resource, "/address"), text(resource, "/type"));
            if at(resource, "/mode") != "managed" || plan.actions.iter().any(|it| it.name == name) {
                continue;
            }
            let uses = |expression: &Value| {
                items(expression, "/references").any(|it| references.iter().any(|name| it == name))
            };
            let users = members(resource, "/expressions").filter(|(_, it)| uses(it));
            let differences: Vec<_> =
                users.map(|(path, _)| difference(path, &Shown::Unknown, &Shown::Unknown)).collect();
            if !differences.is_empty() && plan.effect != Effect::Create {
                plan.actions
                    .push(Action { differences, ..actions::bare(Verb::Update, kind, name) });
            }
        }
        uncertain(plan, "vars", names, &settings.outputs);
    }

    /// What was changed outside and would be put back. The rest of `resource_drift` is noise, and
    /// the rest of the plan comes from data sources and clocks.
    pub fn drift(&self) -> Drift {
        let moved: BTreeSet<&str> =
            items(&self.0, "/resource_drift").map(|it| text(it, "/address")).collect();
        let plan = self.plan(false);
        let repairs = plan.actions.iter().filter(|action| moved.contains(&*action.name));
        stateless(&plan).unwrap_or_else(|| drift(repairs))
    }

    /// A state's outputs, less the sensitive ones.
    pub fn outputs(&self) -> Outputs {
        let public = members(&self.0, "/values/outputs")
            .filter(|(_, output)| at(output, "/sensitive") != true);
        public
            .filter_map(|(name, output)| Some((name.clone(), output_text(at(output, "/value"))?)))
            .collect()
    }
}

/// What the sources alone tell, when the variables `unknown` have no value yet.
pub fn forecast(settings: &Settings, unknown: &[String], exists: bool, deletes: bool) -> Plan {
    let (effect, verb) = match (deletes, exists) {
        (true, _) => (Effect::Delete, Some(Verb::Delete)),
        (false, true) => (Effect::Update, None),
        (false, false) => (Effect::Create, Some(Verb::Create)),
    };
    let declared = settings.declared.iter();
    let actions = declared.filter_map(|(name, kind)| Some(actions::bare(verb?, kind, name)));
    let mut plan = Plan { effect, actions: actions.collect(), ..Plan::default() };
    uncertain(&mut plan, "vars", unknown, &settings.outputs);
    plan
}

/// The value at a JSON pointer. The tool leaves out whatever is empty.
fn at<'a>(value: &'a Value, pointer: &str) -> &'a Value {
    value.pointer(pointer).unwrap_or(&Value::Null)
}

fn text<'a>(value: &'a Value, pointer: &str) -> &'a str {
    at(value, pointer).as_str().unwrap_or_default()
}

fn items<'a>(value: &'a Value, pointer: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    at(value, pointer).as_array().into_iter().flatten()
}

fn members<'a>(
    value: &'a Value,
    pointer: &str,
) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
    at(value, pointer).as_object().into_iter().flatten()
}
