//! Finds where threads were running while the others waited for them to stop for a safepoint.

use std::collections::VecDeque;

use fjbpf_model::event::{Activity, FrameKind, StackId};
use fjbpf_model::units::Nanos;
use rustc_hash::FxHashMap;

use super::places::ByStack;
use crate::profile::catalog::{ProcessIndex, ThreadIndex};
use crate::profile::observed::Sampled;
use crate::profile::weight::Weight;

/// A safepoint is reported after the samples in it, and a long one in parts. So they are kept for this long.
const KEPT_FOR: Nanos = Nanos::millis(1500);
/// A thread that stops within this time holds nobody up.
const BRIEF: Nanos = Nanos::millis(5);

#[derive(Default)]
pub struct Laggards {
    pub stacks: ByStack,
    recent: VecDeque<Running>,
    /// By JVM, the times in which a safepoint was being reached, since the last tick.
    reaching: FxHashMap<ProcessIndex, Vec<(Nanos, Nanos)>>,
}

/// A sample of Java code. Its time is the host's.
struct Running {
    time: Nanos,
    process: ProcessIndex,
    key: (ThreadIndex, StackId),
    weight: Weight,
}

impl Laggards {
    pub fn add_sample(&mut self, sampled @ &Sampled { index, situation, weight, .. }: &Sampled) {
        // A thread in native code counts as stopped.
        let leaf = sampled.stacks.leaf_to_root(situation.stack).next();
        if sampled.process.probes.safepoints
            && leaf.is_some_and(|it| it.kind.is_java() || it.kind == FrameKind::Stub)
        {
            let (time, process) = (sampled.sample.time, situation.process);
            self.recent.push_back(Running { time, process, key: (index, situation.stack), weight });
        }
    }

    /// Its operations come at its end.
    pub fn add_safepoint(&mut self, process: ProcessIndex, safepoint: &Activity) {
        let reached = safepoint.end - safepoint.nested;
        if reached - safepoint.start > BRIEF {
            self.reaching.entry(process).or_default().push((safepoint.start, reached));
        }
    }

    /// All up to `time` has been reported.
    pub fn settle(&mut self, time: Nanos) {
        let reaching = std::mem::take(&mut self.reaching);
        for sample in self.recent.iter().filter(|_| !reaching.is_empty()) {
            let times = reaching.get(&sample.process).map_or(&[][..], Vec::as_slice);
            let last = times[..times.partition_point(|(start, _)| *start <= sample.time)].last();
            if last.is_some_and(|(_, end)| sample.time < *end) {
                *self.stacks.entry(sample.key).or_default() += sample.weight;
            }
        }
        while self.recent.pop_front_if(|sample| time - sample.time > KEPT_FOR).is_some() {}
    }
}
