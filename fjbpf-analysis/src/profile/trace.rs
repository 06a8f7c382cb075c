//! Describes what a profile takes in, one event at a time, for the formats that keep time or threads apart.

use fjbpf_model::event::StackId;
use fjbpf_model::units::Nanos;

pub use super::aggregators::calls::Slow;
use super::catalog::{TaskIndex, ThreadIndex};
use super::classifier::SiteIndex;
use super::observed::{Origin, WorkerState};
use super::weight::{Measure, Weight};

/// Times are offsets from the start of the profile.
pub enum Traced {
    /// A stack that the query kept, under the measure that [stores](Measure::parts) it. A sleep's time is its start.
    Stack {
        measure: Measure,
        time: Nanos,
        end: Nanos,
        thread: ThreadIndex,
        stack: StackId,
        origin: Origin,
        weight: Weight,
    },
    /// If it was aggregated, `time` of it falls somewhere between `start` and `end`.
    StateInterval {
        thread: ThreadIndex,
        worker_state: WorkerState,
        start: Nanos,
        end: Nanos,
        time: Nanos,
        is_aggregated: bool,
        /// For a wait that the query kept.
        site: Option<SiteIndex>,
    },
    Steal {
        time: Nanos,
        thief: ThreadIndex,
        victim: ThreadIndex,
        cpu: u32,
        task: Option<TaskIndex>,
    },
    Wait(TracedWait),
    Operation(Operation),
    SlowCall(Slow),
}

/// A part of the blocked time that the query kept.
pub struct TracedWait {
    pub thread: ThreadIndex,
    pub stack: StackId,
    pub site: SiteIndex,
    pub start: Nanos,
    pub time: Nanos,
    /// If it is a sum: the length of the period that it falls in, and the number of waits that began there.
    pub aggregated: Option<(Nanos, u64)>,
    /// It is a further part of the thread's last single wait.
    pub continues: bool,
    /// The file, the peer or the lock's class.
    pub subject: Option<String>,
}

/// A part of a VM operation.
pub struct Operation {
    pub thread: ThreadIndex,
    pub name: String,
    pub start: Nanos,
    pub time: Nanos,
    /// It is the collector's.
    pub is_pause: bool,
    /// It is a further part of the thread's last.
    pub continues: bool,
}
