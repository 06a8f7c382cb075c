//! Defines the events that tell what the JVM did for itself.

use minicbor::{Decode, Encode};

use super::Context;
use crate::units::{Nanos, Pid, Tid};

/// What is being watched in a JVM. Where something is not, the lack of its events does not mean that it never happened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub struct Probes {
    /// The JVM's library has USDT probes. If this is false, the probes are on its symbols.
    #[n(0)]
    pub usdt: bool,
    #[n(1)]
    pub safepoints: bool,
    #[n(2)]
    pub collections: bool,
    #[n(3)]
    pub compilations: bool,
    #[n(4)]
    pub class_inits: bool,
    #[n(5)]
    pub parks: bool,
}

/// A long one is reported in parts, so that one that never ends shows too.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Activity {
    #[n(0)]
    pub tid: Tid,
    #[n(1)]
    pub kind: ActivityKind,
    #[n(2)]
    pub name: String,
    #[n(3)]
    pub start: Nanos,
    #[n(4)]
    pub end: Nanos,
    /// The part spent in other activities, which were reported before it.
    #[n(5)]
    pub nested: Nanos,
    /// Set if it continues an earlier part: the time in the earlier parts that was not nested.
    #[n(6)]
    pub earlier: Option<Nanos>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
#[cbor(index_only)]
pub enum ActivityKind {
    /// From asking the threads to stop to letting them go.
    #[n(0)]
    Safepoint,
    /// A VM operation, while they are stopped.
    #[n(1)]
    Operation,
    #[n(2)]
    Compilation,
    #[n(3)]
    ClassInit,
}

/// Collections that ended, as the JVM's `GarbageCollectorMXBean`s count them.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Collections {
    #[n(0)]
    pub time: Nanos,
    #[n(1)]
    pub pid: Pid,
    #[n(2)]
    pub count: u64,
}

/// From the JVM's performance counters.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Gauges {
    #[n(0)]
    pub time: Nanos,
    #[n(1)]
    pub pid: Pid,
    #[n(2)]
    pub heap_used: Option<u64>,
    #[n(3)]
    pub heap_committed: Option<u64>,
    #[n(4)]
    pub threads: Option<u64>,
    #[n(5)]
    pub classes: Option<u64>,
}

/// A sampled allocation, with all that it stands for. The stack's leaf is the class.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Allocation {
    #[n(0)]
    pub time: Nanos,
    #[n(1)]
    pub tid: Tid,
    #[n(2)]
    pub context: Context,
    #[n(3)]
    pub bytes: u64,
    #[n(4)]
    pub objects: u64,
}

/// A thread has made an exception that has a stack trace. Where there are many, one stands for `count`, and in a storm of them there are none.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Throw {
    #[n(0)]
    pub time: Nanos,
    #[n(1)]
    pub tid: Tid,
    #[n(2)]
    pub context: Context,
    #[n(3)]
    pub count: u64,
}
