//! What the eBPF programs are told, and what they report.
//!
//! Pids and tids are those of fjbpf's own PID namespace, unless named `inner`: the number that a thread
//! has for itself. Times are the host's `CLOCK_MONOTONIC`; start times are on its boot clock.

use bytemuck::{Pod, Zeroable};

pub const PAGE: u64 = 4096;
/// The most of one thread's stack that a sample copies.
pub const MAX_STACK_COPY: u64 = 1024 * 1024;
/// The rings that samples go through. On a machine with more CPUs, they share them by turns.
pub const MAX_RINGS: u32 = 8;
pub const RING_SIZE: u32 = 8 << 20;
pub const MAX_KERNEL_FRAMES: usize = 127;
/// The words of the kernel's `struct pt_regs`.
pub const REGISTER_WORDS: usize = 21;
pub const REGISTER_FP: usize = 4;
/// A system call's second argument, and its number, which is negative after an interrupt.
pub const REGISTER_SECOND: usize = 13;
pub const REGISTER_CALL: usize = 15;
pub const REGISTER_PC: usize = 16;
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
    pub task_runtime: u32,
    /// 0 if the kernel does not keep it.
    pub task_run_delay: u32,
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
    /// See [`thrift`].
    pub thrift: u32,
    /// How many rings of samples there are.
    pub rings: u32,
    pub scope: u32,
    /// The inode number of fjbpf's PID namespace, or 0 in the initial one.
    pub pid_namespace: u32,
    pub verbose: u32,
    pub offsets: Offsets,
}

/// What each CPU may report in a second: times off the CPU with their stacks, and stacks for thinned sleeps.
pub const SPELLS: u64 = 500;
pub const SITE_STACKS: u64 = 250;

/// By how much those are divided, so that a large machine sends no more than one with 32 CPUs.
pub fn thrift(cpus: u32) -> u32 {
    cpus.div_ceil(32).max(1)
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

/// The head of a sample, or of a stack taken on another occasion. `stack_len` bytes of the user stack follow.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Sample {
    pub time: u64,
    /// One of [`occasion`], which says what `values` hold.
    pub occasion: u64,
    pub values: [u64; 4],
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

/// Why a stack was taken.
pub mod occasion {
    /// The counter fired. The value is the time since it last did on this CPU, for whatever process.
    pub const TICK: u64 = 0;
    pub const SLEEP: u64 = 1;
    /// The thread is starting another.
    pub const SPAWN: u64 = 2;
    /// The values are the arguments of the agent's `fjbpf:allocation` probe.
    pub const ALLOCATION: u64 = 3;
}

/// One thread's time in each scheduler state.
///
/// A spell is a stay in one state. Spells are reported one by one while the thread's and the CPU's budgets
/// last. After that they are thinned: only summed, in `thinned` and in [`Tally`]s.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Schedule {
    pub who: Identity,
    pub began: u64,
    /// When the current spell began.
    pub since: u64,
    pub state: u64,
    /// Time up to `since`, indexed by [`state`]. The first two follow the kernel's own accounts.
    pub totals: [u64; 3],
    /// What those accounts are ahead by.
    pub anchors: [u64; 2],
    /// The time and the number of thinned spells, on the CPU and runnable.
    pub thinned: [[u64; 2]; 2],
    /// `totals[RUNNABLE]` when it last left a CPU.
    pub runnable_before: u64,
    pub migrations: u64,
    pub parks: u64,
    pub budget: u64,
    /// For a GC worker: when it was last woken, and its CPU time until then.
    pub burst: [u64; 2],
    /// Where it last went to sleep.
    pub rest: Rest,

    /// 0, 1 or [`Self::SILENT`].
    pub is_thinned: u64,

    /// The CPU that it last ran on, plus 1.
    pub cpu: u32,
    /// The tid of the thread of its own process that woke it, or 0.
    pub waker: u32,
    /// How often it waited for a CPU, by [`latency_bucket`].
    pub latencies: [u32; LATENCY_BUCKETS],
}

impl Schedule {
    /// Its spells are neither reported nor tallied.
    pub const SILENT: u64 = 2;

    pub fn is_the_jvms_own(&self) -> bool {
        Duty::of(self.who.comm) != Duty::Application
    }
}

/// A spell this long is always reported, so it can also be reported in parts while it lasts.
pub const LONG_SPELL: u64 = 20_000_000;

pub mod state {
    pub const ON_CPU: u64 = 0;
    pub const RUNNABLE: u64 = 1;
    pub const SLEEPING: u64 = 2;
}

/// Enough to read a sleeping thread's stack from outside.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Rest {
    pub pc: u64,
    pub fp: u64,
    pub stack_top: u64,
    pub site: Site,
}

/// A thread that sleeps twice at one site nearly always has the same stack both times.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct Site {
    pub sp: u64,
    pub task_types: u64,
}

/// Keys a thread's thinned sleeps at one site, or with `site.sp` 0 its wake-ups by the tid in `task_types`.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct TallyKey {
    pub pid: u32,
    pub tid: u32,
    pub site: Site,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct Tally {
    pub time: u64,
    pub count: u64,
    pub last_stack: u64,
}

