//! Defines the figures of where memory is, and who keeps it.

use fjbpf_model::event::MemoryLimits;
use fjbpf_model::units::{Nanos, Pid};
use serde::Serialize;

/// A JVM's, as last read.
#[derive(Clone, Serialize)]
pub struct Memory {
    pub resident_bytes: u64,
    pub most_resident_bytes: u64,
    /// Its cgroup's, if that has one.
    pub limit_bytes: Option<u64>,
    #[serde(flatten)]
    pub parts: MemoryParts<Option<u64>>,
    pub heap_limit_bytes: Option<u64>,
    pub heap_after_gc_bytes: Option<u64>,
    /// The largest first. Only a heap that grows is surveyed for them.
    pub keepers: Option<Vec<Keeper>>,
    /// Why a heap that has grown steadily has no finding.
    pub doubtful_growth: Option<Doubt>,
    /// The most frequent first.
    pub gc_causes: Vec<GcCause>,
    /// The last ones, in order.
    pub collections: Vec<Collection>,
    pub timeline: MemoryTimeline,
    #[serde(skip)]
    pub limits: MemoryLimits,
    /// The field that keeps a queue which is too long to weigh, and since when that has only been added to.
    #[serde(skip)]
    pub untouched_queue: Option<(String, Nanos)>,
    /// When old garbage last went.
    #[serde(skip)]
    pub old_collected_at: Option<Nanos>,
    /// For how long the process had run.
    #[serde(skip)]
    pub age: Nanos,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Doubt {
    /// Nothing shows that what has grown is alive.
    MayBeGarbage,
    /// It cannot have grown so for long, since the JVM is old and the heap far from full.
    MayBeBrief,
}

/// A field, and an estimate of the bytes that it leads to.
#[derive(Clone, Serialize)]
pub struct Keeper {
    pub bytes: u64,
    pub field: String,
    /// At the first survey, if it was among the largest then.
    pub first_bytes: Option<u64>,
}

/// What is resident.
#[derive(Clone, Copy, Serialize)]
pub struct MemoryParts<T> {
    pub heap_bytes: T,
    pub metaspace_bytes: T,
    pub code_bytes: T,
    pub stack_bytes: T,
    pub direct_buffer_bytes: T,
    pub file_bytes: T,
    pub other_bytes: T,
}

impl<T> MemoryParts<T> {
    /// Each with its name in a table, and in a metric.
    pub fn each(&self) -> [(&'static str, &'static str, &T); 7] {
        [
            ("Java heap", "heap", &self.heap_bytes),
            ("Metaspace", "metaspace", &self.metaspace_bytes),
            ("compiled code", "code", &self.code_bytes),
            ("thread stacks", "stacks", &self.stack_bytes),
            ("direct buffers", "direct_buffers", &self.direct_buffer_bytes),
            ("mapped files", "files", &self.file_bytes),
            ("other native memory", "other", &self.other_bytes),
        ]
    }
}

/// By step. One in which nothing was read has `None`.
pub type Series = Vec<Option<u64>>;

#[derive(Clone, Serialize)]
pub struct MemoryTimeline {
    pub resident_bytes: Series,
    /// The least that a collection left.
    pub heap_after_gc_bytes: Series,
    /// What the program's static fields and threads lead to. Estimated from samples.
    pub reachable_bytes: Series,
    #[serde(flatten)]
    pub parts: MemoryParts<Series>,
}

#[derive(Clone, Serialize)]
pub struct Collection {
    pub end_ns: Nanos,
    pub collector: Option<String>,
    pub cause: Option<String>,
    pub heap_after_bytes: Option<u64>,
}

#[derive(Clone, Serialize)]
pub struct GcCause {
    pub count: u64,
    pub collector: Option<String>,
    pub cause: Option<String>,
    /// After the last of them.
    pub heap_after_bytes: Option<u64>,
}

/// Estimated from samples.
#[derive(Clone, Serialize)]
pub struct Allocations {
    pub classes: Vec<AllocatedClass>,
    /// Those with the most alive come first, where that is known.
    pub places: Vec<AllocatingPlace>,
}

#[derive(Clone, Serialize)]
pub struct AllocatedClass {
    pub bytes: u64,
    pub objects: u64,
    pub class: String,
    pub live_bytes: Option<u64>,
}

#[derive(Clone, Serialize)]
pub struct AllocatingPlace {
    pub bytes: u64,
    pub objects: u64,
    pub pid: Pid,
    pub class: String,
    pub task: Option<String>,
    pub place: Option<String>,
    pub stack: Vec<String>,
    /// Of those that were allocated since the run began, and outlived the last collection.
    pub live_bytes: Option<u64>,
    pub live_objects: Option<u64>,
    pub mean_age_ns: Option<Nanos>,
    pub oldest_ns: Option<Nanos>,
}

/// Estimated from samples.
#[derive(Clone, Serialize)]
pub struct NativePlace {
    /// Of those that were allocated since the run began.
    pub unfreed_bytes: u64,
    pub bytes: u64,
    pub pid: Pid,
    pub place: Option<String>,
    /// The Java method that left Java code, or else the native functions that called the allocator, innermost first.
    pub call: String,
    pub unfreed_blocks: u64,
    pub mean_age_ns: Option<Nanos>,
    pub oldest_ns: Option<Nanos>,
    /// Root first. The last is `malloc` or `mmap`.
    pub stack: Vec<String>,
}
