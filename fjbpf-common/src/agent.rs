//! Defines the memory that the agent shares with fjbpf.
//!
//! The agent creates it as a size-sealed memfd and never unmaps it. Pages are allocated when first
//! touched. Every field is atomic, and all zeroes is the valid empty state. The profiler writes only
//! `wanted`, `globs`, `owner`, `heartbeat`, `death_seen`, `bell`, the task log's states, the highest thresholds and the followed objects' numbers, and trusts nothing it reads.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};
use core::time::Duration;

use crate::kernel::SlotTable;
use crate::task_log::Log;
use crate::timings::Timings;

/// Changes with this layout or with the hook classes, whose names end in it too.
pub const VERSION: u32 = 2;
pub const MEMFD_NAME: &str = "fjbpf-agent";
/// The agent's option under `fjbpf record -- COMMAND`. A path follows, locked while fjbpf is recording.
pub const LAUNCHED_OPTION: &str = "launched=";
/// The agent's option when fjbpf attaches.
pub const ATTACHED_OPTION: &str = "attached";
/// The agent unhooks when the heartbeat has stood still for this long.
pub const LEASE: Duration = Duration::from_secs(3);
/// The `owner` of a launched JVM until the profiler has found it.
pub const UNCLAIMED: u64 = 1;

pub const MAX_SLOTS: usize = 16 * 1024;
pub const MAX_TYPES: usize = 4 * 1024;
pub const MAX_COUNTERS: usize = 128 * 1024;
pub const MAX_PAIRS: usize = 64 * 1024;
pub const MAX_EXECUTORS: usize = 1024;
/// The entries in each of the hooks' two tables of origins.
pub const ORIGINS: usize = 256 * 1024;
pub const NOTES: usize = 8 * 1024;
pub const READINGS: usize = 4 * 1024;
/// The most that the perf map takes where `/tmp` is held in memory, which counts against the JVM's cgroup.
pub const MAP_IN_MEMORY: u64 = 16 << 20;
/// How often the agent reads the pools' queues.
pub const READ_QUEUES_EVERY: Duration = Duration::from_millis(20);

/// What the agent does only when asked.
pub mod extra {
    pub const ALLOCATIONS: u32 = 1;
    pub const EXACT: u32 = 2;
    pub const CALLS: u32 = 4;
    /// Times and labels the tasks of executors that are no fork/join pool.
    pub const EXECUTORS: u32 = 8;
    pub const ORIGINS: u32 = 16;
    /// Follows the objects that [`ALLOCATIONS`] samples.
    pub const LIVE: u32 = 32;
    pub const TIMES: u32 = 64;
}

#[repr(C)]
pub struct Shared {
    pub header: Header,
    /// Lets the sampler find a thread's slot from the moment that it has one.
    pub slot_index: [AtomicU16; SlotTable::INDEX_LEN],
    pub slots: [Slot; MAX_SLOTS],
    /// Indexed by type id. Id 0 means "no task".
    pub types: [TaskType; MAX_TYPES],
    pub counters: [Counter; MAX_COUNTERS],
    pub pairs: [Pair; MAX_PAIRS],
    /// A ring: note number `n` is at `n % NOTES`.
    pub notes: [ThreadNote; NOTES],
    /// A ring too.
    pub readings: [Reading; READINGS],
    pub executors: [ExecutorCounts; MAX_EXECUTORS],
    pub calls: Calls,
    pub timings: Timings,
    pub followed: Followed,
    pub spared: Spared,
    pub names: Names,
    pub log: Log,
}

/// A name is never cut, since it would then be another's, or not be that of its frames. A longer one is refused.
pub const MAX_NAME: usize = 4096;

/// The names of classes and methods, end to end.
#[repr(C)]
pub struct Names {
    used: AtomicU64,
    bytes: [AtomicU8; 8 << 20],
}

/// Where in [`Names`] one is: its start in the high half, and its length in the low.
#[repr(transparent)]
pub struct Name(AtomicU64);

#[derive(Debug, PartialEq)]
pub enum NameError {
    TooLong,
    TableFull,
}

impl Names {
    /// After a failure, `name` is empty.
    pub fn set(&self, name: &Name, text: &str) -> Result<(), NameError> {
        name.0.store(0, Relaxed);
        let len = Some(text.len()).filter(|len| *len <= MAX_NAME).ok_or(NameError::TooLong)?;
        let start = self.used.fetch_add(len as u64, Relaxed);
        let cells =
            self.bytes.get(start as usize..).and_then(|rest| rest.get(..len)).ok_or(NameError::TableFull)?;
        cells.iter().zip(text.bytes()).for_each(|(cell, byte)| cell.store(byte, Relaxed));
        name.0.store(start << 32 | len as u64, Relaxed);
        Ok(())
    }

    pub fn bytes(&self, name: &Name) -> impl Iterator<Item = u8> {
        let place = name.0.load(Relaxed);
        let cells = self.bytes.get((place >> 32) as usize..).unwrap_or_default();
        cells.iter().take(MAX_NAME.min(place as u32 as usize)).map(|cell| cell.load(Relaxed))
    }
}

