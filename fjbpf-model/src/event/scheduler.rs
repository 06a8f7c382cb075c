//! Defines the events that tell how threads and pools spent their time.

use minicbor::{Decode, Encode};

use super::{Context, Executor, StackId};
use crate::units::{Nanos, Pid, Tid};

/// What the kernel's accounts of one of a JVM's threads rose by.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct ThreadTimes {
    #[n(0)]
    pub time: Nanos,
    #[n(1)]
    pub tid: Tid,
    #[n(2)]
    pub on_cpu: Nanos,
    #[n(3)]
    pub runnable: Nanos,
    /// Taken from it, while it had a CPU, by a hypervisor or by interrupts.
    #[n(4)]
    pub interrupted: Nanos,
    #[n(5)]
    pub migrations: u64,
    /// Calls of `park`, whether or not they slept.
    #[n(6)]
    pub parks: u64,
    /// How often it waited for a CPU, by `latency_bucket`.
    #[n(7)]
    pub latencies: Vec<(u8, u32)>,
    /// 1 in the first report of a thread that was started during the run, and otherwise 0.
    #[n(8)]
    pub starts: Option<u64>,
    /// The thread was killed in its last sleep, as when its process exits.
    #[n(9)]
    #[cbor(default)]
    pub died_asleep: bool,
}

/// A thread's stay in one state. A long one is reported in parts.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct StateInterval {
    #[n(0)]
    pub tid: Tid,
    #[n(1)]
    pub start: Nanos,
    #[n(2)]
    pub end: Nanos,
    #[n(3)]
    pub state: State,
    /// How many intervals it stands for: none if it continues one, and any number if they were aggregated.
    #[n(4)]
    pub count: u64,
    /// Intervals beyond the budgets are only summed. This is their time, somewhere between `start` and `end`.
    #[n(5)]
    pub aggregated: Option<Nanos>,
    /// This ends a sleep, and no thread of its process woke it.
    #[n(6)]
    #[cbor(default)]
    pub ends_unwoken: bool,
    /// It ends a sleep, and this thread of its process woke it.
    #[n(7)]
    pub waker: Option<Tid>,
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub enum State {
    #[n(0)]
    OnCpu,
    #[n(1)]
    Runnable,
    #[n(2)]
    Asleep(#[n(0)] Context),
}

/// Names what the sleep in the next event is on: a file, a peer's address, or the class of a lock.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct WaitsOn {
    #[n(0)]
    pub tid: Tid,
    #[n(1)]
    pub name: String,
}

/// The time that a JVM's unmounted virtual threads spent at one stack, estimated from samples of them.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct VirtualWait {
    #[n(0)]
    pub pid: Pid,
    #[n(1)]
    pub start: Nanos,
    #[n(2)]
    pub end: Nanos,
    /// Its leaf tells the threads' state.
    #[n(3)]
    pub stack: StackId,
    /// Summed over the threads, so it may be far more than the time from `start` to `end`.
    #[n(4)]
    pub time: Nanos,
    /// About how much of that one sampled thread stands for.
    #[n(5)]
    pub grain: Nanos,
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Wakes {
    #[n(0)]
    pub time: Nanos,
    #[n(1)]
    pub woken: Tid,
    /// `None` for a timer, a device or another process.
    #[n(2)]
    pub waker: Option<Tid>,
    #[n(3)]
    pub count: u64,
}

/// A GC worker's run from one sleep to the next.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Burst {
    #[n(0)]
    pub tid: Tid,
    #[n(1)]
    pub start: Nanos,
    #[n(2)]
    pub end: Nanos,
    #[n(3)]
    pub cpu: Nanos,
}

/// Where a thread was as it started another.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Spawn {
    #[n(0)]
    pub time: Nanos,
    #[n(1)]
    pub tid: Tid,
    #[n(2)]
    pub context: Context,
}

/// A reading of a pool's queues. Between readings that are not adjacent, they were empty.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Queues {
    #[n(0)]
    pub time: Nanos,
    #[n(1)]
    pub pid: Pid,
    #[n(2)]
    pub pool: u32,
    /// Tasks in the workers' queues.
    #[n(3)]
    pub queued: u32,
    /// Tasks in the submission queues.
    #[n(4)]
    pub submitted: u32,
    /// Some submission that is still there has waited for at least this long.
    #[n(5)]
    pub waited: Nanos,
    /// The time that the reading stands for.
    #[n(6)]
    pub covers: Nanos,
    #[n(7)]
    pub parallelism: Option<u32>,
    /// Set if the reading is from the heap, and not the agent's: the submissions taken since the last.
    #[n(8)]
    pub taken: Option<u64>,
}

/// What readings of an executor have found from `start` to `end`. What is `None` cannot be read of its kind.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct ExecutorLoad {
    #[n(0)]
    pub pid: Pid,
    #[n(1)]
    pub start: Nanos,
    #[n(2)]
    pub end: Nanos,
    #[n(3)]
    pub executor: Executor,
    #[n(4)]
    pub executed: Option<u64>,
    #[n(5)]
    pub queue: Option<QueueLoad>,
    /// For one that starts a thread for each task: how many were alive. Those threads do not name it.
    #[n(6)]
    pub threads: Option<u64>,
    /// Tells it from the others of its name and class, for as long as it has workers.
    #[n(7)]
    pub instance: Option<u32>,
}

/// What the agent's hooks have counted in an executor from `start` to `end`.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct ExecutorTasks {
    #[n(0)]
    pub pid: Pid,
    #[n(1)]
    pub start: Nanos,
    #[n(2)]
    pub end: Nanos,
    #[n(3)]
    pub executor: Executor,
    #[n(4)]
    pub rejected: u64,
    /// The tasks that were taken, and whose submission the hooks had not seen.
    #[n(5)]
    pub untimed: u64,
    /// The others' time in the queue: its sum, and how many waited for about each length.
    #[n(6)]
    pub waited: Nanos,
    #[n(7)]
    pub waits: Vec<(Nanos, u64)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub struct QueueLoad {
    /// The time that tasks spent in the queue, summed over them.
    #[n(0)]
    pub waited: Nanos,
    /// Its greatest depth, and its last.
    #[n(1)]
    pub most: u64,
    #[n(2)]
    pub left: u64,
}

/// What a pool's own count of the tasks that its workers took has risen by, as `getStealCount()` gives it.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct PoolTakes {
    #[n(0)]
    pub time: Nanos,
    #[n(1)]
    pub pid: Pid,
    #[n(2)]
    pub pool: u32,
    #[n(3)]
    pub count: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct CpuLimit {
    #[n(0)]
    pub time: Nanos,
    #[n(1)]
    pub pid: Pid,
    /// How many CPUs the process may run on.
    #[n(2)]
    pub cpus: u32,
    /// The tightest quota among its cgroups, in thousandths of a CPU.
    #[n(3)]
    pub quota: Option<u32>,
    /// Summed over the CPUs, as the kernel gives it.
    #[n(4)]
    pub throttled: Nanos,
    #[n(5)]
    pub throttled_periods: u64,
}
