//! Adds up what belongs to a pool and to none of its threads: its queues, its spare threads and its pinned carriers.

use fjbpf_model::event::{self, StackId};
use fjbpf_model::units::Nanos;
use rustc_hash::FxHashMap;

use crate::profile::catalog::{PoolKey, TaskIndex};
use crate::profile::observed::Blocked;
use crate::profile::sleeps::Pin;
use crate::profile::summary::Queues;
use crate::profile::timeline::{Merge, Steps, Timeline, merged};
use crate::profile::weight::{Weight, add};

/// The parts of one job are all submitted within this time.
const LATE: Nanos = Nanos::millis(50);

#[derive(Default)]
pub struct Pools(FxHashMap<PoolKey, PoolTotals>);

/// The task, the reason, and the frame that pins.
type Pinning = (Option<TaskIndex>, Pin, Option<String>);

#[derive(Default)]
pub struct PoolTotals {
    was_read: bool,
    /// If any reading was from the heap: the submissions that were taken while those were made.
    pub taken_without_agent: Option<u64>,
    /// What the pool's own count has risen by.
    pub takes: Option<u64>,
    queues: Timeline<Depths>,
    most_queued: u32,
    most_submitted: u32,
    longest_wait: Nanos,
    /// In the submission queues at the last reading.
    left: u32,
    /// The last reading that found those empty, or else the first; and whether they have grown long after that.
    backlog_since: Option<Nanos>,
    has_latecomers: bool,
    /// When the last reading was, and the tasks in all the queues.
    pub last_reading: Option<(Nanos, u64)>,
    parallelism: Timeline<Latest>,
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

#[derive(Clone, Default)]
struct Latest(Option<u32>);

impl Merge for Latest {
    fn merge(&mut self, later: &Self) {
        self.0 = later.0.or(self.0);
    }
}

impl Pools {
    pub fn of(&mut self, pool: PoolKey) -> &mut PoolTotals {
        self.0.entry(pool).or_default()
    }

    pub fn get(&self, pool: PoolKey) -> Option<&PoolTotals> {
        self.0.get(&pool)
    }

    pub fn add_blocked(&mut self, Blocked { pool, span, sleep, .. }: &Blocked) {
        if let Some((pool, (reason, frame))) = pool.zip(sleep.pin.clone()) {
            *self.of(pool).pinned.entry(((sleep.task, reason, frame), sleep.shown)).or_default() +=
                span.weight();
        }
    }
}

impl PoolTotals {
    /// The pool started a thread in place of a worker that was about to block, with this stack.
    pub fn add_spare(&mut self, stack: StackId) {
        *self.spares.entry(stack).or_default() += Weight { count: 1, amount: 1, cycles: 0 };
    }

    /// In each step: of the workers' queues, and of the submission queues.
    pub fn mean_depths(&self, steps: Steps) -> [Option<Vec<f64>>; 2] {
        let depths = self.queues.in_steps(steps);
        [0, 1].map(|which| {
            let each = depths.iter().zip(steps.each());
            let means = each.map(|(depths, (start, end))| depths.0[which] / (end - start).0 as f64);
            self.was_read.then(|| means.collect())
        })
    }

    /// `submissions` were taken from the submission queues in the time that they were `read_for`.
    pub fn queues(&self, steps: Steps, read_for: Nanos, submissions: Option<u64>) -> Option<Queues> {
        let ([queued, submitted], read_for) =
            (merged(&self.queues.in_steps(steps)).0, read_for.0.max(1) as f64);
        // Little's law. It says too little once most of the submissions are still waiting.
        let mean_wait =
            submissions.filter(|taken| *taken >= self.left.max(1).into() && submitted > 0.0).map(|taken| {
                let all = taken.saturating_add(self.left.into()).max(self.most_submitted.into());
                Nanos((submitted / all as f64) as u64)
            });
        self.was_read.then_some(Queues {
            mean_queued: (queued / read_for).min(self.most_queued.into()),
            most_queued: self.most_queued,
            mean_submitted: (submitted / read_for).min(self.most_submitted.into()),
            most_submitted: self.most_submitted,
            left_submitted: self.left,
            has_latecomers: self.has_latecomers,
            mean_wait_ns: mean_wait,
            longest_wait_ns: self.longest_wait,
        })
    }

    /// A reading holds until the next, and the first from the start.
    pub fn parallelism(&self, steps: Steps) -> Option<Vec<u32>> {
        let readings = self.parallelism.in_steps(steps);
        let first = readings.iter().find_map(|reading| reading.0)?;
        let hold = |held: &mut u32, reading: &Latest| {
            *held = reading.0.unwrap_or(*held);
            Some(*held)
        };
        Some(readings.iter().scan(first, hold).collect())
    }

    pub fn add_queues(&mut self, time: Nanos, reading: &event::Queues) {
        self.last_reading = Some((time, u64::from(reading.queued) + u64::from(reading.submitted)));
        self.was_read = true;
        if let Some(taken) = reading.taken {
            add(self.taken_without_agent.get_or_insert(0), taken);
        }
        let depths = [reading.queued, reading.submitted].map(f64::from);
        let add_part =
            |step: &mut Depths, part: u64| step.merge(&Depths(depths.map(|depth| depth * part as f64)));
        self.queues.spread(time - reading.covers, time, reading.covers.min(time).0, add_part);
        self.most_queued = self.most_queued.max(reading.queued);
        self.most_submitted = self.most_submitted.max(reading.submitted);
        self.longest_wait = self.longest_wait.max(reading.waited);
        let since = *self.backlog_since.get_or_insert(time);
        self.has_latecomers |= self.left > 0 && reading.submitted > self.left && time - since >= LATE;
        if reading.submitted == 0 {
            self.backlog_since = Some(time);
        }
        self.left = reading.submitted;
        self.parallelism.at(time).merge(&Latest(reading.parallelism));
    }
}
