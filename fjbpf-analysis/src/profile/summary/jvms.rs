//! Defines the figures of what a JVM did for itself.

use std::cmp::Ordering;

use fjbpf_model::units::{Nanos, Pid, Tid};
use serde::Serialize;

use super::{Evidence, Graph, Memory};

#[derive(Clone, Default, Serialize)]
pub struct Jvm {
    pub pid: Pid,
    pub version: String,
    /// The agent's hooks were in place for some or all of the time.
    pub attached: bool,
    /// For how long. Counts and steals cover this time.
    pub counted_ns: Option<Nanos>,
    pub recompiling: Option<Recompiling>,
    /// `usdt` or `symbols`.
    pub probes: Option<&'static str>,
    pub elapsed_ns: Option<Nanos>,
    pub cpu: CpuSplit,
    pub gc_count: Option<u64>,
    pub gc_pause_ns: Option<Nanos>,
    pub jit_cpu_ns: Option<Nanos>,
    pub pauses: Option<Vec<GcPhase>>,
    pub concurrent: Option<Vec<GcPhase>>,
    pub gc_workers: Vec<ThreadCpu>,
    pub safepoints: Option<Safepoints>,
    /// The VM operations that stopped the program and were not the collector's.
    pub vm_operations: Option<Vec<Timed>>,
    pub compilations: Option<Vec<Timed>>,
    pub class_inits: Option<Vec<ClassInit>>,
    pub park_calls: Option<u64>,
    pub timeline: Option<JvmTimeline>,
    pub memory: Option<Memory>,
    pub graph: Option<Graph>,
    /// In a line, what most of its work's time goes on. It comes with the findings.
    pub bounded_by: Option<String>,
    #[serde(skip)]
    pub serial: Serial,
    #[serde(skip)]
    pub evidence: Evidence,
}

/// What the samples and the scheduler tell of the time that the task graph does not show. Zero unless tasks are logged.
#[derive(Clone, Copy, Default)]
pub struct Serial {
    /// The CPU time of the program's own threads outside tasks.
    pub outside: Nanos,
    /// The part of that which the busiest of them had, step by step. More cores cannot shorten it.
    pub outside_in_order: Nanos,
    /// The tasks' time waiting for locks, and the part of it on a CPU.
    pub at_locks: Nanos,
    pub spinning: Nanos,
    /// The tasks' time waiting for anything else, which may be each other or a resource that serves one at a time.
    pub other_waits: Nanos,
    /// For how long some task was waiting for a lock.
    pub contended: Nanos,
    /// The threads that ran tasks, and their times.
    pub task_threads: usize,
    pub on_cpu: Nanos,
    pub runnable: Nanos,
}

/// The time in which the JVM compiled its code again because the agent was loaded, and so ran slowly.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Recompiling {
    /// The compilers were busy for this much of the time between the two moments.
    pub total_ns: Nanos,
    pub from_ns: Nanos,
    pub to_ns: Nanos,
    /// Between those moments: in GC pauses, and held back by a CPU quota.
    #[serde(skip)]
    pub paused: Nanos,
    #[serde(skip)]
    pub throttled: Nanos,
}

/// The kernel's accounts of the threads. Samples divide the application's threads' time between it and the kernel.
/// With no sample that is not known, and all of it is the application's. Without eBPF, all of it is sampled.
#[derive(Clone, Default, Serialize)]
pub struct CpuSplit {
    pub application_ns: Nanos,
    pub gc_ns: Nanos,
    pub jit_ns: Nanos,
    pub kernel_ns: Option<Nanos>,
    /// How long the compilers waited for a CPU.
    #[serde(skip)]
    pub jit_runnable: Nanos,
}

/// A kind of pause, or the concurrent work that follows one.
#[derive(Clone, Serialize)]
pub struct GcPhase {
    pub total_ns: Nanos,
    pub name: String,
    pub count: u64,
    pub mean_ns: Nanos,
    pub p50_ns: Nanos,
    pub p90_ns: Nanos,
    pub p99_ns: Nanos,
    pub max_ns: Nanos,
    /// `None` if no GC worker took part.
    pub balance: Option<Balance>,
}

#[derive(Clone, Serialize)]
pub struct Balance {
    /// The workers' CPU time, less their spinning, over that of each phase's busiest.
    pub busy_workers: f64,
    /// Waiting on a CPU for the others to finish. Sampled.
    pub spinning_ns: Option<Nanos>,
    /// In any one phase.
    pub most_workers: usize,
    /// The workers that took part over `busy_workers`: 1 if all did the same.
    pub imbalance: f64,
    pub workers: Vec<ThreadCpu>,
}

#[derive(Clone, Serialize)]
pub struct ThreadCpu {
    pub cpu_ns: Nanos,
    pub tid: Tid,
    pub name: String,
}

impl ThreadCpu {
    pub fn order(&self, other: &Self) -> Ordering {
        (other.cpu_ns, &self.name, self.tid).cmp(&(self.cpu_ns, &other.name, other.tid))
    }
}

#[derive(Clone, Serialize)]
pub struct Safepoints {
    pub total_ns: Nanos,
    pub count: u64,
    /// The part outside any operation, which is mostly waiting for the threads to stop.
    pub reaching_ns: Nanos,
    pub max_reaching_ns: Nanos,
}

#[derive(Clone, Serialize)]
pub struct Timed {
    pub total_ns: Nanos,
    pub name: String,
    pub count: u64,
}

#[derive(Clone, Serialize)]
pub struct ClassInit {
    pub self_ns: Nanos,
    pub total_ns: Nanos,
    pub class: String,
    /// More than one if several loaders have a class of this name.
    pub count: u64,
}

#[derive(Clone, Serialize)]
pub struct JvmTimeline {
    pub heap_used_bytes: Vec<Option<u64>>,
    pub heap_committed_bytes: Vec<Option<u64>>,
    pub threads: Vec<Option<u64>>,
    pub classes: Vec<Option<u64>>,
}
