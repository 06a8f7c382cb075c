//! What the collector hands to the encoder.

use std::sync::Arc;

use crate::event::{Event, Process, TaskType, Thread};
use crate::symbols::PerfMapSource;
use crate::units::{Nanos, TaskTypeId, Tid};
use crate::unwind::RawFrame;

/// Processes, threads and task types come before each use. The encoder drops the repeats.
pub enum Fact {
    Process(Arc<Process>),
    Thread(Arc<Thread>),
    TaskType(Arc<TaskType>),
    Sample(RawSample),
    Event(Event),
}

pub struct RawSample {
    pub time: Nanos,
    pub tid: Tid,
    /// Leaf first, as are the user's frames.
    pub kernel: Vec<u64>,
    pub frames: Vec<RawFrame>,
    pub perf_map: Option<Arc<PerfMapSource>>,
    pub cpu: Nanos,
    pub cycles: u64,
    pub executing: Option<TaskTypeId>,
    pub unforked: Option<TaskTypeId>,
}
