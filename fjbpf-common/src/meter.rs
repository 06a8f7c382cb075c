//! Keeps one CPU's account of its busy time and its cycles from one tick of the sampler to the next.
//!
//! The eBPF programs keep it, and so do the simulated CPUs of the tests.

use bytemuck::{Pod, Zeroable};

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Meter {
    /// One word, since a tick in NMI can interrupt a change to it. Its lowest bit is set while the CPU is idle, and the
    /// rest is then its busy time so far. While it is busy, the rest is its idle time. It is 0 until either is known.
    clock: u64,
    /// The sums at the last tick, or zero.
    last: SinceTick,
}

/// What passed on one CPU, in nanoseconds but for the cycles.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct SinceTick {
    pub elapsed: u64,
    /// The time with any task on the CPU but the idle one.
    pub busy: u64,
    pub cycles: u64,
    /// The time for which the cycle counter was on the hardware, which it may have to share.
    pub counted: u64,
}

impl Meter {
    #[inline(always)]
    fn busy_until(&self, time: u64) -> u64 {
        if self.clock & 1 != 0 { self.clock >> 1 } else { time.saturating_sub(self.clock >> 1) }
    }

    /// The CPU switches to its idle task, or from it.
    #[inline(always)]
    pub fn set_idle(&mut self, is_idle: bool, time: u64) {
        let busy = if self.clock == 0 { 0 } else { self.busy_until(time) };
        self.clock = if is_idle { busy << 1 | 1 } else { (time - busy) << 1 };
    }

    /// A tick has found the CPU busy, with its counter at these readings. The first gives an empty interval.
    #[inline(always)]
    pub fn tick(&mut self, time: u64, cycles: u64, counted: u64) -> SinceTick {
        if self.clock == 0 {
            self.set_idle(false, time);
        }
        let now = SinceTick { elapsed: time, busy: self.busy_until(time), cycles, counted };
        let last = core::mem::replace(&mut self.last, now);
        let last = if last.elapsed == 0 { now } else { last };
        SinceTick {
            elapsed: now.elapsed.wrapping_sub(last.elapsed),
            busy: now.busy.saturating_sub(last.busy),
            cycles: now.cycles.wrapping_sub(last.cycles),
            counted: now.counted.wrapping_sub(last.counted),
        }
    }

    /// When it last ticked, and for how long the CPU has been busy in all.
    pub fn reading(&self, time: u64) -> (u64, u64) {
        (self.last.elapsed, if self.clock == 0 { 0 } else { self.busy_until(time) })
    }
}
