//! Defines the events that tell who waits for whom, among the threads that have been asleep for long.

use minicbor::{Decode, Encode};

use super::StackId;
use crate::units::{Nanos, Pid, Tid};

/// One look at those threads, and at the threads that they wait for. It replaces the JVM's last.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Standstill {
    #[n(0)]
    pub time: Nanos,
    #[n(1)]
    pub pid: Pid,
    #[n(2)]
    pub parties: Vec<Party>,
}

/// A thread waits for a child process, which has slept since the last tick in a write to a pipe that this JVM should read.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct FullPipe {
    #[n(0)]
    pub time: Nanos,
    #[n(1)]
    pub tid: Tid,
    #[n(2)]
    pub child: Pid,
    #[n(3)]
    pub comm: String,
}

/// A thread of either kind.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Party {
    /// As `Thread.getId()` gives it.
    #[n(0)]
    pub id: u64,
    #[n(1)]
    pub presence: Presence,
    #[n(2)]
    pub awaits: Option<Awaited>,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Presence {
    /// It is this platform thread, or is mounted on it.
    #[n(0)]
    On(#[n(0)] Tid),
    /// A virtual thread that has no carrier.
    #[n(1)]
    Unmounted(#[n(0)] StackId),
    /// With its name, unless it was virtual.
    #[n(2)]
    Ended(#[n(0)] Option<String>),
    /// It was changing its state just then.
    #[n(3)]
    Moving,
}

/// Something that only one thread can give.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Awaited {
    #[n(0)]
    pub kind: AwaitedKind,
    /// That of the lock, or the one that is being initialised.
    #[n(1)]
    pub class: Option<String>,
    /// The id of that thread. `None` if the lock is free or its holder was not found, or if the task has not begun.
    #[n(2)]
    pub from: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
#[cbor(index_only)]
pub enum AwaitedKind {
    #[n(0)]
    Lock,
    /// The end of a class's initialiser.
    #[n(1)]
    Initialiser,
    /// The end of a thread.
    #[n(2)]
    Thread,
    /// The result of a `FutureTask`.
    #[n(3)]
    Task,
}
