//! Makes each pool's row: its workers and helpers, their steals and wake-ups, its queues and its spare threads.

use fjbpf_common::frameworks::Meaning;
use fjbpf_model::event::StackId;
use std::cmp::Reverse;

use fjbpf_model::units::Nanos;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::reading::Reading;
use crate::profile::aggregators::pools::PoolTotals;
use crate::profile::aggregators::threads::ThreadTotals;
use crate::profile::catalog::{PoolKey, ThreadIndex};
use crate::profile::stacks::Stacks;
use crate::profile::summary::{Pinned, Pool, PoolTimeline, Spares, Steals, TaskShare, Wakeups};
use crate::profile::timeline::Steps;
use crate::profile::weight::{add, group};

const COMMON: &str = "ForkJoinPool.commonPool";

/// A pool's row, and its threads in the making.
type Rows = IndexMap<PoolKey, (Pool, Vec<ThreadIndex>), FxBuildHasher>;

pub fn rows(reading @ Reading { catalog, .. }: Reading) -> Vec<Pool> {
    let mut rows = Rows::default();
    for (index, thread) in catalog.threads() {
        let (Some(pool), process) = (&thread.pool, catalog.process_of(index)) else { continue };
        let counted = catalog.known(process).ever_hooked.then_some(0);
        let (row, threads) = rows.entry((process, pool.id)).or_insert_with(|| {
            let row = Pool {
                pid: thread.pid,
                id: pool.id,
                name: pool.name.clone(),
                steals: counted,
                submissions: counted,
                steals_timed: counted,
                steal_matrix: counted.map(|_| Vec::new()),
                ..Pool::default()
            };
            (row, Vec::new())
        });
        row.parallelism = pool.parallelism.or(row.parallelism);
        threads.push(index);
    }
    add_takes(reading, &mut rows);
    add_helpers(reading, &mut rows);
    let mut rows: Vec<_> =
        rows.into_iter().map(|(key, (row, threads))| finish(reading, key, row, &threads)).collect();
    rows.sort_by(|a, b| (b.overhead_ns, &a.name, a.pid, a.id).cmp(&(a.overhead_ns, &b.name, b.pid, b.id)));
    rows
}

fn add_takes(Reading { catalog, totals, .. }: Reading, rows: &mut Rows) {
    for (&(thief, victim), &count) in &totals.threads.takes {
        // A steal is its victim's pool's, since the thief may be an outside thread.
        let pool = catalog.pool_of(victim.unwrap_or(thief));
        let Some((row, threads)) = pool.and_then(|key| rows.get_mut(&key)) else { continue };
        let Some(victim) = victim else {
            add(row.submissions.get_or_insert(0), count);
            continue;
        };
        add(row.steals.get_or_insert(0), count);
        let cell =
            Steals { count, thief_tid: catalog.thread(thief).tid, victim_tid: catalog.thread(victim).tid };
        row.steal_matrix.get_or_insert_default().push(cell);
        if catalog.pool_of(thief).is_none() && !threads.contains(&thief) {
            threads.push(thief);
        }
    }
}

/// An outside thread that ran tasks but stole none did so for the common pool, or for the only one.
fn add_helpers(Reading { catalog, totals, .. }: Reading, rows: &mut Rows) {
    let ran_tasks = totals.threads.each().filter(|(_, spent)| !spent.tasks.is_empty());
    for (thread, _) in ran_tasks.filter(|(thread, _)| catalog.pool_of(*thread).is_none()) {
        let process = catalog.process_of(thread);
        let mut pools: Vec<_> =
            rows.iter_mut().filter(|((its, _), _)| *its == process).map(|(_, row)| row).collect();
        let is_only = pools.len() == 1;
        if !pools.iter().any(|(_, threads)| threads.contains(&thread))
            && let Some((_, threads)) = pools.iter_mut().find(|(row, _)| is_only || row.name == COMMON)
        {
            threads.push(thread);
        }
    }
}

/// Adds the threads that the query keeps.
fn add_workers(reading @ Reading { catalog, totals, .. }: Reading, row: &mut Pool, threads: &[ThreadIndex]) {
    let (none, mut wakeups, mut tasks) =
        (ThreadTotals::default(), Vec::new(), FxHashMap::<_, Nanos>::default());
    for index in threads.iter().filter(|index| reading.query.keeps_thread(catalog.thread(**index))) {
        let (thread, spent) = (catalog.thread(*index), totals.threads.get(*index).unwrap_or(&none));
        row.workers.push(spent.row(thread, reading.steps, row.steals.is_some()));
        if thread.pool.is_some() {
            row.overhead_ns += spent.in_pool;
            row.uncounted_overhead += spent.in_pool_uncounted;
            row.scheduling_ns += spent.scheduling;
            for (task, cpu) in &spent.tasks {
                *tasks.entry(*task).or_default() += *cpu;
            }
        }
        for (waker, count) in totals.threads.wakes.get(index).into_iter().flatten() {
            let waker = waker.map(|waker| catalog.thread(waker));
            let (waker_tid, waker) = (waker.map(|it| it.tid), waker.map(|it| it.name.clone()));
            wakeups.push(Wakeups { count: *count, waker_tid, waker, woken_tid: thread.tid });
        }
    }
    let share = |(task, cpu_ns)| TaskShare { cpu_ns, name: catalog.task_name(task).into() };
    row.tasks = tasks.into_iter().map(share).collect();
    row.tasks.sort_by(|a, b| (b.cpu_ns, &a.name).cmp(&(a.cpu_ns, &b.name)));
    row.workers.sort_by(|a, b| (b.on_cpu_ns, &a.name).cmp(&(a.on_cpu_ns, &b.name)));
    wakeups.sort_by_key(|cell| (Reverse(cell.count), cell.waker_tid, cell.woken_tid));
    row.wakeups = catalog.has_ebpf().then_some(wakeups);
}

