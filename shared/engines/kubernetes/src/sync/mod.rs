//! Decides what an apply does: the plan that people see, and the stages that carry it out.

mod manifest;
mod phases;

use std::collections::BTreeSet;

use serde_json::Value as Json;
use stackhook_domain::plan::{Action, Difference, Effect, Outputs, Plan, Value, Verb};
use stackhook_order::Mode;

pub use self::manifest::force_advice;
use self::manifest::{manifest, obstacle};
use self::phases::hooks_digest;
pub(crate) use self::phases::{hook_tasks, waves};
use crate::annotations::{Hook, Phase, Rules};
use crate::inventory::Inventory;
use crate::object::{Key, Object};
use crate::removal::{self, Doomed};
use crate::show::{IsSecret, Veil};
use crate::spec::Spec;
use crate::survey::{Survey, Wanted};
use crate::{kinds, outputs};

/// What is asked, besides the sources.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// The instance.
    pub spec: &'a Spec,
    /// How to compare.
    pub mode: Mode,
    /// Whether another instance is applied first, and may bring kinds or give up objects.
    pub upstream_pending: bool,
    /// The outputs of the last apply.
    pub outputs: &'a Outputs,
    /// Finds secrets.
    pub is_secret: IsSecret<'a>,
}

/// What is done to one object of the sources.
#[derive(Clone, Debug, PartialEq)]
pub enum Work {
    /// It is as it should be, and only has to be healthy.
    Watch,
    /// It is applied.
    Apply {
        /// Whether it is deleted first if the server will not change it.
        force: bool,
        /// Whether what people added by hand is removed.
        reclaim: bool,
        /// Whether its pods start anew.
        restart: bool,
    },
    /// It runs as a hook.
    Run(Hook),
}

/// One object and its work.
#[derive(Clone, Debug)]
pub struct Task {
    /// The object.
    pub object: Object,
    /// Its work.
    pub work: Work,
}

/// What must be complete before the next stage starts.
#[derive(Clone, Debug)]
pub enum Stage {
    /// These are applied in order, and become healthy.
    Apply(Vec<Task>),
    /// These are deleted, and go.
    Delete(Vec<Doomed>),
}

/// The way to carry out a plan.
#[derive(Clone, Debug, Default)]
pub struct Sync {
    /// Whether the instance's namespace has to be made, for the inventory.
    pub makes_namespace: bool,
    /// The inventory to store before anything changes. `None` for a deletion.
    pub opening: Option<Inventory>,
    /// The work.
    pub stages: Vec<Stage>,
    /// What runs if that fails.
    pub on_failure: Vec<Stage>,
    /// The inventory to store at the end. `None` removes it.
    pub closing: Option<Inventory>,
}

