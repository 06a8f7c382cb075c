//! Makes the tables of pools and their workers.

use fjbpf_analysis::profile::summary::{Pool, Steals, Summary, Worker};
use fjbpf_model::text::{amount, count, duration, printable};
use fjbpf_model::units::{Nanos, Tid};

use super::{SPARKLINE, at_place};
use crate::report::strip::{LEGEND, Strip, sparkline};
use crate::report::table::{About, Cell, Row, Table};

pub const NO_WORKERS: &str = "No fork/join pool has started a worker. Hot spots shows where the time goes.";

pub fn each_worker(
    summary: &Summary,
    row: impl Fn(&Pool, &Worker) -> Vec<Cell>,
) -> impl Iterator<Item = (Row, &Worker)> {
    let workers = summary.pools.iter().flat_map(|pool| pool.workers.iter().map(move |worker| (pool, worker)));
    workers.map(move |(pool, worker)| {
        let name = if worker.helper { format!("{} (helper)", worker.name) } else { worker.name.clone() };
        let row = Row::new(format!("{} {}", pool.id, worker.tid), &name, row(pool, worker));
        (row.about(About::Worker(pool.pid, pool.id, worker.tid)), worker)
    })
}

fn share(worker: &Worker, part: Option<Nanos>) -> Cell {
    Cell::or_missing(part.zip(worker.observed_ns), |(part, all)| Cell::share(part, all))
}

pub fn steals(pool: &Pool, worker: &Worker, side: fn(&Steals) -> Tid) -> Cell {
    let sum = |matrix: &Vec<Steals>| {
        matrix
            .iter()
            .filter(|cell| side(cell) == worker.tid)
            .map(|cell| cell.count)
            .fold(0, u64::saturating_add)
    };
    Cell::or_missing(pool.steal_matrix.as_ref().map(sum), Cell::Count)
}

pub fn workers(summary: &Summary) -> Table {
    let rows = each_worker(summary, |pool, it| {
        let states =
            [it.on_cpu_ns, it.runnable_ns, it.blocked_ns, it.join_ns, it.gc_ns, it.idle_ns, it.scanning_ns];
        let more = [
            steals(pool, it, |cell| cell.thief_tid),
            steals(pool, it, |cell| cell.victim_tid),
            Cell::Id(it.tid.0),
        ];
        states.map(|state| share(it, state)).into_iter().chain(more).collect()
    });
    let columns = ["ON CPU", "RUNNABLE", "BLOCKED", "JOIN", "GC", "IDLE", "SCAN", "STOLE", "ROBBED", "TID"];
    Table {
        if_empty: if summary.pools.is_empty() {
            NO_WORKERS
        } else {
            "No worker matches the filters. Filter less."
        },
        notes: summary.pools.iter().map(|it| format!("{}: {}", printable(&it.name), pool_note(it))).collect(),
        ..Table::new("Workers", "WORKER", &columns, rows.map(|(row, _)| row))
    }
}

fn parallelism(pool: &Pool) -> Option<String> {
    let (least, most) = pool.parallelism_range()?;
    Some(if least == most { most.to_string() } else { format!("{least} to {most}") })
}

