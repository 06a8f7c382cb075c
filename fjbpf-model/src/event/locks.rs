//! Defines the events that tell which locks threads wait for, and where their holders are.
//!
//! They are samples. The time that was waited is in the sleeps, and these only tell how to share it out.

use minicbor::{Decode, Encode};

use super::StackId;
use crate::units::{Nanos, Pid};

/// An object's address does not last, so a lock is known by its class and by a place where a thread waits for it.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Lock {
    #[n(0)]
    pub pid: Pid,
    #[n(1)]
    pub class: String,
    /// The innermost frames of one of its waiters.
    #[n(2)]
    pub awaited_at: StackId,
}

/// A thread was seen to wait for a lock.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct LockWaiter {
    #[n(0)]
    pub time: Nanos,
    #[n(1)]
    pub lock: Lock,
    /// Its innermost frames.
    #[n(2)]
    pub stack: StackId,
    /// The waiting that it stands for.
    #[n(3)]
    pub weight: Nanos,
    #[n(4)]
    pub holder: Holder,
}

/// Where a lock's holder was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub enum Holder {
    /// The lock was free, and a waiter was yet to take it.
    #[n(0)]
    Nobody,
    #[n(1)]
    NotFound,
    /// Somewhere among that lock's [`RunningHolder`]s.
    #[n(2)]
    Running,
    /// Asleep, in a native method, or without a carrier.
    #[n(3)]
    At(#[n(0)] StackId),
}

/// A CPU sample was of a thread that held a lock while others waited.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct RunningHolder {
    #[n(0)]
    pub time: Nanos,
    #[n(1)]
    pub lock: Lock,
    #[n(2)]
    pub stack: StackId,
    /// The waiting that it stands for: its CPU time, for each thread that was last seen to wait.
    #[n(3)]
    pub weight: Nanos,
}
