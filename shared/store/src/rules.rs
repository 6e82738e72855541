//! What holds for every store: AWS's limits, and how a writer knows its own write.

use std::collections::BTreeSet;
use std::time::Duration;

use stackhook_domain::time::Timestamp;
use stackhook_driver::ports::store::{Item, Key, MAX_WRITES, StoreError, Write};

const MAX_PARTITION: usize = 2048;
const MAX_NAME: usize = 1024;
const MAX_ITEM: usize = 400 * 1024;
const MAX_TRANSACTION: usize = 4 * 1024 * 1024;
/// The most that an item's attribute names and numbers add to its key and body.
const ITEM_OVERHEAD: usize = 100;
/// The size of a message, and of a whole batch.
pub(crate) const MAX_MESSAGE: usize = 1024 * 1024;
const MAX_DELAY: Duration = Duration::from_secs(900);

fn within(what: &str, size: usize, limit: usize) -> Result<(), StoreError> {
    if (1..=limit).contains(&size) {
        return Ok(());
    }
    Err(StoreError(format!("{what} has {size} bytes, and must have 1 to {limit}")))
}

pub(crate) fn check_partition(partition: &str) -> Result<(), StoreError> {
    within("a partition key", partition.len(), MAX_PARTITION)
}

pub(crate) fn check_key(key: &Key) -> Result<(), StoreError> {
    check_partition(&key.partition)?;
    within(&format!("a name in {}", key.partition), key.name.len(), MAX_NAME)
}

pub(crate) fn check_writes(writes: &[Write]) -> Result<(), StoreError> {
    if writes.len() > MAX_WRITES {
        let count = writes.len();
        return Err(StoreError(format!("a transaction has {count} writes, over {MAX_WRITES}")));
    }
    let mut keys = BTreeSet::new();
    let mut total = 1;
    for Write { key, item, .. } in writes {
        check_key(key)?;
        let what = format!("the item {} {}", key.partition, key.name);
        if !keys.insert(key) {
            return Err(StoreError(format!("{what} is twice in one transaction")));
        }
        let body = item.as_ref().map_or(0, |item| item.body.len());
        let size = key.partition.len() + key.name.len() + body + ITEM_OVERHEAD;
        within(&what, size, MAX_ITEM)?;
        total += size;
    }
    within("a transaction", total, MAX_TRANSACTION)
}

pub(crate) fn check_object_name(name: &str) -> Result<(), StoreError> {
    within("an object's name", name.len(), MAX_NAME)
}

pub(crate) fn check_message(body: &str) -> Result<(), StoreError> {
    within("a message", body.len(), MAX_MESSAGE)
}

/// The delay that a queue gives for the one asked.
pub(crate) fn delay_seconds(delay: Duration) -> u64 {
    let delay = delay.min(MAX_DELAY);
    delay.as_secs() + u64::from(delay.subsec_nanos() > 0)
}

/// A table's time to live is in whole seconds, and must not come early.
pub(crate) fn expiry_seconds(expires: Timestamp) -> u64 {
    expires.0.div_ceil(1000)
}

/// Whether `found` can only be there because `write` was carried out before.
pub(crate) fn left_by(write: &Write, found: &Item) -> bool {
    write.item.as_ref().is_some_and(|item| {
        write.expect != Some(item.revision)
            && (item.revision, &item.body) == (found.revision, &found.body)
    })
}
