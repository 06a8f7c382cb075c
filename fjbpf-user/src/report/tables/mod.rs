//! The tables that the report and the live view share.

pub mod graph;
pub mod jvm;
pub mod pools;
pub mod stacks;

pub use stacks::{abridge, call_tree};

use super::table::{About, Cell, Row, Table};
use crate::profile::summary::Summary;

pub type Maker = fn(&Summary) -> Table;

/// What stays on the screen when a live view ends by itself.
pub const BRIEF: [Maker; 5] = [jvm::overview, graph::findings, stacks::hot_spots, tasks, pools::workers];

/// The report, in order.
pub const REPORT: [Maker; 20] = [
    jvm::overview,
    graph::findings,
    stacks::hot_spots,
    stacks::calls,
    tasks,
    graph::roots,
    graph::sizes,
    graph::depths,
    pools::workers,
    pools::timeline,
    pools::pools,
    stacks::blocking,
    pools::pinned,
    pools::scheduling,
    pools::wakeups,
    jvm::gc,
    stacks::allocated_classes,
    stacks::allocating_places,
    jvm::class_inits,
    processes,
];

const SPARKLINE: usize = 32;

/// A line of the user's code, or failing that the stack's leaf, and what it belongs to.
fn at_place(place: &Option<String>, stack: &[String], owner: Option<&String>) -> String {
    let place = place.as_ref().or(stack.last()).map_or("", |place| place);
    owner.map_or(place.into(), |owner| format!("{place} ({owner})"))
}

fn cycles_heading(summary: &Summary) -> &'static str {
    if summary.cycles_source == Some("estimated") { "EST. CYCLES" } else { "CYCLES" }
}

pub fn tasks(summary: &Summary) -> Table {
    let cpu = summary.cpu();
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
    let mut rows = Vec::new();
    for task in &summary.tasks {
        let seconds = summary.counted_time(task.pid).seconds();
        let mut cells = vec![
            Cell::share(task.cpu_ns, cpu),
            Cell::or_missing(task.runs().filter(|_| seconds > 0.0), |runs| {
                Cell::Amount(runs as f64 / seconds)
            }),
            // With no sample of a type, all that is known of its size is that it is small.
            Cell::or_missing(task.mean_ns.filter(|_| task.cpu_ns.0 > 0), Cell::Time),
            Cell::or_missing(task.count, Cell::Count),
            Cell::or_missing(task.stolen, Cell::Count),
            Cell::or_missing(task.blocked_ns, Cell::Time),
        ];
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
        (cells[0], cells[columns.len() - 1]) = (Cell::share(pool.overhead_ns, cpu), Cell::Id(pool.pid.0));
        let row = Row::new(format!("{} {}", pool.pid, pool.id), &format!("{} (overhead)", pool.name), cells);
        rows.push(row.about(About::Overhead(pool.pid, pool.id)));
    }
    let is_attached = |pid| summary.jvms.iter().any(|jvm| jvm.pid == pid && jvm.attached);
    let uncounted = [
        (false, "Counts and steals need the agent: use --pid or --attach."),
        (true, "A type with no count was seen only in samples, as before the hooks were in."),
    ]
    .into_iter()
    .filter(|(with_agent, _)| {
        summary.tasks.iter().any(|it| it.count.is_none() && is_attached(it.pid) == *with_agent)
    });
    Table {
        if_empty: "No fork/join task has run. Hot spots shows where the time goes.",
        notes: uncounted
            .map(|(_, note)| note.into())
            .chain(
                summary
                    .jvms
                    .iter()
                    .filter_map(|it| Some(format!("Pid {} was {}.", it.pid, jvm::recompiling(it)?))),
            )
            .collect(),
        lead: graph::brief(summary),
        ..Table::new("Tasks", "TASK", &columns, rows).sorted()
    }
}

pub fn processes(summary: &Summary) -> Table {
    let cpu = summary.cpu();
    let rows = summary.processes.iter().map(|process| {
        let name = match summary.jvms.iter().find(|jvm| jvm.pid == process.pid) {
            Some(jvm) => format!(
                "{} (JDK {}, {})",
                process.name,
                jvm.version,
                if jvm.attached { "attached" } else { "observed" }
            ),
            None => process.name.clone(),
        };
        let cells =
            vec![Cell::share(process.cpu_ns, cpu), Cell::Time(process.cpu_ns), Cell::Id(process.pid.0)];
        Row { key: process.pid.to_string(), about: About::Process(process.pid), ..Row::new("", &name, cells) }
    });
    Table {
        if_empty: "No process has been seen.",
        ..Table::new("Processes", "PROCESS", &["CPU", "TIME", "PID"], rows)
    }
}
