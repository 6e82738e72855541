//! One seed's story: a calm start, a storm, and the calm after it.

mod fleet;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use fastrand::Rng;
use stackhook_driver::scheduler::Task;

use crate::executor::Executor;
use crate::faults::Faults;
use crate::forge::{ADA, DANA, Files};
use crate::installation::Limits;
use crate::judge::{self, Verdict};
use crate::operator::Order;
use crate::people::{self, People};
use crate::project::{self, Layout};
use crate::toy::Tampering;
use crate::world::{Detail, State, World};

const MINUTE: Duration = Duration::from_secs(60);
/// Longer than any lease, redelivery or back-off that a fault can have started.
const AFTER_FAULTS: Duration = Duration::from_secs(35 * 60);
/// Longer than any pause in work that meets no fault.
pub(crate) const QUIET: Duration = Duration::from_secs(6 * 60);
/// Each stage of a rollout can stop at a gate of each kind.
const MOST_CONFIRMATIONS: usize = 12;

/// One seed in this many tells of discovery and placement.
const FLEET_EVERY: u64 = 8;

/// How a seed's story went.
#[derive(Debug, PartialEq, Eq)]
pub struct Outcome {
    /// The first promise that was broken, if any.
    pub violation: Option<String>,
    /// What happened, a line each.
    pub trace: Vec<String>,
    /// With [`Detail::Calls`], each item, object and message, after its partition or name.
    pub stored: Vec<(String, String)>,
}

/// Plays the story of `seed`.
pub fn play(seed: u64, detail: Detail) -> Outcome {
    let world = World::new(seed, detail);
    let play = if seed % FLEET_EVERY == FLEET_EVERY - 1 { Story::play_fleet } else { Story::play };
    let ending = catch_unwind(AssertUnwindSafe(|| play(Story::new(&world, seed))));
    let mut state = world.state();
    state.uphold(ending.map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        format!("a panic: {}", text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default())
    }));
    let stored = state.audit.stored.take().unwrap_or_default();
    Outcome { stored, violation: state.violation.take(), trace: std::mem::take(&mut state.trace) }
}

struct Story {
    world: World,
    executor: Executor,
    layout: Layout,
    rng: Rng,
}

impl Story {
    fn new(world: &World, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed).fork();
        let limits = Limits { applies: 1 << rng.u8(0..4), plans: 1 << rng.u8(0..4) };
        let (layout, executor) = (Layout::draw(&mut rng), Executor::new(world, limits));
        world.state().tell("seed", format_args!("{seed}: {layout:?}, {limits:?}"));
        executor.every(MINUTE, Task::Sweep);
        executor.every(MINUTE * 5, Task::CatchUp);
        Self { world: world.clone(), executor, layout, rng }
    }

    fn play(mut self) {
        let first = self.layout.first_commit();
        self.push_and_confirm(|files| {
            *files = first;
            "the first commit".to_owned()
        });
        self.judge(judge::finished);
        self.world.state().layout = Some(self.layout);

        self.storm();
        self.executor.settle(AFTER_FAULTS);
        self.judge(judge::at_rest);

        self.act(|state| {
            let open = state.repository.open_requests();
            open.iter().for_each(|&number| state.repository.close(state.now, number));
            format!("closes {open:?}")
        });
        self.operate(Order::Thaw);
        self.operate(Order::Scan);
        self.executor.settle(QUIET);
        self.judge(judge::at_rest);

        // A lock, hold or slot that was left behind would stop this.
        self.push_and_confirm(|files| {
            format!("{}; {}", project::repair(files), project::touch_all(files))
        });
        self.judge(judge::finished);

        self.act(|state| {
            state.cloud.tamper("net", Tampering::Knob);
            "changes net by hand".to_owned()
        });
        self.operate(Order::Scan);
        self.executor.settle(QUIET);
        self.judge(|state, layout| judge::drift_is_dealt_with(state, layout, "net"));
        self.judge(judge::finished);
    }

    /// Has an operator start a command. The trace tells what it prints.
    fn operate(&self, order: Order) {
        drop(self.executor.operate(order));
    }

    fn storm(&mut self) {
        let calm = self.rng.u8(0..5) == 0;
        let faults = if calm { Faults::default() } else { Faults::draw(&mut self.rng) };
        self.act(|state| {
            state.faults = faults;
            format!("starts work, under {faults:.3?}")
        });
        let mut people = People(self.rng.fork());
        let longest_pause = MINUTE * self.rng.u32(1..30);
        for _ in 0..self.rng.usize(3..40) {
            if self.world.state().violation.is_some() {
                return;
            }
            people.act(&mut self.world.state());
            if self.rng.bool() {
                // Long enough for what was asked for to begin.
                self.executor.pass(Duration::from_secs(4));
            }
            let order = people.meddle(&mut self.world.state(), self.layout);
            order.into_iter().for_each(|order| self.operate(order));
            match self.rng.u8(0..40) {
                0 | 2 => self.executor.invoke(Task::Drift),
                1 if faults.failure > 0.0 => {
                    let (mut state, outage) = (self.world.state(), people.pause(MINUTE * 20));
                    state.repository.down_until = state.now + outage;
                    state.tell("forge", format_args!("IS DOWN for {outage:?}"));
                }
                _ => {}
            }
            let busy = self.world.state().cloud.is_busy();
            let longest_pause = if busy { MINUTE } else { longest_pause };
            self.executor.pass(people.pause(longest_pause) + Duration::from_millis(1));
        }
        self.act(|state| {
            (state.faults, state.stormy_until) = (Faults::default(), state.now);
            state.repository.down_until = state.now;
            "stops work, and the faults stop too".to_owned()
        });
    }

    /// Pushes to the branch, and has someone else confirm whatever then waits.
    fn push_and_confirm(&mut self, change: impl FnOnce(&mut Files) -> String) {
        self.act(|state| people::push(state, ADA, change));
        if self.layout.released {
            self.act(|state| state.repository.release(state.now, ADA));
        }
        for _ in 0..MOST_CONFIRMATIONS {
            self.executor.settle(QUIET);
            let mut state = self.world.state();
            let threads = people::waiting_threads(&state);
            if threads.is_empty() || state.violation.is_some() {
                return;
            }
            for thread in threads {
                let deed = people::comment(&mut state, DANA, thread, "stackhook apply");
                state.tell(DANA.login, deed);
            }
        }
        self.executor.settle(QUIET);
    }

    fn act(&self, deed: impl FnOnce(&mut State) -> String) {
        let mut state = self.world.state();
        if state.violation.is_none() {
            let deed = deed(&mut state);
            state.tell(ADA.login, deed);
        }
    }

    fn judge(&self, judge: fn(&State, Layout) -> Verdict) {
        let mut state = self.world.state();
        let verdict = judge(&state, self.layout);
        state.uphold(verdict);
    }
}
