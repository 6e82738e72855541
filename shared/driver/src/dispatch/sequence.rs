//! What an apply has to wait for within its run. Pure.

use std::collections::BTreeMap;

use stackhook_domain::ids::InstanceId;
use stackhook_domain::report::{Stage, Wait};
use stackhook_domain::workspace::Wave;

use super::charter::Charter;

/// How far an instance of the run is, as those after it see it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Progress {
    Live,
    Underway,
    /// It will not be live, because of this instance or target.
    Stopped(String),
}

impl Progress {
    pub(super) fn of(instance: &InstanceId, stage: &Stage) -> Self {
        match stage {
            Stage::Skipped(cause) => Self::Stopped(cause.clone()),
            stage if stage.is_bad() => Self::Stopped(instance.label().to_owned()),
            stage if stage.is_good() => Self::Live,
            _ => Self::Underway,
        }
    }
}

/// The targets that must wait for others, each with the stage of its instances meanwhile.
pub(super) fn blocked_targets<'a>(
    charter: &Charter,
    instances: impl IntoIterator<Item = (&'a InstanceId, Progress)>,
) -> BTreeMap<String, Stage> {
    let mut worst = BTreeMap::<&str, Progress>::new();
    for (instance, progress) in instances {
        let so_far = worst.entry(instance.target()).or_insert(Progress::Live);
        *so_far = progress.max(so_far.clone());
    }
    let blocked = worst.keys().filter_map(|&target| {
        let earlier = charter.before(target).into_iter().filter_map(|t| Some((worst.get(t)?, t)));
        let stage = match earlier.max()? {
            (Progress::Live, _) => return None,
            (Progress::Underway, earlier) => Stage::Waiting(Wait::Target(earlier.to_owned())),
            (Progress::Stopped(cause), _) => Stage::Skipped(cause.clone()),
        };
        Some((target.to_owned(), stage))
    });
    blocked.collect()
}

/// The stage of an instance that cannot start yet because of `upstreams`; `None` if it can.
pub(super) fn blocked_by<'a>(
    upstreams: impl IntoIterator<Item = (&'a InstanceId, Progress)>,
) -> Option<Stage> {
    match upstreams.into_iter().map(|(instance, progress)| (progress, instance)).max()? {
        (Progress::Live, _) => None,
        (Progress::Underway, upstream) => Some(Stage::Waiting(Wait::Instance(upstream.clone()))),
        (Progress::Stopped(cause), _) => Some(Stage::Skipped(cause)),
    }
}

/// For each rollout, the instance of each wave that is furthest from being live.
#[derive(Default)]
pub(super) struct Waves(BTreeMap<String, BTreeMap<usize, (Progress, InstanceId)>>);

impl Waves {
    pub(super) fn add(&mut self, wave: &Wave, instance: &InstanceId, progress: Progress) {
        let (waves, new) =
            (self.0.entry(wave.rollout.clone()).or_default(), (progress, instance.clone()));
        if waves.get(&wave.number).is_none_or(|worst| *worst < new) {
            waves.insert(wave.number, new);
        }
    }

    /// The stage of an instance in `wave` while an earlier one is not live.
    pub(super) fn blocking(&self, wave: &Wave) -> Option<Stage> {
        self.blocking_from(&wave.rollout, wave.number)
    }

    pub(super) fn blocking_from(&self, rollout: &str, number: usize) -> Option<Stage> {
        let earlier = self.0.get(rollout)?.range(..number);
        blocked_by(earlier.map(|(_, (progress, instance))| (instance, progress.clone())))
    }
}
