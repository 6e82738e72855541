//! A store for tests and simulations. Every call takes effect at once, in a fixed order.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use stackhook_domain::time::Timestamp;
use stackhook_driver::ports::store::{
    Delivery, Item, Key, Objects, Queue, StoreError, Table, Write, Written,
};

use crate::rules;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A table in memory.
#[derive(Debug, Default)]
pub struct MemoryTable(Mutex<BTreeMap<Key, Item>>);

impl MemoryTable {
    /// Everything in it.
    pub fn items(&self) -> BTreeMap<Key, Item> {
        lock(&self.0).clone()
    }

    /// Drops what has expired at `now`, as DynamoDB does at some time after.
    pub fn expire(&self, now: Timestamp) {
        lock(&self.0).retain(|_, item| item.expires.is_none_or(|expires| expires >= now));
    }
}

#[async_trait]
impl Table for MemoryTable {
    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Item>>, StoreError> {
        keys.iter().try_for_each(rules::check_key)?;
        let items = lock(&self.0);
        Ok(keys.iter().map(|key| items.get(key).cloned()).collect())
    }

    async fn list(&self, partition: &str) -> Result<Vec<(Key, Item)>, StoreError> {
        rules::check_partition(partition)?;
        let first = Key { partition: partition.to_owned(), name: String::new() };
        let items = lock(&self.0);
        let members = items.range(first..).take_while(|(key, _)| key.partition == partition);
        Ok(members.map(|(key, item)| (key.clone(), item.clone())).collect())
    }

    async fn write(&self, writes: &[Write]) -> Result<Written, StoreError> {
        rules::check_writes(writes)?;
        let mut items = lock(&self.0);
        let found = |write: &Write| items.get(&write.key);
        if writes.iter().any(|write| found(write).map(|item| item.revision) != write.expect) {
            let own = |write| found(write).is_some_and(|item| rules::left_by(write, item));
            return Ok(if writes.iter().any(own) { Written::Yes } else { Written::Conflict });
        }
        for Write { key, item, .. } in writes {
            match item.clone() {
                Some(item) => {
                    let seconds = item.expires.map(rules::expiry_seconds);
                    let expires = seconds.map(|seconds| Timestamp(seconds.saturating_mul(1000)));
                    items.insert(key.clone(), Item { expires, ..item })
                }
                None => items.remove(key),
            };
        }
        Ok(Written::Yes)
    }

    async fn overdue(&self, now: Timestamp) -> Result<Vec<Key>, StoreError> {
        let items = lock(&self.0);
        let due = items.iter().filter(|(_, item)| item.due.is_some_and(|due| due <= now));
        Ok(due.map(|(key, _)| key.clone()).collect())
    }
}

/// A bucket in memory.
#[derive(Debug, Default)]
pub struct MemoryObjects(Mutex<BTreeMap<String, Arc<[u8]>>>);

impl MemoryObjects {
    /// Everything in it.
    pub fn objects(&self) -> BTreeMap<String, Arc<[u8]>> {
        lock(&self.0).clone()
    }
}

#[async_trait]
impl Objects for MemoryObjects {
    async fn get(&self, name: &str) -> Result<Option<Arc<[u8]>>, StoreError> {
        rules::check_object_name(name)?;
        Ok(lock(&self.0).get(name).cloned())
    }

    async fn put(&self, name: &str, content: Arc<[u8]>) -> Result<(), StoreError> {
        rules::check_object_name(name)?;
        lock(&self.0).insert(name.to_owned(), content);
        Ok(())
    }

    async fn create(&self, name: &str, content: Arc<[u8]>) -> Result<(), StoreError> {
        rules::check_object_name(name)?;
        lock(&self.0).entry(name.to_owned()).or_insert(content);
        Ok(())
    }

    async fn list(&self, prefix: &str, after: Option<&str>) -> Result<Vec<String>, StoreError> {
        /// Small, so that tests turn pages.
        const PAGE: usize = 10;
        let objects = lock(&self.0);
        let later = objects.keys().filter(|name| after.is_none_or(|after| name.as_str() > after));
        Ok(later.filter(|name| name.starts_with(prefix)).take(PAGE).cloned().collect())
    }

    async fn delete(&self, name: &str) -> Result<(), StoreError> {
        rules::check_object_name(name)?;
        lock(&self.0).remove(name);
        Ok(())
    }

    fn address(&self, name: &str) -> String {
        format!("memory://{name}")
    }
}

/// Queues in memory. They only collect: when a message arrives is up to whoever takes it.
#[derive(Debug, Default)]
pub struct MemoryQueue(Mutex<Vec<Delivery>>);

impl MemoryQueue {
    /// What was sent since the last call, with the delays that SQS would give.
    pub fn take(&self) -> Vec<Delivery> {
        std::mem::take(&mut lock(&self.0))
    }
}

#[async_trait]
impl Queue for MemoryQueue {
    async fn send(&self, deliveries: &[Delivery]) -> Result<(), StoreError> {
        deliveries.iter().try_for_each(|sent| rules::check_message(&sent.message.encode()))?;
        lock(&self.0).extend(deliveries.iter().map(|sent| Delivery {
            delay: Duration::from_secs(rules::delay_seconds(sent.delay)),
            ..sent.clone()
        }));
        Ok(())
    }
}
