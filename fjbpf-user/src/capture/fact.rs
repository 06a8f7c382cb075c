//! What the collector hands to the encoder.

use std::sync::Arc;

use crate::event::{Event, Process, Spell, TaskLog, TaskType, Thread};
use crate::symbols::PerfMapSource;
use crate::units::{Nanos, Tid};
use crate::unwind::{Gap, RawFrame};

/// Processes, threads and task types come before each use. The encoder drops the repeats.
pub enum Fact {
    Process(Arc<Process>),
    Thread(Arc<Thread>),
    TaskType(Arc<TaskType>),
    /// An event whose stack is yet to be named.
    Traced(Tid, Arc<Trace>, Occasion),
    /// Its entries are yet to be packed. The number is how far the JVM's clock is ahead.
    TaskLog(TaskLog, Vec<(Tid, Vec<[u64; 2]>)>, i64),
    Event(Event),
}

pub enum Occasion {
    Sample {
        time: Nanos,
        cpu: Nanos,
        cycles: u64,
    },
    /// Its state is yet to be set.
    Sleep(Spell),
    Spare {
        time: Nanos,
    },
    Allocation {
        time: Nanos,
        class: Arc<str>,
        bytes: u64,
        objects: u64,
    },
}

/// A thread's stack, and what its slot held.
#[derive(Default)]
pub struct Trace {
    /// Leaf first, as are the user's frames.
    pub kernel: Vec<u64>,
    pub frames: Vec<RawFrame>,
    pub perf_map: Option<Arc<PerfMapSource>>,
    pub executing: Option<Arc<TaskType>>,
    pub unforked: Option<Arc<TaskType>>,
}

impl Trace {
    pub fn not_taken([executing, unforked]: [Option<Arc<TaskType>>; 2]) -> Arc<Self> {
        Arc::new(Self { frames: vec![RawFrame::Gap(Gap::NotTaken)], executing, unforked, ..Self::default() })
    }

    pub fn java_methods(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.frames.iter().filter_map(|frame| match frame {
            RawFrame::Java { method, .. } => Some(&*method.name),
            _ => None,
        })
    }
}
