//! Turns registers and a copy of a stack into frames. Pure: all else it knows comes through look-ups.

mod cfi;
mod cfi_check;
mod java;
#[cfg(test)]
mod saved;
mod walk;
mod x86;

use std::sync::Arc;

pub use cfi::{CallFrames, Step};
pub use walk::walk;
pub use x86::{Registers, ends_signal, exits};

use crate::event::FrameKind;
use crate::jvm::hotspot::Method;
use crate::process::ElfFile;

/// The used part of a thread's stack.
#[derive(Clone, Copy)]
pub struct StackCopy<'a> {
    pub start: u64,
    pub bytes: &'a [u8],
    /// The stack went on beyond the copy.
    pub cut: bool,
}

impl StackCopy<'_> {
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

/// A frame that has been found but not yet named. Naming can be slow, and unwinding must not be.
#[derive(Clone)]
pub enum RawFrame {
    Java {
        method: Arc<Method>,
        line: Option<u32>,
        kind: FrameKind,
    },
    Stub {
        blob: Arc<str>,
        pc: u64,
    },
    /// With the address as linked.
    Native {
        file: Arc<ElfFile>,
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
    /// A virtual thread's older frames are in the heap until it returns to them.
    Unmounted,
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
            Self::NotTaken => "[stack not taken]",
            Self::Unmounted => "[virtual thread frames in the heap]",
        }
    }
}

/// A process's code outside HotSpot's code cache.
pub trait Natives {
    fn is_code(&mut self, pc: u64) -> bool;

    /// The frame at `at`, and the way on from it. `None` if nothing executable is mapped there.
    fn unwind(&mut self, at: Cursor, is_leaf: bool, stack: StackCopy) -> Option<(RawFrame, Step)>;
}
