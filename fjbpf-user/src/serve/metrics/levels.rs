//! Keeps the figures of memory, which are not read anew in every chunk, for as long as their JVM runs.

use std::collections::BTreeMap;

use fjbpf_analysis::profile::summary::{Jvm, Summary};
use fjbpf_model::units::Pid;

use super::families::*;
use super::values::{Update, Which};

#[derive(Default)]
pub struct Levels(BTreeMap<Pid, BTreeMap<(&'static Family, Which), u64>>);

impl Levels {
    pub fn forget_ended(&mut self, summary: &Summary) {
        self.0.retain(|pid, _| summary.jvms.iter().any(|jvm| jvm.pid == *pid));
    }

    /// Gives `values` the latest of each.
    pub fn add(&mut self, summary: &Summary, jvm: &Jvm, mut values: Update) {
        let levels = self.0.entry(jvm.pid).or_default();
        let mut set =
            |family, which, bytes: Option<u64>| levels.extend(bytes.map(|bytes| ((family, which), bytes)));
        if let Some(memory) = &jvm.memory {
            for (_, part, bytes) in memory.parts.each() {
                set(RESIDENT, Some(("part", part)), *bytes);
            }
            set(MEMORY_LIMIT, None, memory.limit_bytes);
            set(HEAP_LIMIT, None, memory.heap_limit_bytes);
            set(HEAP_AFTER_GC, None, memory.heap_after_gc_bytes);
        }
        let places = summary.allocations.iter().flat_map(|all| &all.places).filter(|it| it.pid == jvm.pid);
        set(LIVE, None, places.filter_map(|it| it.live_bytes).reduce(u64::saturating_add));
        let places = summary.native_memory.iter().flatten().filter(|it| it.pid == jvm.pid);
        set(UNFREED, None, places.map(|it| it.unfreed_bytes).reduce(u64::saturating_add));
        for (&(family, which), bytes) in levels.iter() {
            values.add_to(family, which, Some(*bytes));
        }
    }
}
