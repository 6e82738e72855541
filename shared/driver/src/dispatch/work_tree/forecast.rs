//! Which of a work tree's instances need a plan, with which values, and what the plans allow. Pure.

use std::collections::{BTreeMap, BTreeSet};

use stackhook_domain::digest::Digest;
use stackhook_domain::ids::Identity;
use stackhook_domain::plan::{Outputs, Plan};
use stackhook_domain::policy;
use stackhook_domain::reference::{Reference, Supplied, Values};
use stackhook_domain::report::{Row, Stage};
use stackhook_domain::workspace::Instance;

use super::WorkTree;
use super::course::{Report, Round, Work};
use super::lineup::Lineup;
use crate::dispatch::inputs;
use crate::history::Found;
use crate::operation::{Ending, Task};
use crate::ports::engine::{Opaque, Purpose};

/// What instances have as their outputs today, or why that cannot be told.
pub(super) type Today = BTreeMap<Identity, Found<Outputs>>;
pub(super) type Plans = BTreeMap<Identity, Plan>;

/// What applying a work tree would do.
pub struct Forecast {
    /// The chosen instances in apply order. An apply is about those that are [`Stage::Planned`].
    pub rows: Vec<Row>,
    pub(super) today: Today,
    /// The values that each was planned with.
    pub(super) values: BTreeMap<Identity, Values>,
    /// Those whose plans rest on an upstream that has yet to be applied.
    pub(super) tentative: BTreeSet<Identity>,
    /// Those that were planned without one of their secrets.
    pub(super) incomplete: BTreeSet<Identity>,
}

impl Forecast {
    /// The instances that an apply is about, with their plans.
    pub(super) fn due<'a>(&'a self, tree: &WorkTree<'a>) -> Vec<(&'a Instance, &'a Plan)> {
        let workspace = tree.workspace;
        let planned = self.rows.iter().filter(|row| row.stage == Stage::Planned);
        planned.filter_map(|row| workspace.get(&row.instance).zip(row.plan.as_ref())).collect()
    }
}

/// What an installation knows of an instance.
#[derive(Default)]
pub(super) struct Baseline {
    pub applied: Option<Digest>,
    pub memo: Option<Opaque>,
    /// Why it is not this repository's to plan.
    pub refusal: Option<String>,
    /// Whether an apply would put a pinned instance back on its branch's sources.
    pub unpins: bool,
    /// The secrets that its plan job does without, since nobody has approved its code.
    pub withheld: Vec<Reference>,
}

pub(super) struct Planning<'a> {
    tree: &'a WorkTree<'a>,
    baselines: BTreeMap<Identity, Baseline>,
    /// Those that are to be applied even if their plans are empty.
    due_anyway: BTreeSet<Identity>,
    plans: Plans,
    forecast: Forecast,
}

impl<'a> Planning<'a> {
    pub(super) fn new(
        tree: &'a WorkTree<'a>,
        today: Today,
        baselines: BTreeMap<Identity, Baseline>,
    ) -> Self {
        let (rows, values, tentative, incomplete) = Default::default();
        let forecast = Forecast { rows, today, values, tentative, incomplete };
        Self { tree, baselines, due_anyway: BTreeSet::new(), plans: Plans::new(), forecast }
    }

    pub(super) fn finish(self, lineup: &Lineup) -> Forecast {
        Forecast { rows: rows(self.tree, lineup, self.plans), ..self.forecast }
    }
}

