//! Puts the instances of each stack that has a `rollout` into its waves.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::inspect::Results;
use super::{Instance, Verify};
use crate::config::Config;
use crate::config::rollout::{Size, WrittenWave};
use crate::config::stack::Stack;
use crate::config::verify::MAX_ALARMS;
use crate::graph;
use crate::problem::{Problem, Problems, quoted};

/// An instance's place in its stack's `rollout`, and what must follow its apply.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wave {
    /// The stack's key under `stacks`.
    pub rollout: String,
    /// Counted from 0.
    pub number: usize,
    /// How long the later waves wait after it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pause: Option<Duration>,
    /// Whether the later waves wait for a command after it.
    #[serde(default)]
    pub confirm: bool,
    /// The alarms that must stay quiet before its apply counts as a success.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watch: Option<Box<Verify>>,
}

impl Wave {
    /// Whether `other` is a later wave of the same rollout.
    pub fn precedes(&self, other: &Self) -> bool {
        self.number < other.number && self.rollout == other.rollout
    }

    /// Whether the later waves wait for more than its success.
    pub fn halts(&self) -> bool {
        self.pause.is_some() || self.confirm
    }
}

impl Instance {
    /// Its `verify` together with its wave's alarms; `None` if its wave has none.
    pub fn watch_in_wave(&self) -> Option<Verify> {
        let watch = self.wave.as_ref()?.watch.as_deref()?;
        let mut verify = self.verify.clone().unwrap_or_else(|| watch.clone());
        verify.alarms.extend(watch.alarms.iter().filter(|_| self.verify.is_some()).cloned());
        verify.period = verify.period.max(watch.period);
        Some(verify)
    }
}

/// `instances`, which are in apply order, with their waves and in the order that those give.
pub(super) fn assign(
    mut instances: Vec<Instance>,
    config: &Config,
    results: &Results,
    problems: &mut Problems,
) -> Vec<Instance> {
    let mut members = BTreeMap::<&str, (&Stack, Vec<&mut Instance>)>::new();
    for instance in &mut instances {
        if let Some(stack) = config.stacks.get(&instance.entry).filter(|it| !it.rollout.is_empty())
        {
            members.entry(&stack.name).or_insert((&**stack, Vec::new())).1.push(instance);
        }
    }
    if members.is_empty() {
        return instances;
    }
    for (stack, mut members) in members.into_values() {
        let numbers = divide(&stack.rollout, &members, config);
        check_choices(stack, &numbers, config, problems);
        for (instance, number) in members.iter_mut().zip(numbers) {
            let written = stack.rollout.get(number);
            let valid = results.get(&instance.id).and_then(|it| it.result.as_ref().ok());
            instance.wave = Some(Wave {
                rollout: stack.name.clone(),
                number,
                pause: written.and_then(|wave| wave.pause),
                confirm: written.is_some_and(|wave| wave.confirm),
                watch: valid.and_then(|it| it.watches.get(number)?.clone()).map(Box::new),
            });
            if instance.watch_in_wave().is_some_and(|it| it.alarms.len() > MAX_ALARMS) {
                let message = "with those of `verify`, this is more alarms than the limit of 100";
                problems.add(Vec::from_iter(written.map(|wave| wave.node.error(message))));
            }
        }
    }
    ordered(instances, config, problems)
}

/// The wave of each of `members`. Counts take them in apply order, so they never go against
/// `after` or a dependency. Each branch has its own run, and so is counted by itself.
fn divide(waves: &[WrittenWave], members: &[&mut Instance], config: &Config) -> Vec<usize> {
    let last = waves.len();
    let mut numbers = vec![last; members.len()];
    let mut branches = BTreeMap::<_, Vec<_>>::new();
    for (instance, number) in members.iter().zip(&mut numbers) {
        let name = instance.id.target();
        if let Some(target) = config.targets.declared.get(name) {
            branches.entry(&target.branch).or_default().push((name, &target.labels, number));
        }
    }
    for places in branches.values_mut() {
        for (number, wave) in waves.iter().enumerate() {
            let (most, selector) = match &wave.size {
                Size::Chosen(selector, _) => (usize::MAX, Some(selector)),
                Size::Count(count) => (*count, None),
                Size::Percent(percent) => ((places.len() * percent).div_ceil(100), None),
            };
            let taken = places.iter_mut().filter(|place| {
                *place.2 == last && selector.is_none_or(|it| it.selects(place.0, place.1))
            });
            taken.take(most).for_each(|place| *place.2 = number);
        }
    }
    numbers
}

