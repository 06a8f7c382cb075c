//! Makes the rows for the executors that are no fork/join pool.

use std::collections::BTreeMap;

use fjbpf_model::event::Executor;
use fjbpf_model::units::Nanos;

use super::pools::live_workers;
use super::reading::{MOST_ESTIMATED, Reading};
use crate::profile::aggregators::executors::Timed;
use crate::profile::aggregators::threads::ThreadTotals;
use crate::profile::catalog::{ProcessIndex, ThreadIndex};
use crate::profile::summary::{self, QueueWait};

/// `None` if no JVM's were read.
pub fn rows(reading @ Reading { catalog, totals, query, .. }: Reading) -> Option<Vec<summary::Executor>> {
    catalog.processes().find(|(_, known)| known.latest.shows_executors)?;
    let mut workers: BTreeMap<_, Vec<_>> =
        totals.executors.keys().map(|(process, it)| ((*process, it), Vec::new())).collect();
    for (index, spent) in totals.threads.each() {
        if let Some(executor) = &catalog.thread(index).executor {
            workers.entry((catalog.process_of(index), executor)).or_default().push((index, spent));
        }
    }
    workers.retain(|_, workers| {
        !query.picks_threads() || workers.iter().any(|(index, _)| query.keeps_thread(catalog.thread(*index)))
    });
    let mut rows: Vec<_> =
        workers.into_iter().map(|((process, it), workers)| row(reading, process, it, &workers)).collect();
    rows.sort_by(|a, b| (b.cpu_ns, &a.name, a.pid).cmp(&(a.cpu_ns, &b.name, b.pid)));
    Some(rows)
}

/// Its figures are of the whole executor, whatever the filters.
fn row(
    Reading { catalog, totals, steps, .. }: Reading,
    process: ProcessIndex,
    executor: &Executor,
    workers: &[(ThreadIndex, &ThreadTotals)],
) -> summary::Executor {
    let sum = |of: fn(&ThreadTotals) -> Nanos| workers.iter().map(|(_, spent)| of(spent)).sum::<Nanos>();
    let lives: Vec<_> = workers.iter().filter_map(|(_, spent)| spent.life).collect();
    let alive: Nanos = lives.iter().map(|(first, last)| *last - *first).sum();
    let busy_time = (alive > Nanos(0)).then(|| alive - sum(|spent| spent.without_work));
    let read = totals.executors.get(&(process, executor.clone()));
    // By Little's law. It does not hold while most of the tasks have yet to be taken.
    let mean_ns = read.and_then(|it| {
        it.waited?.0.checked_div(it.executed().filter(|executed| *executed >= it.left_queued)?)
    });
    let (total_ns, threads) = (read.and_then(|it| it.waited), read.and_then(|it| it.most_threads));
    let timed = read.and_then(|it| it.timed.as_ref());
    let queue_wait = match timed.filter(|timed| has_nearly_all(timed, total_ns, steps.duration)) {
        Some(timed) => QueueWait {
            estimated: false,
            mean_ns: Some(timed.waited.scaled(1.0 / timed.tasks())),
            total_ns,
            p50_ns: timed.percentile(0.5),
            p99_ns: timed.percentile(0.99),
            max_ns: timed.percentile(1.0),
        },
        None => QueueWait { estimated: true, mean_ns: mean_ns.map(Nanos), total_ns, ..QueueWait::default() },
    };
    let cpu =
        if catalog.has_ebpf() { ThreadTotals::on_cpu } else { |spent: &ThreadTotals| spent.all_sampled };
    summary::Executor {
        cpu_ns: threads.is_none().then(|| sum(cpu)),
        pid: catalog.process(process).pid,
        name: executor.name.clone(),
        class: executor.class.clone(),
        most_workers: threads
            .map(|it| it.try_into().unwrap_or(u32::MAX))
            .or(live_workers(&lives, steps).into_iter().max().filter(|_| !lives.is_empty())),
        busy: busy_time.map(|time| time.0 as f64 / alive.0 as f64),
        busy_time,
        most_queued: read.and_then(|it| it.most_queued),
        executed: read.and_then(|it| it.executed()),
        rejected: timed.map(|it| it.rejected),
        queue_wait,
    }
}

/// Whether the tasks that the agent has timed stand for the executor. Those that were queued before it came are not among them,
/// and nor are those that are stuck there. `in_queue` is their time by the readings.
fn has_nearly_all(timed: &Timed, in_queue: Option<Nanos>, duration: Nanos) -> bool {
    // Readings can be off by about half a task.
    let is_accounted_for = in_queue.is_none_or(|all| all <= timed.waited.scaled(2.0) + duration.scaled(0.5));
    timed.tasks() > 0.0 && timed.untimed as f64 <= MOST_ESTIMATED * timed.tasks() && is_accounted_for
}
