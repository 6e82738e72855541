//! The table, the bucket and the queues. They keep and carry; they decide nothing.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use stackhook_domain::message::Message;
use stackhook_domain::time::Timestamp;

/// The most writes in one transaction.
pub const MAX_WRITES: usize = 100;

/// A call failed, and may or may not have taken effect. Trying again later is right.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub String);

/// Where an item is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// Starts with the item's kind and `#`, which is what the functions' roles are scoped by.
    pub partition: String,
    /// Its name there; never empty.
    pub name: String,
}

/// What the table keeps under a key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Item {
    /// Differs after every write. The writer chooses it, so it can recognise its own.
    pub revision: u64,
    /// JSON, well under the size limit of an item.
    pub body: String,
    /// When [`Table::overdue`] starts to list it.
    pub due: Option<Timestamp>,
    /// After this, the table may drop it.
    pub expires: Option<Timestamp>,
}

/// A write that happens only if the item is as the writer last saw it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    /// The item to write.
    pub key: Key,
    /// The revision that it must have; `None` if it must not exist.
    pub expect: Option<u64>,
    /// What to put there; `None` deletes it.
    pub item: Option<Item>,
}

/// How a conditional write ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Written {
    /// All of it is stored. This includes a write whose first answer was lost.
    Yes,
    /// An item was not as expected, and nothing is stored.
    Conflict,
}

/// Small records. Every read but [`Table::overdue`] sees all earlier writes.
#[async_trait]
pub trait Table: Send + Sync {
    /// The items under `keys`, in their order. Any number, repeats included.
    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Item>>, StoreError>;

    /// A whole partition, sorted by name.
    async fn list(&self, partition: &str) -> Result<Vec<(Key, Item)>, StoreError>;

    /// Carries out all of `writes` or none: at most [`MAX_WRITES`], each to another key.
    async fn write(&self, writes: &[Write]) -> Result<Written, StoreError>;

    /// The keys of items that are due at `now`. The answer may lag.
    async fn overdue(&self, now: Timestamp) -> Result<Vec<Key>, StoreError>;
}

/// Large things, by name.
#[async_trait]
pub trait Objects: Send + Sync {
    /// The object, if there is one.
    async fn get(&self, name: &str) -> Result<Option<Arc<[u8]>>, StoreError>;

    /// The object's bytes in `range`: fewer, or none, where the object ends first.
    async fn get_range(
        &self,
        name: &str,
        range: Range<usize>,
    ) -> Result<Option<Arc<[u8]>>, StoreError> {
        Ok(self.get(name).await?.map(|content| super::within(&content, range)))
    }

    /// Stores the object.
    async fn put(&self, name: &str, content: Arc<[u8]>) -> Result<(), StoreError>;

    /// Stores an object that only [`Objects::get`] reads, so that it may be compressed.
    async fn put_compact(&self, name: &str, content: Arc<[u8]>) -> Result<(), StoreError> {
        self.put(name, content).await
    }

    /// Stores the object unless there is one of that name, which then stays as it is.
    async fn create(&self, name: &str, content: Arc<[u8]>) -> Result<(), StoreError>;

    /// The next names that start with `prefix` and sort after `after`, in the order of their
    /// bytes. Empty only when there are no more.
    async fn list(&self, prefix: &str, after: Option<&str>) -> Result<Vec<String>, StoreError>;

    /// Removes the object, if there is one.
    async fn delete(&self, name: &str) -> Result<(), StoreError>;

    /// The object's address for people, such as `s3://bucket/name`.
    fn address(&self, name: &str) -> String;
}

/// One of the three queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Lane {
    /// Read by dispatch.
    Events,
    /// Read by the planner.
    Plans,
    /// Read by the applier.
    Applies,
}

/// A message on its way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delivery {
    /// Its queue.
    pub lane: Lane,
    /// What it says.
    pub message: Message,
    /// How long it stays unseen: rounded up to whole seconds, and at most 15 minutes.
    pub delay: Duration,
}

/// Carries hints at least once, in any order.
#[async_trait]
pub trait Queue: Send + Sync {
    /// Sends any number of messages.
    async fn send(&self, deliveries: &[Delivery]) -> Result<(), StoreError>;
}
