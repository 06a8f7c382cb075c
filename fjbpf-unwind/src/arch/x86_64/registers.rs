//! Holds the general registers, and what HotSpot and the kernel keep in them.

use fjbpf_common::arch::{EXEC_AND_CLONE, GENERAL_REGISTERS, REGISTER_CALL, REGISTER_PC, REGISTER_WORDS, SystemCall};

use crate::{Cursor, StackCopy};

/// These are in the numbering that instructions use.
const RAX: usize = 0;
const RCX: usize = 1;
const RDX: usize = 2;
const RBX: usize = 3;
pub const RSP: usize = 4;
pub const RBP: usize = 5;
const RSI: usize = 6;
const RDI: usize = 7;
const R13: usize = 13;
/// What a call may change: rax, rcx, rdx, rsi, rdi and r8 to r11.
const SCRATCH: [usize; 9] = [0, 1, 2, 6, 7, 8, 9, 10, 11];

/// Where a `ucontext_t` has the registers, and what it holds after them in a 64-bit program.
const SAVED_REGISTERS: u64 = 40;
const USER_SEGMENTS: u64 = 0x002b_0000_0000_0033;

/// The general registers, as far as they are known.
#[derive(Clone, Copy, Hash)]
pub struct Registers {
    pub pc: u64,
    pub(super) general: [Option<u64>; 16],
    system_call: Option<SystemCall>,
}

impl Registers {
    /// From the kernel's `struct pt_regs`.
    pub fn from_kernel(words: &[u64; REGISTER_WORDS]) -> Self {
        let general = GENERAL_REGISTERS.map(|place| Some(words[place]));
        Self { pc: words[REGISTER_PC], general, system_call: Some(words[REGISTER_CALL].cast_signed()) }
    }

    pub(crate) fn at(cursor: Cursor) -> Self {
        let mut general = [None; 16];
        general[RSP] = Some(cursor.sp);
        general[RBP] = Some(cursor.fp);
        Self { pc: cursor.pc, general, system_call: None }
    }

    /// From the few that are kept of a sleeping thread.
    pub fn asleep(cursor: Cursor, _link: u64) -> Self {
        Self::at(cursor)
    }

    /// From the `ucontext_t` that the kernel put at `sp` for a signal's handler.
    pub(crate) fn interrupted(sp: u64, stack: StackCopy) -> Option<Self> {
        let saved = |index: u64| stack.word(sp.checked_add(SAVED_REGISTERS + 8 * index)?);
        if saved(18)? != USER_SEGMENTS {
            return None;
        }
        let order = [13, 14, 12, 11, 15, 10, 9, 8, 0, 1, 2, 3, 4, 5, 6, 7];
        Some(Self { pc: saved(16)?, general: order.map(saved), system_call: None })
    }

    pub(crate) fn sp(&self) -> Option<u64> {
        self.general[RSP]
    }

    /// 0 if unknown, which matters only if a caller needs it.
    pub(crate) fn fp(&self) -> u64 {
        self.general[RBP].unwrap_or(0)
    }

    /// By its number in unwind tables.
    pub(crate) fn dwarf(&self, register: gimli::Register) -> Option<u64> {
        match usize::from(register.0) {
            number @ ..8 => self.general[[RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP][number]],
            number @ ..16 => self.general[number],
            number => (number == 16).then_some(self.pc),
        }
    }

    /// Forgets what a call may change.
    pub(crate) fn forget_scratch(&mut self) {
        SCRATCH.into_iter().for_each(|index| self.general[index] = None);
    }

    /// The thread is in `execve`, `execveat`, `clone` or `clone3`, which can leave it with no user stack.
    pub(crate) fn may_be_new(&self) -> bool {
        self.system_call.is_some_and(|call| EXEC_AND_CLONE.contains(&call))
    }

    /// The first argument of the system call that has just returned 0, although its third, a length, was more.
    pub fn descriptor_that_gave_nothing(&self) -> Option<i32> {
        // The instruction leaves the address that it returns to in rcx.
        let has_returned = self.general[RCX] == Some(self.pc) && self.general[RAX] == Some(0);
        self.general[RDI].filter(|_| has_returned && self.general[RDX] > Some(0))?.try_into().ok()
    }

    pub(crate) fn exception_pc(&self) -> Option<u64> {
        self.general[RDX]
    }

    /// On entry to the interpreter: the method being called.
    pub(crate) fn method(&self) -> Option<u64> {
        self.general[RBX]
    }

    /// On entry to the interpreter: the caller's own stack pointer.
    pub(crate) fn sender_sp(&self, _jdk: u32) -> Option<u64> {
        self.general[R13]
    }

    /// In the interpreter: the address of the current bytecode.
    pub(crate) fn bytecode(&self) -> Option<u64> {
        self.general[R13]
    }
}
