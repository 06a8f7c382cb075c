//! The events that tell how threads and pools spent their time.

use minicbor::{Decode, Encode};

use super::Context;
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
}

/// A thread's stay in one state. A long one is reported in parts.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Spell {
    #[n(0)]
    pub tid: Tid,
    #[n(1)]
    pub start: Nanos,
    #[n(2)]
    pub end: Nanos,
    #[n(3)]
    pub state: State,
    /// How many spells it stands for: none if it continues one, and any number if they were thinned.
    #[n(4)]
    pub count: u64,
    /// Spells beyond the budgets are only summed. This is their time, somewhere between `start` and `end`.
    #[n(5)]
    pub thinned: Option<Nanos>,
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

/// A worker that was about to block had its pool start another.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Spare {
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
