//! Describes the kernel's interface on x86-64.

pub const PAGE: u64 = 4096;
/// The number of the `futex` system call.
pub const FUTEX: u64 = 202;
/// The numbers of `execve`, `execveat`, `clone` and `clone3`.
pub const EXEC_AND_CLONE: [u64; 4] = [59, 322, 56, 435];

/// The words of the kernel's `struct pt_regs`. The constants below are places in it.
pub const REGISTER_WORDS: usize = 21;
/// In Java code, HotSpot keeps the address of the thread's `JavaThread` here.
pub const REGISTER_JAVA_THREAD: usize = 0;
pub const REGISTER_FP: usize = 4;
/// A system call's second argument.
pub const REGISTER_SECOND: usize = 13;
/// A system call's number. It is negative after an interrupt.
pub const REGISTER_CALL: usize = 15;
pub const REGISTER_PC: usize = 16;
pub const REGISTER_CS: usize = 17;
pub const REGISTER_SP: usize = 19;
/// rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi and r8 to r15, which is how instructions number them.
pub const GENERAL_REGISTERS: [usize; 16] = [10, 11, 12, 5, 19, 4, 13, 14, 9, 8, 7, 6, 3, 2, 1, 0];