pub const MAX_SPARED: usize = 1024;

/// The program's classes that `--exact`, `--count` or `--trace` asked for, and that were left as they are.
/// It is complete once `hooked_for` is set.
#[repr(C)]
pub struct Spared {
    /// Not 0 if a debugger is loaded. All classes are then left alone, and none is listed.
    pub for_debugger: AtomicU32,
    pub methods_used: AtomicU32,
    /// For each class, the method of its that was in a long call, as `com.acme.Main.run`.
    pub methods: [Name; MAX_SPARED],
}

/// The hooks themselves run on these, and the JVM runs many of their methods without their bytecode.
pub const NEVER_COUNTED: [&str; 3] = ["java.lang.", "jdk.internal.", "sun.misc."];
pub const MAX_METHODS: usize = 16 * 1024;
pub const CALL_STRIPES: usize = 16;
pub const MAX_GLOBS: usize = 2046;
/// The mean number of bytes between a thread's samples of allocations, which is the JVM's own default.
pub const ALLOCATION_PERIOD: u32 = 512 * 1024;
/// The same with [`extra::LIVE`], since what stays alive is a small part of what is allocated.
pub const LIVE_PERIOD: u32 = 128 * 1024;
pub const MAX_FOLLOWED: usize = 32 * 1024;

/// The sampled objects that have not been found dead.
#[repr(C)]
pub struct Followed {
    /// Odd while the agent looks which are dead.
    pub sweeps: AtomicU64,
    /// The number of the youngest that has been found dead. All older ones have been through a collection.
    pub youngest_dead: AtomicU32,
    /// Each object's number, or 0. Numbers rise. The profiler clears one to have its object let go.
    pub objects: [AtomicU32; MAX_FOLLOWED],
}

/// How often the methods that `--count` names were called.
#[repr(C)]
pub struct Calls {
    pub methods_used: AtomicU32,
    pub methods: [CountedMethod; MAX_METHODS],
    /// A method's count is the sum over the stripes. They only rise.
    pub counts: [[AtomicU64; MAX_METHODS]; CALL_STRIPES],
}

#[repr(C)]
pub struct CountedMethod {
    /// The last owner that asked for it.
    pub counted_for: AtomicU64,
    pub name: Name,
    /// Not 0 if the JVM may run it, or an overload of it, without its bytecode. It then has no hook.
    pub is_uncountable: AtomicU32,
}

#[repr(C)]
pub struct Header {
    /// First in every version, and set last, when the rest is ready.
    pub version: AtomicU32,
    /// A futex, changed and woken by the profiler after it changes `owner` or `death_seen`.
    pub bell: AtomicU32,
    /// The token of the profiler that holds the lease, or 0.
    pub owner: AtomicU64,
    /// Raised by the owner after each complete reading of the counts.
    pub heartbeat: AtomicU64,
    /// The owner for which the hooks are in place, or 0 when they are off.
    pub hooked_for: AtomicU64,
    /// The last owner for which the pool's hooks began to count. Those in the program's classes may take a while more.
    pub counting_for: AtomicU64,
    /// The owner that found the JVM short of room at the end. Its hooks are only switched off, since taking them
    /// out replaces classes.
    pub no_room_to_unhook_for: AtomicU64,
    /// The owner for which hooking failed, with the reason in `error`.
    pub failed_for: AtomicU64,
    /// The owner for which an agent that was loaded late first replaced a class. Most JVMs before JDK 23 throw
    /// all their compiled code away at that moment.
    pub first_replaced_for: AtomicU64,
    /// The [`extra`]s that the next owner asks for, and those that the hooks' owner has been given.
    pub wanted: AtomicU32,
    pub granted: AtomicU32,
    /// Where this memory is mapped in the JVM.
    pub address: AtomicU64,
    /// An address in the agent's code, which finds its library among the JVM's mappings.
    pub code_address: AtomicU64,
    /// The JVM is exiting, and waits briefly for `death_seen`.
    pub dying: AtomicU32,
    pub death_seen: AtomicU32,
    pub types_used: AtomicU32,
    pub counters_used: AtomicU32,
    pub pairs_used: AtomicU32,
    pub executors_used: AtomicU32,
    pub notes_written: AtomicU64,
    pub readings_written: AtomicU64,
    /// Facts dropped because a table was full.
    pub lost: AtomicU64,
    pub error: Text<512>,
    /// A line for each glob of methods to count. One for methods to time ends in `=`, and the nanoseconds that make a call slow if any were given.
    pub globs: Text<MAX_GLOBS>,
}

/// What one thread is running. The sampler reads all of its fields at once.
#[repr(C, align(64))]
pub struct Slot {
    /// The low half is the type being executed. The high half is the type last unforked within that
    /// execution, whose body is probably being called directly.
    pub task_types: AtomicU32,
    pub tid: AtomicU32,
    /// With [`extra::ORIGINS`]: the id of the stack that submitted the running task, or 0.
    pub origin: AtomicU32,
}

const _: () = assert!(size_of::<Slot>() == SlotTable::SLOT_SIZE);

