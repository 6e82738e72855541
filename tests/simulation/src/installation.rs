//! Lambda and SQS around the real driver: processes, time-outs and redelivery.

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{Either, select};
use stackhook_domain::message::Message;
use stackhook_domain::served::Served;
use stackhook_domain::workspace::Home;
use stackhook_driver::ports::store::Lane;
use stackhook_driver::scheduler::{self, Task};
use stackhook_driver::{DispatchSettings, Dispatcher, Platform, Worker, WorkerSettings};

use crate::audit::Line;
use crate::faults::Faults;
use crate::process::{Process, Role, TIMEOUT};
use crate::toy::{Lister, Toy, ToyModel, ToyRego};
use crate::world::World;

pub(crate) const ACCOUNT: &str = "111111111111";
pub(crate) const REGION: &str = "us-east-1";
pub(crate) const OPERATION_TIMEOUT: Duration = Duration::from_secs(3600);
/// How long a message that failed stays unseen.
const VISIBILITY: Duration = Duration::from_secs(720);
const STRANDING: Duration = Duration::from_secs(300);
const MAX_RECEIVES: usize = 5;
/// How many copies of each function are warm at a time.
const COPIES: usize = 3;

/// The operator's budgets.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub applies: usize,
    pub plans: usize,
}

enum Handler {
    Dispatch(Box<Dispatcher>),
    Work(Box<Worker>),
}

/// A process, with whatever the driver keeps in it between messages.
struct Warm {
    process: Arc<Process>,
    handler: Handler,
}

pub(crate) struct Installation {
    world: World,
    limits: Limits,
    warm: RefCell<Vec<Rc<Warm>>>,
    started: Cell<usize>,
}

/// The store and the clock, as `process` reaches them.
pub(crate) fn platform(process: &Arc<Process>) -> Platform {
    Platform {
        table: process.clone(),
        objects: process.clone(),
        queue: process.clone(),
        clock: process.clone(),
    }
}

impl Installation {
    pub fn new(world: &World, limits: Limits) -> Self {
        Self { world: world.clone(), limits, warm: RefCell::default(), started: Cell::new(0) }
    }

    fn start(&self, role: Role) -> Arc<Process> {
        self.started.set(self.started.get() + 1);
        Arc::new(Process::new(&self.world, role, self.started.get()))
    }

    /// One of the function's copies, which may be busy with other messages, as in a batch.
    fn any_copy(&self, role: Role) -> Rc<Warm> {
        let mut warm = self.warm.borrow_mut();
        warm.retain(|copy| copy.process.is_alive());
        let choice = self.world.state().rng.usize(..COPIES);
        if let Some(copy) = warm.iter().filter(|copy| copy.process.role == role).nth(choice) {
            return copy.clone();
        }
        let process = self.start(role);
        let handler = if role == Role::Dispatch {
            let settings = DispatchSettings {
                name: self.world.state().name.clone(),
                home: Home { account: ACCOUNT.to_owned(), region: REGION.to_owned() },
                served: Served::parse("acme/*"),
                own_stack: "stackhook".to_owned(),
                max_applies: self.limits.applies,
                max_plans: self.limits.plans,
            };
            let (forge, model) = (process.clone(), Box::new(ToyModel));
            let dispatcher = Dispatcher::new(platform(&process), forge, vec![model], settings)
                .compiling(ToyRego::check);
            let has_chat = self.world.state().audit.chat.is_some();
            let chat = has_chat.then(|| Box::new(Line(process.clone())) as _);
            Handler::Dispatch(Box::new(dispatcher.telling(Vec::from_iter(chat))))
        } else {
            let settings = WorkerSettings { operation_timeout: OPERATION_TIMEOUT };
            let engines =
                vec![Box::new(Toy(process.clone())) as _, Box::new(Lister(process.clone())) as _];
            let worker =
                Worker::new(platform(&process), engines, settings).judging(Box::new(ToyRego));
            Handler::Work(Box::new(worker.watching(Box::new(Toy(process.clone())))))
        };
        let copy = Rc::new(Warm { process, handler });
        warm.push(copy.clone());
        copy
    }

    /// Hands a message to its function after `delay`, and again for as long as SQS would.
    pub async fn deliver(&self, lane: Lane, body: &str, mut delay: Duration) {
        let message = Message::decode(body).expect("the driver reads its own messages");
        self.world.state().audit.keep("message", body.as_bytes());
        for _ in 0..MAX_RECEIVES {
            self.world.sleep(delay).await;
            if self.is_stranded(&message) {
                return;
            }
            let Warm { process, handler } = &*self.any_copy(match lane {
                Lane::Events => Role::Dispatch,
                Lane::Plans => Role::Planner,
                Lane::Applies => Role::Applier,
            });
            let start = self.world.state().now;
            self.world.state().mention(&process.name, || format!("takes {body}"));
            let work = async {
                match handler {
                    Handler::Dispatch(dispatch) => dispatch.handle(&message, start + TIMEOUT).await,
                    Handler::Work(worker) => worker.handle(&message, start + TIMEOUT).await,
                }
            };
            if self.invoke(process, work).await {
                return;
            }
            delay = (start + VISIBILITY).since(self.world.state().now);
        }
        self.world.state().tell("queue", format_args!("GIVES UP on {body}"));
    }

    /// Whether `message` is for an apply that no message reaches just now.
    fn is_stranded(&self, message: &Message) -> bool {
        let Message::Wake { partition, .. } = message else { return false };
        let mut state = self.world.state();
        if partition.starts_with("apply#") && !state.stranded.contains_key(partition) {
            let (chance, mut until) = (state.faults.stranding, state.now);
            if state.chance(chance) {
                until = until + STRANDING;
                state.tell("queue", format_args!("STRANDS {partition}"));
            }
            state.stranded.insert(partition.clone(), until);
        }
        state.stranded.get(partition).is_some_and(|until| state.now < *until)
    }

    pub async fn schedule(&self, task: Task) {
        let process = Arc::new(Process::new(&self.world, Role::Scheduler, 0));
        self.invoke(&process, scheduler::run(&platform(&process), task)).await;
    }

    /// Whether `work` succeeded before its process died or its time was up.
    async fn invoke<E: Display>(
        &self,
        process: &Process,
        work: impl Future<Output = Result<(), E>>,
    ) -> bool {
        let end = select(process.death(), self.world.sleep(TIMEOUT));
        let cause = match select(end, pin!(work)).await {
            Either::Right((Ok(()), _)) => return true,
            Either::Left((Either::Left(_), _)) => return false,
            Either::Left((Either::Right(_), _)) => "TIMES OUT".to_owned(),
            Either::Right((Err(error), _)) => format!("returns an error: {error}"),
        };
        let mut state = self.world.state();
        state.tell(&process.name, &cause);
        if state.faults == Faults::default() && state.now > state.stormy_until + TIMEOUT {
            state.uphold(Err(format!("with no fault at all, {} {cause}", process.name)));
        }
        false
    }
}
