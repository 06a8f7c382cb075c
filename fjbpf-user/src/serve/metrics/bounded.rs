//! Provides a map with room for only so many keys, which is what bounds the labels.

use std::collections::BTreeMap;

use fjbpf_model::units::Nanos;

/// A key that has not been used for this long may go.
const STALE: Nanos = Nanos::millis(300_000);

/// Keys that find no room share the entry `None`.
pub struct Bounded<K, V, const MOST: usize>(BTreeMap<Option<K>, (V, Nanos)>);

impl<K, V, const MOST: usize> Default for Bounded<K, V, MOST> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord, V: Default, const MOST: usize> Bounded<K, V, MOST> {
    pub fn entry(&mut self, key: K, now: Nanos) -> &mut V {
        let key = Some(key);
        let is_known = self.0.contains_key(&key);
        if !is_known && self.is_full() {
            self.drop_stale(now);
        }
        let key = key.filter(|_| is_known || !self.is_full());
        let (value, used) = self.0.entry(key).or_default();
        *used = now;
        value
    }

    fn is_full(&self) -> bool {
        self.0.len() - usize::from(self.0.contains_key(&None)) >= MOST
    }

    pub fn drop_stale(&mut self, now: Nanos) {
        self.0.retain(|_, (_, used)| now - *used < STALE);
    }

    pub fn iter(&self) -> impl Iterator<Item = (Option<&K>, &V)> {
        self.0.iter().map(|(key, (value, _))| (key.as_ref(), value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_beyond_the_room_share_an_entry_until_others_go_stale() {
        let mut map = Bounded::<char, u32, 2>::default();
        for key in "abcda".chars() {
            *map.entry(key, Nanos(0)) += 1;
        }
        assert_eq!(map.iter().collect::<Vec<_>>(), [(None, &2), (Some(&'a'), &2), (Some(&'b'), &1)]);
        for key in "ac".chars() {
            *map.entry(key, STALE) += 1;
        }
        assert_eq!(map.iter().collect::<Vec<_>>(), [(Some(&'a'), &3), (Some(&'c'), &1)]);
    }
}
