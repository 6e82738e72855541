//! Blob contents by hash, and what was derived from them.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::ids::Sha;

const BLOB_BUDGET_BYTES: usize = 64 << 20;
const DERIVED_BUDGET_BYTES: usize = 192 << 20;

/// What an item costs besides its content.
const OVERHEAD_BYTES: usize = 200;

/// Remembers what does not change under its hash, so that a commit costs what it changed.
///
/// It forgets only in [`Cache::trim`], so loading what a resolution misses always makes progress.
#[derive(Default)]
pub struct Cache(Mutex<Shelves>);

/// The maps are only ever looked up, so their order cannot leak into a result.
#[derive(Default)]
struct Shelves {
    blobs: HashMap<Sha, Arc<[u8]>>,
    blob_bytes: usize,
    derived: HashMap<TypeId, HashMap<String, Derived>>,
    derived_bytes: usize,
}

struct Derived {
    value: Arc<dyn Any + Send + Sync>,
    bytes: usize,
}

impl Cache {
    /// Stores the content of the blob `hash`.
    pub fn insert(&self, hash: Sha, content: Arc<[u8]>) {
        let mut shelves = self.shelves();
        let bytes = content.len() + OVERHEAD_BYTES;
        if shelves.blobs.insert(hash, content).is_none() {
            shelves.blob_bytes += bytes;
        }
    }

    /// The content of the blob `hash`, if it is loaded.
    pub fn get(&self, hash: &Sha) -> Option<Arc<[u8]>> {
        self.shelves().blobs.get(hash).cloned()
    }

    /// Gives memory back if too much is held. What was derived goes first: it costs no call.
    pub fn trim(&self) {
        let mut shelves = self.shelves();
        if shelves.blob_bytes > BLOB_BUDGET_BYTES {
            *shelves = Shelves::default();
        } else if shelves.derived_bytes > DERIVED_BUDGET_BYTES {
            shelves.derived = HashMap::new();
            shelves.derived_bytes = 0;
        }
    }

    /// The `T` that was last remembered under `key`.
    pub(crate) fn recall<T: Any + Send + Sync>(&self, key: &str) -> Option<Arc<T>> {
        let value = self.shelves().derived.get(&TypeId::of::<T>())?.get(key)?.value.clone();
        value.downcast().ok()
    }

    /// Keeps `value`, which takes about `bytes` of memory.
    pub(crate) fn remember<T: Any + Send + Sync>(&self, key: String, value: Arc<T>, bytes: usize) {
        let mut shelves = self.shelves();
        let bytes = bytes + OVERHEAD_BYTES;
        let shelf = shelves.derived.entry(TypeId::of::<T>()).or_default();
        let freed = shelf.insert(key, Derived { value, bytes }).map_or(0, |old| old.bytes);
        shelves.derived_bytes = shelves.derived_bytes + bytes - freed;
    }

    fn shelves(&self) -> MutexGuard<'_, Shelves> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trimming_forgets_only_what_is_over_budget() {
        let (cache, hash) = (Cache::default(), Sha::new("a"));
        cache.insert(hash.clone(), Arc::from(*b"text"));
        cache.remember("small".into(), Arc::new(1_u8), 1);
        cache.trim();
        assert_eq!(cache.recall::<u8>("small").as_deref(), Some(&1));

        cache.remember("large".into(), Arc::new(2_u8), DERIVED_BUDGET_BYTES);
        cache.trim();
        assert_eq!(cache.recall::<u8>("large"), None);
        assert!(cache.get(&hash).is_some());

        cache.insert(Sha::new("b"), vec![0; BLOB_BUDGET_BYTES].into());
        assert!(cache.get(&hash).is_some());
        cache.trim();
        assert_eq!(cache.get(&hash), None);
    }
}
