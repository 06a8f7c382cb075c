//! Makes the page of task types: the report's table, with what only a screen has room for.

use fjbpf_analysis::profile::summary::{Summary, Task};
use fjbpf_model::units::Nanos;
use fjbpf_report::report::sections::Section;
use fjbpf_report::report::strip::columns;
use fjbpf_report::report::table::{About, Cell, SPARK};
use fjbpf_report::report::tables::graph::{SCALE, histogram};
use rustc_hash::FxHashMap;

use super::{Content, workers};

/// A sparkline of the task's CPU, which sorts by how much the second half exceeds the first.
fn trend(task: &Task) -> Cell {
    // The last step is short.
    let steps = &task.trend[..task.trend.len().saturating_sub(1)];
    let mean = |steps: &[Nanos]| steps.iter().map(|it| it.0 as f64).sum::<f64>() / steps.len() as f64;
    let halves: Vec<_> = columns(steps, 2).map(mean).collect();
    match halves[..] {
        [first, second] if first + second > 0.0 => Cell::spark(
            &columns(steps, SPARK).map(mean).map(Some).collect::<Vec<_>>(),
            (second - first) / (first + second),
        ),
        _ => Cell::Missing,
    }
}

/// Puts `more` after BLOCKED, and moves COUNT behind them, since the rate tells as much.
fn insert<T: Copy>(columns: &mut Vec<T>, more: &[T]) {
    let count = columns.remove(3);
    columns.splice(5..5, more.iter().copied().chain([count]));
}

pub fn types(summary: &Summary) -> Content {
    let mut table = Section::Tasks.table(summary);
    let tasks: FxHashMap<_, _> = summary.tasks.iter().map(|task| ((task.pid, &task.name), task)).collect();
    let is_exact = summary.tasks.iter().any(|task| task.sizes.is_some());
    let more = &["TREND", SCALE, "WORK", "SPAN"][..if is_exact { 4 } else { 1 }];
    insert(&mut table.columns, more);
    for row in &mut table.rows {
        let task =
            if let About::Task(pid, name) = &row.about { tasks.get(&(*pid, name)).copied() } else { None };
        let sizes = task.and_then(|task| task.sizes.as_ref());
        let cells = [
            Cell::or_missing(task, trend),
            Cell::or_missing(sizes, histogram),
            Cell::or_missing(sizes, |sizes| Cell::Time(sizes.total_ns)),
            Cell::or_missing(task.and_then(|task| task.forked_critical_ns), Cell::Time),
        ];
        insert(&mut row.cells, &cells[..more.len()]);
    }
    Content { second: Some(Box::new(workers::timeline(summary))), ..table.into() }
}