pub const LATENCY_BUCKETS: usize = 96;
/// Buckets count in units of this many bits of nanoseconds.
const LATENCY_SHIFT: u64 = 8;

/// Four buckets for each doubling, from a quarter of a microsecond to seven seconds.
#[inline(always)]
pub fn latency_bucket(nanos: u64) -> usize {
    // Without branches, each of which would be another path for the verifier.
    let units = nanos >> LATENCY_SHIFT;
    let (mut rest, mut doublings) = (units >> 2, 0);
    for step in [16, 8, 4, 2, 1] {
        let shift = step * ((rest >> step).wrapping_neg() >> 63);
        (rest, doublings) = (rest >> shift, doublings + shift);
    }
    (4 * doublings + (units >> doublings)).min(LATENCY_BUCKETS as u64 - 1) as usize
}

/// The middle of a bucket.
pub fn latency_of(bucket: u8) -> u64 {
    let bucket = u64::from(bucket).min(LATENCY_BUCKETS as u64 - 1);
    let doublings = (bucket / 4).saturating_sub(1);
    (2 * (bucket - 4 * doublings) + 1) << (doublings + LATENCY_SHIFT - 1)
}

/// What a thread does for its JVM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    Application,
    /// One of a gang that shares the collector's work.
    GcWorker,
    /// The collector's other threads, and the VM thread, which runs its pauses.
    Gc,
    Jit,
}

impl Duty {
    /// From the name that HotSpot gave the thread.
    #[inline(always)]
    pub fn of(comm: [u8; 16]) -> Self {
        let [name, rest]: [[u8; 8]; 2] = bytemuck::cast(comm);
        match &name {
            b"GC Threa" | b"ParGC Th" | b"G1 Conc#" | b"G1 Marke" | b"CMS Thre" => Self::GcWorker,
            [b'Z' | b'X', b'W', b'o', b'r', b'k', b'e', b'r', _] => Self::GcWorker,
            b"Shenando" if rest[3] == b'G' => Self::GcWorker,
            b"VM Threa" | b"CMS Main" | b"Shenando" | [b'G', b'1', b' ', ..] => Self::Gc,
            [b'Z' | b'X', b'D', b'r', b'i', b'v', b'e', b'r', _] => Self::Gc,
            b"ZDirecto" | b"ZStat\0\0\0" | b"ZUncommi" | b"ZUnmappe" => Self::Gc,
            b"XDirecto" | b"XStat\0\0\0" | b"XUncommi" | b"XUnmappe" => Self::Gc,
            b"C1 Compi" | b"C2 Compi" | b"JVMCI-na" | b"JVMCI Co" | b"Sweeper " => Self::Jit,
            _ => Self::Application,
        }
    }
}

/// Where a probe finds one of its values: a register plus `offset`, or the memory there.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct Argument {
    pub offset: i32,
    /// Its place in `struct pt_regs`.
    pub register: u16,
    pub in_memory: u8,
    /// In bytes. With 0 the value is 0.
    pub size: u8,
}

/// What a uprobe reports. Its cookie is the place of this in the table of probes.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct ProbeSpec {
    /// The [`Notice::kind`].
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

/// Something rarer than a sample. All kinds share one ring.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Notice {
    pub time: u64,
    pub kind: u32,
    pub cpu: u32,
    pub who: Identity,
    pub values: [u64; 4],
}

impl Notice {
    /// A target process was forked, or called `exec`.
    pub const STARTED: u32 = 1;
    pub const PROCESS_EXIT: u32 = 2;
    /// A spell ended. `values` are its start; its [`state`], with the waker in the high half; and its [`Site`].
    pub const SPELL: u32 = 3;
    /// `values` are the victim's Java thread id and the task type.
    pub const STEAL: u32 = 4;
    /// A GC worker went back to sleep. `values` are when it was woken, and the CPU time that it used.
    pub const BURST: u32 = 5;
    /// From here on, kinds are fjbpf's own numbers for its probes in the JVM.
    pub const FIRST_PROBE: u32 = 16;
}

/// One CPU's book-keeping.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct CpuState {
    pub last_tick: u64,
    pub samples_lost: u64,
    pub notices_lost: u64,
    /// For spells that are reported one by one, and for the stacks of thinned ones.
    pub budgets: [u64; 2],
    /// When the thread that is leaving this CPU went to sleep, and its pid, if its stack is wanted.
    pub sleeper: [u64; 2],
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_latency_is_within_an_eighth_of_its_buckets_middle() {
        for nanos in (10..33).flat_map(|bits| [1 << bits, (1 << bits) + (1 << bits) / 3, (2 << bits) - 1]) {
            let middle = latency_of(latency_bucket(nanos) as u8);
            assert!(middle.abs_diff(nanos) <= nanos / 8, "{nanos} is counted as {middle}");
        }
        assert_eq!([latency_bucket(0), latency_bucket(u64::MAX)], [0, LATENCY_BUCKETS - 1]);
    }
}
