//! Checks, from outside, that a JVM has room for all that attaching takes.
//!
//! `docs/attaching.md` sets each need beside what `cargo xtask bench room` measures.

use std::fmt;
use std::time::Duration;

use fjbpf_common::agent::{MAP_IN_MEMORY, Shared};
use fjbpf_common::task_log::Log;
use fjbpf_hotspot::{Space, Usage};
use fjbpf_model::text::{bytes, count, duration};
use fjbpf_model::units::Nanos;
use rustix::fs::OFlags;

use super::{polls, within};
use crate::process::{Handle, memory_left_on_machine};

const METASPACE: u64 = 4 << 20;
const CLASS_SPACE: u64 = 1 << 20;
const USUAL_CLASS_SPACE: u64 = 1 << 30;
const HEAP: u64 = 4 << 20;
const HEAP_REGIONS: u64 = 3;
const CODE_CACHE: u64 = 256 << 10;
/// For the library, the tables that it shares, and the compilers' working memory.
const MEMORY: u64 = 32 << 20;
/// The interpreter touches 80 KiB beyond a thread's stack pointer, where compiled code touches one page.
const MEMORY_A_THREAD: u64 = 96 << 10;
/// Two threads come with the agent. The JVM may start more compilers, and each thread an arena of 64 MiB for `malloc`.
const THREADS: u64 = 16;
const ADDRESS_SPACE: u64 = size_of::<Shared>() as u64 + (512 << 20);
const MAPPINGS: u64 = 256;
const DESCRIPTORS: u64 = 16;
/// The trigger, the socket, the library and the perf map.
const FILES_IN_TMP: u64 = 16;
/// Attaching stops the JVM about ten times.
const SLOW_SAFEPOINT: Nanos = Nanos::millis(1000);

const MORE_CODE_CACHE: &str = "raise -XX:ReservedCodeCacheSize";

/// How long to wait for a pause to end, or for a collection to make room.
const PATIENCE: Duration = Duration::from_secs(1);

/// What is asked of the agent, as far as that takes room.
#[derive(Clone, Copy, Default, clap::Args)]
pub struct Demand {
    #[arg(long)]
    pub task_log: bool,
    /// `--count` may replace any number of classes, and each keeps its old version for a while.
    #[arg(long)]
    pub many_classes: bool,
    /// The hooks are in, and are to come off. That replaces the same classes again, and takes nothing else.
    #[arg(long)]
    pub unhooking: bool,
}

/// Says what is short, and what would mend that.
#[derive(Debug)]
pub struct Shortage(pub(super) String);

impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Shortage {}

impl Shortage {
    /// Without the remedy. A shortage comes from the helper process as one line, so it is not kept in parts.
    pub fn cause(&self) -> &str {
        self.0.rsplit_once("; ").map_or(&self.0, |(cause, _)| cause)
    }
}

fn shortage<T>(cause: impl fmt::Display, remedy: &str) -> Result<T, Shortage> {
    Err(Shortage(format!("{cause}; {remedy}, or risk it with --force-attach")))
}

fn require(
    what: &str,
    left: Option<u64>,
    need: u64,
    show: fn(u64) -> String,
    remedy: &str,
) -> Result<(), Shortage> {
    match left {
        Some(left) if left < need => shortage(
            format!("it is short of {what}, with {} left where attaching needs {}", show(left), show(need)),
            remedy,
        ),
        _ => Ok(()),
    }
}

/// Fails with the first kind of room that is short. The checks may take two seconds.
pub fn check(process: &Handle, usage: &mut Usage, demand: Demand) -> Result<(), Shortage> {
    if demand.unhooking {
        return check_for_unhooking(process, usage, demand);
    }
    check_counts(process)?;
    let growth = patiently(|| Ok(check_spaces(usage, demand)? + check_code_cache(usage)?))?;
    check_memory(process, usage, demand, growth)?;
    check_stacks(process, usage)?;
    check_polls(process, usage)
}

/// Taking the hooks off replaces classes again. It starts no thread, and does not discard all compiled code.
fn check_for_unhooking(process: &Handle, usage: &mut Usage, demand: Demand) -> Result<(), Shortage> {
    let growth = patiently(|| check_spaces(usage, demand))?;
    require(
        "memory in its cgroup",
        process.memory_left_in_cgroup(),
        growth,
        bytes,
        "raise its memory limit",
    )?;
    check_stacks(process, usage)?;
    check_polls(process, usage)
}

