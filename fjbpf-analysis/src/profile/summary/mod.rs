//! Holds a profile's figures, sorted and ready to show. Serialised, this is `report --json`.
//!
//! What was not measured is `None`, never zero or empty.

mod calls;
mod evidence;
mod graph;
mod jvms;
mod locks;
mod memory;
mod pools;
mod threads;

use std::collections::BTreeMap;

pub use calls::*;
pub use evidence::*;
use fjbpf_model::loss::Losses;
use fjbpf_model::time_of_day::TimeOfDay;
use fjbpf_model::units::{Nanos, Pid};
pub use graph::*;
pub use jvms::*;
pub use locks::{Lock, LockHolder, LockWaiters};
pub use memory::*;
pub use pools::*;
use rustc_hash::FxHashMap;
use serde::Serialize;
pub use threads::*;

use super::Measure;

#[derive(Clone, Default, Serialize)]
pub struct Summary {
    pub schema: u32,
    pub event: Option<&'static str>,
    pub frequency: Option<u32>,
    /// Less than that if the budget for stacks lowered the rate.
    pub lowest_frequency: Option<u32>,
    /// When the range that is read began.
    pub start_time: Option<TimeOfDay>,
    /// The same, from the start of the run.
    #[serde(skip)]
    pub from: Nanos,
    pub duration_ns: Nanos,
    /// The length of each step of the timelines.
    pub step_ns: Nanos,
    /// What `methods` and `call_tree` hold.
    pub measure: Measure,
    pub cycles_source: Option<&'static str>,
    /// If this is false, plain perf events took the samples, and much is missing.
    pub ebpf: bool,
    pub truncated: bool,
    /// The recording covers a launched command from its start to its end.
    pub whole_run: bool,
    /// The range that was read begins or ends between two reports of the counts, so they were shared out by time.
    pub counts_estimated: bool,
    #[serde(skip)]
    pub selection: Selection,
    pub samples: Samples,
    pub events_lost: u64,
    /// How many were lost for each reason, as far as the recording tells.
    #[serde(skip)]
    pub losses: Losses,
    /// The samples whose stacks are not whole, by the name of the frame that stands for the gap.
    #[serde(skip)]
    pub gaps: BTreeMap<String, u64>,
    pub processes: Vec<Process>,
    pub methods: Vec<Method>,
    pub tasks: Vec<Task>,
    pub pools: Vec<Pool>,
    pub jvms: Vec<Jvm>,
    pub threads: Vec<ThreadGroup>,
    pub executors: Option<Vec<Executor>>,
    pub blocking: Option<Vec<Blocking>>,
    pub longest_waits: Option<Vec<LongWait>>,
    pub locks: Option<Vec<Lock>>,
    /// Tables show the idle waits too, as the stacks do.
    #[serde(skip)]
    pub with_idle: bool,
    /// If some of that is from samples of virtual threads: the nanoseconds that one stands for.
    #[serde(skip)]
    pub blocking_grain: Option<f64>,
    pub allocations: Option<Allocations>,
    /// Some JVM was asked which of its sampled objects are alive, whether or not it has had a collection.
    #[serde(skip)]
    pub follows_objects: bool,
    pub native_memory: Option<Vec<NativePlace>>,
    pub traced: Option<Vec<TracedMethod>>,
    /// The longest first.
    pub slow_calls: Option<Vec<SlowCall>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_tree: Option<Vec<Call>>,
    pub findings: Option<Vec<Finding>>,
    pub warnings: Vec<String>,
}

/// How much of the run was read.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Selection {
    #[default]
    All,
    Range,
    /// Only some of a process's stacks.
    Filtered,
}

#[derive(Clone, Default, Serialize)]
pub struct Finding {
    pub kind: &'static str,
    pub subject: String,
    /// The line of the user's code to look at first.
    pub place: Option<String>,
    pub evidence: String,
    pub advice: String,
    pub pid: Pid,
    /// The name of its process.
    pub process: String,
    /// The share of the work's wall time that the cause explains, as an estimate. It orders the findings.
    pub weight: f64,
}

impl Summary {
    pub fn cpu(&self) -> Nanos {
        self.processes.iter().map(|process| process.cpu_ns).sum()
    }

    pub fn process_name(&self, pid: Pid) -> &str {
        self.processes.iter().find(|process| process.pid == pid).map_or("", |process| &process.name)
    }

    fn jvm(&self, pid: Pid) -> Option<&Jvm> {
        self.jvms.iter().find(|jvm| jvm.pid == pid)
    }

    /// For how much of the profile a JVM was alive. Its rates are over this time.
    pub fn life(&self, pid: Pid) -> Nanos {
        self.jvm(pid).and_then(|jvm| jvm.elapsed_ns).filter(|it| *it > Nanos(0)).unwrap_or(self.duration_ns)
    }

    /// The time that a process's counts cover.
    pub fn counted_time(&self, pid: Pid) -> Nanos {
        self.jvm(pid).and_then(|jvm| jvm.counted_ns).unwrap_or_else(|| self.life(pid))
    }

