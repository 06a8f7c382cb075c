//! Adds up what holds a program back and is not in its task graph: code outside tasks, and tasks' waits.

use fjbpf_model::units::Nanos;

use crate::profile::observed::{Sampled, Span};
use crate::profile::sleeps::{self, Cause, Wait, WaitKind};
use crate::profile::summary::Serial;
use crate::profile::timeline::{Merge, Steps, Timeline, merged};

/// One thread's. It is kept only while tasks are logged.
#[derive(Default)]
pub struct SerialTotals {
    spinning: Nanos,
    other_waits: Nanos,
    timeline: Timeline<Step>,
}

#[derive(Clone, Default)]
struct Step {
    outside: Nanos,
    /// Asleep or spinning.
    at_locks: Nanos,
}

impl Merge for Step {
    fn merge(&mut self, later: &Self) {
        self.outside += later.outside;
        self.at_locks += later.at_locks;
    }
}

impl SerialTotals {
    pub fn add_sample(&mut self, sampled: &Sampled) {
        let (time, cpu) = (sampled.time, sampled.sample.cpu);
        if sampled.is_outside_pools() {
            self.timeline.at(time).outside += cpu;
        } else if sampled.attribution.owner.task().is_some()
            && sleeps::is_contending(sampled.stacks.leaf_to_root(sampled.situation.stack))
        {
            self.spinning += cpu;
            self.timeline.at(time).at_locks += cpu;
        }
    }

    /// One of a task's.
    pub fn add_wait(&mut self, wait: Wait, Span { start, end, time, .. }: Span) {
        match wait.kind {
            WaitKind::Lock | WaitKind::Permit => {
                self.timeline.spread(start, end, time.0, |step, part| step.at_locks += Nanos(part))
            }
            _ if wait.kind == WaitKind::Vm || wait.cause == Cause::Profiler => {}
            _ => self.other_waits += time,
        }
    }
}

/// Sums one process's threads. The figures on waits cover only the threads that ran tasks.
pub fn row<'a>(threads: impl Iterator<Item = &'a SerialTotals>, steps: Steps) -> Serial {
    let (mut row, mut longest) = (Serial::default(), vec![Step::default(); steps.each().count()]);
    for thread in threads {
        row.spinning += thread.spinning;
        row.other_waits += thread.other_waits;
        for (step, longest) in thread.timeline.in_steps(steps).iter().zip(&mut longest) {
            row.outside += step.outside;
            row.at_locks += step.at_locks;
            longest.outside = longest.outside.max(step.outside);
            longest.at_locks = longest.at_locks.max(step.at_locks);
        }
    }
    let Step { outside: outside_in_order, at_locks: contended } = merged(&longest);
    Serial { outside_in_order, contended, ..row }
}
