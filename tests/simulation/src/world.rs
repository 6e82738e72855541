//! Everything outside the functions, behind one lock that is never held across an await.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use fastrand::Rng;
use futures::channel::oneshot;
use stackhook_domain::ids::Repo;
use stackhook_domain::name::Name;
use stackhook_domain::time::Timestamp;
use stackhook_driver::ports::store::Key;
use stackhook_store::memory::{MemoryObjects, MemoryQueue, MemoryTable};

use crate::audit::Audit;
use crate::faults::Faults;
use crate::forge::{NEIGHBOUR, REPO, Repository};
use crate::operator::Desk;
use crate::project::Layout;
use crate::toy::Cloud;

/// When every story begins.
pub(crate) const START: Timestamp = Timestamp(1_800_000_000_000);

/// How much a trace tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// What people do and see, deployments, and faults.
    Story,
    /// Also every message, engine step and write to the table.
    Calls,
}

/// A handle on the world.
#[derive(Clone)]
pub(crate) struct World(Arc<Mutex<State>>);

pub(crate) struct State {
    /// What the installation goes by.
    pub name: Name,
    pub now: Timestamp,
    pub rng: Rng,
    pub faults: Faults,
    /// When the last fault could happen.
    pub stormy_until: Timestamp,
    pub table: MemoryTable,
    pub objects: MemoryObjects,
    pub queue: MemoryQueue,
    pub audit: Audit,
    /// What the index of due items said the last time.
    pub index: Vec<Key>,
    pub repository: Repository,
    /// A second repository, which shares the account and wants one of the first's stacks.
    pub neighbour: Repository,
    pub cloud: Cloud,
    pub desk: Desk,
    /// For each apply that has had a message, until when none reaches it.
    pub stranded: BTreeMap<String, Timestamp>,
    /// The shape of a generated repository. The judge needs it to know what the rules allow.
    pub layout: Option<Layout>,
    /// When stackhook last wrote to the forge or called a target.
    pub last_activity: Timestamp,
    /// The first promise that was broken.
    pub violation: Option<String>,
    pub trace: Vec<String>,
    detail: Detail,
    timers: BTreeMap<Timestamp, Vec<oneshot::Sender<()>>>,
}

impl World {
    pub fn new(seed: u64, detail: Detail) -> Self {
        Self(Arc::new(Mutex::new(State {
            name: Name::default(),
            now: START,
            rng: Rng::with_seed(seed),
            faults: Faults::default(),
            stormy_until: Timestamp::default(),
            table: MemoryTable::default(),
            objects: MemoryObjects::default(),
            queue: MemoryQueue::default(),
            audit: Audit { stored: (detail == Detail::Calls).then(Vec::new), chat: None },
            index: Vec::new(),
            repository: Repository::new(REPO),
            neighbour: Repository::new(NEIGHBOUR),
            desk: Desk::default(),
            stranded: BTreeMap::new(),
            cloud: Cloud::default(),
            layout: None,
            last_activity: START,
            violation: None,
            trace: Vec::new(),
            detail,
            timers: BTreeMap::new(),
        })))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Ends when `duration` has passed, counted from this call.
    pub fn sleep(&self, duration: Duration) -> impl Future<Output = ()> + Send + Unpin + use<> {
        let (ring, alarm) = oneshot::channel();
        let mut state = self.state();
        let at = state.now + duration;
        state.timers.entry(at).or_default().push(ring);
        futures::FutureExt::map(alarm, drop)
    }
}

impl State {
    pub fn repository_of(&mut self, repo: &Repo) -> &mut Repository {
        if repo.as_str() == NEIGHBOUR { &mut self.neighbour } else { &mut self.repository }
    }

    /// Moves time to the next timer and rings it. With none until `limit`, moves there instead.
    pub fn tick(&mut self, limit: Timestamp) -> bool {
        let next = self.timers.first_entry().filter(|timers| *timers.key() <= limit);
        let (now, timers) = next.map_or((limit, Vec::new()), |timers| timers.remove_entry());
        while let Some((at, ending)) = self.cloud.finish_next(now) {
            self.now = at;
            self.last_activity = at;
            self.tell("cloud", ending);
        }
        self.now = now;
        let rang = !timers.is_empty();
        for timer in timers {
            // Whoever set it may have died.
            _ = timer.send(());
        }
        rang
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        probability > 0.0 && self.rng.f64() < probability
    }

    /// A time up to `most`; short ones are as likely as long ones by order of magnitude.
    pub fn a_while(&mut self, most: Duration) -> Duration {
        let most = u64::try_from(most.as_millis()).unwrap_or(u64::MAX) >> self.rng.u32(0..8);
        Duration::from_millis(self.rng.u64(0..=most))
    }

    /// Adds a line to the story.
    pub fn tell(&mut self, who: &str, what: impl Display) {
        let time = self.now.since(START);
        let (seconds, millis) = (time.as_secs(), time.subsec_millis());
        let (hours, minutes, seconds) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
        self.trace.push(format!("{hours}:{minutes:02}:{seconds:02}.{millis:03} {who:<12} {what}"));
    }

    /// Adds a line that only a detailed trace has.
    pub fn mention(&mut self, who: &str, what: impl FnOnce() -> String) {
        if self.detail == Detail::Calls {
            self.tell(who, format_args!("  {}", what()));
        }
    }

    /// Records the judge's verdict. The story ends at the first bad one.
    pub fn uphold(&mut self, verdict: Result<(), String>) {
        if let (Err(violation), None) = (verdict, &self.violation) {
            self.tell("JUDGE", &violation);
            self.violation = Some(violation);
        }
    }
}
