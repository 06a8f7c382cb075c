//! Adds up what groups of threads need beyond the kernel's accounts: blocked time, and all that virtual threads did.

use fjbpf_model::units::Nanos;
use rustc_hash::FxHashMap;

use crate::profile::catalog::{ProcessIndex, ThreadIndex};
use crate::profile::observed::{Blocked, Sampled};

#[derive(Default)]
pub struct Groups {
    /// Idle waits aside. Only a thread that has been seen in Java code is here, since no other's sleeps are known.
    pub blocked: FxHashMap<ThreadIndex, Nanos>,
    pub virtual_threads: FxHashMap<ProcessIndex, VirtualTotals>,
}

#[derive(Clone, Copy, Default)]
pub struct VirtualTotals {
    pub cpu: Nanos,
    /// Waiting for a carrier.
    pub runnable: Nanos,
    pub blocked: Nanos,
}

impl Groups {
    pub fn note_java_thread(&mut self, thread: ThreadIndex) {
        self.blocked.entry(thread).or_default();
    }

    pub fn add_sample(&mut self, sampled: &Sampled) {
        let node = sampled.stacks.node(sampled.situation.stack);
        if node.has_java {
            self.note_java_thread(sampled.index);
        }
        if node.is_mounted {
            self.virtual_threads.entry(sampled.situation.process).or_default().cpu += sampled.sample.cpu;
        }
    }

    pub fn add_blocked(&mut self, Blocked { thread, origin, span, sleep, .. }: &Blocked) {
        let sum = match sleep.wait() {
            _ if origin.is_idle => return,
            Some(wait) if wait.is_virtual => {
                let totals = self.virtual_threads.entry(origin.process).or_default();
                if wait.runnable { &mut totals.runnable } else { &mut totals.blocked }
            }
            _ => self.blocked.entry(*thread).or_default(),
        };
        *sum += span.time;
    }
}
