//! Defines what the eBPF programs are told, and what they report.
//!
//! Pids and tids are those of fjbpf's own PID namespace, unless named `inner`: the number that a thread
//! has for itself. Times are the host's `CLOCK_MONOTONIC`; start times are on its boot clock.

mod config;
mod events;
mod frozen;
mod locks;
mod memory;
mod references;
mod sample;
mod schedule;

use bytemuck::{Pod, Zeroable};
pub use config::*;
pub use events::*;
pub use frozen::*;
pub use locks::*;
pub use memory::*;
pub use references::*;
pub use sample::*;
pub use schedule::*;

use crate::meter::Meter;

/// What a [`Sample`] or a [`KernelEvent`] holds beyond its head. Each kind has a type of this size.
pub type Payload = [u64; 4];

/// Tells a thread from any other that had or will have its ids.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Identity {
    pub process_start: u64,
    pub thread_start: u64,
    pub pid: u32,
    pub tid: u32,
    pub inner_tid: u32,
    /// Changes when the process calls `exec`.
    pub image: u32,
    pub comm: [u8; 16],
}

/// One CPU's book-keeping.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct CpuState {
    pub meter: Meter,
    pub samples_lost: u64,
    /// Any other report that found no room in its ring or its map.
    pub events_lost: u64,
    /// The states of three budgets: for intervals that are reported one by one, for the stacks of aggregated sleeps, and for those of exceptions.
    pub budgets: [u64; 3],
    /// When the thread that is leaving this CPU went to sleep, its pid and its [`fault`], if its stack is wanted.
    pub sleeper: [u64; 3],
}
