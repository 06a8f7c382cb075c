//! Defines the log that the hooks keep under `--exact`. `FjbpfLog2.java` writes it.
//!
//! Each thread fills chunks of records. A record is two words: the time, and then from the lowest bits up its
//! [`kind`] in 4 bits, its [`flag`]s in 4, and either a task type in 24 and a key in 32, or a clock reading.
//! A key is a task's identity hash, which two tasks may share.

use core::sync::atomic::{AtomicU32, AtomicU64};

pub const CHUNKS: usize = 4096;
pub const CHUNK_RECORDS: usize = 512;
/// Where the parts of a record's second word begin, in bits.
pub const FLAGS_AT: u32 = 4;
pub const VALUE_AT: u32 = 8;
pub const KEY_AT: u32 = 32;

#[repr(C)]
pub struct Log {
    /// Names the profiler's run, or is 0 while nothing is to be logged.
    pub session: AtomicU32,
    /// The last session that lost a record.
    pub broken: AtomicU32,
    pub chunks_used: AtomicU32,
    pub heads: [ChunkHead; CHUNKS],
    pub records: [[[AtomicU64; 2]; CHUNK_RECORDS]; CHUNKS],
}

#[repr(C, align(64))]
pub struct ChunkHead {
    pub written: AtomicU32,
    /// One of [`state`].
    pub state: AtomicU32,
    pub session: AtomicU32,
    pub tid: AtomicU32,
    /// Orders a thread's chunks.
    pub sequence: AtomicU64,
}

/// The agent moves a chunk through these, and the profiler frees it again.
pub mod state {
    pub const FREE: u32 = 0;
    pub const CLAIMED: u32 = 1;
    pub const OPEN: u32 = 2;
    pub const SEALED: u32 = 3;
}

/// Declares constants, and a list of them with their names, from which the agent's build makes Java constants.
macro_rules! numbers {
    ($($name:ident = $value:literal),* $(,)?) => {
        $(pub const $name: u8 = $value;)*
        pub const ALL: &[(&str, u8)] = &[$((stringify!($name), $value)),*];
    };
}

/// `fjbpf_model::event::entry` says what each kind and each flag means. It has its own numbers for them, which
/// recordings hold. These may change with the agent's [`VERSION`](crate::agent::VERSION).
pub mod kind {
    numbers! {
        CLOCK = 0, IDLE = 1, SPAWN = 2, PAUSE = 3, RESUME = 4, JOINED = 5, BEGIN = 6, END = 7, UNFORK = 8,
        REINITIALIZE = 9, COMPLETE = 10, ARRIVE = 11, GATHER = 12, QUIET = 13,
    }
}

pub mod flag {
    numbers! {
        FIRST = 1, FORK = 1, MOOT = 2, REJECTED = 1, CAUGHT = 2, FUTURE = 4, COUNTED = 1, MORE = 2, DIRECT = 1,
        DONE = 1, THREW = 2,
    }
}
