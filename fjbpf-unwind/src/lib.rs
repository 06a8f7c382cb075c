//! Turns registers and a copy of a stack into frames. Pure: all else it knows comes through look-ups.

mod anchored;
mod arch;
mod cfi;
mod cfi_inferred;
mod cfi_tables;
mod contended;
mod emulator;
mod frame;
mod frozen;
#[cfg(test)]
mod heap_tests;
mod java;
mod java_frame;
mod last_walk;
mod returns;
#[cfg(any(test, feature = "testing"))]
pub mod saved;
#[cfg(any(test, feature = "testing"))]
pub mod saved_heaps;
#[cfg(test)]
mod tests;
mod unmounted;
mod walk;

pub use arch::{Registers, cheap_entry, exits, switch_result};
pub use cfi::{CallFrames, Step, ends_signal, is_at_root};
pub use cfi_tables::UnwindSections;
pub use contended::{Located, contended, parties};
use fjbpf_hotspot::{Chunks, MethodId, StubId};
use fjbpf_model::event::FrameKind;
pub use frozen::frozen_layout;
pub use java::atomic_update;
pub use last_walk::LastWalk;
pub use returns::{WaysOut, ways_out};
pub use unmounted::{Waiting, waiting};
pub use walk::walk;

/// The used part of a thread's stack.
#[derive(Clone, Copy)]
pub struct StackCopy<'a> {
    pub start: u64,
    pub bytes: &'a [u8],
    /// The stack went on beyond the copy.
    pub cut: bool,
    /// If the thread is running a virtual thread: the frames which that had in the heap at the same moment.
    pub frozen: Option<&'a Chunks>,
}

impl<'a> StackCopy<'a> {
    /// A whole stack, with no frozen frames.
    pub fn of(start: u64, bytes: &'a [u8]) -> Self {
        Self { start, bytes, cut: false, frozen: None }
    }

    fn word(&self, address: u64) -> Option<u64> {
        let offset = usize::try_from(address.checked_sub(self.start)?).ok()?;
        self.bytes.get(offset..)?.first_chunk().copied().map(u64::from_le_bytes)
    }
}

/// The registers that locate a frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cursor {
    pub pc: u64,
    pub sp: u64,
    pub fp: u64,
}

impl Cursor {
    fn of(registers: &Registers) -> Option<Self> {
        Some(Self { pc: registers.pc, sp: registers.sp()?, fp: registers.fp() })
    }
}

/// A program or a library. The numbering is that of whoever implements [`Natives`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ModuleId(pub u32);

/// A frame that has been found but not yet named. Naming can be slow, and unwinding must not be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RawFrame {
    Java {
        method: MethodId,
        line: Option<u32>,
        kind: FrameKind,
        /// See [`fjbpf_model::event::Frame::is_vague`].
        is_vague: bool,
    },
    Stub {
        name: StubId,
        pc: u64,
    },
    /// With the address as linked.
    Native {
        module: ModuleId,
        address: u64,
    },
    /// Executable memory that is neither HotSpot's nor an ELF file's.
    Anonymous {
        pc: u64,
    },
    Gap(Gap),
}

/// Why part of a stack is missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Gap {
    TooDeep,
    UnknownCode,
    BadJavaFrame,
    BadNativeFrame,
    /// A virtual thread's older frames are in the heap, and were not copied with the sample.
    Unmounted,
    /// Classes were unloaded while the sample waited to be read, and another may have taken this one's place.
    Unloaded,
    /// A sleep was over before its stack could be taken.
    NotTaken,
}

impl Gap {
    pub fn name(self) -> &'static str {
        match self {
            Self::TooDeep => "[stack too deep]",
            Self::UnknownCode => "[unknown code]",
            Self::BadJavaFrame => "[Java frame not unwound]",
            Self::BadNativeFrame => "[native frame not unwound]",
            Self::Unloaded => "[unloaded code]",
            Self::NotTaken => "[stack not taken]",
            Self::Unmounted => "[virtual thread frames in the heap]",
        }
    }
}

/// A process's code outside HotSpot's code cache.
pub trait Natives {
    fn is_code(&mut self, pc: u64) -> bool;

    /// The frame at `at`, and the way on from it. `None` if nothing executable is mapped there.
    ///
    /// `leaf` has all the registers, for a stack's first step.
    fn unwind(&mut self, at: Cursor, leaf: Option<&Registers>, stack: StackCopy) -> Option<(RawFrame, Step)>;
}
