//! A map that keeps its newest entries, for tasks that the program may still refer to.
//!
//! Nothing tells when a task has become garbage, short of a weak reference to each, which would burden the GC.

use rustc_hash::FxHashMap;

pub struct Recent<V> {
    young: FxHashMap<u32, V>,
    old: FxHashMap<u32, V>,
    /// It keeps at least this many, and at most twice as many.
    capacity: usize,
    pub has_forgotten: bool,
}

impl<V> Recent<V> {
    pub fn new(capacity: usize) -> Self {
        Self { young: FxHashMap::default(), old: FxHashMap::default(), capacity, has_forgotten: false }
    }

    pub fn insert(&mut self, key: u32, value: V) {
        if self.young.len() >= self.capacity {
            self.has_forgotten |= !self.old.is_empty();
            self.old.clear();
            std::mem::swap(&mut self.young, &mut self.old);
        }
        self.young.insert(key, value);
    }

    pub fn get(&self, key: u32) -> Option<&V> {
        self.young.get(&key).or_else(|| self.old.get(&key))
    }

    pub fn remove(&mut self, key: u32) -> Option<V> {
        let old = self.old.remove(&key);
        self.young.remove(&key).or(old)
    }
}
