//! Reads the times of calls that an agent has taken, under `--trace`.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use fjbpf_common::agent::{Shared, WAIT_BUCKETS, wait_in_bucket};
use fjbpf_common::timings::{SLOW_CALLS, TIME_STRIPES};
use fjbpf_model::event::CallTimes;
use fjbpf_model::units::{Nanos, Pid};

use super::link::{name, text, used};

#[derive(Default)]
pub struct TimingReader {
    methods: Vec<Method>,
    slow_read: u64,
    pub slow_lost: u64,
}

#[derive(Default)]
struct Method {
    is_reported: bool,
    /// As last read: each stripe's total, and its counts once it has had any.
    stripes: [(u64, Vec<u32>); TIME_STRIPES],
}

/// A slow call, as the agent has it.
pub struct SlowCall {
    /// On the JVM's own clock.
    pub end: u64,
    pub length: Nanos,
    pub inner_tid: u32,
    pub method: String,
    pub virtual_thread: Option<String>,
}

impl TimingReader {
    /// Leaves out all that has been timed so far.
    pub fn skip(&mut self, shared: &Shared) {
        self.times(shared, 0);
        self.methods.iter_mut().for_each(|it| it.is_reported = false);
        self.slow_read = shared.timings.slow_written.load(Acquire);
    }

    /// The new calls of each method that is timed for `owner`, with no time and no pid. A method comes at least once, even if it is never
    /// called. One that cannot be timed comes as an error, with its name.
    pub fn times(&mut self, shared: &Shared, owner: u64) -> Vec<Result<CallTimes, String>> {
        let timings = &shared.timings;
        let listed = used(&timings.methods, &timings.methods_used);
        self.methods.resize_with(listed.len().max(self.methods.len()), Method::default);
        let mut new = Vec::new();
        for (id, (entry, known)) in listed.iter().zip(&mut self.methods).enumerate() {
            let (mut total, mut lengths) = (Nanos(0), BTreeMap::<_, u64>::new());
            for (stripe, (last_total, last_counts)) in known.stripes.iter_mut().enumerate() {
                // Reading counts that have never been written would give the JVM memory for them.
                let now = timings.totals[stripe][id].load(Acquire);
                if now == *last_total {
                    continue;
                }
                total += Nanos(now.wrapping_sub(std::mem::replace(last_total, now)));
                last_counts.resize(WAIT_BUCKETS, 0);
                for (bucket, (count, last)) in timings.counts[stripe][id].iter().zip(last_counts).enumerate()
                {
                    let count = count.load(Relaxed);
                    if count != *last {
                        *lengths.entry(Nanos(wait_in_bucket(bucket))).or_default() +=
                            u64::from(count.wrapping_sub(*last));
                        *last = count;
                    }
                }
            }
            if entry.counted_for.load(Acquire) == owner
                && (!std::mem::replace(&mut known.is_reported, true) || total > Nanos(0))
            {
                let highest =
                    timings.highest_thresholds[id].swap(0, Relaxed).max(timings.thresholds[id].load(Relaxed));
                let (method, lengths) = (name(shared, &entry.name), lengths.into_iter().collect());
                new.push(match entry.is_uncountable.load(Relaxed) {
                    0 => Ok(CallTimes {
                        time: Nanos(0),
                        pid: Pid(0),
                        method,
                        total,
                        lengths,
                        threshold: Nanos(highest),
                    }),
                    _ => Err(method),
                });
            }
        }
        new
    }

    pub fn slow_calls(&mut self, shared: &Shared, owner: u64) -> Vec<SlowCall> {
        let timings = &shared.timings;
        let written = timings.slow_written.load(Acquire);
        // The oldest entries are the next to be overwritten.
        let first = self.slow_read.clamp(written.saturating_sub(SLOW_CALLS as u64 / 2), written);
        self.slow_lost = self.slow_lost.saturating_add(first.saturating_sub(self.slow_read));
        self.slow_read = written;
        let call = |number: u64| {
            let call = &timings.slow[number as usize % SLOW_CALLS];
            let method = timings
                .methods
                .get(call.method.load(Relaxed) as usize)
                .filter(|it| it.counted_for.load(Relaxed) == owner)?;
            Some(SlowCall {
                end: call.end.load(Relaxed),
                length: Nanos(call.nanos.load(Relaxed)),
                inner_tid: call.tid.load(Relaxed),
                method: name(shared, &method.name),
                virtual_thread: Some(text(&call.virtual_thread)).filter(|name| !name.is_empty()),
            })
        };
        (first..written).filter_map(call).collect()
    }
}
