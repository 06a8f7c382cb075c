//! Describes a stack that the kernel has copied, and why it did.

use bytemuck::{Pod, Zeroable};

use super::{Identity, LockOwners, NativeBlock, Payload};
use crate::arch::REGISTER_WORDS;
use crate::meter::SinceTick;

/// The most of one thread's stack that a sample copies.
pub const MAX_STACK_COPY: u64 = 1024 * 1024;
/// The rings that samples go through. On a machine with more CPUs, they share them by turns.
pub const MAX_RINGS: u32 = 8;
pub const RING_SIZE: u32 = 8 << 20;
pub const MAX_KERNEL_FRAMES: usize = 127;

/// The head of a sample, or of a stack with another trigger. `stack_len` bytes of the user stack follow.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Sample {
    pub time: u64,
    /// One of [`trigger`], which says what `payload` holds.
    pub trigger: u32,
    pub cpu: u32,
    pub payload: Payload,
    pub who: Identity,
    pub registers: [u64; REGISTER_WORDS],
    /// Only a tick has these.
    pub owners: LockOwners,
    pub stack_start: u64,
    pub stack_len: u32,
    pub flags: u32,
    /// What the thread's slot in the agent held, or 0.
    pub task_types: u32,
    pub origin: u32,
    pub padding: u32,
    pub kernel_len: u32,
    pub kernel: [u64; MAX_KERNEL_FRAMES],
}

impl Sample {
    /// The thread has no user stack: it belongs to the kernel, is exiting, or has not saved its registers yet.
    pub const KERNEL_ONLY: u32 = 1;
    /// The stack was larger than what was copied.
    pub const CUT: u32 = 2;
    /// The thread is running a virtual thread, all of whose [frozen frames](super::FrozenChunk) came before the sample.
    pub const WITH_FROZEN: u32 = 4;

    /// Why the stack was taken.
    pub fn cause(&self) -> Cause {
        match self.trigger {
            trigger::TICK => Cause::Tick(bytemuck::cast(self.payload)),
            trigger::SLEEP => Cause::Sleep(bytemuck::cast(self.payload)),
            trigger::ALLOCATION => Cause::Allocation(bytemuck::cast(self.payload)),
            trigger::SUBMISSION => Cause::Submission(bytemuck::cast(self.payload)),
            trigger::NATIVE_BLOCK => Cause::NativeBlock(bytemuck::cast(self.payload)),
            trigger::THROW => Cause::Throw { count: self.payload[0] },
            _ => Cause::Spawn,
        }
    }
}

/// The numbers by which the kernel tells a [`Cause`].
pub mod trigger {
    pub const TICK: u32 = 0;
    pub const SLEEP: u32 = 1;
    pub const SPAWN: u32 = 2;
    pub const ALLOCATION: u32 = 3;
    /// The record is no sample, but a [`FrozenChunk`](crate::kernel::FrozenChunk).
    pub const FROZEN: u32 = 4;
    pub const SUBMISSION: u32 = 5;
    pub const THROW: u32 = 6;
    pub const NATIVE_BLOCK: u32 = 7;
}

/// A sample's trigger with its payload, decoded.
#[derive(Clone, Copy, Debug)]
pub enum Cause {
    /// The sampler ticked. This has passed since it last did on this CPU, for whatever process.
    Tick(SinceTick),
    Sleep(Sleep),
    /// The thread is starting another.
    Spawn,
    Allocation(Allocation),
    /// An allocator is returning this.
    NativeBlock(NativeBlock),
    Submission(Submission),
    /// The thread is making an exception. With it, it has made so many since its last such stack.
    Throw {
        count: u64,
    },
}

/// The arguments of the agent's `fjbpf:submit` probe: the thread is handing a task on.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Submission {
    /// The id that the stack is to have.
    pub origin: u64,
    pub unused: [u64; 3],
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Sleep {
    /// One of [`fault`].
    pub fault: u32,
    pub unused: [u32; 7],
}

/// The arguments of the agent's `fjbpf:allocation` probe.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Allocation {
    /// Where in the JVM the class's name is.
    pub class_name: u64,
    pub class_name_len: u32,
    /// The number under which the agent follows the object, or 0.
    pub object: u32,
    /// What this sampled allocation stands for.
    pub bytes: u64,
    pub objects: u64,
}

/// Whether a thread sleeps in a page fault.
pub mod fault {
    pub const NONE: u32 = 0;
    /// Until the page has been read from a file or from swap.
    pub const READING: u32 = 1;
    pub const OTHER: u32 = 2;
}
