//! Makes the tables of the methods that `--trace` names, and of their slow calls.

use std::collections::BTreeMap;

use fjbpf_analysis::profile::summary::{Selection, SlowCall, Summary, TracedMethod};
use fjbpf_model::text::{count, duration};
use fjbpf_model::units::Nanos;

use super::stacks::blame;
use crate::report::table::{About, Call, Cell, Row, Table};

const NOT_TIMED: &str = "No call was timed. That takes --trace.";

/// In words: how many calls took from 1 to 2, 2 to 5 and 5 to 10 of each unit.
fn histogram(method: &TracedMethod) -> Option<String> {
    let edges: Vec<_> =
        (0..19).flat_map(|power| [1, 2, 5].map(|digit| Nanos(digit * 10_u64.pow(power)))).collect();
    let mut counts = BTreeMap::<_, u64>::new();
    for bucket in &method.histogram {
        let sum = counts
            .entry(edges.partition_point(|edge| *edge <= bucket.time_ns).clamp(1, edges.len() - 1))
            .or_default();
        *sum = sum.saturating_add(bucket.count);
    }
    let part = |(&upper, &calls): (&usize, &u64)| {
        format!("{} to {}: {}", duration(edges[upper - 1]), duration(edges[upper]), count(calls))
    };
    (!counts.is_empty()).then(|| counts.iter().map(part).collect::<Vec<_>>().join("; "))
}

pub fn times(summary: &Summary) -> Table {
    let row = |it: &TracedMethod| {
        let times =
            [it.mean_ns, it.p50_ns, it.p99_ns, it.max_ns].map(|time| Cell::or_missing(time, Cell::Time));
        let cells = [Cell::Time(it.total_ns), Cell::Count(it.calls)]
            .into_iter()
            .chain(times)
            .chain([Cell::Count(it.slow), Cell::Time(it.listed_above_ns)]);
        let row = Row::new(it.pid, &it.method, cells.collect()).about(About::Method(it.method.clone()));
        Row { details: Vec::from_iter(histogram(it)), ..row }
    };
    let columns = ["TOTAL", "CALLS", "MEAN", "P50", "P99", "MAX", "SLOW", "ALL ABOVE"];
    let is_split = summary.slow_calls.is_some() && summary.selection == Selection::Filtered;
    Table::new("Times of calls", "METHOD", &columns, summary.traced.iter().flatten().map(row)).or_say(
        if is_split { "These cannot be divided by thread or by stack. Filter less." } else { NOT_TIMED },
    )
}

pub fn slow(summary: &Summary) -> Table {
    let range = |it: &SlowCall| (summary.from + it.end_ns - it.time_ns, summary.from + it.end_ns);
    let row = |it: &SlowCall| {
        let began = Cell::or_missing(it.start_time, |time| Cell::TimeOfDay(time, it.start_ns));
        let cells = vec![Cell::Time(it.time_ns), began, Cell::or_missing(it.tid, |tid| Cell::Id(tid.0))];
        let call = Call {
            pid: it.pid,
            tid: it.tid,
            thread: it.thread.clone(),
            method: it.method.clone(),
            range: range(it),
        };
        Row::new(range(it).1, &format!("{} on {}", it.method, it.thread), cells).about(About::Call(call))
    };
    let hint = summary.slow_calls.iter().flatten().next().map(|it| {
        let whose = it.tid.map_or_else(|| "--include METHOD".into(), |tid| format!("--thread {tid}"));
        let (from, to) = (range(it).0.seconds(), range(it).1.seconds());
        format!("What the longest ran and waited for: fjbpf report --wall --idle {whose} --from {from:.6} --to {to:.6}")
    });
    Table {
        notes: Vec::from_iter(hint),
        ..Table::new(
            "Slow calls",
            "METHOD ON THREAD",
            &["TIME", "BEGAN", "TID"],
            summary.slow_calls.iter().flatten().map(row),
        )
        .or_say(if summary.slow_calls.is_some() {
            blame(summary, "No call was slow.")
        } else {
            NOT_TIMED
        })
    }
}
