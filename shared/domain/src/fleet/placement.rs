//! Chooses a stack's targets by their free capacity.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::Probe;

/// How many of the targets that were not chosen a choice tells of.
const PASSED_OVER: usize = 3;

/// What a cluster has free.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Room {
    /// Thousandths of a CPU.
    pub millicpus: u64,
    /// Memory.
    pub mebibytes: u64,
}

/// A stack's `placement`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    /// How many targets it goes to.
    pub count: usize,
    /// The weight of free CPU. Below zero, a fuller cluster is better.
    pub cpu: i8,
    /// The weight of free memory.
    pub memory: i8,
}

/// A stack with `placement`, as one commit and one fleet have it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    /// What the config asks for.
    pub terms: Terms,
    /// The targets that qualify.
    pub candidates: Vec<Candidate>,
    /// Whether the fleet's choice has as many of them as it can, and nothing else.
    pub is_settled: bool,
    /// Whether the candidates may change with the choice for another stack, which is still open.
    pub waits: bool,
}

/// A target that a stack could go to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    /// Its name.
    pub target: String,
    /// Measures its cluster.
    pub probe: Probe,
    /// Whether the target's `cluster`, as written, tells all of which secret is sent where.
    pub is_plain: bool,
}

/// Where a stack goes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Choice {
    /// The earliest chosen come first.
    pub chosen: Vec<Rated>,
    /// The best of the others.
    pub passed_over: Vec<Rated>,
    /// Whether a candidate could not be measured.
    pub is_guess: bool,
}

/// A target, as it was when the choice was made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rated {
    /// Its name.
    pub target: String,
    /// What it had free, or why that is not known. `None` if there was nothing to compare.
    pub room: Option<Result<Room, String>>,
}

impl fmt::Display for Room {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (cpus, gibibytes) = (self.millicpus as f64 / 1000.0, self.mebibytes as f64 / 1024.0);
        write!(f, "{cpus:.1} CPUs and {gibibytes:.1} GiB free")
    }
}

impl Choice {
    /// Whether the stack goes to `target`.
    pub fn has(&self, target: &str) -> bool {
        self.chosen.iter().any(|it| it.target == target)
    }
}

impl Placement {
    /// What still qualifies of the `earlier` choices, of which the first weighs most.
    fn kept(&self, earlier: &[&Choice]) -> Vec<Rated> {
        let mut open: BTreeSet<_> = self.candidates.iter().map(|it| &it.target).collect();
        let chosen = earlier.iter().flat_map(|choice| &choice.chosen);
        chosen.filter(|it| open.remove(&it.target)).take(self.terms.count).cloned().collect()
    }

    fn others(&self, kept: &[Rated]) -> Vec<&Candidate> {
        let kept: BTreeSet<_> = kept.iter().map(|it| &it.target).collect();
        self.candidates.iter().filter(|it| !kept.contains(&it.target)).collect()
    }

    /// The candidates that [`Placement::choose`] has to compare.
    pub fn to_measure(&self, earlier: &[&Choice]) -> Vec<&Candidate> {
        let kept = self.kept(earlier);
        let compares = kept.len() < self.terms.count && self.terms.count < self.candidates.len();
        if compares { self.others(&kept) } else { Vec::new() }
    }

    /// Keeps what it can of the `earlier` choices, and fills up with the best of the rest.
    ///
    /// `picks` counts how often each target was chosen on the same measurements. Each time divides
    /// its room, so that stacks which are placed together spread in proportion.
    pub fn choose(
        &self,
        earlier: &[&Choice],
        room: impl Fn(&Candidate) -> Result<Room, String>,
        picks: &mut BTreeMap<String, u64>,
    ) -> Choice {
        let (mut chosen, compares) = (self.kept(earlier), !self.to_measure(earlier).is_empty());
        let rate =
            |it: &Candidate| Rated { target: it.target.clone(), room: compares.then(|| room(it)) };
        let mut others: Vec<_> = self.others(&chosen).into_iter().map(rate).collect();
        let rooms = || others.iter().filter_map(Rated::free);
        let most = Room {
            millicpus: rooms().map(|it| it.millicpus).max().unwrap_or_default(),
            mebibytes: rooms().map(|it| it.mebibytes).max().unwrap_or_default(),
        };
        others.sort_by_cached_key(|it| {
            let shares = 1 + picks.get(&it.target).copied().unwrap_or_default();
            let score = it.free().map(|free| self.terms.score(free, most, shares));
            (Reverse(score), shares, it.target.clone())
        });
        let mut is_guess = compares && others.iter().any(|it| it.free().is_none());
        let lacking = self.terms.count.saturating_sub(chosen.len()).min(others.len());
        for new in others.drain(..lacking) {
            *picks.entry(new.target.clone()).or_default() += 1;
            chosen.push(new);
        }
        // A choice that is taken over whole still tells why it was made.
        if let Some(same) = earlier.iter().find(|it| !compares && it.chosen == chosen) {
            (others, is_guess) = (same.passed_over.clone(), same.is_guess);
        }
        others.retain(|it| it.room.is_some());
        others.truncate(PASSED_OVER);
        Choice { chosen, passed_over: others, is_guess }
    }
}

