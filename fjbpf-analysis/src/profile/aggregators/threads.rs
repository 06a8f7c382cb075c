//! Adds up how each thread spent its time.

use std::collections::BTreeMap;

use fjbpf_common::kernel::latency_of;
use fjbpf_model::event::{FrameKind, Thread, ThreadTimes};
use fjbpf_model::units::Nanos;
use rustc_hash::FxHashMap;

use super::serial::SerialTotals;
use crate::profile::attribution::Owner;
use crate::profile::catalog::{Catalog, ProcessIndex, TaskIndex, ThreadIndex};
use crate::profile::observed::{Sampled, Span, WorkerState};
use crate::profile::summary::{RunQueue, Worker, WorkerTimeline};
use crate::profile::timeline::{Merge, Steps, Timeline};
use crate::profile::weight::add;

#[derive(Default)]
pub struct Threads {
    totals: FxHashMap<ThreadIndex, ThreadTotals>,
    /// By the woken thread and its waker.
    pub wakes: FxHashMap<ThreadIndex, FxHashMap<Option<ThreadIndex>, u64>>,
    /// The tasks taken from queues, by thief and victim. A submission has no victim.
    pub takes: FxHashMap<(ThreadIndex, Option<ThreadIndex>), u64>,
}

#[derive(Default)]
pub struct ThreadTotals {
    /// The sampled CPU time that the query kept.
    pub sampled: Nanos,
    /// Whatever the query, in a JVM: all that was sampled, and the part of it in the kernel.
    pub all_sampled: Nanos,
    pub in_kernel: Nanos,
    pub in_pool: Nanos,
    /// The part of that which was neither scanning nor the hooks'.
    pub scheduling: Nanos,
    /// The part of `in_pool` from when no hooks were in.
    pub in_pool_uncounted: Nanos,
    /// The types that it ran, with their samples.
    pub tasks: FxHashMap<TaskIndex, Nanos>,
    /// As the victim.
    pub steals_timed: u64,
    /// From the kernel's accounts, if it kept any.
    pub times: Option<ThreadTimes>,
    latencies: BTreeMap<u8, u64>,
    /// The first and the last moment of its intervals.
    pub life: Option<(Nanos, Nanos)>,
    /// The end of its last sleep that was reported by itself.
    last_woken: Nanos,
    /// The time in idle waits.
    pub without_work: Nanos,
    pub serial: SerialTotals,
    whole: Moment,
    timeline: Timeline<Moment>,
}

#[derive(Clone, Default)]
struct Moment {
    /// By [`WorkerState`].
    states: [Nanos; 6],
    aggregated: Nanos,
    samples: u64,
    scanning: u64,
    steals: u64,
}

impl Merge for Moment {
    fn merge(&mut self, later: &Self) {
        for (state, more) in self.states.iter_mut().zip(later.states) {
            *state += more;
        }
        self.aggregated += later.aggregated;
        self.samples += later.samples;
        self.scanning += later.scanning;
        self.steals += later.steals;
    }
}

impl Moment {
    /// The samples tell which part of the time on the CPU went on looking for work.
    fn scanning(&self, on_cpu: Nanos) -> Option<Nanos> {
        (self.samples > 0).then(|| on_cpu.scaled(self.scanning as f64 / self.samples as f64))
    }
}

impl Threads {
    pub fn of(&mut self, thread: ThreadIndex) -> &mut ThreadTotals {
        self.totals.entry(thread).or_default()
    }

    pub fn get(&self, thread: ThreadIndex) -> Option<&ThreadTotals> {
        self.totals.get(&thread)
    }

    pub fn each(&self) -> impl ExactSizeIterator<Item = (ThreadIndex, &ThreadTotals)> {
        self.totals.iter().map(|(thread, spent)| (*thread, spent))
    }

    pub fn of_process(
        &self,
        catalog: &Catalog,
        process: ProcessIndex,
    ) -> impl Iterator<Item = (ThreadIndex, &ThreadTotals)> {
        self.each().filter(move |(thread, _)| catalog.process_of(*thread) == process)
    }

    pub fn add_any_sample(&mut self, sampled: &Sampled) {
        let thread = self.of(sampled.index);
        let leaf = sampled.stacks.leaf_to_root(sampled.situation.stack).next();
        thread.all_sampled += sampled.sample.cpu;
        thread.in_kernel += sampled.cpu_if(leaf.is_some_and(|frame| frame.kind == FrameKind::Kernel));
        for moment in [&mut thread.whole, thread.timeline.at(sampled.time)] {
            moment.samples += 1;
            moment.scanning += u64::from(sampled.attribution.owner == Owner::Scanning);
        }
        if sampled.process.logs_tasks && sampled.process.hooked {
            thread.serial.add_sample(sampled);
        }
    }

    pub fn add_sample(&mut self, sampled: &Sampled) {
        let (thread, owner) = (self.of(sampled.index), sampled.attribution.owner);
        thread.sampled += sampled.sample.cpu;
        thread.in_pool += sampled.cpu_if(owner.is_pools());
        thread.in_pool_uncounted += sampled.cpu_if(owner.is_pools() && !sampled.process.hooked);
        thread.scheduling += sampled.cpu_if(owner == Owner::Pool);
        if let Owner::Task(task) = owner {
            *thread.tasks.entry(task).or_default() += sampled.sample.cpu;
        }
    }

