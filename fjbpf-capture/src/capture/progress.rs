//! Tells from a sample's registers whether its thread is getting anywhere. Only the answers leave the collector.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use fjbpf_model::units::{Nanos, Tid};
use fjbpf_unwind::Registers;
use rustc_hash::FxBuildHasher;

/// A loop that makes no progress goes through few states: one for each of its instructions and each of the objects that it circles.
const STATES: usize = 64;
/// A loop's counter is in a register, or in a frame near the top.
const STACK_BYTES: usize = 1024;
const CACHE_LINE: u64 = 64;
/// Two CPUs are taken to fight over a cache line if both are sampled at it within this time.
const TOGETHER: Nanos = Nanos::millis(50);
const LINES: usize = 32;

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

/// The cache lines that a process's threads were last sampled updating atomically, each with the thread, its CPU and the time.
#[derive(Default)]
pub struct AtomicUpdates(VecDeque<(u64, Tid, u32, Nanos)>);

impl AtomicUpdates {
    /// Returns whether another thread has just updated that line from another CPU.
    pub fn is_contended(&mut self, address: u64, tid: Tid, cpu: u32, time: Nanos) -> bool {
        let line = address / CACHE_LINE;
        self.0.retain(|(its_line, its_tid, ..)| (*its_line, *its_tid) != (line, tid));
        self.0.truncate(LINES - 1);
        self.0.push_front((line, tid, cpu, time));
        self.0.iter().any(|(its_line, _, its_cpu, then)| {
            *its_line == line && *its_cpu != cpu && time - *then < TOGETHER
        })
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
            updates.is_contended(address, Tid(tid), cpu, Nanos::millis(millis))
        };
        assert!(second(0x1038, 2, 1, 102));
        assert!(!second(0x1040, 2, 1, 102) && !second(0x1000, 1, 1, 102));
        assert!(!second(0x1000, 2, 0, 102) && !second(0x1000, 2, 1, 200));
    }
}
