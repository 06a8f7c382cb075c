//! Adds up each pool: its workers and helpers, their steals and wake-ups, its queues and its spare threads.

use std::cmp::Reverse;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::sleeps::Pin;
use super::summary::{Pinned, Pool, PoolTimeline, Queues, Spares, Steals, TaskShare, Wakeups};
use super::threads::ThreadTotals;
use super::timeline::{Merge, Steps, Timeline, merged};
use super::{Measure, ProcessIndex, Profile, TaskIndex, ThreadIndex, Weight, group};
use crate::event::{self, StackId};
use crate::units::Nanos;

const COMMON: &str = "ForkJoinPool.commonPool";

pub type PoolKey = (ProcessIndex, u32);
/// The task, the reason, and the frame that pins.
type Pinning = (Option<TaskIndex>, Pin, Option<String>);

#[derive(Default)]
pub struct PoolTotals {
    was_read: bool,
    queues: Timeline<Depths>,
    most_queued: u32,
    most_submitted: u32,
    longest_wait: Nanos,
    pub spares: FxHashMap<StackId, Weight>,
    pub pinned: FxHashMap<(Pinning, StackId), Weight>,
}

/// The tasks in the workers' queues and in the submission queues, each times the nanoseconds that it was there.
#[derive(Clone, Default)]
struct Depths([f64; 2]);

impl Merge for Depths {
    fn merge(&mut self, later: &Self) {
        self.0 = [self.0[0] + later.0[0], self.0[1] + later.0[1]];
    }
}

impl PoolTotals {
    pub fn add_queues(&mut self, time: Nanos, reading: &event::Queues) {
        self.was_read = true;
        let depths = [reading.queued, reading.submitted].map(f64::from);
        let add = |step: &mut Depths, part: u64| step.merge(&Depths(depths.map(|depth| depth * part as f64)));
        self.queues.spread(time - reading.covers, time, reading.covers.min(time).0, add);
        self.most_queued = self.most_queued.max(reading.queued);
        self.most_submitted = self.most_submitted.max(reading.submitted);
        self.longest_wait = self.longest_wait.max(reading.waited);
    }
}

/// A pool's row, and its threads in the making.
type Rows = IndexMap<PoolKey, (Pool, Vec<ThreadIndex>), FxBuildHasher>;

impl Profile {
    pub(super) fn pool_of(&self, thread: ThreadIndex) -> Option<PoolKey> {
        let (process, thread) = self.thread(thread);
        Some((process, thread.pool.as_ref()?.id))
    }

    pub(super) fn pool_rows(&self, steps: Steps) -> Vec<Pool> {
        let mut rows = Rows::default();
        for (index, ((process, ..), thread)) in self.threads.iter().enumerate() {
            let Some(pool) = &thread.pool else { continue };
            let counted = self.processes[process.0].ever_hooked.then_some(0);
            let (row, threads) = rows.entry((*process, pool.id)).or_insert_with(|| {
                let row = Pool {
                    pid: thread.pid,
                    id: pool.id,
                    name: pool.name.clone(),
                    steals: counted,
                    submissions: counted,
                    ..Pool::default()
                };
                (Pool { steals_timed: counted, steal_matrix: counted.map(|_| Vec::new()), ..row }, Vec::new())
            });
            row.parallelism = pool.parallelism.or(row.parallelism);
            threads.push(ThreadIndex(index));
        }
        self.add_takes(&mut rows);
        self.add_helpers(&mut rows);
        let mut rows: Vec<_> =
            rows.into_iter().map(|(key, (row, threads))| self.finish(key, row, &threads, steps)).collect();
        rows.sort_by(|a, b| {
            (b.overhead_ns, &a.name, a.pid, a.id).cmp(&(a.overhead_ns, &b.name, b.pid, b.id))
        });
        rows
    }

    fn add_takes(&self, rows: &mut Rows) {
        for (&(thief, victim), &count) in &self.totals.takes {
            // A steal is its victim's pool's, since the thief may be an outside thread.
            let Some((row, threads)) =
                self.pool_of(victim.unwrap_or(thief)).and_then(|key| rows.get_mut(&key))
            else {
                continue;
            };
            let Some(victim) = victim else {
                add(row.submissions.get_or_insert(0), count);
                continue;
            };
            add(row.steals.get_or_insert(0), count);
            let cell =
                Steals { count, thief_tid: self.thread(thief).1.tid, victim_tid: self.thread(victim).1.tid };
            row.steal_matrix.get_or_insert_default().push(cell);
            if self.pool_of(thief).is_none() && !threads.contains(&thief) {
                threads.push(thief);
            }
        }
    }

    /// An outside thread that ran tasks but stole none did so for the common pool, or for the only one.
    fn add_helpers(&self, rows: &mut Rows) {
        for (thread, _) in self
            .totals
            .threads
            .iter()
            .filter(|(thread, it)| !it.tasks.is_empty() && self.pool_of(**thread).is_none())
        {
            let process = self.thread(*thread).0;
            let mut pools: Vec<_> =
                rows.iter_mut().filter(|((its, _), _)| *its == process).map(|(_, row)| row).collect();
            let is_only = pools.len() == 1;
            if !pools.iter().any(|(_, threads)| threads.contains(thread))
                && let Some((_, threads)) = pools.iter_mut().find(|(row, _)| is_only || row.name == COMMON)
            {
                threads.push(*thread);
            }
        }
    }

