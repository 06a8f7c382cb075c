//! Tells where in its address space a JVM has its heap and its compiled code, and what limits its flags set.

use std::ops::Range;

use super::HotSpot;
use crate::heap_use::Collector;

/// A flag that sets no limit holds more than this.
const UNLIMITED: u64 = 1 << 60;

#[derive(Clone)]
pub enum HeapRegion {
    /// The parts of this that can be written to.
    Within(Range<u64>),
    /// ZGC keeps it in shared memory. Its first version maps that three times, and the kernel counts each.
    Shared { is_counted_again: bool },
}

impl HotSpot {
    /// `None` until the JVM has made its heap.
    pub fn heap_region_in_memory(&self) -> Option<HeapRegion> {
        let (collector, heap) = self.collector()?;
        if matches!(collector, Collector::X | Collector::Z) {
            let is_counted_again = collector == Collector::X || self.feature_version() < 21;
            return Some(HeapRegion::Shared { is_counted_again });
        }
        let [start, words] = ["MemRegion::_start", "MemRegion::_word_size"]
            .map(|it| self.follow(heap, &["CollectedHeap::_reserved", it]));
        let start = start.filter(|start| *start != 0)?;
        Some(HeapRegion::Within(start..start.checked_add(words?.checked_mul(8)?)?))
    }

    /// The parts of the code cache that have been committed.
    pub fn code_regions(&self) -> Option<Vec<Range<u64>>> {
        let committed = |heap| {
            let edge = |edge| self.follow(heap, &["CodeHeap::_memory", edge]);
            Some(edge("VirtualSpace::_low")?..edge("VirtualSpace::_high")?)
        };
        super::code::heap_addresses(&self.memory, &self.layout)?.into_iter().map(committed).collect()
    }

    /// A flag such as `MaxMetaspaceSize`, if it sets a limit.
    pub fn limit(&self, flag: &str) -> Option<u64> {
        self.size_flag(flag).filter(|limit| (1..UNLIMITED).contains(limit))
    }
}
