//! Defines the events of `--exact` and `--count`, and the time that the agent covers.

use minicbor::bytes::ByteVec;
use minicbor::{Decode, Encode};

use super::entry::kind;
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
    pub threads: Vec<(Tid, Entries)>,
}

/// [`entry`](super::entry) explains the kinds and the flags.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Entry {
    pub time: Nanos,
    pub kind: u8,
    pub flags: u8,
    /// A `BEGIN`'s task type, or a `CLOCK`'s reading.
    pub value: u64,
    pub key: u32,
}

impl Entry {
    pub fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }
}

/// One thread's entries, packed: a byte with the kind and above it the flags; the time since the last entry, as
/// LEB128; the value likewise, if the kind has one; and the key in four bytes, if it has one.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
#[cbor(transparent)]
pub struct Entries(#[n(0)] ByteVec);

fn has_value(kind: u8) -> bool {
    matches!(kind, kind::CLOCK | kind::BEGIN)
}

fn has_key(kind: u8) -> bool {
    !matches!(kind, kind::CLOCK | kind::IDLE | kind::PAUSE | kind::RESUME | kind::QUIET)
}

impl FromIterator<Entry> for Entries {
    fn from_iter<I: IntoIterator<Item = Entry>>(entries: I) -> Self {
        let (mut bytes, mut last) = (Vec::new(), 0);
        let number = |bytes: &mut Vec<u8>, mut rest: u64| {
            while rest >= 0x80 {
                bytes.push(rest as u8 | 0x80);
                rest >>= 7;
            }
            bytes.push(rest as u8);
        };
        for entry in entries {
            bytes.push(entry.kind | entry.flags << 4);
            number(&mut bytes, entry.time.0.wrapping_sub(std::mem::replace(&mut last, entry.time.0)));
            if has_value(entry.kind) {
                number(&mut bytes, entry.value);
            }
            if has_key(entry.kind) {
                bytes.extend_from_slice(&entry.key.to_le_bytes());
            }
        }
        Self(bytes.into())
    }
}

impl Entries {
    /// In bytes.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = Entry> {
        let (mut rest, mut last) = (&self.0[..], 0_u64);
        let number = |rest: &mut &[u8]| {
            let mut value = 0;
            for shift in (0..64).step_by(7) {
                let byte = *rest.split_off_first()?;
                value |= u64::from(byte & 0x7f) << shift;
                if byte < 0x80 {
                    break;
                }
            }
            Some(value)
        };
        std::iter::from_fn(move || {
            let first = *rest.split_off_first()?;
            let (kind, flags) = (first & 15, first >> 4);
            last = last.wrapping_add(number(&mut rest)?);
            let value = if has_value(kind) { number(&mut rest)? } else { 0 };
            let key =
                if has_key(kind) { u32::from_le_bytes(*rest.split_off(..4)?.first_chunk()?) } else { 0 };
            Some(Entry { time: Nanos(last), kind, flags, value, key })
        })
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
