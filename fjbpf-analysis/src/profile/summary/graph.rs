//! Defines the figures of the task graph, and the findings. `analysis` fills them in.

use fjbpf_model::units::Nanos;
use serde::Serialize;

#[derive(Clone, Serialize)]
pub struct Graph {
    pub work_ns: Nanos,
    pub span_ns: Nanos,
    /// `None` until some work is done.
    pub parallelism: Option<f64>,
    /// The span if every task that was taken back had been left for a thief.
    pub forked_span_ns: Nanos,
    pub forked_parallelism: Option<f64>,
    /// The sampled CPU time of the program's own threads outside tasks.
    pub serial_ns: Nanos,
    /// The tasks' time waiting for locks. `None` if none could have shown: without eBPF, or with one thread.
    pub lock_wait_ns: Option<Nanos>,
    /// The tasks' time waiting for anything else, such as a latch, a queue or I/O. `None` without eBPF.
    pub other_wait_ns: Option<Nanos>,
    /// The time in which neither a task nor the program's other code ran. An estimate.
    pub idle_ns: Nanos,
    /// The speed-up counts that time as serial, since it is a part of a launched command's whole run.
    #[serde(skip)]
    pub counts_idle_time: bool,
    pub executions: u64,
    /// How many of the executions began before the range.
    #[serde(skip)]
    pub carried_over: u64,
    /// Still running. Their work counts only up to their last call into the pool.
    pub unfinished: usize,
    pub forks: u64,
    pub submissions: u64,
    pub joins: u64,
    pub unforks: u64,
    pub reuses: u64,
    /// Tasks that were cancelled or completed while still queued.
    pub cancelled: u64,
    pub exceptions: u64,
    /// How often one of several tasks with the same hash was picked blindly.
    pub guesses: u64,
    /// The CPU time of the pools' own code, and of the hooks, on all threads.
    pub overhead_ns: Nanos,
    pub hooks_ns: Nanos,
    /// What is taken off each measured interval.
    pub hook_cost_ns: Nanos,
    pub roots: Vec<RootKind>,
    pub critical_path: Vec<CriticalPart>,
    pub forked_critical_path: Vec<CriticalPart>,
    /// The speed-up of the tasks alone, as if they shared no lock.
    pub speedup: Vec<Speedup>,
    /// With the code outside tasks, the GC's pauses, and the locks.
    pub program_speedup: Vec<Speedup>,
    /// The time on one core that those are against.
    #[serde(skip)]
    pub on_one_core: Nanos,
    pub depths: Vec<Depth>,
    pub timeline: GraphTimeline,
    /// With `--what-if`.
    pub what_if: Option<WhatIf>,
}

/// A prediction for the same run, with some task types made faster.
#[derive(Clone, Serialize)]
pub struct WhatIf {
    pub types: Vec<FasterType>,
    pub work_ns: Nanos,
    pub span_ns: Nanos,
    pub forked_span_ns: Nanos,
    pub forked_parallelism: Option<f64>,
    /// How many times as fast the whole program would be as it is now, on each number of cores.
    pub speedup: Vec<Gain>,
}

#[derive(Clone, Serialize)]
pub struct FasterType {
    #[serde(rename = "type")]
    pub name: String,
    pub factor: f64,
}

#[derive(Clone, Copy, Serialize)]
pub struct Gain {
    pub cores: u32,
    pub likely: f64,
}

/// The roots of one type. Their spans add up, except where they overlap.
#[derive(Clone, Serialize)]
pub struct RootKind {
    pub work_ns: Nanos,
    pub span_ns: Nanos,
    pub parallelism: Option<f64>,
    pub forked_span_ns: Nanos,
    pub forked_parallelism: Option<f64>,
    pub count: u64,
    #[serde(rename = "type")]
    pub name: String,
}

#[derive(Clone, Serialize)]
pub struct CriticalPart {
    pub time_ns: Nanos,
    #[serde(rename = "type")]
    pub name: String,
}

/// A prediction, against one worker.
#[derive(Clone, Serialize)]
pub struct Speedup {
    pub cores: u32,
    pub low: f64,
    pub likely: f64,
    pub high: f64,
}

#[derive(Clone, Serialize)]
pub struct Depth {
    pub depth: usize,
    #[serde(flatten)]
    pub sizes: Sizes,
}

/// Executions by their own CPU time. Percentiles are right to 1%.
#[derive(Clone, Serialize)]
pub struct Sizes {
    pub count: u64,
    pub total_ns: Nanos,
    pub p50_ns: Nanos,
    pub p90_ns: Nanos,
    pub p99_ns: Nanos,
    pub max_ns: Nanos,
    /// One bucket for each doubling, from the smallest that is used to the largest.
    pub histogram: Vec<Bucket>,
}

#[derive(Clone, Serialize)]
pub struct Bucket {
    pub below_ns: Nanos,
    pub count: u64,
}

/// The most in each step.
#[derive(Clone, Serialize)]
pub struct GraphTimeline {
    /// Begun and not ended.
    pub active: Vec<u64>,
    pub queued: Vec<u64>,
}