impl Round for Planning<'_> {
    fn ask<'a>(&mut self, instance: &'a Instance) -> Result<Work<'a>, Stage> {
        let (workspace, identity) = (self.tree.workspace, &instance.identity);
        let Baseline { applied, memo, refusal, unpins, withheld } =
            self.baselines.remove(identity).unwrap_or_default();
        if let Some(refusal) = refusal {
            return Err(Stage::Failed(refusal));
        }
        let values = values(self.tree, instance, &self.forecast.today, &self.plans);
        let mut values = values.map_err(Stage::Failed)?;
        if applied == Some(inputs::digest(workspace, instance, &values)) {
            return Err(Stage::UpToDate);
        }
        let mut upstreams = instance.upstreams.iter().filter_map(|id| workspace.get(id));
        let upstream_pending = !is_certain(&values)
            || upstreams.any(|it| self.plans.get(&it.identity).is_some_and(Plan::changes));
        self.forecast.tentative.extend(upstream_pending.then(|| identity.clone()));
        let is_incomplete = !withheld.is_empty();
        self.forecast.incomplete.extend(is_incomplete.then(|| identity.clone()));
        self.due_anyway.extend((unpins || is_incomplete).then(|| identity.clone()));
        // An apply starts from these, and looks all its secrets up.
        self.forecast.values.insert(identity.clone(), values.clone());
        values.0.extend(withheld.into_iter().map(|secret| (secret, Supplied::Unknown)));
        let task = Task::Read { purpose: Purpose::Plan, memo, upstream_pending };
        Ok(Work { instance, task, values })
    }

    fn hear(&mut self, Report { identity, ending, .. }: Report) -> Stage {
        let mut plan = match ending {
            Ending::Planned(plan) => plan,
            Ending::Failed { cause, .. } => return Stage::Failed(cause),
            _ => return Stage::Cancelled,
        };
        let may_follow = self.forecast.values.get(&identity).is_some_and(|it| !is_certain(it));
        if may_follow && !plan.changes() {
            plan.warnings.push("It may change with its upstream.".to_owned());
        }
        let is_settled = !(plan.changes() || may_follow || self.due_anyway.contains(&identity));
        let stage = match policy::refusal(&plan.rulings) {
            Some(cause) => Stage::Failed(cause),
            None if is_settled => Stage::UpToDate,
            None => Stage::Planned,
        };
        self.plans.insert(identity, plan);
        stage
    }
}

fn is_certain(values: &Values) -> bool {
    values.0.values().all(|value| matches!(value, Supplied::Known(_)))
}

/// Today's outputs, marked where `plans` say that they may change.
pub(super) fn supply(
    tree: &WorkTree<'_>,
    instance: &Instance,
    today: &Today,
    plans: &Plans,
) -> Values {
    inputs::values(tree.workspace, instance, &tree.commit, None, |upstream, key| {
        let plan = plans.get(&upstream.identity).filter(|plan| plan.changes());
        let outputs = today.get(&upstream.identity).and_then(|read| read.as_ref().ok());
        let adopted = || plans.get(&upstream.identity)?.adopted_outputs.get(key);
        match outputs.and_then(|outputs| outputs.get(key)).or_else(adopted).cloned() {
            Some(value) if plan.is_some_and(|plan| plan.may_change_output(key)) => {
                Supplied::MayChange(value)
            }
            Some(value) => Supplied::Known(value),
            None => Supplied::Unknown,
        }
    })
}

/// Like [`supply`], but it fails for an output that no plan will bring.
pub(super) fn values(
    tree: &WorkTree<'_>,
    instance: &Instance,
    today: &Today,
    plans: &Plans,
) -> Found<Values> {
    let values = supply(tree, instance, today, plans);
    for (reference, value) in &values.0 {
        let (Reference::Output { instance, key }, Supplied::Unknown) = (reference, value) else {
            continue;
        };
        let (name, identity) =
            (instance.label(), tree.workspace.get(instance).map(|it| &it.identity));
        if let Some(Err(cause)) = identity.and_then(|identity| today.get(identity)) {
            return Err(format!("The outputs of {name} cannot be read. {cause}"));
        } else if !identity.and_then(|identity| plans.get(identity)).is_some_and(Plan::changes) {
            return Err(format!(
                "It needs the output {key} of {name}, which that stack does not have as it is \
                 deployed. Name {name} too, or apply it first."
            ));
        }
    }
    Ok(values)
}

/// The rows of the chosen instances that are in `lineup`.
pub(super) fn rows(tree: &WorkTree<'_>, lineup: &Lineup, mut plans: Plans) -> Vec<Row> {
    let row = |instance: &&Instance| {
        Some(Row {
            instance: instance.id.clone(),
            stage: lineup.0.get(&instance.identity)?.stage.clone(),
            plan: plans.remove(&instance.identity),
            upstreams: instance.upstreams.iter().cloned().collect(),
        })
    };
    tree.chosen.iter().filter_map(row).collect()
}
