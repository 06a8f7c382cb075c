//! Counts the batches of task logs that have been read from agents, and that the reader of events has not taken yet.

use std::collections::VecDeque;
use std::sync::Mutex;

use fjbpf_model::sync::lock;

/// With this many on their way, or this many records, a log is read only at ticks. Its agent holds the program back when it is full.
const BUSY_AT: (usize, usize) = (4, 1 << 20);
/// In records, which take about 3 bytes each.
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
        let batches = lock(&self.0).len();
        batches >= BUSY_AT.0 || self.records() >= BUSY_AT.1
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
