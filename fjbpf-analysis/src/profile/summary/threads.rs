//! Defines the figures of a JVM's threads and executors, and of their waits.

use fjbpf_model::time_of_day::TimeOfDay;
use fjbpf_model::units::{Nanos, Pid, Tid};
use serde::Serialize;

use crate::profile::Wait;

/// The threads of one JVM whose names differ only in their numbers, or all of its virtual threads.
#[derive(Clone, Default, Serialize)]
pub struct ThreadGroup {
    /// That of virtual threads is sampled, and is also their carriers'.
    pub cpu_ns: Nanos,
    pub pid: Pid,
    /// With a `*` for each number that they do not all share.
    pub name: String,
    /// With a `*` for every number.
    #[serde(skip)]
    pub pattern: String,
    pub count: Option<u64>,
    pub started: Option<u64>,
    #[serde(rename = "virtual")]
    pub is_virtual: bool,
    /// Waiting for a CPU, or for a carrier.
    pub runnable_ns: Option<Nanos>,
    /// Idle waits aside. `None` for threads that run no Java code.
    pub blocked_ns: Option<Nanos>,
    /// Those that run Java code, and whose states are known over time.
    #[serde(skip)]
    pub members: Vec<(Tid, String)>,
}

/// An executor that is no fork/join pool, or several of one name and class.
#[derive(Clone, Serialize)]
pub struct Executor {
    /// `None` for one that starts a thread for each task.
    pub cpu_ns: Option<Nanos>,
    pub pid: Pid,
    pub name: String,
    pub class: String,
    /// Alive at once.
    pub most_workers: Option<u32>,
    /// The share of its workers' time in which they had work.
    pub busy: Option<f64>,
    #[serde(skip)]
    pub busy_time: Option<Nanos>,
    pub most_queued: Option<u64>,
    pub executed: Option<u64>,
    /// Only the agent counts these.
    pub rejected: Option<u64>,
    pub queue_wait: QueueWait,
}

#[derive(Clone, Default, Serialize)]
pub struct QueueWait {
    /// The mean is from readings of the queue's depth, and not from the agent. Those tell nothing of single tasks, so the last
    /// three are not known.
    pub estimated: bool,
    /// `None` if the tasks that are left outnumber those that were run.
    pub mean_ns: Option<Nanos>,
    /// Of all tasks together, also those that are left. It is always from the readings.
    pub total_ns: Option<Nanos>,
    pub p50_ns: Option<Nanos>,
    pub p99_ns: Option<Nanos>,
    pub max_ns: Option<Nanos>,
}

/// Time asleep at one line of the user's code, outside GC pauses and workers' joins.
#[derive(Clone, Serialize)]
pub struct Blocking {
    pub time_ns: Nanos,
    /// `None` for unmounted virtual threads, whose waits are sampled and not counted.
    pub count: Option<u64>,
    /// Of single waits, as far as they lie in the range. `None` for unmounted virtual threads.
    pub p50_ns: Option<Nanos>,
    pub p99_ns: Option<Nanos>,
    pub max_ns: Option<Nanos>,
    pub pid: Pid,
    #[serde(flatten)]
    pub wait: Wait,
    /// It is from samples of virtual threads. Or much of it was in sleeps that were too many for each to have its stack
    /// taken, so some may belong elsewhere.
    pub estimated: bool,
    pub task: Option<String>,
    pub place: Option<String>,
    /// The heaviest of those that lead there, root first.
    pub stack: Vec<String>,
}

/// One wait of one platform thread, as far as it lies in the range.
#[derive(Clone, Serialize)]
pub struct LongWait {
    pub time_ns: Nanos,
    pub start_ns: Nanos,
    pub start_time: Option<TimeOfDay>,
    pub pid: Pid,
    pub tid: Tid,
    pub thread: String,
    #[serde(flatten)]
    pub wait: Wait,
    pub task: Option<String>,
    pub place: Option<String>,
    /// The thread was still waiting at the end.
    pub open: bool,
    /// The file, the peer or the lock's class.
    pub on: Option<String>,
    /// Root first.
    pub stack: Vec<String>,
}
