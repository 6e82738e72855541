//! Reads what `preview --json`, `stack export` and `stack output --json` print.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Map, Value};
use stackhook_domain::drift::Drift;
use stackhook_domain::plan::{self, Action, Data, Difference, Effect, Outputs, Plan, Verb};
use stackhook_domain::risk::removes;
use stackhook_stateful::{
    Shown, difference, differences, drift, kinds, output_text, stateless, uncertain,
};

const STACK: &str = "pulumi:pulumi:Stack";
const SECRET: &str = "[secret]";
const UNKNOWN: &str = "04da6b54-80e4-46f7-96ec-b56ff0331ba9";
/// The key of a map that stands for something else, and its value if that is a secret.
const SIGNATURE: (&str, &str) =
    ("4dabf18193072939515e22adb298388d", "1b47061264138c4ac30d75fd1eb44270");
const MOST_WARNINGS: usize = 10;

/// A preview. Pulumi has masked what it knows to be secret.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Preview {
    steps: Vec<Step>,
    diagnostics: Vec<Diagnostic>,
    /// From the update plan, by URN: it alone tells of outputs, and of secrets that change.
    #[serde(skip)]
    goals: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Step {
    op: String,
    urn: String,
    old_state: Resource,
    new_state: Resource,
    replace_reasons: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Resource {
    urn: String,
    custom: bool,
    external: bool,
    protect: bool,
    retain_on_delete: bool,
    inputs: Map<String, Value>,
    outputs: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Diagnostic {
    message: String,
    severity: String,
}

impl Preview {
    /// Reads the preview, and the update plan that it saved if it succeeded.
    pub fn read(preview: &[u8], update_plan: &[u8]) -> Result<Self, String> {
        let preview: Self = serde_json::from_slice(preview)
            .map_err(|error| format!("What `pulumi preview` printed cannot be read: {error}."))?;
        let mut plan: Value = serde_json::from_slice(update_plan).unwrap_or_default();
        Ok(Self {
            goals: plan.get_mut("resourcePlans").map(Value::take).unwrap_or_default(),
            ..preview
        })
    }

    /// What the program and Pulumi said.
    pub fn said(&self) -> String {
        let lines = self.diagnostics.iter().map(|diagnostic| diagnostic.message.trim_end());
        lines.collect::<Vec<_>>().join("\n")
    }

    /// The plan in the common shape. The config's keys `unsettled` may change before the apply.
    pub fn plan(&self, unsettled: &[String]) -> Plan {
        let stack = self.steps.iter().rfind(|step| parts(&step.urn).0 == STACK);
        let outputs = stack.map(|stack| self.outputs(stack)).unwrap_or_default();
        let effect = if stack.is_some_and(|stack| stack.op == "create") {
            Effect::Create
        } else if outputs.is_empty() && self.steps.iter().all(|step| verb(&step.op).is_none()) {
            Effect::Nothing
        } else {
            Effect::Update
        };
        let warnings = self.diagnostics.iter().filter(|it| it.severity == "warning");
        let warnings = warnings.map(|it| it.message.trim().trim_start_matches("warning: "));
        let warnings = warnings.take(MOST_WARNINGS).map(|text| format!("Pulumi warns: {text}"));
        let (actions, warnings) = (self.actions(), warnings.collect());
        let mut plan = Plan { effect, actions, outputs, warnings, ..Plan::default() };
        let known = stack.into_iter().flat_map(|stack| stack.old_state.outputs.keys());
        uncertain(&mut plan, "config", unsettled, known);
        plan
    }

    /// What a preview with `--refresh` of the applied sources would put back.
    pub fn drift(&self) -> Drift {
        let plan = self.plan(&[]);
        stateless(&plan).unwrap_or_else(|| drift(&plan.actions))
    }

    /// One action for each resource, although a replacement can be three steps.
    fn actions(&self) -> Vec<Action> {
        let rank =
            |verb| [Verb::Delete, Verb::Create, Verb::Replace].iter().position(|it| *it == verb);
        let mut chosen: BTreeMap<&str, (Verb, &Step)> = BTreeMap::new();
        for step in self.steps.iter().filter(|step| step.old_state.custom || step.new_state.custom)
        {
            if let Some(verb) = verb(&step.op)
                && chosen.get(&*step.urn).is_none_or(|(known, _)| rank(verb) > rank(*known))
            {
                chosen.insert(&step.urn, (verb, step));
            }
        }
        let action = |(verb, step): (Verb, &Step)| Action {
            differences: if verb == Verb::Delete { Vec::new() } else { self.changes(verb, step) },
            ..action(verb, &step.urn, &step.old_state)
        };
        chosen.into_values().map(action).collect()
    }

    fn changes(&self, verb: Verb, step: &Step) -> Vec<Difference> {
        let (old, new) = (&step.old_state, &step.new_state);
        let after = properties(&new.inputs);
        let mut found = differences(&properties(&old.inputs), &after);
        if verb == Verb::Create {
            return found;
        }
        // Two secrets read alike.
        let listed: BTreeSet<String> = found.iter().map(|it| top(&it.path).to_owned()).collect();
        for key in self.goal(&step.urn, "inputDiff/updates").map(|(key, _)| key) {
            let (before, after) = (property(&old.inputs, key), property(&new.inputs, key));
            if !listed.contains(key) && !is_internal(key) && after.value() == plan::Value::Hidden {
                found.push(difference(key, &before, &after));
            }
        }
        // Some providers refresh only a resource's outputs.
        if found.is_empty() {
            let live = old.outputs.iter().filter(|(key, _)| new.inputs.contains_key(*key));
            let mut inputs = old.inputs.clone();
            inputs.extend(live.map(|(key, value)| (key.clone(), value.clone())));
            found = differences(&properties(&inputs), &after);
        }
        for difference in &mut found {
            difference.replaces = step.replace_reasons.iter().any(|it| it == top(&difference.path));
        }
        found
    }

    fn outputs(&self, stack: &Step) -> Vec<Difference> {
        let before = |key: &str| property(&stack.old_state.outputs, key);
        let set = self.goal(&stack.urn, "outputDiff/adds");
        let set = set.chain(self.goal(&stack.urn, "outputDiff/updates"));
        let set = set.map(|(key, value)| difference(key, &before(key), &shown(value)));
        let gone = self.goals.get(&stack.urn).and_then(|it| it.pointer("/goal/outputDiff/deletes"));
        let gone = gone.and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
        set.chain(gone.map(|key| difference(key, &before(key), &Shown::Absent))).collect()
    }

    fn goal<'a>(
        &'a self,
        urn: &str,
        part: &str,
    ) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
        let part = self.goals.get(urn).and_then(|plan| plan.pointer(&format!("/goal/{part}")));
        part.and_then(Value::as_object).into_iter().flatten()
    }
}

