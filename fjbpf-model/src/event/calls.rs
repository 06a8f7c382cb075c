//! Defines the events of `--trace`.

use minicbor::{Decode, Encode};

use crate::units::{Nanos, Pid, Tid};

/// The calls of one method that have ended since the last tick.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct CallTimes {
    #[n(0)]
    pub time: Nanos,
    #[n(1)]
    pub pid: Pid,
    #[n(2)]
    pub method: String,
    #[n(3)]
    pub total: Nanos,
    /// Lengths, each with the number of calls that came within about 3% of it.
    #[n(4)]
    pub lengths: Vec<(Nanos, u64)>,
    /// Every call that took longer than this was reported as a [`SlowCall`].
    #[n(5)]
    pub threshold: Nanos,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct SlowCall {
    /// When it ended.
    #[n(0)]
    pub time: Nanos,
    #[n(1)]
    pub length: Nanos,
    /// For a virtual thread, its carrier at the end.
    #[n(2)]
    pub tid: Tid,
    #[n(3)]
    pub method: String,
    /// The name of the thread, if it is a virtual one.
    #[n(4)]
    pub virtual_thread: Option<String>,
}
