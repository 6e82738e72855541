//! The order in which the chosen instances of a work tree take their turns. Pure.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use stackhook_domain::ids::{Identity, InstanceId};
use stackhook_domain::plan::Plan;
use stackhook_domain::problem::listed;
use stackhook_domain::report::{Gate, Stage, Wait};
use stackhook_domain::workspace::{Instance, Wave, Workspace};

use crate::dispatch::charter::Charter;
use crate::dispatch::sequence::{Progress, Waves, blocked_by, blocked_targets};
use crate::operation::Ending;

const CIRCULAR: &str = "What it depends on comes after it, by the targets' `after`.";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Lineup(pub BTreeMap<Identity, Place>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Place {
    pub instance: InstanceId,
    /// Its nearest upstreams that are in the lineup.
    first: Vec<Identity>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    wave: Option<Wave>,
    /// Whether it has had an operation.
    pub started: bool,
    pub stage: Stage,
}

impl Place {
    pub(crate) fn is_over(&self) -> bool {
        self.stage.is_good() || self.stage.is_bad()
    }

    pub(crate) fn is_running(&self) -> bool {
        self.started && !self.is_over()
    }

    fn waits(&self) -> bool {
        !self.started && !self.is_over()
    }

    fn progress(&self) -> (&InstanceId, Progress) {
        (&self.instance, Progress::of(&self.instance, &self.stage))
    }
}

impl Lineup {
    /// For work that changes nothing, and so need not go in waves.
    pub(super) fn of(workspace: &Workspace, instances: &[&Instance]) -> Self {
        let members: BTreeSet<_> = instances.iter().map(|instance| &instance.id).collect();
        let place = |instance: &Instance| {
            let (mut first, mut seen, mut open) = (Vec::new(), BTreeSet::new(), vec![instance]);
            while let Some(next) = open.pop() {
                let new = next.upstreams.iter().filter(|id| seen.insert((*id).clone()));
                for upstream in new.filter_map(|id| workspace.get(id)) {
                    match members.contains(&upstream.id) {
                        true => first.push(upstream.identity.clone()),
                        false => open.push(upstream),
                    }
                }
            }
            let (instance, stage) = (instance.id.clone(), Stage::Waiting(Wait::Turn));
            Place { instance, first, wave: None, started: false, stage }
        };
        Self(instances.iter().map(|it| (it.identity.clone(), place(it))).collect())
    }

    /// For an apply. Nobody sits out a pause, so it is refused if one lies between its waves.
    pub(super) fn in_waves(workspace: &Workspace, instances: &[&Instance]) -> Result<Self, String> {
        let (mut lineup, mut halts) = (Self::of(workspace, instances), BTreeMap::new());
        // The apply order has earlier waves first.
        for instance in instances {
            let Some(wave) = &instance.wave else { continue };
            if halts.get(&wave.rollout).is_some_and(|number| *number < wave.number) {
                return Err(format!(
                    "{} comes after a wave that has `pause` or `confirm`; apply one wave at a \
                     time, as NAME@TARGET",
                    instance.id.label()
                ));
            } else if wave.halts() {
                halts.entry(&wave.rollout).or_insert(wave.number);
            }
            lineup.0.entry(instance.identity.clone()).and_modify(|it| it.wave = Some(wave.clone()));
        }
        Ok(lineup)
    }

    /// Says what each that has not started waits for, and returns those that wait for nothing.
    pub(crate) fn free(&mut self, charter: &Charter) -> Vec<Identity> {
        loop {
            let (mut free, mut skipped) = (Vec::new(), false);
            for (identity, blocked) in self.obstacles(charter) {
                skipped |= matches!(blocked, Some(Stage::Skipped(_)));
                free.extend(blocked.is_none().then(|| identity.clone()));
                self.set(&identity, blocked.unwrap_or(Stage::Waiting(Wait::Turn)));
            }
            if skipped {
                continue;
            }
            if free.is_empty() && !self.0.values().any(Place::is_running) {
                self.end_waiting(&Stage::Failed(CIRCULAR.to_owned()));
            }
            return free;
        }
    }

    fn obstacles(&self, charter: &Charter) -> Vec<(Identity, Option<Stage>)> {
        let targets = blocked_targets(charter, self.0.values().map(Place::progress));
        let mut waves = Waves::default();
        for place in self.0.values() {
            place.wave.iter().for_each(|wave| waves.add(wave, &place.instance, place.progress().1));
        }
        let obstacle = |place: &Place| {
            let first = place.first.iter().filter_map(|identity| self.0.get(identity));
            blocked_by(first.map(Place::progress))
                .or_else(|| targets.get(place.instance.target()).cloned())
                .or_else(|| waves.blocking(place.wave.as_ref()?))
        };
        let waiting = self.0.iter().filter(|(_, place)| place.waits());
        waiting.map(|(identity, place)| (identity.clone(), obstacle(place))).collect()
    }

    pub(crate) fn start(&mut self, identity: &Identity) {
        self.0.entry(identity.clone()).and_modify(|place| place.started = true);
    }

    pub(crate) fn set(&mut self, identity: &Identity, stage: Stage) {
        self.0.entry(identity.clone()).and_modify(|place| place.stage = stage);
    }

    /// Ends all that have not started.
    pub(crate) fn end_waiting(&mut self, stage: &Stage) {
        self.0.values_mut().filter(|place| place.waits()).for_each(|it| it.stage = stage.clone());
    }
}

/// Where an apply's ending leaves its instance, and its plan. Nothing waits to be tried again.
pub(crate) fn outcome(ending: Ending) -> (Stage, Option<Plan>) {
    let refused = |why: String| Stage::Failed(format!("{why}. Nothing was changed."));
    match ending {
        Ending::Applied { plan, .. } if plan.changes() => (Stage::Applied, Some(plan)),
        Ending::Applied { plan, .. } => (Stage::UpToDate, Some(plan)),
        Ending::UpToDate => (Stage::UpToDate, None),
        Ending::Failed { cause, plan } => (Stage::Failed(cause), plan),
        Ending::Unhealthy { cause, plan, .. } => (Stage::Failed(cause), Some(plan)),
        Ending::Unconfirmed { plan, gate } => {
            let what = match gate {
                Gate::Unshown(names) if !names.is_empty() => {
                    format!(", to {}", listed(names.iter().map(String::as_str)))
                }
                _ => String::new(),
            };
            let why = format!("It would now do more than its plan showed{what}; apply again");
            (refused(why), Some(plan))
        }
        Ending::Held(request) => (refused(format!("Request {request} holds it")), None),
        Ending::Deferred(Wait::Freeze(reason)) => {
            (refused(format!("It is frozen: {reason}")), None)
        }
        Ending::Deferred(_) => (refused("Its window has closed".to_owned()), None),
        Ending::Stopped => (Stage::Cancelled, None),
        Ending::Outdated
        | Ending::Planned(_)
        | Ending::Checked(_)
        | Ending::Surveyed(_)
        | Ending::Read(_) => (refused("Another apply came first".to_owned()), None),
    }
}
