//! What a profile takes in, one event at a time, for the formats that keep time or threads apart.

use super::threads::Doing;
use super::{Measure, Profile, TaskIndex, ThreadIndex, Weight};
use crate::event::{Process, StackId, Thread};
use crate::units::Nanos;

/// Times are offsets from the start of the profile.
pub enum Traced {
    /// One that the filter kept. A sleep's time is its start.
    Stack {
        measure: Measure,
        time: Nanos,
        thread: ThreadIndex,
        stack: StackId,
        task: Option<TaskIndex>,
        weight: Weight,
    },
    /// If it was thinned, `time` of it falls somewhere between `start` and `end`.
    Spell {
        thread: ThreadIndex,
        doing: Doing,
        start: Nanos,
        end: Nanos,
        time: Nanos,
        is_thinned: bool,
    },
    Steal {
        time: Nanos,
        thief: ThreadIndex,
        victim: ThreadIndex,
        cpu: u32,
        task: Option<TaskIndex>,
    },
}

impl Profile {
    pub(super) fn note(&mut self, traced: Traced) {
        if let Some(trace) = &mut self.trace {
            trace.push(traced);
        }
    }

    /// As they were last declared.
    pub fn thread_and_process(&self, index: ThreadIndex) -> (&Thread, &Process) {
        let (process, thread) = self.thread(index);
        (thread, &self.processes[process.0].latest)
    }

    pub fn task_type(&self, task: TaskIndex) -> &str {
        &self.tasks[task.0].1
    }
}
