//! Makes the rows of the methods that `--trace` names, and of their slow calls.

use std::cmp::Reverse;

use fjbpf_model::units::Nanos;

use super::reading::Reading;
use crate::profile::aggregators::calls::{Slow, Times};
use crate::profile::catalog::ProcessIndex;
use crate::profile::summary::{CallBucket, SlowCall, TracedMethod};

pub fn are_timed(reading: Reading) -> bool {
    reading.catalog.processes().any(|(_, known)| known.ever_timed_calls)
}

pub fn methods(Reading { catalog, totals, .. }: Reading) -> Vec<TracedMethod> {
    let row = |((process, method), times): (&(ProcessIndex, String), &Times)| {
        let calls = times.lengths.values().copied().fold(0, u64::saturating_add);
        let threshold = times.threshold.max(totals.timed.longest_dropped);
        // The longest slow call is known exactly, and others only by their buckets.
        let max = times
            .lengths
            .keys()
            .next_back()
            .map(|it| if times.longest >= it.scaled(0.96) { times.longest } else { *it });
        let at = |share: f64| {
            let mut left = (share * calls as f64).ceil() as u64;
            let passes = |(_, count): &(&Nanos, &u64)| {
                left = left.saturating_sub(**count);
                left == 0
            };
            times.lengths.iter().find(passes).map(|(length, _)| *length).min(max)
        };
        TracedMethod {
            total_ns: times.total,
            pid: catalog.process(*process).pid,
            method: method.clone(),
            calls,
            mean_ns: times.total.0.checked_div(calls).map(Nanos),
            p50_ns: at(0.5),
            p90_ns: at(0.9),
            p99_ns: at(0.99),
            max_ns: max,
            slow: times.slow,
            listed_above_ns: threshold,
            histogram: times.lengths.iter().map(|(&time_ns, &count)| CallBucket { time_ns, count }).collect(),
        }
    };
    let mut rows: Vec<_> = totals.timed.methods.iter().map(row).collect();
    rows.sort_by(|a, b| (b.total_ns, &a.method, a.pid).cmp(&(a.total_ns, &b.method, b.pid)));
    rows
}

pub fn slow(Reading { catalog, totals, beginning, .. }: Reading) -> Vec<SlowCall> {
    let row = |call: &Slow| {
        let thread = catalog.thread(call.thread);
        SlowCall {
            time_ns: call.length,
            start_ns: call.start,
            end_ns: call.end,
            start_time: catalog.clock().at(beginning + call.end - call.length),
            pid: thread.pid,
            tid: call.virtual_thread.is_none().then_some(thread.tid),
            thread: call.virtual_thread.as_ref().unwrap_or(&thread.name).clone(),
            method: call.method.clone(),
        }
    };
    let mut rows: Vec<_> = totals.timed.slow.iter().map(row).collect();
    rows.sort_by_key(|it| (Reverse(it.time_ns), it.end_ns));
    rows
}
