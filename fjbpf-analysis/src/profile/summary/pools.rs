//! Defines the figures of pools and their workers. A timeline has one value for each of the summary's steps.

use fjbpf_model::units::{Nanos, Pid, Tid};
use serde::Serialize;

use crate::profile::sleeps::Pin;

#[derive(Clone, Default, Serialize)]
pub struct Pool {
    pub pid: Pid,
    pub id: u32,
    pub name: String,
    /// At the end.
    pub parallelism: Option<u32>,
    /// Alive at once.
    pub most_workers: Option<u32>,
    pub cpu_limit: Option<CpuLimit>,
    pub overhead_ns: Nanos,
    /// The sampled part of that for forking, joining and starting tasks.
    pub scheduling_ns: Nanos,
    /// The time in the agent's hooks. It is kept apart from the overhead only where it is measured.
    pub hooks_ns: Option<Nanos>,
    pub tasks: Vec<TaskShare>,
    pub steals: Option<u64>,
    /// How many of the steals the kernel timed. The probe has a budget.
    pub steals_timed: Option<u64>,
    pub submissions: Option<u64>,
    /// What `getStealCount()` has risen by. The pool counts submissions too, and misses the steals made while joining.
    pub takes: Option<u64>,
    pub queues: Option<Queues>,
    pub steal_matrix: Option<Vec<Steals>>,
    pub wakeups: Option<Vec<Wakeups>>,
    pub spares: Option<Vec<Spares>>,
    pub pinned: Option<Vec<Pinned>>,
    pub workers: Vec<Worker>,
    pub timeline: PoolTimeline,
    /// The part of the sampled overhead from when no hooks were in.
    #[serde(skip)]
    pub uncounted_overhead: Nanos,
    #[serde(skip)]
    pub while_recompiling: Load,
}

impl Pool {
    /// The lowest and the highest that it had.
    pub fn parallelism_range(&self) -> Option<(u32, u32)> {
        let all = || self.timeline.parallelism.iter().flatten().copied().chain(self.parallelism);
        all().min().zip(all().max())
    }
}

/// The sums over a pool's own workers that findings weigh against each other.
#[derive(Clone, Copy, Default)]
pub struct Load {
    pub scheduling: Nanos,
    /// Sampled in tasks.
    pub work: Nanos,
    pub scanning: Nanos,
    pub on_cpu: Nanos,
    pub runnable: Nanos,
}

impl std::ops::Sub for Load {
    type Output = Self;

    fn sub(self, part: Self) -> Self {
        Self {
            scheduling: self.scheduling - part.scheduling,
            work: self.work - part.work,
            scanning: self.scanning - part.scanning,
            on_cpu: self.on_cpu - part.on_cpu,
            runnable: self.runnable - part.runnable,
        }
    }
}

/// A task type's sampled time on a pool's own workers.
#[derive(Clone, Serialize)]
pub struct TaskShare {
    pub cpu_ns: Nanos,
    #[serde(rename = "type")]
    pub name: String,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct CpuLimit {
    pub cpus: u32,
    pub quota_cpus: Option<f64>,
    pub throttled_ns: Option<Nanos>,
    pub throttled_periods: Option<u64>,
}

/// Estimated from readings at intervals.
#[derive(Clone, Serialize)]
pub struct Queues {
    pub mean_queued: f64,
    pub most_queued: u32,
    pub mean_submitted: f64,
    pub most_submitted: u32,
    /// Still waiting at the last reading.
    pub left_submitted: u32,
    /// A submission has come while others had long been waiting.
    #[serde(skip)]
    pub has_latecomers: bool,
    /// `None` if those outnumber the submissions that were taken.
    pub mean_wait_ns: Option<Nanos>,
    pub longest_wait_ns: Nanos,
}

#[derive(Clone, Serialize)]
pub struct Steals {
    pub count: u64,
    pub thief_tid: Tid,
    pub victim_tid: Tid,
}

#[derive(Clone, Serialize)]
pub struct Wakeups {
    pub count: u64,
    /// `None` for a timer, a device or another process.
    pub waker_tid: Option<Tid>,
    pub waker: Option<String>,
    pub woken_tid: Tid,
}

#[derive(Clone, Serialize)]
pub struct Spares {
    pub count: u64,
    pub place: Option<String>,
    pub stack: Vec<String>,
}

#[derive(Clone, Serialize)]
pub struct Pinned {
    pub time_ns: Nanos,
    pub count: u64,
    pub task: Option<String>,
    pub reason: Pin,
    pub frame: Option<String>,
    /// The line of the user's code: that frame, or the nearest one if it is the JDK's.
    #[serde(skip)]
    pub place: Option<String>,
    pub stack: Vec<String>,
}

#[derive(Clone, Default, Serialize)]
pub struct PoolTimeline {
    pub workers: Option<Vec<u32>>,
    pub parallelism: Option<Vec<u32>>,
    pub queued: Option<Vec<f64>>,
    pub submitted: Option<Vec<f64>>,
}

#[derive(Clone, Default, Serialize)]
pub struct Worker {
    pub tid: Tid,
    pub name: String,
    /// The thread is not the pool's own, but ran some of its tasks.
    pub helper: bool,
    pub on_cpu_ns: Option<Nanos>,
    pub runnable_ns: Option<Nanos>,
    pub blocked_ns: Option<Nanos>,
    pub join_ns: Option<Nanos>,
    pub gc_ns: Option<Nanos>,
    pub idle_ns: Option<Nanos>,
    pub observed_ns: Option<Nanos>,
    /// Taken by a hypervisor or by interrupts, and so not observed.
    pub interrupted_ns: Option<Nanos>,
    /// The part of `on_cpu_ns` spent looking for work. Sampled.
    pub scanning_ns: Option<Nanos>,
    /// The time whose place on the timeline is known only to a quarter of a second.
    pub thinned_ns: Option<Nanos>,
    pub migrations: Option<u64>,
    pub run_queue: Option<RunQueue>,
    pub timeline: Option<WorkerTimeline>,
}

/// A thread's waits for a CPU. The times are right to an eighth.
#[derive(Clone, Serialize)]
pub struct RunQueue {
    pub count: u64,
    pub p50_ns: Nanos,
    pub p90_ns: Nanos,
    pub p99_ns: Nanos,
    pub max_ns: Nanos,
}

#[derive(Clone, Serialize)]
pub struct WorkerTimeline {
    pub on_cpu_ns: Vec<Nanos>,
    pub scanning_ns: Vec<Option<Nanos>>,
    pub runnable_ns: Vec<Nanos>,
    pub blocked_ns: Vec<Nanos>,
    pub join_ns: Vec<Nanos>,
    pub gc_ns: Vec<Nanos>,
    pub idle_ns: Vec<Nanos>,
    /// This worker's steals from others, as far as the kernel timed them.
    pub steals: Option<Vec<u64>>,
}
