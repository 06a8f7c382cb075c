//! Adds up the times of the methods that `--trace` names, and keeps their slowest calls.

use std::collections::BTreeMap;

use fjbpf_model::event::CallTimes;
use fjbpf_model::units::Nanos;
use rustc_hash::FxHashMap;

use crate::profile::catalog::{ProcessIndex, ThreadIndex};
use crate::profile::weight::add;

/// Beyond twice this many, the shorter half are dropped.
const MOST_SLOW: usize = 10_000;

#[derive(Default)]
pub struct TimedCalls {
    pub methods: FxHashMap<(ProcessIndex, String), Times>,
    pub slow: Vec<Slow>,
    /// No call that took longer than this has been dropped.
    pub longest_dropped: Nanos,
}

#[derive(Default)]
pub struct Times {
    pub total: Nanos,
    pub lengths: BTreeMap<Nanos, u64>,
    /// The highest that was in force.
    pub threshold: Nanos,
    /// The number of slow calls, kept or not, and the longest.
    pub slow: u64,
    pub longest: Nanos,
}

#[derive(Clone)]
pub struct Slow {
    /// From the start of the profile. A call that began earlier has 0 for its start.
    pub start: Nanos,
    pub end: Nanos,
    pub length: Nanos,
    pub thread: ThreadIndex,
    pub method: String,
    pub virtual_thread: Option<String>,
}

impl TimedCalls {
    pub fn add_times(&mut self, process: ProcessIndex, more: CallTimes) {
        let times = self.methods.entry((process, more.method)).or_default();
        times.total += more.total;
        times.threshold = times.threshold.max(more.threshold);
        for (length, count) in more.lengths.into_iter().filter(|(_, count)| *count > 0) {
            add(times.lengths.entry(length).or_default(), count);
        }
    }

    pub fn add_slow(&mut self, process: ProcessIndex, call: Slow) {
        let times = self.methods.entry((process, call.method.clone())).or_default();
        (times.slow, times.longest) = (times.slow + 1, times.longest.max(call.length));
        if call.length > self.longest_dropped {
            self.slow.push(call);
        }
        if self.slow.len() > 2 * MOST_SLOW {
            self.longest_dropped =
                self.slow.select_nth_unstable_by_key(MOST_SLOW, |it| std::cmp::Reverse(it.length)).1.length;
            self.slow.truncate(MOST_SLOW);
        }
    }
}
