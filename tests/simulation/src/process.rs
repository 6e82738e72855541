//! A running copy of a function. Each of its calls takes time, and may go wrong.

use std::sync::Mutex;
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt as _;
use futures::channel::oneshot;
use futures::future::Shared;
use stackhook_domain::time::Timestamp;
use stackhook_driver::ports::clock::Clock;

use crate::world::{State, World};

/// How long Lambda lets a function run.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(120);

/// Which function a process is, and so what it may touch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Dispatch,
    Planner,
    Applier,
    Scheduler,
    /// The command line, with its user's rights.
    Operator,
}

/// It is every port of the driver's: see `store`, `forge::port` and `toy::engine`.
pub(crate) struct Process {
    pub world: World,
    pub role: Role,
    pub name: String,
    life: Mutex<Option<oneshot::Sender<()>>>,
    death: Shared<oneshot::Receiver<()>>,
}

impl Process {
    pub fn new(world: &World, role: Role, number: usize) -> Self {
        let (life, death) = oneshot::channel();
        let name = format!("{role:?}-{number}").to_lowercase();
        Self { world: world.clone(), role, name, life: Some(life).into(), death: death.shared() }
    }

    /// Has it die in the call that it is making.
    pub fn kill(&self) {
        self.life.lock().unwrap().take();
    }

    pub fn is_alive(&self) -> bool {
        self.life.lock().unwrap().is_some()
    }

    /// Ends when the process dies.
    pub fn death(&self) -> impl Future + Unpin + use<> {
        self.death.clone()
    }

    /// Carries `effect` to the world and its result back. `failed` makes a passing fault's error.
    pub async fn call<T, E>(
        &self,
        what: &str,
        failed: impl Fn(String) -> E,
        effect: impl FnOnce(&mut State) -> Result<T, E>,
    ) -> Result<T, E> {
        self.travel(what, "before").await.map_err(&failed)?;
        let result = effect(&mut self.world.state());
        self.travel(what, "after").await.map_err(&failed)?;
        result
    }

    /// One way of a call. All that is in the process stops here if it dies.
    async fn travel(&self, what: &str, when: &str) -> Result<(), String> {
        let (time, fails) = {
            let mut state = self.world.state();
            let faults = state.faults;
            let mut time = Duration::from_millis(state.rng.u64(1..15));
            if state.chance(faults.death / 2.0) && self.life.lock().unwrap().take().is_some() {
                state.tell(&self.name, format_args!("DIES {when} {what}"));
            } else if state.chance(faults.stall / 2.0) {
                time = state.a_while(TIMEOUT * 2);
                state.tell(&self.name, format_args!("STALLS for {time:?} {when} {what}"));
            }
            (time, state.chance(faults.failure / 2.0))
        };
        self.world.sleep(time).await;
        if !self.is_alive() {
            std::future::pending::<()>().await;
        }
        if fails {
            self.world.state().tell(&self.name, format_args!("FAILS {when} {what}"));
            return Err(format!("a simulated fault {when} {what}"));
        }
        Ok(())
    }
}

#[async_trait]
impl Clock for Process {
    fn now(&self) -> Timestamp {
        self.world.state().now
    }

    async fn sleep(&self, duration: Duration) {
        self.world.sleep(duration).await;
    }

    fn random(&self) -> u64 {
        self.world.state().rng.u64(..)
    }
}
