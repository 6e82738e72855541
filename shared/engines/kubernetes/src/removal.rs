//! Decides what is pruned, and what a deletion does. Only what is surely the instance's goes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use stackhook_domain::plan::{Action, Data, Effect, Plan, Verb};

use crate::annotations::{Phase, Rules};
use crate::inventory::Inventory;
use crate::json::Lookup;
use crate::kinds::{self, Kind};
use crate::object::Key;
use crate::spec::Spec;
use crate::survey::{Leftover, Seen, Survey, Wanted};
use crate::sync::{Request, Stage, Sync, Work, action, hook_tasks, waves};

/// The cluster's own.
const SYSTEM_NAMESPACES: [&str; 4] = ["default", "kube-system", "kube-public", "kube-node-lease"];

/// An object to delete.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Doomed {
    /// Its name.
    pub key: Key,
    /// Its kind.
    pub kind: Kind,
    /// Tells it from a later object of the same name, which is left alone.
    pub uid: String,
}

/// Plans the deletion of an instance. `survey` has its whole inventory as leftovers.
pub fn decide(survey: &Survey, request: Request<'_>) -> (Plan, Sync) {
    let Some(inventory) = &survey.inventory else { return Default::default() };
    let mut plan = Plan { effect: Effect::Delete, ..Plan::default() };
    let phases = [Phase::PreDelete, Phase::PostDelete];
    let mut hooks = hook_tasks(survey, &phases, inventory.installed, request, &mut plan);
    for (.., work) in &mut hooks {
        // No inventory will be left to list it.
        if let Work::Run(hook) = work {
            hook.delete_on_success = true;
        }
    }
    let stays = |rules: &Rules| rules.outlives_instance;
    let mut doomed = condemn(survey, request.spec, Vec::new(), stays, &mut plan);
    // The last hooks still need their namespace.
    let foundations = doomed.remove(&Reverse(None)).map(Stage::Delete);
    let stages = [
        waves(&hooks, &[Phase::PreDelete]),
        doomed.into_values().map(Stage::Delete).collect(),
        waves(&hooks, &[Phase::PostDelete]),
        foundations.into_iter().collect(),
    ];
    (plan, Sync { stages: stages.concat(), ..Sync::default() })
}

/// What stands in for an inventory that someone deleted: the objects of the sources that are still
/// marked as the instance's. `None` if there are none.
pub fn recover(wanted: &[Wanted], spec: &Spec) -> Option<Inventory> {
    let ours = wanted.iter().filter(|it| it.seen.owner() == Some(&spec.owner()));
    let objects: BTreeSet<Key> = ours.map(|it| it.object.key.clone()).collect();
    (!objects.is_empty()).then(|| Inventory { objects, installed: true, ..Inventory::default() })
}

/// Adds what left the sources to `plan`, and gives the stages that delete it.
pub(crate) fn prune(survey: &Survey, spec: &Spec, plan: &mut Plan) -> Vec<Stage> {
    let inventory = Inventory::key(&spec.owner());
    let staying = survey.wanted.iter().map(|it| &it.object.key).chain([&inventory]).collect();
    let doomed = condemn(survey, spec, staying, |rules| rules.outlives_sources, plan);
    doomed.into_values().map(Stage::Delete).collect()
}

/// The leftovers that go, by wave from last to first. `None` has namespaces and definitions.
fn condemn<'a>(
    survey: &'a Survey,
    spec: &Spec,
    mut staying: Vec<&'a Key>,
    stays: impl Fn(&Rules) -> bool,
    plan: &mut Plan,
) -> BTreeMap<Reverse<Option<i32>>, Vec<Doomed>> {
    let mut leftovers: Vec<&Leftover> =
        survey.leftovers.iter().filter(|it| it.seen != Seen::Absent).collect();
    // What holds others is judged last, when it is known which of them stay.
    leftovers.sort_by_key(|it| (kinds::is_foundation(&it.key), Reverse(kinds::rank(&it.key))));
    let mut doomed = BTreeMap::<_, Vec<Doomed>>::new();
    for Leftover { key, kind, seen } in leftovers {
        let (live, uid) = (seen.live(), seen.live().text("metadata.uid"));
        // A kind can be served in two groups, so one object can have two keys.
        let is_wanted = survey.wanted.iter().any(|it| {
            let other = &it.object.key;
            other != key && !uid.is_empty() && it.seen.live().text("metadata.uid") == uid
        });
        if is_wanted {
            continue;
        }
        if *seen != Seen::Forbidden && seen.owner() != Some(&spec.owner()) {
            plan.warnings.push(format!("{key} is no longer marked as this stack's, so it stays."));
            staying.push(key);
            continue;
        }
        let rules = Rules::of(live).unwrap_or_default();
        let holds = |other: &Key| {
            (key.is_namespace() && other.namespace == key.name) || kinds::defines(live, other)
        };
        let is_system = key.is_namespace() && SYSTEM_NAMESPACES.contains(&key.name.as_str());
        let mut others = staying.iter().copied().chain(&survey.neighbours.objects);
        let is_needed = kinds::is_foundation(key) && (is_system || others.any(holds));
        let may_be_needed = kinds::is_foundation(key) && survey.neighbours.hidden;
        if is_needed {
            plan.warnings.push(format!("{key} stays, because objects that stay need it."));
        } else if may_be_needed {
            plan.warnings.push(format!(
                "{key} stays, because another stack may need it. To tell, the job's account must \
                 be able to `list` configmaps in all namespaces."
            ));
        }
        let data = if is_needed || may_be_needed || stays(&rules) {
            staying.push(key);
            Some(Data::Retained)
        } else {
            let wave = Reverse((!kinds::is_foundation(key)).then_some(rules.wave));
            let (key, kind, uid) = (key.clone(), kind.clone(), uid.to_owned());
            let data = kinds::data(&key, Some(&kind), live);
            doomed.entry(wave).or_default().push(Doomed { key, kind, uid });
            data
        };
        plan.actions.push(Action { data, ..action(Verb::Delete, key) });
    }
    doomed
}
