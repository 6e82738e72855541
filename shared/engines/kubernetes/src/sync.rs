//! Decides what an apply does: the plan that people see, and the stages that carry it out.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;
use stackhook_domain::digest::Hasher;
use stackhook_domain::plan::{Action, Difference, Effect, Outputs, Plan, Value, Verb};
use stackhook_domain::problem::quoted;
use stackhook_order::Mode;

use crate::annotations::{Hook, OPTIONS, Occasion, Phase, Rules};
use crate::diff::compare;
use crate::inventory::Inventory;
use crate::json::Lookup;
use crate::object::{DIGEST, Key, Object};
use crate::removal::{self, Doomed};
use crate::show::{IsSecret, Veil};
use crate::spec::Spec;
use crate::survey::{Seen, Survey, Wanted};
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

/// Why `wanted` cannot be applied, or else a warning about it.
fn obstacle(
    wanted: &Wanted,
    survey: &Survey,
    request: Request<'_>,
) -> Result<Option<String>, String> {
    let Wanted { object, kind, seen, .. } = wanted;
    let (key, version) = (&object.key, object.api_version());
    if let Some(rival) = survey.rivals.get(key) {
        let cause = format!("{key} belongs to the stack {}.", quoted(rival));
        return match request.upstream_pending {
            true => Ok(Some(format!("{cause} The apply fails unless that has let it go."))),
            false => Err(format!(
                "{cause} To move it, annotate it there with `{OPTIONS}: Prune=false`, and then \
                 remove it there. If that stack is gone, delete its {}.",
                Inventory::key(rival)
            )),
        };
    }
    let is_foreign = !seen.live().is_null() && seen.owner() != Some(&request.spec.owner());
    if is_foreign && request.spec.copy_of.is_some() {
        return Err(format!(
            "{key} exists already, and a review environment takes over nothing. Keep the object \
             in the stack's `namespace`, or move it to a stack without `review_env`."
        ));
    }
    let others = || survey.wanted.iter().map(|it| &it.object);
    let is_served = kind.as_ref().is_some_and(|kind| kind.api_version == version);
    if is_served || others().any(|other| kinds::defines(&other.body, key)) {
        return Ok(None);
    }
    let cause = format!("The cluster has no kind {} in {}", quoted(&key.kind), quoted(version));
    let installs =
        |other: &Object| other.key.group != key.group && kinds::may_install_kinds(&other.key);
    if !kinds::is_built_in(&key.group) && (request.upstream_pending || others().any(installs)) {
        return Ok(Some(format!("{cause} yet, so {key} is unchecked. The apply waits for it.")));
    }
    Err(match kind {
        Some(kind) => format!("{cause}, for {key}. It has it in {}.", quoted(&kind.api_version)),
        None => format!(
            "{cause}, for {key}. Check the spelling, or install its CustomResourceDefinition in \
             this stack or in one that it `depends_on`."
        ),
    })
}

/// What happens to an object that is not a hook.
fn manifest(
    wanted: &Wanted,
    survey: &Survey,
    request: Request<'_>,
    warnings: &mut Vec<String>,
) -> (Option<Action>, Work) {
    let Wanted { object, rules, kind, seen } = wanted;
    let (key, live) = (&object.key, seen.live());
    let veil = Veil::new(key, live, request.is_secret);
    let is_ours = seen.owner() == Some(&request.spec.owner());
    let reclaim = request.mode == Mode::Heal;
    let restart = request.mode == Mode::Redeploy && kinds::restarts(key) && !seen.is_gone();
    let work = Work::Apply { force: rules.force && !seen.is_gone(), reclaim, restart };
    let is_listed = survey.inventory.as_ref().is_some_and(|it| it.objects.contains(key));
    if seen.is_gone() || (*seen == Seen::Forbidden && !is_listed) {
        return (Some(creation(object, request)), work);
    }
    if *seen == Seen::Forbidden {
        warnings
            .push(format!("Plans may not read {key}. The apply changes it only if it differs."));
        return (Some(action(Verb::Update, key)), work);
    }

    let mut differences = veil.differences(&compare(object, live, reclaim));
    if restart {
        let (before, after) = (Value::Text("running".into()), Value::Text("restarted".into()));
        differences.push(Difference { path: "pods".into(), before, after, replaces: false });
    }
    let is_applied = live.annotation(DIGEST) == Some(&object.digest());
    if differences.is_empty() && is_ours && is_applied {
        return (None, Work::Watch);
    }
    for difference in &mut differences {
        let is_fixed = kinds::is_immutable(key, live, &difference.path);
        difference.replaces = is_fixed && rules.force;
        if is_fixed && !rules.force {
            warnings.push(format!(
                "{} of {key} cannot change. {}",
                quoted(&difference.path),
                force_advice()
            ));
        }
    }
    let (verb, data) = match rules.force && (is_ours || !differences.is_empty()) {
        true => (Verb::MayReplace, kinds::data(key, kind.as_ref(), live)),
        false => (if is_ours { Verb::Update } else { Verb::Import }, None),
    };
    let work = Work::Apply { force: verb == Verb::MayReplace, reclaim, restart };
    (Some(Action { data, differences, ..action(verb, key) }), work)
}