/// Plans an apply, or says why there can be none.
pub fn decide(survey: &Survey, request: Request<'_>) -> Result<(Plan, Sync), String> {
    let mut plan = Plan::default();
    let home = Object::namespace(&request.spec.namespace).key;
    if survey.lacks_namespace && survey.wanted.iter().all(|it| it.object.key != home) {
        plan.actions.push(action(Verb::Create, &home));
    }
    let mut tasks = Vec::new();
    let mut changed = BTreeSet::new();
    for wanted in &survey.wanted {
        plan.warnings.extend(obstacle(wanted, survey, request)?);
        if wanted.rules.hook.is_none() {
            let (action, work) = manifest(wanted, survey, request, &mut plan.warnings);
            changed.extend(action.is_some().then_some(&wanted.object.key));
            plan.actions.extend(action);
            tasks.push((Phase::Sync, wanted, work));
        }
    }
    let pruning = removal::prune(survey, request.spec, &mut plan);

    // An instance that is live already, and as its sources have it, is taken over in silence.
    let is_import = |it: &Action| it.verb == Verb::Import && it.differences.is_empty();
    if survey.inventory.is_none() && plan.actions.iter().all(is_import) {
        plan.actions.clear();
    }
    let before = survey.inventory.clone().unwrap_or_else(|| first_inventory(survey));
    let hooks = Some(hooks_digest(survey));
    let runs_hooks = match request.mode {
        Mode::Change => !plan.actions.is_empty() || before.hooks != hooks,
        Mode::Heal => false,
        Mode::Redeploy => true,
    };
    if runs_hooks {
        let phases = [Phase::PreSync, Phase::Sync, Phase::PostSync, Phase::SyncFail];
        tasks.extend(hook_tasks(survey, &phases, before.installed, request, &mut plan));
    }
    plan.outputs = output_changes(survey, request, &changed)?;
    let alters = |action: &Action| action.verb != Verb::Create && !is_import(action);
    plan.effect = match survey.inventory {
        None if plan.actions.is_empty() => Effect::Nothing,
        None if !plan.actions.iter().any(alters) => Effect::Create,
        _ if plan.actions.is_empty() && plan.outputs.is_empty() => Effect::Nothing,
        _ => Effect::Update,
    };

    let keys = || survey.wanted.iter().map(|it| it.object.key.clone());
    let mut phases = survey.wanted.iter().flat_map(|it| &it.rules.hook).flat_map(|it| &it.phases);
    let closing = Inventory {
        objects: keys().collect(),
        installed: true,
        hooks: if runs_hooks { hooks } else { before.hooks.clone() },
        delete_hooks: phases.any(|(phase, _)| *phase >= Phase::PreDelete),
    };
    let opening = Inventory {
        objects: before.objects.into_iter().chain(keys()).collect(),
        hooks: before.hooks.filter(|_| !runs_hooks),
        installed: before.installed,
        delete_hooks: closing.delete_hooks,
    };
    let stages =
        [waves(&tasks, &[Phase::PreSync, Phase::Sync]), pruning, waves(&tasks, &[Phase::PostSync])];
    let sync = Sync {
        makes_namespace: survey.lacks_namespace,
        opening: Some(opening),
        stages: stages.concat(),
        on_failure: waves(&tasks, &[Phase::SyncFail]),
        closing: Some(closing),
    };
    Ok((plan, sync))
}

/// An action with no detail.
pub(crate) fn action(verb: Verb, key: &Key) -> Action {
    Action {
        verb,
        resource_type: key.type_name(),
        name: key.full_name(),
        data: None,
        security: kinds::is_security(key),
        differences: Vec::new(),
    }
}

/// What stands in for the inventory of an instance that another tool may have installed.
fn first_inventory(survey: &Survey) -> Inventory {
    let is_there = |it: &Wanted| !it.seen.live().is_null() && !kinds::is_foundation(&it.object.key);
    let installed = survey.wanted.iter().any(is_there);
    Inventory { installed, hooks: installed.then(|| hooks_digest(survey)), ..Inventory::default() }
}

/// The plan of an instance that cannot be compared with its cluster yet: anything may change.
pub fn unforeseen(request: Request<'_>, is_new: bool) -> Plan {
    let unknown = request.spec.outputs.keys().map(|name| (name, Value::Unknown));
    Plan {
        effect: if is_new { Effect::Create } else { Effect::Update },
        outputs: outputs::changes(request.outputs, unknown),
        ..Plan::default()
    }
}

/// What applying `objects` to an empty cluster does.
pub fn creations(objects: &[Object], request: Request<'_>) -> Vec<Action> {
    let is_sent = |it: &&Object| !Rules::of(&it.body).is_ok_and(|rules| rules.is_skipped());
    objects.iter().filter(is_sent).map(|object| creation(object, request)).collect()
}

fn creation(Object { key, body }: &Object, request: Request<'_>) -> Action {
    let differences = Veil::new(key, &Json::Null, request.is_secret).creation(body);
    Action { differences, ..action(Verb::Create, key) }
}

fn output_changes(
    survey: &Survey,
    request: Request<'_>,
    changed: &BTreeSet<&Key>,
) -> Result<Vec<Difference>, String> {
    let mut after = Vec::new();
    for (name, output) in &request.spec.outputs {
        let keys = survey.wanted.iter().filter(|it| it.rules.hook.is_none());
        let source = outputs::source(name, output, keys.map(|it| (&it.object.key, it)))?;
        let is_changed = changed.contains(&source.object.key);
        let value = output.value(if is_changed { &source.object.body } else { source.seen.live() });
        let is_sure = |text: &String| !text.contains(crate::UNKNOWN);
        after.push((name, value.filter(is_sure).map_or(Value::Unknown, Value::Text)));
    }
    Ok(outputs::changes(request.outputs, after))
}
