//! A map that keeps its newest entries, for tasks that the program may still refer to.
//!
//! Nothing tells when a task has become garbage, short of a weak reference to each, which would burden the GC. So
//! entries are kept in generations, and the oldest goes once the others hold enough.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

/// As many as fill a hash table of 2^17 places. One more would double it.
const GENERATION: usize = 7 << 14;

pub struct Recent<V> {
    young: FxHashMap<u32, V>,
    /// The newest first.
    older: VecDeque<FxHashMap<u32, V>>,
    /// It keeps at least this many, and at most two generations more.
    capacity: usize,
    pub has_forgotten: bool,
}

impl<V> Recent<V> {
    pub fn new(capacity: usize) -> Self {
        Self { young: FxHashMap::default(), older: VecDeque::new(), capacity, has_forgotten: false }
    }

    pub fn insert(&mut self, key: u32, value: V) {
        if self.young.len() >= GENERATION {
            self.age();
        }
        self.young.insert(key, value);
    }

    fn age(&mut self) {
        self.older.push_front(std::mem::take(&mut self.young));
        self.older.retain(|generation| !generation.is_empty());
        self.older.iter_mut().for_each(FxHashMap::shrink_to_fit);
        // Generations that removals have thinned are put together, so that a lookup has few to try.
        for place in (1..self.older.len()).rev() {
            if self.older[place - 1].len() + self.older[place].len() <= GENERATION
                && let Some(newer) = self.older.remove(place - 1)
            {
                self.older[place - 1].extend(newer);
            }
        }
        while self.older.iter().rev().skip(1).map(FxHashMap::len).sum::<usize>() >= self.capacity {
            self.older.pop_back();
            self.has_forgotten = true;
        }
    }

    pub fn get(&self, key: u32) -> Option<&V> {
        self.young.get(&key).or_else(|| self.older.iter().find_map(|generation| generation.get(&key)))
    }

    /// An older entry with the same key goes too.
    pub fn remove(&mut self, key: u32) -> Option<V> {
        let newest = self.young.remove(&key);
        self.older.iter_mut().fold(newest, |newest, generation| newest.or(generation.remove(&key)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_are_kept_in_little_more_room_than_they_need() {
        let (mut recent, most) = (Recent::new(1 << 20), 3 << 20);
        for key in 0..most {
            recent.insert(key, key);
            let room = recent.young.capacity() + recent.older.iter().map(FxHashMap::capacity).sum::<usize>();
            assert!(room <= (1 << 20) + 2 * GENERATION);
        }
        assert!((most - (1 << 20)..most).all(|key| recent.get(key) == Some(&key)));
        assert!(recent.has_forgotten && recent.get(0).is_none());
    }
}
