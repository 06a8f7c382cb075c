//! Adds up how each thread spent its time.

use std::collections::BTreeMap;

use fjbpf_common::kernel::{Duty, latency_of};
use rustc_hash::FxHashMap;

use super::TaskIndex;
use super::summary::{RunQueue, Worker, WorkerTimeline};
use super::timeline::{Merge, Steps, Timeline};
use crate::event::{Thread, ThreadTimes};
use crate::units::Nanos;

/// A worker is always in exactly one of these.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Doing {
    OnCpu,
    Runnable,
    Blocked,
    Joining,
    Stopped,
    Idle,
}

#[derive(Default)]
pub struct ThreadTotals {
    pub sampled: Nanos,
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
    /// The first and the last moment of its spells.
    pub life: Option<(Nanos, Nanos)>,
    whole: Moment,
    timeline: Timeline<Moment>,
}

#[derive(Clone, Default)]
struct Moment {
    /// By [`Doing`].
    states: [Nanos; 6],
    thinned: Nanos,
    samples: u64,
    scanning: u64,
    steals: u64,
}

impl Merge for Moment {
    fn merge(&mut self, later: &Self) {
        self.states.iter_mut().zip(later.states).for_each(|(state, more)| *state += more);
        self.thinned += later.thinned;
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

pub fn duty(thread: &Thread) -> Duty {
    let mut comm = [0; 16];
    comm.iter_mut().zip(thread.name.bytes()).for_each(|(place, byte)| *place = byte);
    Duty::of(comm)
}

impl ThreadTotals {
    pub fn add_times(&mut self, more: ThreadTimes) {
        let times = self.times.get_or_insert_default();
        times.on_cpu += more.on_cpu;
        times.runnable += more.runnable;
        times.interrupted += more.interrupted;
        times.migrations = times.migrations.saturating_add(more.migrations);
        times.parks = times.parks.saturating_add(more.parks);
        for (bucket, count) in more.latencies {
            *self.latencies.entry(bucket).or_default() += u64::from(count);
        }
    }

    pub fn on_cpu(&self) -> Nanos {
        self.times.as_ref().map_or(Nanos(0), |times| times.on_cpu)
    }

    pub fn scanning(&self) -> Option<Nanos> {
        self.whole.scanning(self.on_cpu())
    }

    /// `time` falls somewhere between `start` and `end`, and fills it unless it was thinned.
    pub fn add_spell(&mut self, doing: Doing, (start, end): (Nanos, Nanos), time: Nanos, is_thinned: bool) {
        self.life = Some(self.life.map_or((start, end), |(first, last)| (first.min(start), last.max(end))));
        let add = |moment: &mut Moment, part: u64| {
            moment.states[doing as usize] += Nanos(part);
            moment.thinned += Nanos(if is_thinned { part } else { 0 });
        };
        add(&mut self.whole, time.0);
        self.timeline.spread(start, end, time.0, add);
    }

    pub fn add_sample(&mut self, time: Nanos, is_scanning: bool) {
        for moment in [&mut self.whole, self.timeline.at(time)] {
            moment.samples += 1;
            moment.scanning += u64::from(is_scanning);
        }
    }

    pub fn add_steal(&mut self, time: Nanos) {
        self.timeline.at(time).steals += 1;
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
        let state = |doing: Doing| moments.iter().map(|moment| moment.states[doing as usize]).collect();
        let scanning = |moment: &Moment| moment.scanning(moment.states[Doing::OnCpu as usize]);
        let timeline = WorkerTimeline {
            on_cpu_ns: state(Doing::OnCpu),
            scanning_ns: moments.iter().map(scanning).collect(),
            runnable_ns: state(Doing::Runnable),
            blocked_ns: state(Doing::Blocked),
            join_ns: state(Doing::Joining),
            gc_ns: state(Doing::Stopped),
            idle_ns: state(Doing::Idle),
            steals: is_hooked.then(|| moments.iter().map(|moment| moment.steals).collect()),
        };
        Worker {
            observed_ns: Some(states.into_iter().sum()),
            interrupted_ns: Some(times.interrupted),
            scanning_ns: self.scanning(),
            thinned_ns: Some(self.whole.thinned),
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
