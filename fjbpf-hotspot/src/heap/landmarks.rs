//! Remembers the way to the large sets of virtual threads, so that a census need not come upon them by chance.
//!
//! A set may hang from a member of another: an executor's from the list of executors, or a task scope's from the thread
//! that opened it. If one thread among thousands owns most of the others, a random sample would be right only on average.
//! Addresses do not last, so a way is a list of keys, one for each set that it passes through.

/// The keys of the members that lead to a set. The first names where the way starts.
pub type Way = Vec<u64>;
/// The sets that a census came by, each with about how many members it has.
pub type Sizes = rustc_hash::FxHashMap<Way, f64>;

/// A set that holds less than this share of the threads is left to chance.
const LEAST_SHARE: f64 = 0.02;
const MOST: usize = 16;

#[derive(Default)]
pub struct Landmarks(Vec<Way>);

impl Landmarks {
    /// `threads` is about how many there are in all.
    pub fn of(sizes: &Sizes, threads: f64) -> Self {
        let is_large =
            |(way, size): &(&Way, &f64)| way.len() > 1 && **size > 0.0 && **size >= LEAST_SHARE * threads;
        let mut large: Vec<_> = sizes.iter().filter(is_large).collect();
        large.sort_by(|a, b| b.1.total_cmp(a.1));
        Self(large.into_iter().take(MOST).map(|(way, _)| way.clone()).collect())
    }

    /// The keys of those members of the set at the end of `way` that lead on to a large one.
    pub fn beyond(&self, way: &[u64]) -> Vec<u64> {
        let mut keys: Vec<_> =
            self.0.iter().filter_map(|known| known.strip_prefix(way)?.first().copied()).collect();
        keys.sort_unstable();
        keys.dedup();
        keys
    }
}
