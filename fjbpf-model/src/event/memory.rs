//! Defines the events that tell where a process's memory is, and who keeps it.

use minicbor::{Decode, Encode};

use super::Context;
use crate::units::{Nanos, Pid, Tid};

/// One collection has ended. The short pauses within a cycle of ZGC or Shenandoah are not reported so.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Collected {
    #[n(0)]
    pub time: Nanos,
    #[n(1)]
    pub pid: Pid,
    /// As its MXBean is called.
    #[n(2)]
    pub collector: Option<String>,
    /// In the JVM's own words.
    #[n(3)]
    pub cause: Option<String>,
    /// The bytes in use at that moment.
    #[n(4)]
    pub heap_after: Option<u64>,
}

/// Whether a collector of this name leaves old objects alone, at least as a rule.
pub fn collects_young_only(collector: &str) -> bool {
    ["G1 Young Generation", "PS Scavenge", "Copy", "ParNew", "ZGC Minor Cycles"].contains(&collector)
}

/// A JVM's resident memory in bytes, and the parts of it that could be told.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub struct Footprint {
    #[n(0)]
    pub time: Nanos,
    #[n(1)]
    pub pid: Pid,
    /// For how long the process has run.
    #[n(2)]
    pub age: Nanos,
    #[n(3)]
    pub resident: u64,
    #[n(4)]
    pub heap: Option<u64>,
    #[n(5)]
    pub metaspace: Option<u64>,
    #[n(6)]
    pub code: Option<u64>,
    /// Those of its Java threads.
    #[n(7)]
    pub stacks: Option<u64>,
    #[n(8)]
    pub direct_buffers: Option<u64>,
    /// Mapped files, and shared memory.
    #[n(9)]
    pub files: u64,
    #[n(10)]
    pub limits: MemoryLimits,
}

/// In bytes. `None` means that there is none, or none known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub struct MemoryLimits {
    #[n(0)]
    pub cgroup: Option<u64>,
    /// The resident size at which its cgroup or the machine would have nothing left, if no other process grew.
    #[n(1)]
    pub resident: Option<u64>,
    #[n(2)]
    pub heap: Option<u64>,
    #[n(3)]
    pub metaspace: Option<u64>,
    #[n(4)]
    pub direct_buffers: Option<u64>,
}

/// An estimate of the part of a JVM's heap that the program's static fields and threads lead to.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Reach {
    #[n(0)]
    pub time: Nanos,
    #[n(1)]
    pub pid: Pid,
    #[n(2)]
    pub bytes: u64,
    /// The fields that keep the most of that, each with its bytes.
    #[n(3)]
    pub keepers: Vec<(String, u64)>,
    /// A field whose queue is too long to count, and has only been added to since the last estimate.
    #[n(4)]
    pub untouched_queue: Option<String>,
}

/// All the sampled allocations of one kind that a process still has. It takes the place of the last such report.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Held {
    #[n(0)]
    pub time: Nanos,
    #[n(1)]
    pub pid: Pid,
    #[n(2)]
    pub kind: HeldKind,
    #[n(3)]
    pub sums: Vec<HeldSum>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
#[cbor(index_only)]
pub enum HeldKind {
    /// Objects that have outlived a collection.
    #[n(0)]
    Heap,
    /// Blocks from `malloc` and `mmap` that have not been freed.
    #[n(1)]
    Native,
}

/// Those that one thread allocated with one stack. The stack's leaf is the class, or the kind of block.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct HeldSum {
    #[n(0)]
    pub tid: Tid,
    #[n(1)]
    pub context: Context,
    #[n(2)]
    pub amount: HeldAmount,
}

/// All that the samples stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub struct HeldAmount {
    #[n(0)]
    pub bytes: u64,
    #[n(1)]
    pub count: u64,
    /// By bytes.
    #[n(2)]
    pub mean_age: Nanos,
    #[n(3)]
    pub oldest: Nanos,
}

impl HeldAmount {
    fn part_of_mean_age(&self, all_bytes: u64) -> Nanos {
        self.mean_age.scaled(self.bytes as f64 / all_bytes.max(1) as f64)
    }
}

impl std::ops::AddAssign for HeldAmount {
    fn add_assign(&mut self, other: Self) {
        let bytes = self.bytes.saturating_add(other.bytes);
        *self = Self {
            bytes,
            count: self.count.saturating_add(other.count),
            mean_age: self.part_of_mean_age(bytes) + other.part_of_mean_age(bytes),
            oldest: self.oldest.max(other.oldest),
        };
    }
}
