//! Finds a thread that a safepoint would have to wait for, without asking for one.
//!
//! The JVM stops a thread only where its code polls a word of memory. Unless the collector asks for more, a compiled
//! loop over an `int` has no poll, and can run for hours. A safepoint would hold all other threads for that long.

use std::time::Duration;

use fjbpf_hotspot::Usage;
use fjbpf_model::units::Tid;

use super::within;
use crate::kernel::Watchpoint;
use crate::process::Handle;

/// A thread that gets less CPU time while it is watched may only be waiting for its turn. In hundredths of a second.
const LEAST_TICKS: u64 = 10;
/// Each takes two descriptors.
const MOST_THREADS: usize = 256;

struct Watched {
    java_thread: u64,
    tid: Tid,
    ticks: u64,
    polls: Vec<Watchpoint>,
}

/// Finds a thread that runs Java code for all of `limit` with no safepoint poll. `None` too where that cannot be
/// watched.
pub fn thread_without_polls(process: &Handle, usage: &Usage, limit: Duration) -> Option<Tid> {
    // JDK 8's interpreter stops in another way.
    if usage.jvm.flag("UseCountedLoopSafepoints") == Some(true)
        || usage.jvm.flag("UseCompiler") == Some(false)
    {
        return None;
    }
    let in_java: Vec<_> = usage.jvm.java_threads()?.into_iter().filter(|it| usage.is_in_java(*it)).collect();
    let watch = |tid: Tid| {
        let ticks = process.thread_stat(tid).filter(|stat| stat.state == 'R')?.utime;
        let inner_tid = Some(process.thread(tid)?.inner_tid);
        let java_thread = *in_java.iter().find(|it| usage.jvm.inner_tid(**it) == inner_tid)?;
        let polls = usage.polled_words(java_thread)?.into_iter().map(|word| Watchpoint::set(tid, word).ok());
        Some(Watched { java_thread, tid, ticks, polls: polls.collect::<Option<_>>()? })
    };
    let mut watched: Vec<_> =
        process.tids().into_iter().filter_map(watch).take(in_java.len().min(MOST_THREADS)).collect();
    within(limit, || {
        let is_untouched = |poll: &Watchpoint| matches!(poll.was_touched(), Ok(false));
        watched.retain(|it| usage.is_in_java(it.java_thread) && it.polls.iter().all(is_untouched));
        watched.is_empty().then_some(())
    });
    let has_run =
        |it: &&Watched| process.thread_stat(it.tid).is_some_and(|now| now.utime >= it.ticks + LEAST_TICKS);
    watched.iter().find(has_run).map(|it| it.tid)
}
