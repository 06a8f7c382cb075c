//! Defines the figures of the methods that `--trace` names.

use fjbpf_model::time_of_day::TimeOfDay;
use fjbpf_model::units::{Nanos, Pid, Tid};
use serde::Serialize;

#[derive(Clone, Serialize)]
pub struct TracedMethod {
    pub total_ns: Nanos,
    pub pid: Pid,
    pub method: String,
    pub calls: u64,
    pub mean_ns: Option<Nanos>,
    pub p50_ns: Option<Nanos>,
    pub p90_ns: Option<Nanos>,
    pub p99_ns: Option<Nanos>,
    pub max_ns: Option<Nanos>,
    /// How many were reported as slow.
    pub slow: u64,
    /// Every call that took longer than this is among the slow calls.
    pub listed_above_ns: Nanos,
    /// The shortest first. Empty buckets are left out.
    pub histogram: Vec<CallBucket>,
}

#[derive(Clone, Copy, Serialize)]
pub struct CallBucket {
    /// Its calls came within about 3% of this.
    pub time_ns: Nanos,
    pub count: u64,
}

#[derive(Clone, Serialize)]
pub struct SlowCall {
    pub time_ns: Nanos,
    /// 0 if it began before the range that is read.
    pub start_ns: Nanos,
    pub end_ns: Nanos,
    pub start_time: Option<TimeOfDay>,
    pub pid: Pid,
    /// `None` for a virtual thread.
    pub tid: Option<Tid>,
    pub thread: String,
    pub method: String,
}
