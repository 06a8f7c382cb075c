//! Adds up each thread's time by the line of the user's code, so that the findings can tell what a group of threads is held up by.

use fjbpf_common::frameworks::Meaning;
use fjbpf_model::event::{FrameId, StackId};
use fjbpf_model::units::Nanos;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::profile::catalog::{ProcessIndex, ThreadIndex};
use crate::profile::classifier::{SiteIndex, Sleep};
use crate::profile::observed::{Blocked, Sampled, Span};
use crate::profile::sleeps::Why;
use crate::profile::weight::Weight;

pub type ByStack = FxHashMap<(ThreadIndex, StackId), Weight>;

#[derive(Default)]
pub struct Places {
    pub running: FxHashMap<(ThreadIndex, Option<FrameId>), Nanos>,
    /// With one of the stacks.
    pub waits: FxHashMap<(ThreadIndex, SiteIndex), (Weight, StackId)>,
    /// How often each thread was seen to end a wait at each site, and when it last did.
    pub wakers: FxHashMap<(SiteIndex, ThreadIndex), (u64, Nanos)>,
    /// All that the frames of each thread's sleeps mean.
    pub meanings: FxHashMap<ThreadIndex, Meaning>,
    /// The threads that have waited for work in a poll.
    pub event_loops: FxHashSet<ThreadIndex>,
    pub throwing: ByStack,
    pub contended: ByStack,
    pub rereading: ByStack,
    pub explicit_gc: ByStack,
    pub stopping: ByStack,
    pub needing_heap: ByStack,
    pub helping: ByStack,
    pub defining_classes: ByStack,
    /// These two are counts.
    pub spawns: ByStack,
    pub throws: ByStack,
    /// When a stack first and last stood for several of a JVM's exceptions.
    pub many_throws: FxHashMap<ProcessIndex, (Nanos, Nanos)>,
    /// Each thread's CPU time in the making of threads, and outside all Java code.
    pub starting: FxHashMap<ThreadIndex, [Nanos; 2]>,
}

impl Places {
    pub fn add_sample(&mut self, sampled @ &Sampled { index, situation, weight, .. }: &Sampled) {
        let node = sampled.stacks.node(situation.stack);
        if node.has_java {
            *self.running.entry((index, node.place)).or_default() += sampled.sample.cpu;
        }
        if node.is_throwing {
            *self.throwing.entry((index, situation.stack)).or_default() += weight;
        }
        if node.is_in_execution && sampled.thread.pool.is_none() {
            *self.helping.entry((index, situation.stack)).or_default() += weight;
        }
        if node.is_defining_class {
            *self.defining_classes.entry((index, situation.stack)).or_default() += weight;
        }
        if sampled.sample.is_contended {
            *self.contended.entry((index, situation.stack)).or_default() += weight;
        }
        if sampled.sample.rereads_end {
            *self.rereading.entry((index, situation.stack)).or_default() += weight;
        }
        if node.is_starting_thread || !node.has_java && !node.has_gap {
            self.starting.entry(index).or_default()[usize::from(!node.has_java)] += sampled.sample.cpu;
        }
    }

    /// Any sleep, whether or not it counts as blocked time.
    pub fn add_sleep(&mut self, thread: ThreadIndex, sleep: &Sleep, span: Span) {
        *self.meanings.entry(thread).or_default() |= sleep.frames;
        let polls = sleep.frames.intersects(Meaning::SELECT | Meaning::EVENT_LOOP)
            && !sleep.frames.contains(Meaning::ACCEPT);
        // A library that says where its workers are idle may also have them poll for a time, as one task among others.
        if polls && sleep.wait().is_some_and(|wait| wait.idle) && !sleep.frames.contains(Meaning::RUNS_TASKS)
        {
            self.event_loops.insert(thread);
        }
        if sleep.frames.contains(Meaning::EXPLICIT_GC) {
            *self.explicit_gc.entry((thread, sleep.shown)).or_default() += span.weight();
        }
        if sleep.why == Why::NeedsHeap {
            *self.needing_heap.entry((thread, sleep.shown)).or_default() += span.weight();
        }
        if sleep.frames.contains(Meaning::STOPS_THREADS) {
            *self.stopping.entry((thread, sleep.shown)).or_default() += span.weight();
        }
    }

    pub fn add_blocked(&mut self, Blocked { thread, origin, span, sleep, .. }: &Blocked) {
        let Some(site) = origin.site.filter(|_| !origin.is_idle) else { return };
        self.waits.entry((*thread, site)).or_insert((Weight::default(), sleep.shown)).0 += span.weight();
        if let Some(waker) = span.waker {
            let (count, last) = self.wakers.entry((site, waker)).or_default();
            (*count, *last) = (*count + 1, span.end.max(*last));
        }
    }

    pub fn add_throws(
        &mut self,
        (process, thread): (ProcessIndex, ThreadIndex),
        stack: StackId,
        count: u64,
        time: Nanos,
    ) {
        if count > 1 {
            self.many_throws.entry(process).or_insert((time, time)).1 = time;
        }
        *self.throws.entry((thread, stack)).or_default() += Weight { count, amount: count, cycles: 0 };
    }

    pub fn add_spawn(&mut self, thread: ThreadIndex, stack: StackId) {
        *self.spawns.entry((thread, stack)).or_default() += Weight { count: 1, amount: 1, cycles: 0 };
    }
}
