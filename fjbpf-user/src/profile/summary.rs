//! A profile's figures, sorted and ready to show. Serialised, this is `report --json`.
//!
//! What was not measured is `None`, never zero or empty.

use serde::Serialize;

use crate::units::{Nanos, Pid, Tid};

/// A key of the JSON whose figure this version never measures. It is always `null`.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Unmeasured;

#[derive(Default, Serialize)]
pub struct Summary {
    pub schema: u32,
    pub event: Option<&'static str>,
    pub frequency: Option<u32>,
    pub duration_ns: Nanos,
    pub cycles_source: Option<&'static str>,
    pub truncated: bool,
    pub samples: Samples,
    pub events_lost: u64,
    pub processes: Vec<Process>,
    pub methods: Vec<Method>,
    pub tasks: Vec<Task>,
    pub pools: Vec<Pool>,
    pub jvms: Vec<Jvm>,
    pub findings: Unmeasured,
    pub warnings: Vec<String>,
}

impl Summary {
    pub fn cpu(&self) -> Nanos {
        self.processes.iter().map(|process| process.cpu_ns).sum()
    }
}

#[derive(Default, Serialize)]
pub struct Samples {
    pub total: u64,
    pub complete: u64,
    pub lost: u64,
    /// Those with a Java frame, and all in a JVM whose walk failed.
    pub java: u64,
    pub java_complete: u64,
}

#[derive(Serialize)]
pub struct Process {
    pub pid: Pid,
    pub name: String,
    pub cpu_ns: Nanos,
}

#[derive(Clone, Default, Serialize)]
pub struct Method {
    pub name: String,
    pub self_ns: Nanos,
    pub total_ns: Nanos,
    pub self_cycles: u64,
    pub calls: Unmeasured,
    /// `self_ns` by how the method was running; `None` unless it is Java.
    pub tiers: Option<Tiers>,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Tiers {
    pub interpreted_ns: Nanos,
    pub compiled_ns: Nanos,
    pub inlined_ns: Nanos,
}

#[derive(Default, Serialize)]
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
    pub direct: Unmeasured,
    pub mean_ns: Option<Nanos>,
    pub blocked_ns: Unmeasured,
    pub p50_ns: Unmeasured,
    pub p99_ns: Unmeasured,
    pub critical_ns: Unmeasured,
    pub alloc_bytes: Unmeasured,
}

#[derive(Default, Serialize)]
pub struct Pool {
    pub pid: Pid,
    pub id: u32,
    pub name: String,
    pub parallelism: Option<u32>,
    pub overhead_ns: Nanos,
    pub steals: Option<u64>,
    /// Of those, how many the kernel timed: the probe has a budget.
    pub steals_timed: Option<u64>,
    pub submissions: Option<u64>,
    pub steal_matrix: Option<Vec<Steals>>,
    pub workers: Vec<Worker>,
}

#[derive(Serialize)]
pub struct Steals {
    pub count: u64,
    pub thief_tid: Tid,
    pub victim_tid: Tid,
}

#[derive(Default, Serialize)]
pub struct Worker {
    pub tid: Tid,
    pub name: String,
    pub on_cpu_ns: Option<Nanos>,
    pub runnable_ns: Option<Nanos>,
    /// Asleep for whatever reason.
    pub sleeping_ns: Option<Nanos>,
    pub blocked_ns: Unmeasured,
    pub join_ns: Unmeasured,
    pub gc_ns: Unmeasured,
    pub idle_ns: Unmeasured,
    pub observed_ns: Option<Nanos>,
}

#[derive(Default, Serialize)]
pub struct Jvm {
    pub pid: Pid,
    pub version: String,
    /// The agent's hooks were in place for some or all of the time.
    pub attached: bool,
    pub gc_count: Unmeasured,
    pub gc_pause_ns: Unmeasured,
    pub jit_cpu_ns: Unmeasured,
    pub pauses: Unmeasured,
    pub gc_workers: Unmeasured,
    pub class_inits: Unmeasured,
    pub graph: Unmeasured,
}
