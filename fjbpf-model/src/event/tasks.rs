//! Defines the events of `--exact` and `--count`, and the time that the agent covers.

use minicbor::decode::{Decoder, Error};
use minicbor::{Decode, Encode};

use super::Entries;
use crate::units::{Nanos, Pid, Tid};

/// A batch of one JVM's task log. Merged by time, its entries never put an effect before its cause.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct TaskLog {
    #[n(0)]
    pub time: Nanos,
    #[n(1)]
    pub pid: Pid,
    /// Counts the process's batches from 0, so that a missing one shows.
    #[n(2)]
    pub sequence: u64,
    /// The agent lost a record, and logs no more.
    #[n(3)]
    pub broken: bool,
    #[n(4)]
    #[cbor(decode_with = "decode_threads")]
    pub threads: Vec<(Tid, Entries)>,
}

/// An agent has room for a sixteenth as many.
const MOST_THREADS: u64 = 1 << 16;

fn decode_threads<C>(decoder: &mut Decoder, context: &mut C) -> Result<Vec<(Tid, Entries)>, Error> {
    match decoder.probe().array()? {
        Some(..=MOST_THREADS) => Vec::decode(decoder, context),
        _ => Err(Error::message("too many threads in a task log")),
    }
}

/// More calls of a method. A count of 0 tells that it is being counted.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Calls {
    #[n(0)]
    pub time: Nanos,
    #[n(1)]
    pub pid: Pid,
    #[n(2)]
    pub method: String,
    #[n(3)]
    pub count: u64,
}

/// More time, up to `time`, for which a JVM had the agent's hooks in.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct HookedTime {
    #[n(0)]
    pub time: Nanos,
    #[n(1)]
    pub pid: Pid,
    #[n(2)]
    pub counted: Nanos,
    /// The part of it in which the JVM was compiling again the code that the agent made it throw away.
    #[n(3)]
    pub recompiling: Nanos,
}
