//! Defines what fjbpf tells the eBPF programs: their settings, the processes to watch, and where probes find their
//! values.

use bytemuck::{Pod, Zeroable};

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
    pub task_runtime: u32,
    /// 0 if the kernel does not keep it.
    pub task_run_delay: u32,
    /// In bits.
    pub task_in_iowait: u32,
    /// This and the next two are 0 in a kernel with no uprobes.
    pub task_uprobe: u32,
    pub uprobe_address: u32,
    pub uprobe_slot: u32,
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
    /// See [`budget_divisor`].
    pub budget_divisor: u32,
    /// How many rings of samples there are.
    pub rings: u32,
    pub scope: u32,
    /// The inode number of fjbpf's PID namespace, or 0 in the initial one.
    pub pid_namespace: u32,
    pub verbose: u32,
    pub offsets: Offsets,
}

/// Each CPU reports up to this many times a second that a thread has left it, each with the thread's stack.
pub const SWITCHES: u64 = 500;
/// Beyond that, sleeps are aggregated, and each CPU takes up to this many stacks a second to stand for them.
pub const SITE_STACKS: u64 = 250;

/// The budgets for each CPU are divided by this, so that a large machine sends no more than one with 32 CPUs.
pub fn budget_divisor(cpus: u32) -> u32 {
    cpus.div_ceil(32).max(1)
}

/// Which processes are sampled.
pub mod scope {
    /// The processes that have [`Interest::SAMPLE`](super::Interest::SAMPLE).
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
    /// The scheduler states of the process's threads are summed.
    pub const SCHEDULE: u64 = 2;
    /// The processes it forks get all three flags.
    pub const CHILDREN: u64 = 4;
}

/// Where a probe finds one of its values: a register plus `offset`, or the memory there.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct Argument {
    pub offset: i32,
    /// The register's place in `struct pt_regs`.
    pub register: u16,
    pub in_memory: u8,
    /// In bytes. With 0 the value is 0.
    pub size: u8,
}

/// What a uprobe reports. Its cookie is the place of this in the table of probes.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct ProbeSpec {
    /// The [`KernelEvent::kind`].
    pub kind: u32,
    pub arguments: [Argument; 4],
}

pub const MAX_PROBE_SPECS: usize = 4096;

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
