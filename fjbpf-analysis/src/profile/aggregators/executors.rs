//! Adds up the readings of executors' queues and counts, and what the agent has counted of their tasks.

use std::collections::BTreeMap;

use fjbpf_model::event::{Executor, ExecutorLoad, ExecutorTasks};
use fjbpf_model::units::Nanos;
use rustc_hash::FxHashMap;

use crate::profile::catalog::ProcessIndex;
use crate::profile::range::Cut;
use crate::profile::weight::add;

pub type Executors = FxHashMap<(ProcessIndex, Executor), ExecutorTotals>;

#[derive(Default)]
pub struct ExecutorTotals {
    executed: Option<u64>,
    /// Some of the readings have no count.
    is_uncounted: bool,
    /// The time that tasks spent in the queue, summed over them.
    pub waited: Option<Nanos>,
    pub most_queued: Option<u64>,
    /// The depth at the last reading.
    pub left_queued: u64,
    /// For one that starts a thread for each task.
    pub most_threads: Option<u64>,
    pub timed: Option<Timed>,
    /// Each of those that share the name and class.
    pub instances: FxHashMap<Option<u32>, Instance>,
}

#[derive(Default)]
pub struct Instance {
    /// When it was last read, and its queue's depth then.
    pub end: Nanos,
    pub left_queued: Option<u64>,
    pub waited: Nanos,
}

/// What the agent has counted.
#[derive(Default)]
pub struct Timed {
    pub rejected: u64,
    pub untimed: u64,
    pub waited: Nanos,
    /// How many tasks waited for about each length of time.
    pub waits: BTreeMap<Nanos, f64>,
}

impl Timed {
    pub fn tasks(&self) -> f64 {
        self.waits.values().sum()
    }

    pub fn percentile(&self, share: f64) -> Option<Nanos> {
        let mut left = share * self.tasks();
        let found = self.waits.iter().find(|(_, tasks)| {
            left -= **tasks;
            left <= 0.0
        });
        found.or(self.waits.last_key_value()).map(|(length, _)| *length)
    }
}

impl ExecutorTotals {
    pub fn executed(&self) -> Option<u64> {
        self.executed.filter(|_| !self.is_uncounted)
    }

    pub fn add_tasks(&mut self, tasks: &ExecutorTasks, cut: Cut) {
        let (timed, share) =
            (self.timed.get_or_insert_default(), cut.of(1 << 32) as f64 / (1_u64 << 32) as f64);
        add(&mut timed.rejected, cut.of(tasks.rejected));
        add(&mut timed.untimed, cut.of(tasks.untimed));
        timed.waited += cut.of_time(tasks.waited);
        for (length, count) in &tasks.waits {
            *timed.waits.entry(*length).or_default() += *count as f64 * share;
        }
    }

    /// `cut` is the part of the load that lies in the range, and `end` is its end from the start of the profile.
    pub fn add(&mut self, load: &ExecutorLoad, cut: Cut, end: Nanos) {
        let instance = self.instances.entry(load.instance).or_default();
        (instance.end, instance.left_queued) = (end, load.queue.map(|queue| queue.left));
        self.most_threads = self.most_threads.max(load.threads);
        add(self.executed.get_or_insert(0), cut.of(load.executed.unwrap_or(0)));
        self.is_uncounted |= load.executed.is_none();
        if let Some(queue) = load.queue {
            instance.waited += cut.of_time(queue.waited);
            *self.waited.get_or_insert_default() += cut.of_time(queue.waited);
            (self.most_queued, self.left_queued) = (self.most_queued.max(Some(queue.most)), queue.left);
        }
    }
}