/// For what a collection may change at any moment: checks again until there is room, or patience runs out.
fn patiently(mut check: impl FnMut() -> Result<u64, Shortage>) -> Result<u64, Shortage> {
    let mut outcome = Ok(0);
    within(PATIENCE, || {
        outcome = check();
        outcome.as_ref().ok().map(drop)
    });
    outcome
}

fn check_counts(process: &Handle) -> Result<(), Shortage> {
    if !process.has_visible_cgroups() {
        let remedy = "give fjbpf the host's /sys/fs/cgroup, as --cgroupns=host does";
        return shortage("fjbpf cannot see its cgroup's limits on memory and threads", remedy);
    }
    require("file descriptors", process.descriptors_left(), DESCRIPTORS, count, "raise its ulimit -n")?;
    require("threads in its cgroup", process.threads_left_in_cgroup(), THREADS, count, "raise pids.max")?;
    require("threads for its user", process.threads_left_for_user(), THREADS, count, "raise its ulimit -u")?;
    require("memory mappings", process.mappings_left(), MAPPINGS, count, "raise vm.max_map_count")?;
    // Some file systems have no limit on files, and report that as none of none.
    let files = tmp(process).filter(|tmp| tmp.f_files > 0).map(|tmp| tmp.f_ffree);
    require("inodes in /tmp", files, FILES_IN_TMP, count, "delete some files there")
}

fn tmp(process: &Handle) -> Option<rustix::fs::StatFs> {
    rustix::fs::fstatfs(process.root().ok()?.locate("/tmp", OFlags::DIRECTORY).ok()?).ok()
}

/// Checks what replacing any class takes. Returns the bytes that Metaspace may grow by.
fn check_spaces(usage: &mut Usage, demand: Demand) -> Result<u64, Shortage> {
    // A JVM that is out of heap or Metaspace collects all the time, and the cause says more than the pauses do.
    check_heap(usage)?;
    let metaspace = check_metaspace(usage, demand)?;
    check_safepoints(usage)?;
    if usage.has_stopped_compiling() == Some(true) {
        let cause =
            "its code cache has filled up, so code that attaching discards would not be compiled again";
        return shortage(cause, MORE_CODE_CACHE);
    }
    Ok(metaspace)
}

fn check_heap(usage: &mut Usage) -> Result<(), Shortage> {
    // A collector may be in the middle of counting.
    let read = |millis| {
        std::thread::sleep(Duration::from_millis(millis));
        usage.jvm.old_heap()
    };
    let Some(heap) = [0, 1, 10, 50].into_iter().find_map(read) else {
        return shortage("fjbpf cannot read how full its heap is", "run it without -XX:-UsePerfData");
    };
    let need = HEAP.max(usage.jvm.heap_region().unwrap_or(0).saturating_mul(HEAP_REGIONS));
    require("heap", Some(heap.free()), need, bytes, "raise -Xmx")
}

fn check_metaspace(usage: &Usage, demand: Demand) -> Result<u64, Shortage> {
    let limit = usage.jvm.size_flag("MaxMetaspaceSize").filter(|limit| *limit < 1 << 48);
    let [Some(other), classes] = usage.metaspace() else {
        let cause = "its Metaspace has a limit, and its libjvm.so lacks the symbols that tell how full it is";
        let class_limit =
            usage.jvm.size_flag("CompressedClassSpaceSize").filter(|it| *it < USUAL_CLASS_SPACE);
        return limit
            .or(class_limit)
            .map_or(Ok(()), |_| shortage(cause, "use a JDK that is not stripped"))
            .map(|()| METASPACE);
    };
    let used = other.used + classes.map_or(0, |classes| classes.used);
    let (need, remedy) = match demand.many_classes {
        true => (METASPACE + used, "raise -XX:MaxMetaspaceSize, give --count single classes"),
        false => (METASPACE, "raise -XX:MaxMetaspaceSize"),
    };
    require("Metaspace", limit.map(|most| Space { used, most }.free()), need, bytes, remedy)?;
    let remedy = "raise -XX:CompressedClassSpaceSize";
    require("Metaspace for classes", classes.map(Space::free), CLASS_SPACE, bytes, remedy)?;
    Ok(need)
}

