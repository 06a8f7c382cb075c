//! What the eBPF programs are told, and what they report.
//!
//! Pids and tids are those of fjbpf's own PID namespace, unless named `inner`: the number that a thread
//! has for itself. Times are the host's `CLOCK_MONOTONIC`; start times are on its boot clock.

use bytemuck::{Pod, Zeroable};

pub const PAGE: u64 = 4096;
/// The most of one thread's stack that a sample copies.
pub const MAX_STACK_COPY: u64 = 1024 * 1024;
pub const MAX_KERNEL_FRAMES: usize = 127;
/// The words of the kernel's `struct pt_regs`.
pub const REGISTER_WORDS: usize = 21;
pub const REGISTER_SP: usize = 19;

/// Byte offsets of kernel fields, found in the running kernel's BTF.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Offsets {
    pub task_pid: u32,
    pub task_tgid: u32,
    pub task_state: u32,
    pub task_flags: u32,
    pub task_mm: u32,
    pub task_signal: u32,
    pub task_group_leader: u32,
    pub task_thread_pid: u32,
    pub task_start_boottime: u32,
    pub task_exec_id: u32,
    pub task_comm: u32,
    pub task_tls_base: u32,
    pub mm_start_stack: u32,
    pub signal_live: u32,
    pub pid_level: u32,
    pub pid_numbers: u32,
    pub namespace_inum: u32,
}

/// Settings fixed when the programs are loaded.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Config {
    /// With [`scope::CGROUP`]: the cgroup's id.
    pub cgroup_id: u64,
    pub scope: u32,
    /// The inode number of fjbpf's PID namespace, or 0 in the initial one.
    pub pid_namespace: u32,
    pub verbose: u32,
    pub offsets: Offsets,
}

/// Which processes are sampled.
pub mod scope {
    /// Those with [`Interest::SAMPLE`](super::Interest::SAMPLE).
    pub const LISTED: u32 = 0;
    pub const NAMESPACE: u32 = 1;
    pub const CGROUP: u32 = 2;
}

/// What fjbpf wants to know of one process.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Interest {
    pub since: u64,
    pub flags: u64,
}

impl Interest {
    pub const SAMPLE: u64 = 1;
    /// Its threads' scheduler states are summed.
    pub const SCHEDULE: u64 = 2;
    /// The processes it forks get all three flags.
    pub const CHILDREN: u64 = 4;
}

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

/// The head of a sample. `stack_len` bytes of the user stack follow it.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Sample {
    pub time: u64,
    /// The time since the counter last fired on this CPU, for whatever process.
    pub gap: u64,
    pub who: Identity,
    pub registers: [u64; REGISTER_WORDS],
    pub stack_start: u64,
    pub stack_len: u32,
    pub flags: u32,
    /// What the thread's slot in the agent held, or 0.
    pub task_types: u32,
    pub kernel_len: u32,
    pub kernel: [u64; MAX_KERNEL_FRAMES],
}

impl Sample {
    /// The thread has no user stack: it belongs to the kernel, or is exiting.
    pub const KERNEL_ONLY: u32 = 1;
    /// The stack was larger than what was copied.
    pub const CUT: u32 = 2;
}

/// One thread's time in each scheduler state.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Schedule {
    pub who: Identity,
    /// Time up to `since`, indexed by [`state`].
    pub totals: [u64; 3],
    pub since: u64,
    pub state: u64,
}

pub mod state {
    pub const ON_CPU: u64 = 0;
    pub const RUNNABLE: u64 = 1;
    pub const SLEEPING: u64 = 2;
}

/// Where an agent keeps its threads' slots, as addresses in the JVM.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct SlotTable {
    /// A `u16` for each inner tid, modulo [`Self::INDEX_LEN`]: the number of its slot.
    pub index: u64,
    pub slots: u64,
}

impl SlotTable {
    pub const INDEX_LEN: usize = 256 * 1024;
    pub const SLOT_SIZE: usize = 64;
}

/// Something rarer than a sample. All kinds share one ring.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Notice {
    pub time: u64,
    pub kind: u32,
    pub cpu: u32,
    pub who: Identity,
    pub values: [u64; 3],
}

impl Notice {
    /// A target process was forked, or called `exec`.
    pub const STARTED: u32 = 1;
    pub const PROCESS_EXIT: u32 = 2;
    /// `values` are the final [`Schedule::totals`].
    pub const THREAD_EXIT: u32 = 3;
    /// `values` are the victim's Java thread id and the task type.
    pub const STEAL: u32 = 4;
}

/// One CPU's book-keeping.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct CpuState {
    pub last_tick: u64,
    pub samples_lost: u64,
    pub notices_lost: u64,
}
