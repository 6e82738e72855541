//! Runs tasks on one thread, and jumps from timer to timer.

use std::rc::Rc;
use std::time::Duration;

use futures::channel::oneshot;
use futures::executor::LocalPool;
use futures::task::LocalSpawnExt as _;
use stackhook_domain::time::Timestamp;
use stackhook_driver::ports::store::{Delivery, Lane};
use stackhook_driver::scheduler::Task;

use crate::installation::{Installation, Limits};
use crate::operator::{self, Order};
use crate::world::World;

/// Work that has not stopped by then never will.
const PATIENCE: Duration = Duration::from_secs(12 * 3600);
/// No story needs nearly so many steps, unless messages go round in a circle.
const MAX_STEPS: usize = 2_000_000;

pub(crate) struct Executor {
    pub world: World,
    installation: Rc<Installation>,
    pool: LocalPool,
    /// How many of each repository's events have had their hook.
    hooked: [usize; 2],
    steps: usize,
}

impl Executor {
    pub fn new(world: &World, limits: Limits) -> Self {
        let installation = Rc::new(Installation::new(world, limits));
        Self {
            world: world.clone(),
            installation,
            pool: LocalPool::new(),
            hooked: [0; 2],
            steps: 0,
        }
    }

    fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.pool.spawner().spawn_local(task).expect("the pool lives");
    }

    /// Has an operator run a command, and gives what it prints.
    pub fn operate(&self, order: Order) -> oneshot::Receiver<String> {
        let (world, (print, printed)) = (self.world.clone(), oneshot::channel());
        self.spawn(async move { _ = print.send(operator::run(world, order).await) });
        printed
    }

    /// Invokes the scheduler now.
    pub fn invoke(&self, task: Task) {
        let installation = self.installation.clone();
        self.spawn(async move { installation.schedule(task).await });
    }

    /// Invokes the scheduler from now on, with `interval` in between.
    pub fn every(&self, interval: Duration, task: Task) {
        let (installation, world) = (self.installation.clone(), self.world.clone());
        self.spawn(async move {
            loop {
                world.sleep(interval).await;
                installation.schedule(task).await;
            }
        });
    }

    /// Puts new hooks and messages on their way, as far as the faults let them.
    fn post(&mut self) -> bool {
        let mut state = self.world.state();
        let hooks = state.repository.events[self.hooked[0]..].iter();
        let hooks = hooks.chain(&state.neighbour.events[self.hooked[1]..]).cloned();
        let hooks =
            hooks.map(|message| Delivery { lane: Lane::Events, message, delay: Duration::ZERO });
        let deliveries: Vec<_> = hooks.chain(state.queue.take()).collect();
        self.hooked = [state.repository.events.len(), state.neighbour.events.len()];
        let faults = state.faults;
        for Delivery { lane, message, delay } in &deliveries {
            if state.chance(faults.loss) {
                state.tell("queue", format_args!("LOSES {}", message.encode()));
                continue;
            }
            for _ in 0..=usize::from(state.chance(faults.repeat)) {
                let lag =
                    Duration::from_millis(if state.chance(faults.delay) { 300_000 } else { 200 });
                let (delay, lane) = (*delay + state.a_while(lag), *lane);
                let (installation, body) = (self.installation.clone(), message.encode());
                self.spawn(async move { installation.deliver(lane, &body, delay).await });
            }
        }
        !deliveries.is_empty()
    }

    /// Lets time pass until `limit`, or until a promise is broken.
    fn run_until(&mut self, limit: Timestamp) {
        loop {
            self.pool.run_until_stalled();
            if self.post() {
                continue;
            }
            self.steps += 1;
            let mut state = self.world.state();
            if self.steps > MAX_STEPS {
                state.uphold(Err("promise 3: the functions keep each other busy".to_owned()));
            }
            if state.violation.is_some() || !state.tick(limit) {
                return;
            }
        }
    }

    pub fn pass(&mut self, time: Duration) {
        let limit = self.world.state().now + time;
        self.run_until(limit);
    }

    /// Lets time pass until stackhook has left the forge and the targets alone for `quiet`.
    pub fn settle(&mut self, quiet: Duration) {
        let start = self.world.state().now;
        let mut limit = start + quiet;
        loop {
            self.run_until(limit);
            let mut state = self.world.state();
            if state.now.since(start) > PATIENCE {
                state.uphold(Err("promise 3: the work never ends".to_owned()));
            }
            limit = if state.cloud.is_busy() { state.now } else { state.last_activity } + quiet;
            if state.violation.is_some() || limit <= state.now {
                return;
            }
        }
    }
}
