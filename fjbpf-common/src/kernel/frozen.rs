//! Describes the *frozen* frames of a running virtual thread, and how the kernel finds them.
//!
//! When a virtual thread leaves its carrier, its frames are copied into *chunks* in the Java heap. When it comes back,
//! only the youngest are copied out again. The others stay frozen until it returns to them.

use bytemuck::{Pod, Zeroable};

/// The most chunks and the most bytes that are copied of one thread's frozen frames.
pub const MAX_CHUNKS: u32 = 32;
pub const MAX_FROZEN: u64 = 128 * 1024;
/// A chunk's copy starts this many words below its stack pointer, to take in its youngest frame's return address and
/// frame pointer.
pub const WORDS_BELOW_SP: u64 = 2;

/// The way from one JVM's carriers to their chunks. The fields of 32 bits are offsets.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct FrozenLayout {
    /// The address of a byte that is set while a collection has the program stopped.
    pub is_collecting: u64,
    /// In a `JavaThread`: the pointer to the record, on its stack, of the continuation that it is running.
    pub thread_entry: u32,
    /// In that record: the continuation's address.
    pub entry_continuation: u32,
    /// In a continuation: its youngest chunk.
    pub tail: u32,
    /// In a chunk: the next older one; where its frames start and end, in words; and its first word.
    pub parent: u32,
    pub sp: u32,
    pub bottom: u32,
    /// JDK 22 and the first updates of 21 have only a chunk's size, and this field to take off it. Otherwise it is 0.
    pub above_bottom: u32,
    pub words: u32,
}

/// Names a thread in the map of carriers, whose values are the addresses of their `JavaThread`s.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct CarrierKey {
    pub pid: u32,
    pub inner_tid: u32,
}

/// The head of a chunk's copy in a ring of samples. `len` bytes follow. A sample's chunks come before it, youngest
/// first.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct FrozenChunk {
    /// The sample's.
    pub time: u64,
    /// Always [`trigger::FROZEN`](super::trigger::FROZEN). A sample has its trigger in the same place.
    pub trigger: u32,
    pub tid: u32,
    pub len: u64,
}
