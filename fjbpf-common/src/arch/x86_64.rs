//! Describes the kernel's interface and HotSpot's data on x86-64.

pub const NAME: &str = "x86_64";

/// The number of the `futex` system call.
pub const FUTEX: SystemCall = 202;
/// The numbers of `execve`, `execveat`, `clone` and `clone3`.
pub const EXEC_AND_CLONE: [SystemCall; 4] = [59, 322, 56, 435];
pub type SystemCall = i64;

/// The words of the kernel's `struct pt_regs`. The constants below are places in it.
pub const REGISTER_WORDS: usize = 21;
/// In Java code, HotSpot keeps the address of the thread's `JavaThread` here.
pub const REGISTER_JAVA_THREAD: usize = 0;
pub const REGISTER_FP: usize = 4;
/// Where a call leaves its return address, if not on the stack.
pub const REGISTER_LINK: Option<usize> = None;
/// A system call's second argument.
pub const REGISTER_SECOND: usize = 13;
/// A system call's number. It is negative after an interrupt.
pub const REGISTER_CALL: usize = 15;
pub const REGISTER_PC: usize = 16;
pub const REGISTER_CS: usize = 17;
pub const REGISTER_SP: usize = 19;
/// rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi and r8 to r15, which is how instructions number them.
pub const GENERAL_REGISTERS: [usize; 16] = [10, 11, 12, 5, 19, 4, 13, 14, 9, 8, 7, 6, 3, 2, 1, 0];

/// The bits of a return address that are the address.
pub const CODE_ADDRESS_BITS: u64 = u64::MAX;

/// How many words below an interpreted frame's frame pointer the address of its bytecode is.
pub fn interpreter_bytecode_slot(jdk: u32) -> u64 {
    if jdk == 8 { 7 } else { 8 }
}

/// A reference of generational ZGC stores these bits of its colour inverted.
pub const ZGC_INVERTED_BITS: u64 = 0;

/// Where the address starts in such a reference: just above the one of the bits 12 to 15 that marks it, which `parities` tells.
#[inline(always)]
pub fn zgc_address_shift(parities: u64) -> u64 {
    13 + parities
}