    /// One whose time is known. All are counted in `takes`.
    pub fn add_steal(&mut self, time: Nanos, thief: ThreadIndex, victim: ThreadIndex) {
        self.of(victim).steals_timed += 1;
        self.of(thief).timeline.at(time).steals += 1;
    }

    pub fn add_takes(&mut self, thief: ThreadIndex, victim: Option<ThreadIndex>, count: u64) {
        add(self.takes.entry((thief, victim)).or_default(), count);
    }

    pub fn add_wakes(&mut self, woken: ThreadIndex, waker: Option<ThreadIndex>, count: u64) {
        add(self.wakes.entry(woken).or_default().entry(waker).or_default(), count);
    }
}

impl ThreadTotals {
    pub fn add_times(&mut self, more: ThreadTimes) {
        let times = self.times.get_or_insert_default();
        times.on_cpu += more.on_cpu;
        times.runnable += more.runnable;
        times.interrupted += more.interrupted;
        times.migrations = times.migrations.saturating_add(more.migrations);
        times.parks = times.parks.saturating_add(more.parks);
        times.died_asleep |= more.died_asleep;
        times.starts = times.starts.into_iter().chain(more.starts).reduce(u64::saturating_add);
        for (bucket, count) in more.latencies {
            *self.latencies.entry(bucket).or_default() += u64::from(count);
        }
    }

    /// Whether the thread was killed in the sleep that ended then.
    pub fn died_in_sleep_at(&self, end: Nanos) -> bool {
        end == self.last_woken && self.times.as_ref().is_some_and(|times| times.died_asleep)
    }

    pub fn on_cpu(&self) -> Nanos {
        self.times.as_ref().map_or(Nanos(0), |times| times.on_cpu)
    }

    pub fn scanning(&self) -> Option<Nanos> {
        self.whole.scanning(self.on_cpu())
    }

    pub fn runnable(&self) -> Nanos {
        self.times.as_ref().map_or(Nanos(0), |times| times.runnable)
    }

    pub fn add_interval(
        &mut self,
        worker_state: WorkerState,
        Span { start, end, time, is_aggregated, .. }: Span,
    ) {
        self.life = Some(self.life.map_or((start, end), |(first, last)| (first.min(start), last.max(end))));
        if !is_aggregated && !matches!(worker_state, WorkerState::OnCpu | WorkerState::Runnable) {
            self.last_woken = self.last_woken.max(end);
        }
        let add = |moment: &mut Moment, part: u64| {
            moment.states[worker_state as usize] += Nanos(part);
            moment.aggregated += Nanos(if is_aggregated { part } else { 0 });
        };
        add(&mut self.whole, time.0);
        self.timeline.spread(start, end, time.0, add);
    }

    pub fn row(&self, thread: &Thread, steps: Steps, is_hooked: bool) -> Worker {
        let mut row = Worker {
            tid: thread.tid,
            name: thread.name.clone(),
            helper: thread.pool.is_none(),
            ..Worker::default()
        };
        if self.times.is_none() && self.life.is_none() {
            return row;
        }
        let times = self.times.clone().unwrap_or_default();
        let [_, _, blocked, join, gc, idle] = self.whole.states;
        let states = [times.on_cpu, times.runnable, blocked, join, gc, idle];
        [row.on_cpu_ns, row.runnable_ns, row.blocked_ns, row.join_ns, row.gc_ns, row.idle_ns] =
            states.map(Some);
        let moments = self.timeline.in_steps(steps);
        let state = |worker_state: WorkerState| {
            moments.iter().map(|moment| moment.states[worker_state as usize]).collect()
        };
        let scanning = |moment: &Moment| moment.scanning(moment.states[WorkerState::OnCpu as usize]);
        let timeline = WorkerTimeline {
            on_cpu_ns: state(WorkerState::OnCpu),
            scanning_ns: moments.iter().map(scanning).collect(),
            runnable_ns: state(WorkerState::Runnable),
            blocked_ns: state(WorkerState::Blocked),
            join_ns: state(WorkerState::Joining),
            gc_ns: state(WorkerState::Stopped),
            idle_ns: state(WorkerState::Idle),
            steals: is_hooked.then(|| moments.iter().map(|moment| moment.steals).collect()),
        };
        Worker {
            observed_ns: Some(states.into_iter().sum()),
            interrupted_ns: Some(times.interrupted),
            scanning_ns: self.scanning(),
            thinned_ns: Some(self.whole.aggregated),
            migrations: Some(times.migrations),
            run_queue: run_queue(&self.latencies),
            timeline: Some(timeline),
            ..row
        }
    }
}

fn run_queue(latencies: &BTreeMap<u8, u64>) -> Option<RunQueue> {
    let count: u64 = latencies.values().sum();
    let at = |share: f64| {
        let mut left = (count as f64 * share).ceil() as u64;
        let (bucket, _) = latencies.iter().find(|(_, within)| {
            left = left.saturating_sub(**within);
            left == 0
        })?;
        Some(Nanos(latency_of(*bucket)))
    };
    Some(RunQueue { count, p50_ns: at(0.5)?, p90_ns: at(0.9)?, p99_ns: at(0.99)?, max_ns: at(1.0)? })
}
