//! A map of bounded size that forgets what was not used lately.

use std::collections::HashMap;
use std::mem;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a value that no panic can leave half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What an entry is taken to weigh besides its key and what its value points to.
const OVERHEAD: usize = 256;

/// Holds about `capacity` bytes, in two halves: when the young one is full, the old one goes.
pub(crate) struct Cache<V> {
    half: usize,
    halves: Mutex<Halves<V>>,
}

struct Halves<V> {
    young: HashMap<String, (V, usize)>,
    young_weight: usize,
    old: HashMap<String, (V, usize)>,
}

impl<V: Clone> Cache<V> {
    pub(crate) fn new(capacity: usize) -> Self {
        let halves = Halves { young: HashMap::new(), young_weight: 0, old: HashMap::new() };
        Self { half: capacity / 2, halves: Mutex::new(halves) }
    }

    pub(crate) fn get(&self, key: &str) -> Option<V> {
        let mut halves = lock(&self.halves);
        if let Some((value, _)) = halves.young.get(key) {
            return Some(value.clone());
        }
        let (value, weight) = halves.old.remove(key)?;
        halves.add(key, value.clone(), weight, self.half);
        Some(value)
    }

    /// Keeps `value`, which points to `bytes` of memory, unless that would crowd out the rest.
    pub(crate) fn put(&self, key: &str, value: V, bytes: usize) {
        let weight = bytes + key.len() + OVERHEAD;
        let mut halves = lock(&self.halves);
        halves.remove(key);
        if weight <= self.half / 2 {
            halves.add(key, value, weight, self.half);
        }
    }

    pub(crate) fn remove(&self, key: &str) {
        lock(&self.halves).remove(key);
    }
}

impl<V> Halves<V> {
    fn add(&mut self, key: &str, value: V, weight: usize, half: usize) {
        if self.young_weight + weight > half {
            self.old = mem::take(&mut self.young);
            self.young_weight = 0;
        }
        self.young_weight += weight;
        self.young.insert(key.to_owned(), (value, weight));
    }

    fn remove(&mut self, key: &str) {
        self.old.remove(key);
        if let Some((_, weight)) = self.young.remove(key) {
            self.young_weight -= weight;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_what_is_used_and_stays_bounded() {
        let cache = Cache::new(20_000);
        cache.put("used", 0, 1000);
        for number in 1..1000 {
            cache.put(&number.to_string(), number, 1000);
            assert_eq!(cache.get("used"), Some(0));
        }
        let halves = lock(&cache.halves);
        assert!(halves.young.len() + halves.old.len() <= 20);
    }

    #[test]
    fn a_value_too_large_to_keep_still_replaces_the_old_one() {
        let cache = Cache::new(20_000);
        cache.put("key", 1, 10);
        cache.put("key", 2, 20_000);
        assert_eq!(cache.get("key"), None);
    }
}
