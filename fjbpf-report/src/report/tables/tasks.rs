//! Makes the table of task types.

use fjbpf_analysis::profile::summary::{Summary, Task};
use fjbpf_model::text::printable;

use super::{cycles_heading, graph, jvm, stacks};
use crate::report::table::{About, Cell, Row, Table};

pub fn types(summary: &Summary) -> Table {
    // Measured times can come to a little more than the samples do.
    let listed =
        summary.tasks.iter().map(|it| it.cpu_ns).chain(summary.pools.iter().map(|it| it.overhead_ns));
    let cpu = summary.cpu().max(listed.sum());
    let mut columns = vec![
        "CPU",
        "TASKS/s",
        "MEAN",
        "COUNT",
        "STOLEN",
        "BLOCKED",
        cycles_heading(summary),
        "UNFORKED",
        "PID",
    ];
    columns.splice(6..6, summary.allocations.as_ref().map(|_| "EST. ALLOC"));
    let has_failures = summary.tasks.iter().any(|task| task.failed > Some(0));
    columns.splice(6..6, has_failures.then_some("FAILED"));
    let mut rows = Vec::new();
    for task in &summary.tasks {
        let seconds = summary.counted_time(task.pid).seconds();
        let mut cells = vec![
            Cell::share(task.cpu_ns, cpu),
            Cell::or_missing(task.runs().filter(|_| seconds > 0.0), |runs| {
                Cell::Amount(runs as f64 / seconds)
            }),
            Cell::or_missing(task.mean_ns, if task.mean_is_per_fork { Cell::PerFork } else { Cell::Time }),
            Cell::or_missing(task.count, Cell::Count),
            Cell::or_missing(task.stolen, Cell::Count),
            Cell::or_missing(task.blocked_ns, Cell::Time),
        ];
        cells.extend(has_failures.then(|| Cell::or_missing(task.failed, Cell::Count)));
        cells.extend(summary.allocations.as_ref().map(|_| Cell::or_missing(task.alloc_bytes, Cell::Bytes)));
        cells.extend([
            Cell::Amount(task.cycles as f64),
            Cell::or_missing(task.unforked, Cell::Count),
            Cell::Id(task.pid.0),
        ]);
        rows.push(Row::new(task.pid, &task.name, cells).about(About::Task(task.pid, task.name.clone())));
    }
    for pool in summary.pools.iter().filter(|pool| pool.overhead_ns.0 > 0) {
        let mut cells = vec![Cell::Missing; columns.len()];
        cells[0] = Cell::share(pool.overhead_ns, cpu);
        cells[columns.len() - 1] = Cell::Id(pool.pid.0);
        let row = Row::new(format!("{} {}", pool.pid, pool.id), &format!("{} (overhead)", pool.name), cells);
        rows.push(row.about(About::Overhead(pool.pid, pool.id)));
    }
    Table {
        if_empty: stacks::blame(summary, "No fork/join task has run. Hot spots shows where the time goes."),
        notes: task_notes(summary),
        lead: graph::brief(summary),
        ..Table::new("Tasks", "TASK", &columns, rows).sorted()
    }
}

fn task_notes(summary: &Summary) -> Vec<String> {
    let is_attached = |pid| summary.jvms.iter().any(|jvm| jvm.pid == pid && jvm.attached);
    let any = |test: &dyn Fn(&Task) -> bool| summary.tasks.iter().any(test);
    let general = [
        (
            any(&|it| it.count.is_none() && !is_attached(it.pid)),
            "Counts and steals need the agent: use --pid or --attach.",
        ),
        (
            any(&|it| it.count.is_none() && is_attached(it.pid)),
            "A type with no count was seen only in samples, as before the hooks were in.",
        ),
        (
            any(&|it| it.mean_is_per_fork && it.mean_ns.is_some()),
            "/fork is the CPU for each queued task, with the compute() calls that it makes; --exact counts those too.",
        ),
        (
            summary.counts_estimated && any(&|it| it.count.is_some()),
            "Figures at the ends of the time range are shared out by time, and so are estimates.",
        ),
    ];
    let guessed =
        summary.tasks.iter().filter(|it| it.uncertain_ns > it.cpu_ns.scaled(0.05)).take(3).map(|it| {
            let share = Cell::share(it.uncertain_ns, it.cpu_ns).text();
            format!(
                "{share} of {} may be another type's with the same compute(); --exact tells.",
                printable(&it.name)
            )
        });
    let recompiling =
        summary.jvms.iter().filter_map(|it| Some(format!("Pid {} was {}.", it.pid, jvm::recompiling(it)?)));
    general
        .into_iter()
        .filter(|(is_so, _)| *is_so)
        .map(|(_, note)| note.into())
        .chain(guessed)
        .chain(recompiling)
        .collect()
}
