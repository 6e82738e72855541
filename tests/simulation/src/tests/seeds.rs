//! A quick, fixed set of seeds. `make simulate` plays many more.

use crate::{Detail, play};

const SEEDS: u64 = 24;

#[test]
fn the_promises_hold() {
    for seed in 0..SEEDS {
        let outcome = play(seed, Detail::Story);
        let trace = outcome.trace.join("\n");
        assert!(outcome.violation.is_none(), "{trace}\n\nReplay it: make simulate SEED={seed}");
    }
}

#[test]
fn a_seed_always_plays_the_same_story() {
    for seed in 0..3 {
        assert!(play(seed, Detail::Calls) == play(seed, Detail::Calls), "seed {seed} differs");
    }
}
