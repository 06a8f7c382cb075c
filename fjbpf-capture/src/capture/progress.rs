//! Tells from a sample's registers whether its thread is getting anywhere. Only the answers leave the collector.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use fjbpf_model::units::{Nanos, Tid};
use fjbpf_unwind::Registers;
use rustc_hash::{FxBuildHasher, FxHashMap};

/// A loop that makes no progress goes through few states: one for each of its instructions and each of the objects that it circles.
const STATES: usize = 64;
/// A loop's counter is in a register, or in a frame near the top.
const STACK_BYTES: usize = 1024;
const CACHE_LINE: u64 = 64;
/// Two threads are taken to share a cache line if both are sampled at it within this time.
const TOGETHER: Nanos = Nanos::millis(50);
/// A line is as good as the only one if it has this many of so many updates in a row.
const ONE_LINE: (usize, usize) = (30, 32);
const STREAMS: usize = 256;

/// The last `N` different values that were met.
#[derive(Default)]
struct Met<const N: usize>(VecDeque<u64>);

impl<const N: usize> Met<N> {
    fn again(&mut self, value: u64) -> bool {
        let is_known = self.0.contains(&value);
        if !is_known {
            self.0.truncate(N - 1);
            self.0.push_front(value);
        }
        is_known
    }
}

/// The states that one thread was last sampled in, as hashes.
#[derive(Default)]
pub struct States(Met<STATES>);

impl States {
    /// Returns whether the thread has been in just this state before.
    pub fn repeats(&mut self, registers: Registers, stack: &[u8]) -> bool {
        self.0.again(FxBuildHasher.hash_one((registers, &stack[..stack.len().min(STACK_BYTES)])))
    }
}

/// The atomic updates that a process's threads were last sampled at.
#[derive(Default)]
pub struct AtomicUpdates {
    /// Each with whether another CPU's last update was of the same line.
    by_cpu: FxHashMap<u32, (Update, bool)>,
    /// On any CPU, the newest first.
    latest: VecDeque<Update>,
}

#[derive(Clone, Copy)]
struct Update {
    line: u64,
    tid: Tid,
    time: Nanos,
}

impl AtomicUpdates {
    /// Returns whether other threads are updating that line too.
    ///
    /// Threads that are spread over several lines, as over the cells of a `LongAdder`, also share each with a few others, but
    /// only take turns at it. So either two CPUs must be at the line at once, or there must be hardly any other line. The second
    /// finds it on a busy machine, where the threads may all be on one CPU.
    pub fn is_contended(&mut self, address: u64, tid: Tid, cpu: u32, time: Nanos) -> bool {
        let update = Update { line: address / CACHE_LINE, tid, time };
        let is_rival = |it: &Update| it.line == update.line && it.tid != tid && time - it.time < TOGETHER;
        let is_shared = self.by_cpu.iter().any(|(its_cpu, (it, _))| *its_cpu != cpu && is_rival(it));
        // It looks so for a moment whenever one thread takes another's place, but not twice in a row.
        let was_shared = self.by_cpu.insert(cpu, (update, is_shared)).is_some_and(|(_, it)| it);
        self.latest.truncate(ONE_LINE.1 - 1);
        self.latest.push_front(update);
        let is_only_line = self.latest.iter().filter(|it| it.line == update.line).count() >= ONE_LINE.0;
        (is_shared && was_shared) || (is_only_line && self.latest.iter().any(is_rival))
    }
}

/// The inodes of the sockets and pipes in which a process was last sampled reading the end.
#[derive(Default)]
pub struct EndedStreams(Met<STREAMS>);

impl EndedStreams {
    /// Returns whether that end has been read before. A sound program reads it once.
    pub fn is_read_again(&mut self, inode: u64) -> bool {
        self.0.again(inode)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_of_several_lines_is_contended_only_by_two_threads_on_two_cpus_at_about_one_time() {
        let second = |address, tid, cpu, millis| {
            let mut updates = AtomicUpdates::default();
            assert!(!updates.is_contended(0x1000, Tid(1), 0, Nanos::millis(100)));
            assert!(!updates.is_contended(address, Tid(tid), cpu, Nanos::millis(millis)));
            updates.is_contended(address, Tid(tid), cpu, Nanos::millis(millis + 2))
        };
        assert!(second(0x1038, 2, 1, 102));
        assert!(!second(0x1040, 2, 1, 102) && !second(0x1000, 1, 1, 102));
        assert!(!second(0x1000, 2, 0, 102) && !second(0x1000, 2, 1, 200));
    }

    #[test]
    fn on_one_cpu_a_line_is_contended_if_all_the_threads_share_it() {
        let contended = |threads: u64, lines: u64| {
            let mut updates = AtomicUpdates::default();
            let is_contended = |turn: &u64| {
                let thread = turn / 2 % threads;
                updates.is_contended(thread % lines * 64, Tid(thread as u32), 0, Nanos::millis(2 * turn))
            };
            (0..1000).filter(is_contended).count()
        };
        assert!(contended(2, 1) > 950 && contended(8, 1) > 950);
        assert_eq!([contended(1, 1), contended(2, 2), contended(8, 2)], [0; 3]);
    }
}
