//! Hands the hooks the chunks that they write the task log in.

use std::cell::RefCell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::time::{Duration, Instant};

use fjbpf_common::task_log::{ChunkHead, Log, state};

/// A program that logs faster than the profiler reads is held back, but never for longer than this.
const PATIENCE: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_micros(500);

/// A chunk is its thread's until the thread takes another or ends, whatever becomes of the profiler.
struct Held(&'static ChunkHead);

impl Drop for Held {
    fn drop(&mut self) {
        self.0.state.store(state::SEALED, Release);
    }
}

thread_local!(static HELD: RefCell<Option<Held>> = const { RefCell::new(None) });

pub fn next_chunk(log: &'static Log, session: u32) -> Option<usize> {
    let swap = |held: &RefCell<Option<Held>>| {
        held.replace(None);
        let index = wait_for_chunk(log, session)?;
        held.replace(Some(Held(&log.heads[index])));
        Some(index)
    };
    let index = HELD.try_with(swap).ok().flatten();
    if index.is_none() && log.session.load(SeqCst) == session {
        give_up(log);
    }
    index
}

/// A log with a gap is of no use, so the rest is not written.
pub fn give_up(log: &Log) {
    log.broken.store(log.session.swap(0, SeqCst).max(log.broken.load(SeqCst)), SeqCst);
}

fn wait_for_chunk(log: &Log, session: u32) -> Option<usize> {
    static SEQUENCE: AtomicU64 = AtomicU64::new(0);
    let start = Instant::now();
    // The lowest, so that few are ever touched.
    let claim = |head: &ChunkHead| {
        head.state.load(Relaxed) == state::FREE
            && head.state.compare_exchange(state::FREE, state::CLAIMED, SeqCst, Relaxed).is_ok()
    };
    while log.session.load(SeqCst) == session && start.elapsed() < PATIENCE {
        if let Some(index) = log.heads.iter().position(claim) {
            let head = &log.heads[index];
            head.written.store(0, Relaxed);
            head.session.store(session, Relaxed);
            head.tid.store(rustix::thread::gettid().as_raw_pid() as u32, Relaxed);
            head.sequence.store(SEQUENCE.fetch_add(1, Relaxed), Relaxed);
            log.chunks_used.fetch_max(index as u32 + 1, SeqCst);
            head.state.store(state::OPEN, Release);
            return Some(index);
        }
        std::thread::sleep(RETRY);
    }
    None
}

pub fn thread_clock() -> i64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}
