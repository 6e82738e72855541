//! Decides which hooks run, and puts all work in order.

use std::collections::{BTreeMap, BTreeSet};

use stackhook_domain::digest::Hasher;
use stackhook_domain::plan::{Action, Plan, Verb};

use super::{Request, Stage, Task, Work, creation};
use crate::annotations::{Occasion, Phase};
use crate::kinds;
use crate::survey::{Survey, Wanted};

/// The content of a Secret stays out, because the inventory is easier to read than a Secret is.
pub(super) fn hooks_digest(survey: &Survey) -> String {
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
