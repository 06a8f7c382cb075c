//! Provides a map that keeps its newest entries, for tasks that the program may still refer to.
//!
//! Nothing tells when a task has become garbage, short of a weak reference to each, which would burden the GC. So
//! the entry that has gone unused for longest makes room for a new one.

use lru::LruCache;
use rustc_hash::FxBuildHasher;

pub struct Recent<V> {
    /// The cache has no capacity of its own, so that it takes memory only as it fills.
    entries: LruCache<u32, V, FxBuildHasher>,
    capacity: usize,
    pub has_forgotten: bool,
}

impl<V> Recent<V> {
    pub fn new(capacity: usize) -> Self {
        Self { entries: LruCache::unbounded_with_hasher(FxBuildHasher), capacity, has_forgotten: false }
    }

    pub fn insert(&mut self, key: u32, value: V) {
        self.entries.put(key, value);
        if self.entries.len() > self.capacity {
            self.entries.pop_lru();
            self.has_forgotten = true;
        }
    }

    /// This counts as a use.
    pub fn get(&mut self, key: u32) -> Option<&V> {
        self.entries.get(&key)
    }

    pub fn remove(&mut self, key: u32) -> Option<V> {
        self.entries.pop(&key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_entry_unused_for_longest_is_forgotten() {
        let mut recent = Recent::new(3);
        for key in 0..4 {
            recent.insert(key, key);
            recent.remove(1);
        }
        assert!(!recent.has_forgotten && recent.get(0) == Some(&0));
        recent.insert(4, 4);
        assert!(recent.has_forgotten);
        assert_eq!([0, 2, 3, 4].map(|key| recent.get(key).copied()), [Some(0), None, Some(3), Some(4)]);
    }
}