#[repr(C)]
pub struct TaskType {
    pub name: Name,
    /// The class that declares the type's `compute()` or `exec()`. Empty if the JDK wraps the user's code.
    pub body: Name,
}

/// Which of the pool's methods is running a task. The agent's native code tells its hooks.
#[derive(Clone, Copy, PartialEq)]
pub enum Caller {
    Other = 0,
    /// A method that helps while it joins or waits for quiet. It notes the queue that it took from as its own queue's
    /// `source`.
    Sourcing = 1,
    Completing = 2,
    /// `invoke`, which has submitted the task and is joining it.
    Invoking = 3,
}

/// The counts of one task type on one slot. They only rise, whichever thread has the slot.
#[repr(C, align(64))]
pub struct Counter {
    pub executed: AtomicU64,
    pub stolen: AtomicU64,
    pub forked: AtomicU64,
    pub unforked: AtomicU64,
    pub task_type: AtomicU32,
}

/// How often one thread took from one queue. Threads are named by their Java ids.
#[repr(C, align(64))]
pub struct Pair {
    pub count: AtomicU64,
    pub thief: AtomicU64,
    /// 0 for the submission queues.
    pub victim: AtomicU64,
    /// Odd while the pair is being given to other threads.
    pub generation: AtomicU32,
}

/// What one executor's hooks have counted. The counts only rise, also when the entry passes to another executor.
#[repr(C, align(64))]
pub struct ExecutorCounts {
    /// The executor's identity hash.
    pub key: AtomicU32,
    /// The Java id of one of its threads, or 0.
    pub worker: AtomicU64,
    pub rejected: AtomicU64,
    /// The tasks that were taken, and whose submission the hooks had not seen.
    pub untimed: AtomicU64,
    /// The others' nanoseconds in the queue: their sum, and their number by [`wait_bucket`].
    pub waited: AtomicU64,
    pub waits: [AtomicU32; WAIT_BUCKETS],
}

/// Each doubling has 16 buckets, up to two hours.
pub const WAIT_BUCKETS: usize = 16 * 40;

pub fn wait_bucket(nanos: u64) -> usize {
    let shift = (nanos | 16).ilog2() - 4;
    ((16 * u64::from(shift) + (nanos >> shift)) as usize).min(WAIT_BUCKETS - 1)
}

/// The middle of a bucket, which is within about 3% of all that is in it.
pub fn wait_in_bucket(bucket: usize) -> u64 {
    let shift = (bucket / 16).saturating_sub(1);
    ((2 * (bucket - 16 * shift) as u64 + 1) << shift) / 2
}

/// A Java thread, described when hooks go in, when it starts, and when it first meets a hook.
#[repr(C)]
pub struct ThreadNote {
    pub java_id: AtomicU64,
    /// The address of HotSpot's `JavaThread`, which leads to the tid when that is 0.
    pub vm_thread: AtomicU64,
    pub tid: AtomicU32,
    /// 0 unless the thread is a pool's worker.
    pub pool: AtomicU32,
    pub parallelism: AtomicU32,
    pub name: Text<226>,
}

/// One pool's queues at one moment. While they stay empty, only the first such moment is written.
#[repr(C)]
pub struct Reading {
    pub pool: AtomicU32,
    /// Tasks in the workers' queues, and in the submission queues.
    pub queued: AtomicU32,
    pub submitted: AtomicU32,
    pub parallelism: AtomicU32,
    /// Nanoseconds for which some submission that is still there is known to have waited.
    pub waited: AtomicU64,
    /// Nanoseconds since the queues were last read.
    pub covers: AtomicU64,
}

/// UTF-8 of at most `N` bytes.
#[repr(C)]
pub struct Text<const N: usize> {
    len: [AtomicU8; 2],
    bytes: [AtomicU8; N],
}

impl<const N: usize> Text<N> {
    /// Stores as many whole characters as fit.
    pub fn set(&self, text: &str) {
        let kept = &text[..text.floor_char_boundary(N)];
        self.bytes.iter().zip(kept.bytes()).for_each(|(cell, byte)| cell.store(byte, Relaxed));
        let len = (kept.len() as u16).to_le_bytes();
        self.len.iter().zip(len).for_each(|(cell, byte)| cell.store(byte, Relaxed));
    }

    pub fn bytes(&self) -> impl Iterator<Item = u8> {
        let len = u16::from_le_bytes(self.len.each_ref().map(|cell| cell.load(Relaxed)));
        self.bytes.iter().take(len.into()).map(|cell| cell.load(Relaxed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_near_the_middle_of_its_bucket() {
        for nanos in (0..3000).map(|step| 1.01_f64.powi(step) as u64).take_while(|nanos| *nanos < 1 << 43) {
            assert!(wait_in_bucket(wait_bucket(nanos)).abs_diff(nanos) <= nanos / 32, "{nanos}");
        }
        assert_eq!(wait_bucket(u64::MAX), WAIT_BUCKETS - 1);
    }

    #[test]
    fn text_is_cut_between_characters() {
        let text = Text::<4> { len: Default::default(), bytes: Default::default() };
        text.set("abcé");
        assert!(text.bytes().eq(*b"abc"));
    }
}