    fn finish(&self, key: PoolKey, mut row: Pool, threads: &[ThreadIndex], steps: Steps) -> Pool {
        let (no_thread, no_pool) = (ThreadTotals::default(), PoolTotals::default());
        let (totals, is_hooked) = (self.totals.pools.get(&key).unwrap_or(&no_pool), row.steals.is_some());
        let (mut lives, mut wakeups, mut tasks) = (Vec::new(), Vec::new(), FxHashMap::<_, Nanos>::default());
        for index in threads.iter().filter(|index| self.filter.keeps_thread(self.thread(**index).1)) {
            let (thread, spent) =
                (self.thread(*index).1, self.totals.threads.get(index).unwrap_or(&no_thread));
            row.workers.push(spent.row(thread, steps, is_hooked));
            if thread.pool.is_some() {
                row.overhead_ns += spent.in_pool;
                row.uncounted_overhead += spent.in_pool_uncounted;
                row.scheduling_ns += spent.scheduling;
                spent.tasks.iter().for_each(|(task, cpu)| *tasks.entry(*task).or_default() += *cpu);
                row.steals_timed.iter_mut().for_each(|timed| add(timed, spent.steals_timed));
                lives.extend(spent.life);
            }
            for (waker, count) in self.totals.wakes.get(index).into_iter().flatten() {
                let waker = waker.map(|waker| self.thread(waker).1);
                let (waker_tid, waker) = (waker.map(|it| it.tid), waker.map(|it| it.name.clone()));
                wakeups.push(Wakeups { count: *count, waker_tid, waker, woken_tid: thread.tid });
            }
        }
        row.tasks = tasks
            .into_iter()
            .map(|(task, cpu_ns)| TaskShare { cpu_ns, name: self.tasks[task.0].1.clone() })
            .collect();
        row.tasks.sort_by(|a, b| (b.cpu_ns, &a.name).cmp(&(a.cpu_ns, &b.name)));
        row.workers.sort_by(|a, b| (b.on_cpu_ns, &a.name).cmp(&(a.on_cpu_ns, &b.name)));
        wakeups.sort_by_key(|cell| (Reverse(cell.count), cell.waker_tid, cell.woken_tid));
        row.steal_matrix.iter_mut().for_each(|matrix| {
            matrix.sort_by_key(|cell| (Reverse(cell.count), cell.thief_tid, cell.victim_tid))
        });

        let depths = totals.queues.in_steps(steps);
        let mean_depths = |which: usize| {
            let means = depths
                .iter()
                .zip(steps.each())
                .map(|(depths, (start, end))| depths.0[which] / (end - start).0 as f64);
            totals.was_read.then(|| means.collect())
        };
        let [queued, submitted] = merged(&depths).0;
        let queues = Queues {
            mean_queued: queued / steps.duration.0.max(1) as f64,
            most_queued: totals.most_queued,
            mean_submitted: submitted / steps.duration.0.max(1) as f64,
            most_submitted: totals.most_submitted,
            // Little's law.
            mean_wait_ns: row
                .submissions
                .filter(|count| *count > 0 && submitted > 0.0)
                .map(|count| Nanos((submitted / count as f64) as u64)),
            longest_wait_ns: totals.longest_wait,
        };
        let (workers, is_scheduled) = (live_workers(&lives, steps), self.has(Measure::OffCpu));
        let spares = group(totals.spares.iter().map(|(stack, weight)| (self.place(*stack), *stack, *weight)));
        let pinned = group(totals.pinned.iter().map(|((key, stack), weight)| (key.clone(), *stack, *weight)));
        Pool {
            most_workers: is_scheduled.then(|| workers.iter().copied().max().unwrap_or(0)),
            wakeups: is_scheduled.then_some(wakeups),
            steals_timed: row.steals_timed.filter(|_| is_scheduled),
            timeline: PoolTimeline {
                workers: is_scheduled.then_some(workers),
                queued: mean_depths(0),
                submitted: mean_depths(1),
            },
            queues: totals.was_read.then_some(queues),
            while_recompiling: self
                .totals
                .jvms
                .get(&key.0)
                .map(|jvm| jvm.mark.load_of(key.1))
                .unwrap_or_default(),
            cpu_limit: self.totals.jvms.get(&key.0).and_then(|jvm| jvm.limit),
            spares: is_scheduled.then(|| {
                spares
                    .map(|(place, stack, weight)| Spares {
                        count: weight.count,
                        place,
                        stack: self.names(stack),
                    })
                    .collect()
            }),
            pinned: is_scheduled.then(|| {
                pinned
                    .map(|((task, reason, frame), stack, weight)| Pinned {
                        time_ns: Nanos(weight.amount),
                        count: weight.count,
                        task: self.task_name(task),
                        reason,
                        frame,
                        stack: self.names(stack),
                    })
                    .collect()
            }),
            ..row
        }
    }
}

fn add(count: &mut u64, more: u64) {
    *count = count.saturating_add(more);
}

/// The most that were alive at once in each step.
fn live_workers(lives: &[(Nanos, Nanos)], steps: Steps) -> Vec<u32> {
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
