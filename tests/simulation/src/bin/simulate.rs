//! Plays many seeds, or replays one.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use clap::Parser;
use stackhook_simulation::{Detail, play};

/// Runs the driver through seeded storms of faults, and judges the design's promises.
#[derive(Parser)]
struct Options {
    /// Replay this seed and print its story
    #[arg(long, conflicts_with_all = ["from", "seeds", "threads"])]
    seed: Option<u64>,
    /// Also print every message, engine step and write to the table
    #[arg(long, requires = "seed")]
    calls: bool,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// How many seeds to play
    #[arg(long, default_value_t = 1000)]
    seeds: u64,
    /// How many to play at a time [default: one per processor]
    #[arg(long)]
    threads: Option<NonZeroUsize>,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let kept = match options.seed {
        Some(seed) => replay(seed, if options.calls { Detail::Calls } else { Detail::Story }),
        None => explore(&options),
    };
    if kept { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn replay(seed: u64, detail: Detail) -> bool {
    let outcome = play(seed, detail);
    println!("{}", outcome.trace.join("\n"));
    outcome.violation.is_none()
}

fn explore(options: &Options) -> bool {
    let threads = options.threads.or(std::thread::available_parallelism().ok());
    let (start, played) = (Instant::now(), AtomicU64::new(0));
    let failures = Mutex::new(BTreeMap::new());
    let next_seed = || {
        let index = played.fetch_add(1, Ordering::Relaxed);
        (index < options.seeds).then(|| options.from.wrapping_add(index))
    };
    std::thread::scope(|scope| {
        for _ in 0..threads.map_or(1, NonZeroUsize::get) {
            scope.spawn(|| {
                for seed in std::iter::from_fn(next_seed) {
                    let outcome = play(seed, Detail::Story);
                    if let Some(violation) = outcome.violation {
                        let lines = outcome.trace.len();
                        println!("seed {seed} ({lines} lines): {violation}");
                        failures.lock().unwrap().insert(lines, seed);
                    }
                }
            });
        }
    });
    println!("{} seeds in {:.1?}", options.seeds, start.elapsed());
    let Some((_, shortest)) = failures.into_inner().unwrap().pop_first() else {
        println!("Every promise was kept.");
        return true;
    };
    println!("Replay the shortest story that failed with: simulate --seed {shortest}");
    false
}