/// The plan to destroy the stack whose state is `export`. It needs no program, and no lock.
pub fn deletion(export: &[u8]) -> Result<Plan, String> {
    let unreadable = |error| format!("What `pulumi stack export` printed cannot be read: {error}.");
    let export: Value = serde_json::from_slice(export).map_err(unreadable)?;
    let resources = export.pointer("/deployment/resources").unwrap_or(&Value::Null);
    let resources = Option::<Vec<Resource>>::deserialize(resources).map_err(unreadable)?;
    let resources = resources.unwrap_or_default();
    let owned = resources.iter().filter(|it| {
        it.custom && !it.external && !parts(&it.urn).0.starts_with("pulumi:providers:")
    });
    let protected = resources
        .iter()
        .filter(|it| it.protect)
        .map(|it| format!("{} is protected, so the deletion will fail.", parts(&it.urn).1));
    Ok(Plan {
        effect: if resources.is_empty() { Effect::Nothing } else { Effect::Delete },
        actions: owned.map(|it| action(Verb::Delete, &it.urn, it)).collect(),
        warnings: protected.take(MOST_WARNINGS).collect(),
        ..Plan::default()
    })
}

/// The outputs that `stack output --json` printed, less those that hold a secret.
pub fn outputs(json: &[u8]) -> Result<Outputs, String> {
    let all: Map<String, Value> = serde_json::from_slice(json)
        .map_err(|error| format!("What `pulumi stack output` printed cannot be read: {error}."))?;
    let public = all.into_iter().filter(|(_, value)| shown(value).value() != plan::Value::Hidden);
    Ok(public.filter_map(|(name, value)| Some((name, output_text(&value)?))).collect())
}

fn verb(op: &str) -> Option<Verb> {
    match op {
        "same" | "refresh" | "read" | "read-replacement" | "discard" | "discard-replaced" => None,
        "create" => Some(Verb::Create),
        "import" => Some(Verb::Import),
        "update" => Some(Verb::Update),
        "delete" | "delete-replaced" | "remove-pending-replace" => Some(Verb::Delete),
        // Also whatever a later version adds, so that it is not taken for harmless.
        _ => Some(Verb::Replace),
    }
}

fn action(verb: Verb, urn: &str, old: &Resource) -> Action {
    let (kind, name) = parts(urn);
    let snapshot = old.inputs.get("skipFinalSnapshot") == Some(&Value::Bool(false));
    let data =
        if old.retain_on_delete { Some(Data::Retained) } else { kinds::fate(kind, snapshot) };
    Action {
        verb,
        resource_type: kind.to_owned(),
        name: name.to_owned(),
        data: data.filter(|_| removes(verb)),
        security: kinds::grants_access(kind),
        differences: Vec::new(),
    }
}

/// The type and the name in `urn:pulumi:STACK::PROJECT::PARENT$TYPE::NAME`.
fn parts(urn: &str) -> (&str, &str) {
    let mut parts = urn.splitn(4, "::").skip(2);
    let kind = parts.next().and_then(|kinds| kinds.rsplit('$').next());
    (kind.unwrap_or_default(), parts.next().unwrap_or(urn))
}

fn top(path: &str) -> &str {
    path.split('.').next().unwrap_or(path)
}

/// Such as `__defaults`, or the code of a dynamic provider.
fn is_internal(key: &str) -> bool {
    key.starts_with("__")
}

fn property(properties: &Map<String, Value>, key: &str) -> Shown {
    properties.get(key).map_or(Shown::Absent, shown)
}

fn properties(properties: &Map<String, Value>) -> Shown {
    let own = properties.iter().filter(|(key, _)| !is_internal(key));
    Shown::Members(own.map(|(key, value)| (key.clone(), shown(value))).collect())
}

fn shown(value: &Value) -> Shown {
    match value {
        _ if value == UNKNOWN => Shown::Unknown,
        _ if value == SECRET || value.get(SIGNATURE.0).is_some_and(|it| it == SIGNATURE.1) => {
            Shown::Hidden(Value::Null)
        }
        Value::Object(members) => properties(members),
        _ => Shown::of(value, |_, member| shown(member)),
    }
}