fn finish(reading: Reading, key @ (process, id): PoolKey, mut row: Pool, threads: &[ThreadIndex]) -> Pool {
    let (Reading { catalog, totals, steps, .. }, none) = (reading, PoolTotals::default());
    add_workers(reading, &mut row, threads);
    if let Some(matrix) = &mut row.steal_matrix {
        matrix.sort_by_key(|cell| (Reverse(cell.count), cell.thief_tid, cell.victim_tid));
    }
    let own = threads.iter().filter(|thread| catalog.pool_of(**thread).is_some());
    let own = own.filter_map(|thread| totals.threads.get(*thread));
    let steals_timed = own.clone().map(|spent| spent.steals_timed).fold(0, u64::saturating_add);
    let workers = live_workers(&own.filter_map(|spent| spent.life).collect::<Vec<_>>(), steps);

    let (pool, jvm) = (totals.pools.get(key).unwrap_or(&none), totals.jvms.get(process));
    // The agent reads the queues while its hooks are in, and the heap reader at other times.
    let counted = jvm.and_then(|jvm| jvm.counted).filter(|_| pool.taken_without_agent.is_none());
    let read_for = counted.or_else(|| reading.elapsed(process));
    let taken = [row.submissions, pool.taken_without_agent].into_iter().flatten().reduce(u64::saturating_add);
    let (parallelism, [queued, submitted]) = (pool.parallelism(steps), pool.mean_depths(steps));
    let is_scheduled = catalog.has_ebpf();
    Pool {
        parallelism: parallelism.as_ref().and_then(|all| all.last().copied()).or(row.parallelism),
        most_workers: is_scheduled.then(|| workers.iter().copied().max().unwrap_or(0)),
        steals_timed: row.steals_timed.filter(|_| is_scheduled).map(|_| steals_timed),
        timeline: PoolTimeline { workers: is_scheduled.then_some(workers), parallelism, queued, submitted },
        queues: pool.queues(steps, read_for.unwrap_or(steps.duration), taken),
        takes: pool.takes,
        while_recompiling: jvm.map(|jvm| jvm.mark.load_of(id)).unwrap_or_default(),
        cpu_limit: jvm.and_then(|jvm| jvm.limit),
        spares: is_scheduled.then(|| spares(reading, pool)),
        pinned: is_scheduled.then(|| pinned(reading, pool)),
        ..row
    }
}

fn spares(reading: Reading, pool: &PoolTotals) -> Vec<Spares> {
    let stacks = reading.catalog.stacks();
    group(pool.spares.iter().map(|(stack, weight)| (stacks.place(*stack), *stack, *weight)))
        .map(|(place, stack, weight)| Spares { count: weight.count, place, stack: stacks.names(stack) })
        .collect()
}

fn pinned(reading: Reading, pool: &PoolTotals) -> Vec<Pinned> {
    group(pool.pinned.iter().map(|((key, stack), weight)| (key.clone(), *stack, *weight)))
        .map(|((task, reason, frame), stack, weight)| Pinned {
            time_ns: Nanos(weight.amount),
            count: weight.count,
            task: reading.task_name(task),
            reason,
            place: users_line(reading.catalog.stacks(), stack, frame.as_deref()),
            frame,
            stack: reading.catalog.stacks().names(stack),
        })
        .collect()
}

/// The nearest line of the user's code above `frame`, if that is one of the JDK's, and else `frame` itself.
fn users_line(stacks: &Stacks, stack: StackId, frame: Option<&str>) -> Option<String> {
    let in_jdk = |frame| stacks.leaf_to_root(stack).any(|it| it.is(Meaning::JDK) && it.with_line() == frame);
    frame.filter(|it| !in_jdk(*it)).map(String::from).or_else(|| stacks.place(stack))
}

/// The most that were alive at once in each step.
pub fn live_workers(lives: &[(Nanos, Nanos)], steps: Steps) -> Vec<u32> {
    let mut changes: Vec<_> = lives.iter().flat_map(|(first, last)| [(*first, 1), (*last, -1)]).collect();
    changes.sort_unstable();
    let (mut changes, mut live) = (changes.into_iter().peekable(), 0);
    let most = |(_, end): (Nanos, Nanos)| {
        let mut most = live;
        while let Some((_, change)) = changes.next_if(|(time, _)| *time < end) {
            live += change;
            most = most.max(live);
        }
        i32::max(most, 0).cast_unsigned()
    };
    steps.each().map(most).collect()
}
