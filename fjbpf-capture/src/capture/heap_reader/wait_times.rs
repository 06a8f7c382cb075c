//! Turns readings of how many threads wait at each stack into the time that was waited there.
//!
//! Two readings share the time between them. The heap cannot be read during a pause, but no thread moves in one either, so
//! there the reading before it is the one that holds. The first also stands for the time that it took to get it.
//!
//! Where the threads are too many for a reading to have them all, its error would count for as long as a pause lasts.
//! So then the last few readings share any long gap, by turns. Those that found few threads share too: otherwise they would keep
//! all their own time, and get some of the others'.

use std::collections::VecDeque;
use std::hash::Hash;

use fjbpf_model::units::Nanos;
use rustc_hash::FxHashMap;

/// How many readings share a gap, and for how long each stands in turn.
const SHARED_BY: usize = 24;
const TURN: Nanos = Nanos::millis(50);

type ByStack<S> = FxHashMap<S, f64>;

pub struct WaitTimes<S> {
    /// The number of threads at each stack, at the last readings. The newest comes first.
    held: VecDeque<ByStack<S>>,
    /// When that one was made.
    pub read_at: Nanos,
    /// How many more readings are to share their gaps.
    sharing_for: usize,
    /// The nanoseconds at each stack from `start` to `end`, which have not been taken.
    sums: ByStack<S>,
    pub start: Nanos,
    end: Nanos,
}

impl<S: Clone + Eq + Hash> WaitTimes<S> {
    pub fn since(now: Nanos) -> Self {
        let (held, sums) = Default::default();
        Self { held, read_at: now, sharing_for: 0, sums, start: now, end: now }
    }

    pub fn newest(&self) -> Option<&ByStack<S>> {
        self.held.front()
    }

    pub fn forget_readings(&mut self) {
        self.held.clear();
    }

    /// A reading that `is_partial` is an estimate from some of the threads.
    pub fn add(&mut self, threads: ByStack<S>, is_partial: bool, now: Nanos) {
        self.sharing_for = if is_partial { SHARED_BY } else { self.sharing_for.saturating_sub(1) };
        self.held.truncate(SHARED_BY - 1);
        self.held.push_front(threads);
        self.read_at = now;
        self.extend_to(now);
    }

    /// Before a reading that was made at `now` is added.
    pub fn extend_half_way_to(&mut self, now: Nanos) {
        self.extend_to(self.end + (now - self.end).scaled(0.5));
    }

    pub fn extend_to(&mut self, now: Nanos) {
        let sharers = if self.sharing_for == 0 { 1 } else { self.held.len() };
        while self.end < now && !self.held.is_empty() {
            let turn = ((self.end - self.read_at).0 / TURN.0) as usize;
            let time = if sharers == 1 { now - self.end } else { TURN.min(now - self.end) };
            self.end += time;
            for (stack, threads) in &self.held[turn % sharers] {
                match self.sums.get_mut(stack) {
                    Some(sum) => *sum += threads * time.0 as f64,
                    None => drop(self.sums.insert(stack.clone(), threads * time.0 as f64)),
                }
            }
        }
    }

    /// The nanoseconds at each stack, and from when until when they were waited.
    pub fn take(&mut self) -> ((Nanos, Nanos), ByStack<S>) {
        ((std::mem::replace(&mut self.start, self.end), self.end), std::mem::take(&mut self.sums))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bursts_too_large_for_a_reading_lose_no_time_to_the_lulls_between_them() {
        for one_in in [1, 2, 5, 100] {
            let (mut times, gap) = (WaitTimes::since(Nanos(0)), Nanos::millis(400));
            for reading in 0..10_000 {
                let (now, is_burst) = (gap.scaled(reading.into()), reading % one_in == one_in / 2);
                times.extend_half_way_to(now);
                times.add(is_burst.then_some(((), 1000.0)).into_iter().collect(), is_burst, now);
            }
            let ((start, end), sums) = times.take();
            let threads = sums[&()] / (end - start).0 as f64;
            assert!((threads * f64::from(one_in) - 1000.0).abs() < 5.0, "{threads} with one in {one_in}");
        }
    }
}
