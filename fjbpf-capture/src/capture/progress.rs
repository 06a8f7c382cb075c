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
/// Two CPUs are taken to fight over a cache line if both are sampled at it within this time.
const TOGETHER: Nanos = Nanos::millis(50);
const STREAMS: usize = 256;

/// The states that one thread was last sampled in, as hashes.
#[derive(Default)]
pub struct States(VecDeque<u64>);

impl States {
    /// Returns whether the thread has been in just this state before.
    pub fn repeats(&mut self, registers: Registers, stack: &[u8]) -> bool {
        let state = FxBuildHasher.hash_one((registers, &stack[..stack.len().min(STACK_BYTES)]));
        let is_known = self.0.contains(&state);
        if !is_known {
            self.0.truncate(STATES - 1);
            self.0.push_front(state);
        }
        is_known
    }
}

/// By CPU: the last atomic update that a process's threads were sampled at.
#[derive(Default)]
pub struct AtomicUpdates(FxHashMap<u32, Update>);

struct Update {
    line: u64,
    tid: Tid,
    time: Nanos,
    /// Another CPU's last update was of the same line.
    is_shared: bool,
}

impl AtomicUpdates {
    /// Returns whether another CPU is updating that line too. It must be seen twice in a row, since threads that only take
    /// turns at a line, as at the cells of a `LongAdder`, look so for a moment whenever one takes another's place.
    pub fn is_contended(&mut self, address: u64, tid: Tid, cpu: u32, time: Nanos) -> bool {
        let line = address / CACHE_LINE;
        let is_rival = |it: &Update| it.line == line && it.tid != tid && time - it.time < TOGETHER;
        let is_shared = self.0.iter().any(|(its_cpu, it)| *its_cpu != cpu && is_rival(it));
        let before = self.0.insert(cpu, Update { line, tid, time, is_shared });
        is_shared && before.is_some_and(|it| it.is_shared)
    }
}

/// The inodes of the sockets and pipes in which a process was last sampled reading the end.
#[derive(Default)]
pub struct EndedStreams(VecDeque<u64>);

impl EndedStreams {
    /// Returns whether that end has been read before. A sound program reads it once.
    pub fn is_read_again(&mut self, inode: u64) -> bool {
        let is_known = self.0.contains(&inode);
        if !is_known {
            self.0.truncate(STREAMS - 1);
            self.0.push_front(inode);
        }
        is_known
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_contended_only_by_two_threads_on_two_cpus_at_about_one_time() {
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
}
