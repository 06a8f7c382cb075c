//! Defines the part of the agent's shared memory that holds the times of calls, under `--trace`.

use core::sync::atomic::{AtomicU32, AtomicU64};

use crate::agent::{CountedMethod, Text, WAIT_BUCKETS};

pub const MAX_TIMED: usize = 1024;
/// Threads are spread over this many sets of counts, so that they seldom share a cache line.
pub const TIME_STRIPES: usize = 8;
pub const SLOW_CALLS: usize = 8 * 1024;

#[repr(C)]
pub struct Timings {
    pub methods_used: AtomicU32,
    pub methods: [CountedMethod; MAX_TIMED],
    /// By method: the nanoseconds from which a call is slow. It rises while there are too many such calls.
    pub thresholds: [AtomicU64; MAX_TIMED],
    /// By method: the highest that has been since the profiler last cleared this.
    pub highest_thresholds: [AtomicU64; MAX_TIMED],
    /// By stripe and method: the nanoseconds of all calls. It rises with each, after that has been counted below.
    pub totals: [[AtomicU64; MAX_TIMED]; TIME_STRIPES],
    /// The same, by [`wait_bucket`](crate::agent::wait_bucket) too: the number of calls, which may wrap.
    pub counts: [[[AtomicU32; WAIT_BUCKETS]; MAX_TIMED]; TIME_STRIPES],
    pub slow_written: AtomicU64,
    /// A ring.
    pub slow: [SlowCall; SLOW_CALLS],
}

#[repr(C)]
pub struct SlowCall {
    /// On the JVM's own monotonic clock.
    pub end: AtomicU64,
    pub nanos: AtomicU64,
    pub method: AtomicU32,
    pub tid: AtomicU32,
    /// Empty for a platform thread.
    pub virtual_thread: Text<102>,
}