/// A misspelt label would leave a rollout without its canary.
fn check_choices(stack: &Stack, numbers: &[usize], config: &Config, problems: &mut Problems) {
    let is_known = |name: &&str| {
        let origin = config.targets.declared.get(*name).and_then(|it| it.origin.as_ref());
        origin.is_none_or(|origin| origin.since.is_some())
    };
    let surely_has = |chosen: Vec<&str>| !chosen.is_empty() && chosen.iter().all(is_known);
    for (number, wave) in stack.rollout.iter().enumerate() {
        if let Size::Chosen(selector, node) = &wave.size
            && config.targets.choose(selector, node, problems).is_some_and(surely_has)
            && stack.placement.is_none()
            && !numbers.contains(&number)
        {
            let help = "The stack does not go to these targets, or earlier waves have them.";
            problems.add(node.location.warning("this wave is empty").with_help(help));
        }
    }
}

/// What an instance can wait for, besides another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Group<'a> {
    /// All on this target, and on those that it is `after`.
    Target(&'a str),
    /// All in the waves of this rollout before this one.
    Before(&'a str, usize),
}

/// Sorts by all that instances wait for, or reports the waves that would wait for ever.
fn ordered(instances: Vec<Instance>, config: &Config, problems: &mut Problems) -> Vec<Instance> {
    match graph::depths(&edges(&instances, config)) {
        Ok(depths) => {
            let mut ranked: Vec<_> = depths.into_iter().zip(instances).collect();
            ranked.sort_by_key(|(depth, _)| *depth);
            ranked.into_iter().map(|(_, instance)| instance).collect()
        }
        Err(cycles) => {
            for cycle in cycles {
                let steps: Vec<_> =
                    cycle.iter().skip(1).filter_map(|at| instances.get(*at)).collect();
                problems.take(Err::<(), _>(Vec::from_iter(deadlock(&steps))));
            }
            instances
        }
    }
}

/// What each instance waits for, and then what each group does.
fn edges(instances: &[Instance], config: &Config) -> Vec<Vec<usize>> {
    let mut groups = BTreeMap::<Group<'_>, (Vec<usize>, Vec<Group<'_>>)>::new();
    for (name, target) in &config.targets.declared {
        let earlier = target.after.keys().map(|name| Group::Target(name));
        groups.entry(Group::Target(name)).or_default().1.extend(earlier);
    }
    for (name, stack) in &config.stacks {
        for number in 0..stack.rollout.len() {
            let group = groups.entry(Group::Before(name, number + 1)).or_default();
            group.1.push(Group::Before(name, number));
        }
    }
    let by_id: BTreeMap<_, usize> = instances.iter().map(|it| &it.id).zip(0..).collect();
    let mut waits = Vec::new();
    for (index, Instance { id, upstreams, wave, .. }) in instances.iter().enumerate() {
        let target = groups.entry(Group::Target(id.target())).or_default();
        target.0.push(index);
        let mut earlier = target.1.clone();
        if let Some(Wave { rollout, number, .. }) = wave {
            groups.entry(Group::Before(rollout, number + 1)).or_default().0.push(index);
            earlier.push(Group::Before(rollout, *number));
        }
        let upstreams = upstreams.iter().filter_map(|id| by_id.get(&id).copied());
        waits.push((Vec::from_iter(upstreams), earlier));
    }
    let places: BTreeMap<_, usize> = groups.keys().copied().zip(instances.len()..).collect();
    let resolve = |(mut nodes, groups): (Vec<usize>, Vec<Group<'_>>)| {
        nodes.extend(groups.iter().filter_map(|group| places.get(group).copied()));
        nodes
    };
    waits.into_iter().chain(groups.into_values()).map(resolve).collect()
}

/// Each of `cycle` waits for the next, and the last for the first.
fn deadlock(cycle: &[&Instance]) -> Option<Problem> {
    let by_wave = |(later, earlier): &(&&Instance, &&Instance)| {
        earlier.wave.as_ref().zip(later.wave.as_ref()).is_some_and(|(a, b)| a.precedes(b))
    };
    let (blamed, _) = cycle.iter().zip(cycle.iter().cycle().skip(1)).find(by_wave)?;
    let names: Vec<_> = cycle.iter().chain(cycle.first()).map(|it| it.id.label()).collect();
    let (stack, path) = (quoted(&blamed.entry), graph::arrows(&names));
    let problem =
        blamed.location.error(format!("the `rollout` of {stack} would wait for ever: {path}"));
    Some(problem.with_help("Put each wave after those that it needs by `after` or a dependency."))
}