fn check_safepoints(usage: &mut Usage) -> Result<(), Shortage> {
    if usage.is_at_safepoint() == Some(true) {
        let cause = "it is stuck at a safepoint, or on its way to one, and attaching needs several more";
        return shortage(cause, "try again when its threads run");
    }
    let readings = usage.jvm.readings().unwrap_or_default();
    match readings.reaching_safepoints.zip(readings.safepoints).and_then(|(time, all)| time.checked_div(all))
    {
        Some(mean) if Nanos(mean) > SLOW_SAFEPOINT => shortage(
            format!(
                "it takes {} on average to reach a safepoint, and attaching needs several",
                duration(Nanos(mean))
            ),
            "run it with -XX:+UseCountedLoopSafepoints",
        ),
        _ => Ok(()),
    }
}

fn check_polls(process: &Handle, usage: &Usage) -> Result<(), Shortage> {
    let Some(tid) = polls::thread_without_polls(process, usage, Duration::from_nanos(SLOW_SAFEPOINT.0))
    else {
        return Ok(());
    };
    let name = process.thread(tid).map(|it| it.comm).unwrap_or_default();
    shortage(
        format!(
            "its thread {tid} ({name}) is in a long loop with no safepoint, and attaching would stop all others until that ends"
        ),
        "run it with -XX:+UseCountedLoopSafepoints",
    )
}

/// Checks that all code can be compiled again, since the first replacement discards it. Returns the bytes of that code.
fn check_code_cache(usage: &Usage) -> Result<u64, Shortage> {
    let Some(cache) = usage.code_cache() else { return Ok(0) };
    // Discarded code is freed only after a while. A JVM that never flushes code stops compiling for good when the
    // cache fills, so it needs room for a whole second copy.
    let flushes =
        ["UseCodeCacheFlushing", "MethodFlushing"].iter().all(|it| usage.jvm.flag(it) != Some(false));
    let need = CODE_CACHE + if flushes { cache.used / 8 } else { cache.used };
    require("code cache", Some(cache.free()), need, bytes, MORE_CODE_CACHE).map(|()| cache.used)
}

fn check_memory(process: &Handle, usage: &Usage, demand: Demand, growth: u64) -> Result<(), Shortage> {
    let threads = usage.jvm.java_threads().map_or(0, |threads| threads.len() as u64);
    let log = if demand.task_log { size_of::<Log>() as u64 } else { 0 };
    let map = if tmp(process).is_some_and(|tmp| tmp.f_type == libc::TMPFS_MAGIC) { MAP_IN_MEMORY } else { 0 };
    let need = MEMORY + threads * MEMORY_A_THREAD + growth + log + map;
    let for_threads = format!("for {} threads", count(threads));
    let in_cgroup = format!("memory in its cgroup {for_threads}");
    require(&in_cgroup, process.memory_left_in_cgroup(), need, bytes, "raise its memory limit")?;
    require(
        &format!("memory on this machine {for_threads}"),
        memory_left_on_machine(),
        need,
        bytes,
        "free some",
    )?;
    require("data memory", process.data_left(), MEMORY + growth, bytes, "raise its ulimit -d")?;
    require("address space", process.address_space_left(), ADDRESS_SPACE, bytes, "raise its ulimit -v")
}

fn check_stacks(process: &Handle, usage: &mut Usage) -> Result<(), Shortage> {
    for thread in usage.jvm.java_threads().unwrap_or_default() {
        let Some(stack) = usage.jvm.stack_of(thread) else { continue };
        let (need, size) = (usage.jvm.interpreted_depth(&stack), stack.end - stack.start);
        // The rest is for the JVM's guard pages, and for frames that are larger than most.
        if need > size / 4 * 3 {
            let inner_tid = usage.jvm.inner_tid(thread);
            let mut listed = process.tids().into_iter().filter_map(|tid| process.thread(tid));
            let name = listed
                .find(|it| Some(it.inner_tid) == inner_tid)
                .map(|it| format!("{} ({})", it.tid, it.comm));
            let cause = format!(
                "it is short of stack, as the deepest calls of thread {} would take about {} of {} once attaching discards their code",
                name.unwrap_or_default(),
                bytes(need),
                bytes(size),
            );
            return shortage(cause, "raise -Xss");
        }
    }
    Ok(())
}
