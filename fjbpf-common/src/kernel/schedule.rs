//! Defines what the kernel sums up of each thread's way through the scheduler.

use bytemuck::{Pod, Zeroable};

use super::Identity;

/// One thread's time in each scheduler state.
///
/// An interval is a stay in one state. Intervals are reported one by one while the thread's and the CPU's budgets
/// last. After that they are aggregated: only summed, in `aggregated` and in [`Tally`]s.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Schedule {
    pub who: Identity,
    /// When the kernel began to follow the thread. It is 0 while the entry is being filled in.
    pub watched_since: u64,
    /// When the current interval began.
    pub since: u64,
    pub state: u64,
    /// Time up to `since`, indexed by [`state`]. The first two follow the kernel's own accounts.
    pub totals: [u64; 3],
    /// What the kernel's two accounts stood at when the watch began.
    pub accounts_at_start: [u64; 2],
    /// The time and the number of aggregated intervals, on the CPU and runnable.
    pub aggregated: [[u64; 2]; 2],
    /// `totals[RUNNABLE]` when it last left a CPU.
    pub runnable_before: u64,
    pub migrations: u64,
    pub parks: u64,
    /// The exceptions that it has made since the stack of one was last taken.
    pub throws: u64,
    /// The time up to which the thread's budget for single intervals has been spent.
    pub budget: u64,
    /// For a GC worker: when it was last woken, and its CPU time until then.
    pub burst: [u64; 2],
    /// Where it last went to sleep. Once it has ended, the stack pointer is 0 unless it was killed in that sleep.
    pub asleep_at: SleepRegisters,
    /// One of [`detail`].
    pub detail: u64,
    /// The CPU that it last ran on, plus 1.
    pub cpu: u32,
    /// The tid of the thread of its own process that woke it, or 0.
    pub waker: u32,
    /// How often it waited for a CPU, by [`latency_bucket`].
    pub latencies: [u32; LATENCY_BUCKETS],
}

impl Schedule {
    pub fn is_the_jvms_own(&self) -> bool {
        JvmThreadKind::of(self.who.comm) != JvmThreadKind::Application
    }
}

/// How a thread's intervals are reported, until it next leaves a CPU.
pub mod detail {
    pub const ONE_BY_ONE: u64 = 0;
    /// Only as sums, but for the long ones.
    pub const AGGREGATED: u64 = 1;
    /// Not at all: only the thread's totals are kept.
    pub const TOTALS_ONLY: u64 = 2;
}

/// An interval this long is always reported, so it can also be reported in parts while it lasts.
pub const LONG_INTERVAL: u64 = 20_000_000;

pub mod state {
    pub const ON_CPU: u64 = 0;
    pub const RUNNABLE: u64 = 1;
    pub const SLEEPING: u64 = 2;
}

/// Enough to read a sleeping thread's stack from outside.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct SleepRegisters {
    pub pc: u64,
    pub fp: u64,
    /// 0 on a CPU that has no link register.
    pub link: u64,
    pub stack_top: u64,
    pub site: Site,
    /// See [`Slot::origin`](crate::agent::Slot::origin).
    pub origin: u64,
}

/// A thread that sleeps twice at one site nearly always has the same stack both times.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct Site {
    pub sp: u64,
    pub task_types: u32,
    /// One of [`fault`].
    pub fault: u32,
}

/// Says whose [`Tally`] it is, and of what.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct TallyKey {
    pub pid: u32,
    pub tid: u32,
    /// A [`Tallied`], encoded.
    pub subject: [u64; 2],
}

/// What a thread's aggregated sleeps are summed by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tallied {
    Sleeps(Site),
    /// The waker is a tid, or 0 if it was no thread of the same process.
    Wakeups {
        waker: u32,
    },
}

impl Tallied {
    /// No site has a stack pointer of 0, so that marks wake-ups.
    #[inline(always)]
    pub fn encode(self) -> [u64; 2] {
        match self {
            Self::Sleeps(site) => bytemuck::cast(site),
            Self::Wakeups { waker } => [0, waker.into()],
        }
    }