/// What to do about a field that cannot change.
pub fn force_advice() -> String {
    format!("To have the object deleted and made anew, annotate it with `{OPTIONS}: Force=true`.")
}

/// The content of a Secret stays out, because the inventory is easier to read than a Secret is.
fn hooks_digest(survey: &Survey) -> String {
    let hooks = survey.wanted.iter().filter(|it| it.rules.hook.is_some()).map(|it| &it.object);
    let digests = hooks.map(|it| if it.key.is_secret() { it.key.full_name() } else { it.digest() });
    let sorted: BTreeSet<String> = digests.collect();
    sorted.iter().fold(Hasher::new("hooks 1"), Hasher::field).finish().to_string()
}

/// The hooks that run in `phases`. Those that are sure to run go into `plan`.
pub(crate) fn hook_tasks<'a>(
    survey: &'a Survey,
    phases: &[Phase],
    installed: bool,
    request: Request<'_>,
    plan: &mut Plan,
) -> Vec<(Phase, &'a Wanted, Work)> {
    let never = if installed { Occasion::Install } else { Occasion::Upgrade };
    let mut tasks = Vec::new();
    for wanted in &survey.wanted {
        let Some(hook) = &wanted.rules.hook else { continue };
        let due =
            hook.phases.iter().filter(|(phase, when)| phases.contains(phase) && *when != never);
        let due: BTreeSet<Phase> = due.map(|(phase, _)| *phase).collect();
        tasks.extend(due.iter().map(|phase| (*phase, wanted, Work::Run(hook.clone()))));

        let (key, live) = (&wanted.object.key, wanted.seen.live());
        let is_deleted = !live.is_null() && (hook.delete_before || hook.delete_on_success);
        let data = kinds::data(key, wanted.kind.as_ref(), live).filter(|_| is_deleted);
        if data.is_some() || due.iter().any(|phase| *phase != Phase::SyncFail) {
            // Running a hook again is its purpose, so only lost data makes that a risk.
            let verb = if data.is_some() { Verb::Replace } else { Verb::Create };
            let run = || Action { verb, data, ..creation(&wanted.object, request) };
            plan.actions.extend((!due.is_empty()).then(run));
        }
    }
    tasks
}

/// The tasks of `phases` by phase and wave, with namespaces and definitions before all.
pub(crate) fn waves(tasks: &[(Phase, &Wanted, Work)], phases: &[Phase]) -> Vec<Stage> {
    let mut waves = BTreeMap::<Option<(Phase, i32)>, Vec<Task>>::new();
    for (phase, wanted, work) in tasks.iter().filter(|(phase, ..)| phases.contains(phase)) {
        let is_first = wanted.rules.hook.is_none() && kinds::is_foundation(&wanted.object.key);
        let wave = waves.entry((!is_first).then_some((*phase, wanted.rules.wave))).or_default();
        wave.push(Task { object: wanted.object.clone(), work: work.clone() });
    }
    let ordered = |mut wave: Vec<Task>| {
        wave.sort_by_cached_key(|task| (kinds::rank(&task.object.key), task.object.key.clone()));
        Stage::Apply(wave)
    };
    waves.into_values().map(ordered).collect()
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
