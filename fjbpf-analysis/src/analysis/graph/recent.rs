//! Provides a map that keeps its newest entries, for tasks that the program may still refer to.
//!
//! Nothing tells when a task has become garbage, short of a weak reference to each, which would burden the GC. So
//! the entry that has gone unused for longest makes room for a new one.

use std::collections::VecDeque;

use lru::LruCache;
use rustc_hash::FxBuildHasher;

/// Sorting an entry takes about as long as passing this many in a search.
const SORTING_COST: usize = 16;
/// How far back a fresh entry is looked for.
const NEAR: usize = 32;
/// Room for more of them than this is given back as they are sorted.
const SPARE: usize = 4096;

pub struct Recent<V> {
    /// The cache has no capacity of its own, so that it takes memory only as it fills.
    entries: LruCache<u32, V, FxBuildHasher>,
    /// The newest are hashed only once a search needs that. Most tasks are asked for at once or never.
    unsorted: VecDeque<(u32, V)>,
    /// How many more of them searches have passed than sorting them would have been worth.
    searched: usize,
    /// Gives a key's value from an older and a newer one.
    combine: fn(V, V) -> V,
    capacity: usize,
    pub has_forgotten: bool,
}

impl<V> Recent<V> {
    /// A newer value replaces an older.
    pub fn new(capacity: usize) -> Self {
        Self::combining(capacity, |_, newer| newer)
    }

    pub fn combining(capacity: usize, combine: fn(V, V) -> V) -> Self {
        let entries = LruCache::unbounded_with_hasher(FxBuildHasher);
        Self { entries, unsorted: VecDeque::new(), searched: 0, combine, capacity, has_forgotten: false }
    }

    pub fn insert(&mut self, key: u32, value: V) {
        if self.len() >= self.capacity {
            if self.entries.pop_lru().is_none() {
                self.unsorted.pop_front();
            }
            self.has_forgotten = true;
        }
        self.unsorted.push_back((key, value));
        self.searched = self.searched.saturating_sub(SORTING_COST);
    }

    pub fn len(&self) -> usize {
        self.entries.len() + self.unsorted.len()
    }

    fn sort(&mut self) {
        self.searched = 0;
        while let Some((key, newer)) = self.unsorted.pop_front() {
            let value = match self.entries.pop(&key) {
                Some(older) => (self.combine)(older, newer),
                None => newer,
            };
            self.entries.put(key, value);
            if self.unsorted.capacity() > 2 * self.unsorted.len() + SPARE {
                self.unsorted.shrink_to_fit();
            }
        }
    }

    /// The newest value. This counts as a use.
    pub fn get(&mut self, key: u32) -> Option<&V> {
        if self.searched > SORTING_COST * self.unsorted.len() {
            self.sort();
        }
        let back = self.unsorted.iter().rev().position(|(its_key, _)| *its_key == key);
        self.searched += back.unwrap_or(self.unsorted.len());
        let value = match back {
            Some(back) => self.unsorted.remove(self.unsorted.len() - 1 - back)?.1,
            None => self.entries.pop(&key)?,
        };
        self.unsorted.push_back((key, value));
        self.unsorted.back().map(|(_, value)| value)
    }

    pub fn remove(&mut self, key: u32) -> Option<V> {
        if self.entries.is_empty() && self.unsorted.len() <= 1 {
            return self.unsorted.pop_back_if(|(its_key, _)| *its_key == key).map(|(_, value)| value);
        }
        self.sort();
        self.entries.pop(&key)
    }

    /// Takes out the newest value that `fits`, if it is among the last few that were put in. Any older one stays.
    pub fn remove_fresh(&mut self, key: u32, fits: impl Fn(&V) -> bool) -> Option<V> {
        let back =
            self.unsorted.iter().rev().take(NEAR).position(|(its_key, it)| *its_key == key && fits(it))?;
        self.unsorted.remove(self.unsorted.len() - 1 - back).map(|(_, value)| value)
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

    #[test]
    fn values_of_one_key_are_combined_but_for_a_fresh_one_that_was_taken_out() {
        let mut recent = Recent::combining(100, |older: u32, newer| 10 * older + newer);
        (1..=4).for_each(|value| recent.insert(7, value));
        assert_eq!([8, 7].map(|key| recent.remove_fresh(key, |it| it % 2 == 1)), [None, Some(3)]);
        assert_eq!([7, 7].map(|key| recent.remove(key)), [Some(124), None]);
    }
}
