//! Adds up the readings of executors' queues and counts.

use fjbpf_model::event::{Executor, ExecutorLoad};
use fjbpf_model::units::Nanos;
use rustc_hash::FxHashMap;

use crate::profile::catalog::ProcessIndex;
use crate::profile::range::Cut;
use crate::profile::weight::add;

pub type Executors = FxHashMap<(ProcessIndex, Executor), ExecutorTotals>;

#[derive(Default)]
pub struct ExecutorTotals {
    executed: u64,
    /// Some of the readings have no count.
    is_uncounted: bool,
    /// The time that tasks spent in the queue, summed over them.
    pub waited: Option<Nanos>,
    pub most_queued: Option<u64>,
    /// The depth at the last reading.
    pub left_queued: u64,
}

impl ExecutorTotals {
    pub fn executed(&self) -> Option<u64> {
        (!self.is_uncounted).then_some(self.executed)
    }

    /// `cut` is the part of the load that lies in the range.
    pub fn add(&mut self, load: &ExecutorLoad, cut: Cut) {
        add(&mut self.executed, cut.of(load.executed.unwrap_or(0)));
        self.is_uncounted |= load.executed.is_none();
        if let Some(queue) = load.queue {
            *self.waited.get_or_insert_default() += cut.of_time(queue.waited);
            (self.most_queued, self.left_queued) = (self.most_queued.max(Some(queue.most)), queue.left);
        }
    }
}
