//! Describes what a profile takes in, one event at a time, for the formats that keep time or threads apart.

use fjbpf_model::event::StackId;
use fjbpf_model::units::Nanos;

use super::catalog::{TaskIndex, ThreadIndex};
use super::classifier::SiteIndex;
use super::observed::WorkerState;
use super::weight::{Measure, Weight};

/// Times are offsets from the start of the profile.
pub enum Traced {
    /// A stack that the query kept, under the measure that [stores](Measure::parts) it. A sleep's time is its start.
    Stack {
        measure: Measure,
        time: Nanos,
        thread: ThreadIndex,
        stack: StackId,
        task: Option<TaskIndex>,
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
}
