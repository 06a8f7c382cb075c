//! Defines the figures of the locks, and of the other things that threads wait at.

use fjbpf_model::units::{Nanos, Pid};
use serde::Serialize;

use crate::profile::WaitKind;

/// The locks of one class that are waited for at the same places. Where a kind has no holders, all of one class are one row.
#[derive(Clone, Serialize)]
pub struct Lock {
    /// Summed over its waiters.
    pub wait_ns: Nanos,
    /// It is from samples of virtual threads.
    pub estimated: bool,
    pub pid: Pid,
    /// `None` for a monitor or a class whose waits were never sampled.
    pub class: Option<String>,
    pub kind: WaitKind,
    pub waiters: Vec<LockWaiters>,
    /// `None` if its kind has none, or its waits were never sampled.
    pub holders: Option<Vec<LockHolder>>,
    /// The part of the waits in which the lock was free, and a waiter was yet to take it.
    pub free_ns: Option<Nanos>,
    /// The part in which its holder, or where that was, could not be found.
    pub unexplained_ns: Option<Nanos>,
    /// The sampled CPU time of its holders while others waited.
    #[serde(skip)]
    pub held_cpu: Nanos,
}

#[derive(Clone, Serialize)]
pub struct LockWaiters {
    pub time_ns: Nanos,
    pub place: Option<String>,
    /// The heaviest of those that lead there, root first.
    pub stack: Vec<String>,
}

#[derive(Clone, Serialize)]
pub struct LockHolder {
    /// The part of the waits in which the holder was here. It is estimated from samples.
    pub time_ns: Nanos,
    /// The part of that in which it was running Java code.
    pub running_ns: Nanos,
    pub place: Option<String>,
    /// The heaviest of those that lead there, root first.
    pub stack: Vec<String>,
}
