//! Defines what the probes on a collection's end and on native allocators are told, and what they keep.

use bytemuck::{Pod, Zeroable};

/// Where a JVM keeps the words that tell how full its heap is: for each space, the address of one to add and of one to subtract.
/// An address of 0 stands for 0.
pub type HeapGauge = [[u64; 2]; 4];

/// The most sampled blocks that are followed, in all processes.
pub const MAX_BLOCKS: u32 = 128 * 1024;
/// The most threads that are in an allocator at once.
pub const MAX_ALLOCATOR_CALLS: u32 = 4096;
/// The mean number of bytes between two samples of native allocations, unless those would come too often.
pub const NATIVE_PERIOD: u64 = 8 * 1024;

/// What a probe at the start of an allocator's function does, and what its arguments are.
pub mod allocator {
    /// The size, a factor for it or 0, and where the address is put or 0 if it is returned.
    pub const ALLOCATES: u32 = 0;
    /// The length, the protection, the flags and the address.
    pub const MAPS: u32 = 1;
    /// The address.
    pub const FREES: u32 = 2;
}

/// One process's traffic with its allocators.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct AllocatorTraffic {
    /// How often the probes on allocating have fired, and those on freeing.
    pub allocating: u64,
    pub freeing: u64,
    /// For each class of sizes, the time by which its samples so far will have been earned.
    pub earned_at: [u64; 8],
}

/// A call of an allocator that has not returned yet.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct AllocatorCall {
    /// As the call began, and so also as it will end.
    pub sp: u64,
    pub time: u64,
    /// Where the block's address will be put, or 0 if it will be returned.
    pub out: u64,
    /// Its `bytes` are 0 unless the call is sampled.
    pub block: NativeBlock,
}

/// A sampled call of `malloc` or `mmap`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct NativeBlock {
    pub address: u64,
    pub size: u64,
    /// What the sample stands for.
    pub bytes: u64,
    pub is_mapping: u64,
}

/// Leads to the time of the block's sample, until it is freed.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct BlockKey {
    pub pid: u64,
    pub address: u64,
}