    pub fn decode(subject: [u64; 2]) -> Self {
        match subject {
            [0, waker] => Self::Wakeups { waker: waker as u32 },
            site => Self::Sleeps(bytemuck::cast(site)),
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct Tally {
    pub time: u64,
    pub count: u64,
    /// When a stack was last taken to stand for these sleeps.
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
pub enum JvmThreadKind {
    Application,
    /// One of a gang that shares the collector's work.
    GcWorker,
    /// The collector's other threads, and the VM thread, which runs its pauses.
    Gc,
    Jit,
}

impl JvmThreadKind {
    /// From the name that HotSpot gave the thread. Since JDK 26, one that is too long for the kernel has `..` in place
    /// of its middle.
    #[inline(always)]
    pub fn of(comm: [u8; 16]) -> Self {
        let [name, rest]: [[u8; 8]; 2] = bytemuck::cast(comm);
        match &name {
            b"GC Threa" | b"ParGC Th" | b"G1 Conc#" | b"G1 Marke" | b"CMS Thre" => Self::GcWorker,
            [b'Z' | b'X', b'W', b'o', b'r', b'k', b'e', b'r', _] => Self::GcWorker,
            b"Shenando" if rest[3] == b'G' => Self::GcWorker,
            b"Shenand." if rest[1] != b'T' => Self::GcWorker,
            b"ShenWork" => Self::GcWorker,
            b"VM Threa" | b"CMS Main" | [b'G', b'1', b' ', ..] => Self::Gc,
            b"Shenando" | b"Shenand." | b"ShenCont" | b"ShenRegu" | b"ShenUnco" => Self::Gc,
            [b'Z' | b'X', b'D', b'r', b'i', b'v', b'e', b'r', _] => Self::Gc,
            b"ZDirecto" | b"ZStat\0\0\0" | b"ZUncommi" | b"ZUnmappe" => Self::Gc,
            b"XDirecto" | b"XStat\0\0\0" | b"XUncommi" | b"XUnmappe" => Self::Gc,
            b"C1 Compi" | b"C2 Compi" | b"JVMCI-na" | b"JVMCI Co" | b"Sweeper " => Self::Jit,
            b"C1 Comp." | b"C2 Comp." | b"JVMCI-n." | b"JVMCI C." => Self::Jit,
            _ => Self::Application,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jvms_threads_are_known_by_the_names_that_each_jdk_gives_the_kernel() {
        let kinds: [(JvmThreadKind, &[&str]); 4] = [
            (JvmThreadKind::Jit, &["C2 CompilerThre", "C2 Comp..hread0", "C1 Comp..read11"]),
            (
                JvmThreadKind::GcWorker,
                &["Shenandoah GC T", "Shenand..eads#0", "Shenand..ads#12", "ShenWorker#1"],
            ),
            (JvmThreadKind::Gc, &["Shenandoah Cont", "Shenand..Thread", "ShenControl", "G1 Refi..kers#0"]),
            (JvmThreadKind::Application, &["ForkJoi..rker-1", "Shenzhen-1", "java"]),
        ];
        for (kind, names) in kinds {
            for name in names {
                let mut comm = [0; 16];
                comm[..name.len()].copy_from_slice(name.as_bytes());
                assert_eq!(JvmThreadKind::of(comm), kind, "{name}");
            }
        }
    }

    #[test]
    fn a_latency_is_within_an_eighth_of_its_buckets_middle() {
        for nanos in (10..33).flat_map(|bits| [1 << bits, (1 << bits) + (1 << bits) / 3, (2 << bits) - 1]) {
            let middle = latency_of(latency_bucket(nanos) as u8);
            assert!(middle.abs_diff(nanos) <= nanos / 8, "{nanos} is counted as {middle}");
        }
        assert_eq!([latency_bucket(0), latency_bucket(u64::MAX)], [0, LATENCY_BUCKETS - 1]);
    }
}
