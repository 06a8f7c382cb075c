//! Reads the JVM's list of its Java threads.

use std::ops::Range;

use super::HotSpot;
use super::layout::ThreadList;
use crate::Memory;

/// More than the kernel's default limit on mappings allows a process.
const MAX_THREADS: u64 = 1 << 16;

impl HotSpot {
    /// The address of each `JavaThread`, newest first. A thread that starts or ends meanwhile may be missed.
    pub fn java_threads(&self) -> Option<Vec<u64>> {
        let memory = &self.memory;
        match &self.layout.threads.as_ref()?.list {
            ThreadList::Linked { first, next } => {
                let chain = std::iter::successors(first.read(memory, 0), |thread| next.read(memory, *thread));
                Some(chain.take_while(|thread| *thread != 0).take(MAX_THREADS as usize).collect())
            }
            ThreadList::Array { list, len, items } => {
                let list = list.read(memory, 0)?;
                let mut all =
                    memory.words(items.read(memory, list)?, 8 * len.read(memory, list)?.min(MAX_THREADS))?;
                all.reverse();
                Some(all)
            }
        }
    }

    pub fn stack_of(&self, java_thread: u64) -> Option<Range<u64>> {
        let fields = self.layout.threads.as_ref()?;
        let base = fields.stack_base.read(&self.memory, java_thread)?;
        Some(base.checked_sub(fields.stack_size.read(&self.memory, java_thread)?)?..base)
    }
}
