//! Defines what the kernel reports with no stack: a change of state, a steal, an exit, a probe in the JVM.

use bytemuck::{Pod, Zeroable};

use super::{Identity, Payload, Site};

/// All kinds share one ring.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct KernelEvent {
    pub time: u64,
    /// One of the constants below, which says what `payload` holds.
    pub kind: u32,
    pub cpu: u32,
    pub who: Identity,
    pub payload: Payload,
}

impl KernelEvent {
    pub const STARTED: u32 = 1;
    pub const PROCESS_EXIT: u32 = 2;
    pub const STATE_ENDED: u32 = 3;
    pub const STEAL: u32 = 4;
    pub const BURST: u32 = 5;
    /// From here on, kinds are fjbpf's own numbers for its probes in the JVM.
    pub const FIRST_PROBE: u32 = 16;

    pub fn decode(&self) -> Report {
        match self.kind {
            Self::PROCESS_EXIT => Report::ProcessExit,
            Self::STATE_ENDED => Report::StateEnded(bytemuck::cast(self.payload)),
            Self::STEAL => Report::Steal(bytemuck::cast(self.payload)),
            Self::BURST => Report::GcBurst(bytemuck::cast(self.payload)),
            Self::FIRST_PROBE.. => {
                Report::VmProbe { number: self.kind - Self::FIRST_PROBE, arguments: self.payload }
            }
            _ => Report::ProcessStart,
        }
    }
}

/// An event's kind with its payload, decoded.
#[derive(Clone, Copy, Debug)]
pub enum Report {
    /// A target process was forked, or called `exec`.
    ProcessStart,
    ProcessExit,
    StateEnded(StateEnded),
    Steal(Steal),
    GcBurst(GcBurst),
    /// What the arguments mean is up to whoever put the probe in.
    VmProbe {
        number: u32,
        arguments: Payload,
    },
}

/// A thread has left a scheduler state.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct StateEnded {
    pub start: u64,
    /// One of [`state`](super::state).
    pub state: u32,
    /// After a sleep: the tid of the thread of its own process that woke it, or 0.
    pub waker: u32,
    /// After a sleep: where it slept.
    pub site: Site,
}

/// The arguments of the agent's `fjbpf:steal` probe, which fires on the thief.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Steal {
    /// The victim's Java thread id.
    pub victim: u64,
    pub task_type: u32,
    pub unused: [u32; 5],
}

/// A GC worker has gone back to sleep.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct GcBurst {
    pub woken_at: u64,
    /// The CPU time that it has used since.
    pub cpu: u64,
    pub unused: [u64; 2],
}
