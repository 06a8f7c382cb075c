//! Holds the general registers, and what HotSpot and the kernel keep in them.

use fjbpf_common::arch::{
    EXEC_AND_CLONE, REGISTER_CALL, REGISTER_FIRST_OF_LAST_CALL, REGISTER_PC, REGISTER_WORDS, SystemCall,
};

use crate::{Cursor, StackCopy};

/// Instructions, unwind tables and the kernel all number them so.
pub const FP: usize = 29;
pub const LINK: usize = 30;
pub const SP: usize = 31;

/// Where the frame that the kernel builds for a signal has the registers. Records of further state follow them, and the
/// first always has this number and size.
const SAVED_REGISTERS: u64 = 312;
const FIRST_RECORD: (u64, u64) = (592, 0x210_4650_8001);
/// The numbers of `read`, `readv`, `recvfrom`.
const READS: [u64; 3] = [63, 65, 207];

/// The general registers, as far as they are known.
#[derive(Clone, Copy, Hash)]
pub struct Registers {
    pub pc: u64,
    pub(super) general: [Option<u64>; 32],
    /// Its number, and its first argument.
    last_call: Option<(SystemCall, u64)>,
}

impl Registers {
    /// From the kernel's `struct pt_regs`.
    pub fn from_kernel(words: &[u64; REGISTER_WORDS]) -> Self {
        Self {
            pc: words[REGISTER_PC],
            general: std::array::from_fn(|place| Some(words[place])),
            last_call: Some((words[REGISTER_CALL] as SystemCall, words[REGISTER_FIRST_OF_LAST_CALL])),
        }
    }

    pub(crate) fn at(cursor: Cursor) -> Self {
        let mut general = [None; 32];
        general[SP] = Some(cursor.sp);
        general[FP] = Some(cursor.fp);
        Self { pc: cursor.pc, general, last_call: None }
    }

    /// From the few that are kept of a sleeping thread.
    pub fn asleep(cursor: Cursor, link: u64) -> Self {
        let mut registers = Self::at(cursor);
        registers.general[LINK] = Some(link);
        registers
    }

    /// From the frame that the kernel put at `sp` for a signal's handler.
    pub(crate) fn interrupted(sp: u64, stack: StackCopy) -> Option<Self> {
        if stack.word(sp.checked_add(FIRST_RECORD.0)?)? != FIRST_RECORD.1 {
            return None;
        }
        let saved = |index: usize| stack.word(sp + SAVED_REGISTERS + 8 * index as u64);
        Some(Self { pc: saved(REGISTER_PC)?, general: std::array::from_fn(saved), last_call: None })
    }

    pub(crate) fn sp(&self) -> Option<u64> {
        self.general[SP]
    }

    /// 0 if unknown, which matters only if a caller needs it.
    pub(crate) fn fp(&self) -> u64 {
        self.general[FP].unwrap_or(0)
    }

    /// By its number in unwind tables.
    pub(crate) fn dwarf(&self, register: gimli::Register) -> Option<u64> {
        *self.general.get(usize::from(register.0))?
    }

    /// Forgets what a call may change.
    pub(crate) fn forget_scratch(&mut self) {
        self.general[..=18].fill(None);
        self.general[LINK] = None;
    }

    /// The thread is in `execve`, `execveat`, `clone` or `clone3`, which can leave it with no user stack.
    pub(crate) fn may_be_new(&self) -> bool {
        self.last_call.is_some_and(|(call, _)| EXEC_AND_CLONE.contains(&call))
    }

    /// The first argument of the system call that has just returned 0, although its third, a length, was more.
    pub fn descriptor_that_gave_nothing(&self) -> Option<i32> {
        let has_returned = self.general[0] == Some(0) && READS.contains(&self.general[8]?);
        // While a read of descriptor 0 is under way, x0 is 0 too.
        let descriptor = self.last_call?.1.try_into().ok().filter(|descriptor| *descriptor > 0);
        descriptor.filter(|_| has_returned && self.general[2] > Some(0))
    }

    pub(crate) fn exception_pc(&self) -> Option<u64> {
        self.general[3]
    }

    /// On entry to the interpreter: the method being called.
    pub(crate) fn method(&self) -> Option<u64> {
        self.general[12]
    }

    /// On entry to the interpreter: the caller's own stack pointer.
    pub(crate) fn sender_sp(&self, jdk: u32) -> Option<u64> {
        self.general[if jdk < 20 { 13 } else { 19 }]
    }

    /// In the interpreter: the address of the current bytecode.
    pub(crate) fn bytecode(&self) -> Option<u64> {
        self.general[22]
    }
}
