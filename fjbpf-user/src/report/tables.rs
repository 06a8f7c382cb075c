//! The tables that the report and the live view share.

use super::table::{Cell, Row, Table};
use crate::profile::summary::{Pool, Summary};
use crate::text::{count, printable};

/// In the order of the live view's tabs.
pub const ALL: [fn(&Summary) -> Table; 4] = [hot_spots, tasks, workers, processes];

pub fn hot_spots(summary: &Summary) -> Table {
    let cpu = summary.cpu();
    let rows = summary.methods.iter().map(|method| {
        let cells = vec![
            Cell::share(method.self_ns, cpu),
            Cell::share(method.total_ns, cpu),
            Cell::Time(method.self_ns),
            Cell::Amount(method.self_cycles as f64),
        ];
        Row::new("", &method.name, cells)
    });
    Table {
        title: "Hot spots",
        subject: "METHOD",
        columns: vec!["SELF", "TOTAL", "SELF TIME", cycles_heading(summary)],
        rows: rows.collect(),
        if_empty: "No samples: the target has used no CPU. Give it some work.",
        notes: Vec::new(),
    }
}

fn cycles_heading(summary: &Summary) -> &'static str {
    if summary.cycles_source == Some("estimated") { "EST. CYCLES" } else { "CYCLES" }
}

pub fn tasks(summary: &Summary) -> Table {
    let (cpu, seconds) = (summary.cpu(), summary.duration_ns.seconds());
    let mut rows = Vec::new();
    for task in &summary.tasks {
        let runs = task.count.zip(task.unforked).map(|(count, unforked)| count.saturating_add(unforked));
        let cells = vec![
            Cell::share(task.cpu_ns, cpu),
            Cell::or_missing(runs.filter(|_| seconds > 0.0), |runs| Cell::Amount(runs as f64 / seconds)),
            // With no sample of a type, all that is known of its size is that it is small.
            Cell::or_missing(task.mean_ns.filter(|_| task.cpu_ns.0 > 0), Cell::Time),
            Cell::or_missing(task.count, Cell::Count),
            Cell::or_missing(task.stolen, Cell::Count),
            Cell::Amount(task.cycles as f64),
            Cell::or_missing(task.unforked, Cell::Count),
            Cell::Id(task.pid.0),
        ];
        rows.push(Row::new(task.pid, &task.name, cells));
    }
    for pool in summary.pools.iter().filter(|pool| pool.overhead_ns.0 > 0) {
        let mut cells = vec![Cell::Missing; 8];
        (cells[0], cells[7]) = (Cell::share(pool.overhead_ns, cpu), Cell::Id(pool.pid.0));
        rows.push(Row::new(format!("{} {}", pool.pid, pool.id), &format!("{} (overhead)", pool.name), cells));
    }
    rows.sort_by(|a, b| b.cells[0].value().total_cmp(&a.cells[0].value()));
    let uncounted = summary.tasks.iter().any(|task| task.count.is_none());
    Table {
        title: "Tasks",
        subject: "TASK",
        columns: vec![
            "CPU",
            "TASKS/s",
            "MEAN",
            "COUNT",
            "STOLEN",
            cycles_heading(summary),
            "UNFORKED",
            "PID",
        ],
        rows,
        if_empty: "No fork/join task has run. Hot spots shows where the time goes.",
        notes: uncounted
            .then(|| "Counts and steals need the agent: use --pid or --attach.".into())
            .into_iter()
            .collect(),
    }
}

pub fn workers(summary: &Summary) -> Table {
    let mut rows = Vec::new();
    for pool in &summary.pools {
        for worker in &pool.workers {
            let share = |part: Option<_>| {
                Cell::or_missing(part.zip(worker.observed_ns), |(part, all)| Cell::share(part, all))
            };
            let steals = |side: fn(&crate::profile::summary::Steals) -> crate::units::Tid| {
                Cell::or_missing(pool.steal_matrix.as_ref(), |matrix| {
                    Cell::Count(
                        matrix.iter().filter(|cell| side(cell) == worker.tid).map(|cell| cell.count).sum(),
                    )
                })
            };
            let cells = vec![
                share(worker.on_cpu_ns),
                share(worker.runnable_ns),
                share(worker.sleeping_ns),
                steals(|cell| cell.thief_tid),
                steals(|cell| cell.victim_tid),
                Cell::Id(worker.tid.0),
                Cell::Id(pool.pid.0),
            ];
            rows.push(Row::new(worker.tid, &worker.name, cells));
        }
    }
    Table {
        title: "Workers",
        subject: "WORKER",
        columns: vec!["ON CPU", "RUNNABLE", "ASLEEP", "STOLE", "ROBBED", "TID", "PID"],
        rows,
        if_empty: "No fork/join pool has started a worker.",
        notes: summary.pools.iter().map(pool_note).collect(),
    }
}

fn pool_note(pool: &Pool) -> String {
    let figures = [
        pool.parallelism.map(|parallelism| format!("parallelism {parallelism}")),
        Some(format!("workers {}", pool.workers.len())),
        pool.steals.map(|steals| format!("steals {}", count(steals))),
        pool.submissions.map(|submissions| format!("submissions {}", count(submissions))),
    ];
    format!("{}: {}", printable(&pool.name), figures.into_iter().flatten().collect::<Vec<_>>().join(", "))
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
        Row { key: process.pid.to_string(), ..Row::new("", &name, cells) }
    });
    Table {
        title: "Processes",
        subject: "PROCESS",
        columns: vec!["CPU", "TIME", "PID"],
        rows: rows.collect(),
        if_empty: "No process has been seen.",
        notes: Vec::new(),
    }
}
