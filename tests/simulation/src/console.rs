//! Someone at the console, who reads the store and presses buttons.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt as _;
use stackhook_domain::ids::Repo;
use stackhook_domain::time::Timestamp;
use stackhook_driver::Platform;
use stackhook_driver::console::{self, Pressed, Wish};
use stackhook_driver::ports::clock::Clock;
use stackhook_driver::ports::forge::User;
use stackhook_driver::ports::store::{
    Delivery, Item, Key, Objects, Queue, StoreError, Table, Write, Written,
};

use crate::forge::REPO;
use crate::world::World;
use crate::{Person, Simulation};

type Result<T> = std::result::Result<T, StoreError>;

/// The store with the console's rights. Its calls take no time, so any executor can make them.
struct Window(World);

fn at_once<T>(call: impl Future<Output = T>) -> T {
    call.now_or_never().expect("the store in memory never waits")
}

fn denied<T>(what: &str) -> Result<T> {
    Err(StoreError(format!("the console's role cannot {what}")))
}

#[async_trait]
impl Table for Window {
    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Item>>> {
        at_once(self.0.state().table.get(keys))
    }

    async fn list(&self, partition: &str) -> Result<Vec<(Key, Item)>> {
        at_once(self.0.state().table.list(partition))
    }

    async fn write(&self, writes: &[Write]) -> Result<Written> {
        let mut state = self.0.state();
        for Write { key, item, .. } in writes {
            match item {
                Some(item) if key.partition.starts_with("command#") => {
                    state.audit.keep(&key.partition, item.body.as_bytes());
                }
                _ => return denied(&format!("write {}", key.partition)),
            }
        }
        at_once(state.table.write(writes))
    }

    async fn overdue(&self, _: Timestamp) -> Result<Vec<Key>> {
        denied("read the index")
    }
}

#[async_trait]
impl Objects for Window {
    async fn get(&self, name: &str) -> Result<Option<Arc<[u8]>>> {
        at_once(self.0.state().objects.get(name))
    }

    async fn put(&self, name: &str, _: Arc<[u8]>) -> Result<()> {
        denied(&format!("write {name}"))
    }

    async fn create(&self, name: &str, _: Arc<[u8]>) -> Result<()> {
        denied(&format!("write {name}"))
    }

    async fn list(&self, prefix: &str, after: Option<&str>) -> Result<Vec<String>> {
        at_once(self.0.state().objects.list(prefix, after))
    }

    async fn delete(&self, name: &str) -> Result<()> {
        denied(&format!("delete {name}"))
    }

    fn address(&self, name: &str) -> String {
        self.0.state().objects.address(name)
    }
}

#[async_trait]
impl Queue for Window {
    async fn send(&self, deliveries: &[Delivery]) -> Result<()> {
        at_once(self.0.state().queue.send(deliveries))
    }
}

#[async_trait]
impl Clock for Window {
    fn now(&self) -> Timestamp {
        self.0.state().now
    }

    async fn sleep(&self, _: Duration) {}

    fn random(&self) -> u64 {
        self.0.state().rng.u64(..)
    }
}

impl Person {
    /// Their account on the forge.
    pub fn user(self) -> User {
        User { id: self.id, login: self.login.to_owned() }
    }
}

impl Simulation {
    /// The store as the console reaches it.
    pub fn console(&self) -> Platform {
        let window = Arc::new(Window(self.world.clone()));
        Platform {
            table: window.clone(),
            objects: window.clone(),
            queue: window.clone(),
            clock: window,
        }
    }

    /// Presses a button, lets everything settle, and gives what came of it.
    pub fn press(&mut self, who: Person, wish: Wish) -> Pressed {
        let (platform, repo) = (self.console(), Repo::at(REPO));
        self.world.state().tell(who.login, format_args!("presses {wish:?}"));
        let number = at_once(console::press(&platform, &repo, who.user(), wish)).unwrap();
        self.settle();
        at_once(console::pressed(&platform, &repo, number)).unwrap().expect("it was just stored")
    }
}
