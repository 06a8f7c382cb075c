//! Describes the contended locks whose owners the sampler reads at each tick.
//!
//! A lock may be held for microseconds. So only a reading that is made with the stack can tell whether that stack is a holder's.

use bytemuck::{Pod, Zeroable};

pub const MAX_WATCHED_LOCKS: usize = 8;

/// One JVM's.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct LockWatches {
    /// Changes with the list, and is never 0.
    pub generation: u64,
    pub offsets: ThreadOffsets,
    /// The list ends at the first that is all zeroes.
    pub locks: [LockWatch; MAX_WATCHED_LOCKS],
}

/// Each is 0 if this JDK has no such field.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct ThreadOffsets {
    /// In a `java.lang.Thread`, its id.
    pub id: u32,
    /// In a virtual thread, the thread that it is mounted on.
    pub carrier: u32,
    /// In a `JavaThread`, the id under which it takes monitors. That is its virtual thread's while it runs one.
    pub running_id: u32,
    pub padding: u32,
}

/// The addresses of the parts of one lock.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct LockWatch {
    pub owner: u64,
    /// 1 if `owner` holds a reference to a `java.lang.Thread`, and 0 if its word is reported as it is.
    pub is_reference: u64,
    /// The first 32 bits at these two differ while any thread waits. The address 0 reads as 0.
    pub queue: [u64; 2],
    /// Two addresses, each with a value. The lock is where it was only while the words there have those values.
    pub guards: [[u64; 2]; 2],
}

/// What the sampler found at one tick.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct LockOwners {
    /// That of the list, or 0 if there is none. The rest is then undefined.
    pub generation: u64,
    /// For a carrier, see [`ThreadOffsets::running_id`]. Otherwise 0.
    pub running_id: u64,
    /// For each lock, 0 unless threads wait for it. A reference gives 32 bits of the thread's id, below 32 of its carrier's.
    pub words: [u64; MAX_WATCHED_LOCKS],
}