pub fn pool_note(pool: &Pool) -> String {
    let limit = pool.cpu_limit.as_ref();
    let figures = [
        parallelism(pool).map(|parallelism| format!("parallelism {parallelism}")),
        limit.map(|limit| format!("CPUs {}", limit.cpus)),
        limit.and_then(|limit| {
            Some(format!("quota {} CPUs, throttled {}", limit.quota_cpus?, duration(limit.throttled_ns?)))
        }),
        pool.most_workers.map(|most| format!("workers {most}")),
        pool.steals.map(|steals| format!("steals {}", count(steals))),
        pool.submissions.map(|submissions| format!("submissions {}", count(submissions))),
        pool.takes
            .filter(|_| pool.steals.is_none())
            .map(|takes| format!("takes by its own count {}", count(takes))),
    ];
    figures.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

pub fn timeline(summary: &Summary) -> Table {
    let rows = each_worker(summary, |_, worker| vec![share(worker, worker.on_cpu_ns)]);
    let rows = rows.map(|(row, worker)| Row { strip: worker.timeline.as_ref().map(Strip::of), ..row });
    let workers = || summary.pools.iter().flat_map(|pool| &pool.workers);
    let aggregated = Cell::share(
        workers().filter_map(|it| it.thinned_ns).sum(),
        workers().filter_map(|it| it.observed_ns).sum(),
    );
    let [steals, timed] = [|pool: &Pool| pool.steals, |pool: &Pool| pool.steals_timed]
        .map(|of| summary.pools.iter().filter_map(of).fold(0, u64::saturating_add));
    let share = if aggregated.value() < 0.001 { "under 0.1%".into() } else { aggregated.text() };
    let notes = [
        Some(LEGEND.to_owned()),
        (aggregated.value() > 0.0)
            .then(|| format!("Thinned: {share} of the time is placed only roughly. Totals are whole.")),
        (summary.ebpf && timed < steals).then(|| {
            format!("Thinned: {} of {} steals are placed. Totals are whole.", count(timed), count(steals))
        }),
    ];
    Table {
        if_empty: NO_WORKERS,
        notes: notes.into_iter().flatten().collect(),
        ..Table::new("Timeline", "WORKER", &["ON CPU"], rows)
    }
}

pub fn scheduling(summary: &Summary) -> Table {
    let rows = each_worker(summary, |pool, worker| {
        let waits = worker.run_queue.as_ref();
        let times = [waits.map(|it| it.p50_ns), waits.map(|it| it.p99_ns), waits.map(|it| it.max_ns)];
        let woken = pool
            .wakeups
            .iter()
            .flatten()
            .filter(|cell| cell.woken_tid == worker.tid)
            .map(|cell| cell.count)
            .fold(0, u64::saturating_add);
        let counts = [waits.map(|it| it.count), worker.migrations, pool.wakeups.is_some().then_some(woken)];
        counts
            .map(|it| Cell::or_missing(it, Cell::Count))
            .into_iter()
            .chain(times.map(|it| Cell::or_missing(it, Cell::Time)))
            .collect()
    });
    let columns = ["RUNS", "MIGRATIONS", "WOKEN", "QUEUED P50", "P99", "MAX"];
    Table::new("Scheduling", "WORKER", &columns, rows.map(|(row, _)| row)).or_say(NO_WORKERS)
}

pub fn wakeups(summary: &Summary) -> Table {
    let mut rows = Vec::new();
    for pool in &summary.pools {
        for cell in pool.wakeups.iter().flatten() {
            let woken = pool
                .workers
                .iter()
                .find(|worker| worker.tid == cell.woken_tid)
                .map_or("", |worker| &worker.name);
            let name =
                format!("{} → {woken}", cell.waker.as_deref().unwrap_or("(timer, device or other process)"));
            rows.push(Row::new(cell.woken_tid, &name, vec![Cell::Count(cell.count)]));
        }
    }
    Table::new("Wake-ups", "WAKER → WOKEN", &["COUNT"], rows).sorted().or_say("No worker has been woken.")
}

/// Each pool's size and queues over time, and the code that made it start spare threads.
pub fn pools(summary: &Summary) -> Table {
    let mut lead = Vec::new();
    for pool in &summary.pools {
        let line = |what: &str, values: Vec<Option<f64>>, words: String| {
            format!("  {what:<10}{}  {words}", sparkline(&values, SPARKLINE))
        };
        let depths = |series: &Option<Vec<f64>>| series.iter().flatten().copied().map(Some).collect();
        let live = pool.timeline.workers.iter().flatten().map(|live| Some(f64::from(*live))).collect();
        let wanted = parallelism(pool).map(|it| format!(", for a parallelism of {it}")).unwrap_or_default();
        lead.push(printable(&pool.name).into_owned());
        lead.extend(pool.most_workers.map(|most| line("workers", live, format!("up to {most}{wanted}"))));
        let Some(queues) = &pool.queues else { continue };
        let depth = |mean: f64, most: u32| format!("about {}, up to {}", amount(mean), count(most.into()));
        lead.push(line(
            "queued",
            depths(&pool.timeline.queued),
            depth(queues.mean_queued, queues.most_queued),
        ));
        lead.push(line(
            "submitted",
            depths(&pool.timeline.submitted),
            depth(queues.mean_submitted, queues.most_submitted),
        ));
        if let Some(mean) = queues.mean_wait_ns {
            let longest = (queues.longest_wait_ns > Nanos(0))
                .then(|| format!(", and some over {}", duration(queues.longest_wait_ns)));
            lead.push(format!("  submissions wait about {}{}", duration(mean), longest.unwrap_or_default()));
        } else if queues.left_submitted > 0 && queues.longest_wait_ns > Nanos(0) {
            let (longest, left) = (duration(queues.longest_wait_ns), count(queues.left_submitted.into()));
            lead.push(format!("  submissions wait at least {longest}; {left} had not been taken by the end"));
        }
    }
    let spares =
        summary.pools.iter().flat_map(|pool| pool.spares.iter().flatten().map(move |spares| (pool, spares)));
    let rows = spares.map(|(pool, it)| {
        Row::new(pool.id, &at_place(&it.place, &it.stack, Some(&pool.name)), vec![Cell::Count(it.count)])
    });
    Table { lead, ..Table::new("Pools", "STARTED FOR", &["SPARE THREADS"], rows) }.or_say(NO_WORKERS)
}

pub fn pinned(summary: &Summary) -> Table {
    let rows = summary.pools.iter().flat_map(|pool| pool.pinned.iter().flatten()).map(|it| {
        let cells = vec![Cell::Time(it.time_ns), Cell::Count(it.count), Cell::Word(it.reason.name())];
        Row::new(it.reason.name(), &at_place(&it.frame, &it.stack, it.task.as_ref()), cells)
    });
    Table::new("Pinned carriers", "PINNING FRAME", &["TIME", "COUNT", "REASON"], rows)
        .sorted()
        .or_say("No virtual thread has kept its carrier while it slept.")
}