impl Rated {
    fn free(&self) -> Option<Room> {
        self.room.as_ref()?.as_ref().ok().copied()
    }
}

impl Terms {
    /// Each resource counts by how much of the `most` that any candidate has is `free`.
    fn score(self, free: Room, most: Room, shares: u64) -> i128 {
        let part = |weight: i8, free: u64, most: u64| {
            let fraction = i128::from(free) * 1_000_000 / i128::from(most.max(1));
            i128::from(weight) * fraction / i128::from(shares)
        };
        part(self.cpu, free.millicpus, most.millicpus)
            + part(self.memory, free.mebibytes, most.mebibytes)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::ids::Identity;
    use crate::testing::seeded;

    type Rooms<'a> = [(&'a str, Option<(u64, u64)>)];

    fn choose(
        terms: Terms,
        rooms: &Rooms<'_>,
        earlier: &[&Choice],
        picks: &mut BTreeMap<String, u64>,
    ) -> Choice {
        let probe =
            Probe { identity: Identity::new(""), spec: ().into(), references: BTreeSet::new() };
        let candidates = rooms.iter().map(|(name, _)| Candidate {
            target: (*name).to_owned(),
            probe: probe.clone(),
            is_plain: true,
        });
        let placement =
            Placement { terms, candidates: candidates.collect(), is_settled: false, waits: false };
        let room = |it: &Candidate| {
            assert!(placement.to_measure(earlier).contains(&it));
            let room = rooms.iter().find(|(name, _)| *name == it.target).unwrap().1;
            room.map(|(millicpus, mebibytes)| Room { millicpus, mebibytes }).ok_or("down".into())
        };
        placement.choose(earlier, room, picks)
    }

    fn names(choice: &Choice) -> String {
        choice.chosen.iter().map(|it| it.target.as_str()).collect()
    }

    #[test]
    fn weights_decide_and_what_is_not_measured_comes_last() {
        let rooms = [("a", None), ("b", Some((8, 1))), ("c", Some((4, 9))), ("d", Some((1, 2)))];
        for (count, cpu, memory, expected) in
            [(1, 1, 0, "b"), (1, 1, 1, "c"), (1, 10, 1, "b"), (1, -1, -1, "d"), (3, 0, 1, "cdb")]
        {
            let choice = choose(Terms { count, cpu, memory }, &rooms, &[], &mut BTreeMap::new());
            assert_eq!((&*names(&choice), choice.is_guess), (expected, true), "{cpu} {memory}");
        }
    }

    #[test]
    fn stacks_that_are_placed_together_spread_in_proportion() {
        let (rooms, mut picks) = ([("a", Some((9, 9))), ("b", Some((3, 3)))], BTreeMap::new());
        for _ in 0..40 {
            choose(Terms { count: 1, cpu: 1, memory: 1 }, &rooms, &[], &mut picks);
        }
        assert_eq!(Vec::from_iter(picks.into_values()), [30, 10]);
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn a_choice_is_full_and_keeps_all_that_it_can(
            rounds in prop::collection::vec(
                (1..4_usize, prop::collection::btree_map("[a-e]", any::<Option<(u64, u64)>>(), 0..5)),
                1..5,
            ),
            (cpu, memory) in (-10..=10_i8, -10..=10_i8),
        ) {
            let mut before = Choice::default();
            for (count, rooms) in rounds {
                let stay = before.chosen.iter().filter(|it| rooms.contains_key(&it.target));
                let stay: String = stay.take(count).map(|it| it.target.as_str()).collect();
                let rooms: Vec<_> = rooms.iter().map(|(name, room)| (name.as_str(), *room)).collect();
                let terms = Terms { count, cpu, memory };
                let choice = choose(terms, &rooms, &[&before], &mut BTreeMap::new());
                prop_assert!(names(&choice).starts_with(&stay));
                let distinct: BTreeSet<_> = names(&choice).chars().collect();
                prop_assert_eq!(distinct.len(), count.min(rooms.len()));
                prop_assert_eq!(&choose(terms, &rooms, &[&choice], &mut BTreeMap::new()), &choice);
                before = choice;
            }
        }
    }
}
