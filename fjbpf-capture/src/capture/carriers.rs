//! Keeps a JVM's carriers, and tells the kernel of them, so that their samples have the virtual thread's frozen frames.

use fjbpf_common::kernel::{CarrierKey, FrozenLayout};
use fjbpf_hotspot::{Chunks, HotSpot};
use fjbpf_model::units::Pid;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::kernel::Maps;

/// Threads are named by their inner tids.
#[derive(Default)]
pub struct Carriers {
    layout: Option<FrozenLayout>,
    /// The address of every thread's `JavaThread`, and its id, since a scheduler of the program's own can make any a carrier.
    java_threads: FxHashMap<u32, (u64, u64)>,
    carriers: FxHashSet<u32>,
    /// The carriers that are new or have ended, since the kernel was last told.
    changed: Vec<u32>,
}

impl Carriers {
    pub fn set_layout(&mut self, pid: Pid, layout: FrozenLayout, maps: &mut Maps) {
        self.layout = Some(layout);
        maps.set_frozen_layout(pid, self.layout);
    }

    pub fn add_thread(&mut self, inner_tid: u32, java_thread: u64, id: u64) {
        self.java_threads.insert(inner_tid, (java_thread, id));
    }

    /// The thread's `JavaThread`, its id, and whether it is a carrier.
    pub fn describe(&self, inner_tid: u32) -> Option<(u64, u64, bool)> {
        let (java_thread, id) = *self.java_threads.get(&inner_tid)?;
        Some((java_thread, id, self.carriers.contains(&inner_tid)))
    }

    /// The thread's class or one of its stacks has shown it to be a carrier.
    pub fn mark(&mut self, inner_tid: u32) {
        if self.java_threads.contains_key(&inner_tid) && self.carriers.insert(inner_tid) {
            self.changed.push(inner_tid);
        }
    }

    pub fn remove_thread(&mut self, inner_tid: u32) {
        self.java_threads.remove(&inner_tid);
        if self.carriers.remove(&inner_tid) {
            self.changed.push(inner_tid);
        }
    }

    pub fn tell_kernel(&mut self, pid: Pid, maps: &mut Maps) {
        for inner_tid in self.changed.drain(..) {
            maps.set_carrier(
                CarrierKey { pid: pid.0, inner_tid },
                self.java_threads.get(&inner_tid).map(|(address, _)| *address),
            );
        }
    }

    /// Clears up what the kernel holds.
    pub fn release(&mut self, pid: Pid, maps: &mut Maps) {
        let Self { layout, carriers, changed, .. } = std::mem::take(self);
        for inner_tid in carriers.into_iter().chain(changed) {
            maps.set_carrier(CarrierKey { pid: pid.0, inner_tid }, None);
        }
        if layout.is_some() {
            maps.set_frozen_layout(pid, None);
        }
    }

    /// Reads the frozen frames of a carrier that is asleep.
    pub fn frozen_frames(&self, jvm: &HotSpot, inner_tid: u32) -> Option<Chunks> {
        let (layout, (thread, _)) =
            (self.layout.as_ref()?, self.java_threads.get(self.carriers.get(&inner_tid)?)?);
        jvm.read_heap(|heap| heap.frozen_frames(*thread, layout)).ok()
    }
}
