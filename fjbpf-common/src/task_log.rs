//! The log that the hooks keep under `--exact`. `FjbpfLog2.java` writes it, and has the same numbers.
//!
//! Each thread fills chunks of records. A record is two words: the time, and then from the lowest bits up its
//! [`kind`] in 4 bits, its [`flag`]s in 4, and either a task type in 24 and a key in 32, or a clock reading.
//! A key is a task's identity hash, which two tasks may share.

use core::sync::atomic::{AtomicU32, AtomicU64};

pub const CHUNKS: usize = 4096;
pub const CHUNK_RECORDS: usize = 512;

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

pub mod kind {
    /// The thread's CPU clock. The time up to the next record went on reading it.
    pub const CLOCK: u8 = 0;
    /// Marks nothing. Two in a row show what a record costs.
    pub const IDLE: u8 = 1;
    /// A task is being queued. This also counts as a [`PAUSE`].
    pub const SPAWN: u8 = 2;
    /// The running task has called into the pool's code, until the matching [`RESUME`] or [`JOINED`].
    pub const PAUSE: u8 = 3;
    pub const RESUME: u8 = 4;
    pub const JOINED: u8 = 5;
    pub const BEGIN: u8 = 6;
    pub const END: u8 = 7;
    /// A queued task was taken back.
    pub const UNFORK: u8 = 8;
    pub const REINITIALIZE: u8 = 9;
    /// A task is completed or cancelled by a call, rather than by returning.
    pub const COMPLETE: u8 = 10;
    /// A `CountedCompleter`'s pending count is being lowered,
    pub const ARRIVE: u8 = 11;
    /// or was found to be zero.
    pub const GATHER: u8 = 12;
    /// Ends a pause in which the pool was waited for to be quiet.
    pub const QUIET: u8 = 13;
}

pub mod flag {
    /// On a `CLOCK`: the thread's first.
    pub const FIRST: u8 = 1;
    /// On a `SPAWN`: by `fork()`; and the task is done already, so it will not run.
    pub const FORK: u8 = 1;
    pub const MOOT: u8 = 2;
    /// On a `COMPLETE`: the pool refused to queue the task.
    pub const REJECTED: u8 = 1;
    /// On a `COMPLETE` or a `JOINED`: of a `CompletableFuture`.
    pub const FUTURE: u8 = 4;
    /// On a `JOINED`: the program asked for a join; and more follow before the pause is over.
    pub const COUNTED: u8 = 1;
    pub const MORE: u8 = 2;
    /// On a `BEGIN`: by a call of `compute()`.
    pub const DIRECT: u8 = 1;
    /// On an `END`: the task is done now, and whether that is by an exception.
    pub const DONE: u8 = 1;
    pub const THREW: u8 = 2;
}
