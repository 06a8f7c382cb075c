//! Counts the batches of task logs that have been read from agents, and that the reader of events has not taken yet.

use std::collections::VecDeque;
use std::sync::Mutex;

use fjbpf_model::sync::lock;

/// With this many on their way, a log is read only at ticks, and its agent holds the program back when it is full.
const BUSY_AT: usize = 4;
/// In records, which take 16 bytes each at first and about 6 once they are packed.
const FULL_AT: usize = 12 << 20;

/// The number of records in each, the oldest first.
#[derive(Default)]
pub struct Backlog(Mutex<VecDeque<usize>>);

impl Backlog {
    pub fn add(&self, records: usize) {
        lock(&self.0).push_back(records);
    }

    pub fn remove(&self, batches: usize) {
        let mut waiting = lock(&self.0);
        let batches = batches.min(waiting.len());
        waiting.drain(..batches);
    }

    pub fn is_busy(&self) -> bool {
        lock(&self.0).len() >= BUSY_AT
    }

    /// Whether reading a log at every tick has been too much. The ticks are then spaced out.
    pub fn is_growing(&self) -> bool {
        self.records() >= FULL_AT / 3
    }

    pub fn is_full(&self) -> bool {
        self.records() >= FULL_AT
    }

    fn records(&self) -> usize {
        lock(&self.0).iter().sum()
    }
}