    /// A method that was called but never sampled gets a row.
    pub(super) fn add_calls(&mut self, calls: &FxHashMap<String, u64>) {
        let mut left = calls.clone();
        for method in &mut self.methods {
            method.calls = left.remove(&method.name);
        }
        let unsampled = left.into_iter().filter(|(_, count)| *count > 0);
        self.methods.extend(
            unsampled
                .map(|(name, count)| Method { calls: Some(count), ..Method::unsampled(&name, self.measure) }),
        );
        self.methods.sort_by(Method::order);
    }
}

#[derive(Clone, Default, Serialize)]
pub struct Samples {
    /// A sample that was taken at a lowered rate counts as all that it stands for, except in `taken` and `lost`.
    pub total: u64,
    pub taken: u64,
    pub complete: u64,
    pub lost: u64,
    /// The samples with a Java frame, and all those in a JVM whose walk failed.
    pub java: u64,
    pub java_complete: u64,
    /// The samples with a gap in their stacks, which may hide a frame that `--include` or `--exclude` looks for.
    pub unjudged: u64,
}

#[derive(Clone, Serialize)]
pub struct Process {
    pub pid: Pid,
    pub name: String,
    pub cpu_ns: Nanos,
    pub container: Option<String>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(untagged)]
pub enum Cost {
    Time { self_ns: Nanos, total_ns: Nanos },
    Memory { self_bytes: u64, total_bytes: u64 },
}

impl Cost {
    /// The amount in the method itself, and the total with its callees.
    pub fn amounts(self) -> [u64; 2] {
        match self {
            Self::Time { self_ns, total_ns } => [self_ns.0, total_ns.0],
            Self::Memory { self_bytes, total_bytes } => [self_bytes, total_bytes],
        }
    }
}

#[derive(Clone, Serialize)]
pub struct Method {
    pub name: String,
    /// Set where lines are kept apart.
    #[serde(skip)]
    pub line: Option<u32>,
    #[serde(flatten)]
    pub cost: Cost,
    pub self_cycles: Option<u64>,
    pub calls: Option<u64>,
    /// `self_ns` by how the method was running; `None` unless it is Java.
    pub tiers: Option<Tiers>,
    /// The part of `self_ns` that may be that of a method inlined nearby. `None` unless CPU time is weighed.
    pub uncertain_ns: Option<Nanos>,
}

impl Method {
    pub(super) fn unsampled(name: &str, measure: Measure) -> Self {
        let self_cycles = (measure == Measure::Cpu).then_some(0);
        Self {
            name: name.into(),
            line: None,
            cost: measure.cost(0, 0),
            self_cycles,
            calls: None,
            tiers: None,
            uncertain_ns: (measure == Measure::Cpu).then_some(Nanos(0)),
        }
    }

    pub(super) fn order(&self, other: &Self) -> std::cmp::Ordering {
        (other.cost.amounts(), &self.name, self.line).cmp(&(self.cost.amounts(), &other.name, other.line))
    }
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Tiers {
    pub interpreted_ns: Nanos,
    pub compiled_ns: Nanos,
    pub inlined_ns: Nanos,
}

#[derive(Clone, Default, Serialize)]
pub struct Task {
    pub pid: Pid,
    #[serde(rename = "type")]
    pub name: String,
    pub cpu_ns: Nanos,
    pub cycles: u64,
    pub count: Option<u64>,
    pub stolen: Option<u64>,
    pub forked: Option<u64>,
    pub unforked: Option<u64>,
    pub direct: Option<u64>,
    /// Ended by an exception, also one that was caught into a future.
    pub failed: Option<u64>,
    pub mean_ns: Option<Nanos>,
    /// Its `compute()` is also called directly, and those calls were not counted. So the mean is for each task that
    /// was queued, with all that it calls.
    pub mean_is_per_fork: bool,
    /// The part of `cpu_ns` that may be that of another type with the same `compute()`.
    pub uncertain_ns: Nanos,
    pub blocked_ns: Option<Nanos>,
    pub p50_ns: Option<Nanos>,
    pub p99_ns: Option<Nanos>,
    pub critical_ns: Option<Nanos>,
    pub forked_critical_ns: Option<Nanos>,
    pub alloc_bytes: Option<u64>,
    /// Asleep because its allocation had to wait for the collector.
    pub waited_for_heap_ns: Option<Nanos>,
    pub sizes: Option<Sizes>,
    /// The task type's sampled CPU time in each step.
    #[serde(skip)]
    pub trend: Vec<Nanos>,
    /// The part of its samples from when no hooks were in.
    #[serde(skip)]
    pub uncounted_cpu: Nanos,
    /// The class of its body was left without hooks, so direct calls of it could not be seen.
    #[serde(skip)]
    pub is_spared: bool,
}

impl Task {
    /// How often its body ran, as far as that was counted.
    pub fn runs(&self) -> Option<u64> {
        Some(self.count?.saturating_add(self.direct.filter(|_| self.sizes.is_some()).or(self.unforked)?))
    }
}

/// A node of the call tree. Its caller is the nearest earlier one of a smaller depth.
#[derive(Clone, Serialize)]
pub struct Call {
    pub depth: usize,
    pub name: String,
    pub tier: &'static str,
    /// All the ways that it was running, where they are merged.
    #[serde(skip)]
    pub tiers: &'static str,
    /// Its own calls of itself are folded into it, with all that lay between.
    #[serde(skip)]
    pub is_recursive: bool,
    #[serde(flatten)]
    pub cost: Cost,
}
