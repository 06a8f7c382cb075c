//! Describes the kernel's interface and HotSpot's data on AArch64.

pub const NAME: &str = "aarch64";

/// The number of the `futex` system call.
pub const FUTEX: SystemCall = 98;
/// The numbers of `execve`, `execveat`, `clone` and `clone3`.
pub const EXEC_AND_CLONE: [SystemCall; 4] = [221, 281, 220, 435];
pub type SystemCall = i32;

/// The words at the start of the kernel's `struct pt_regs`, of which the first 31 are x0 to x30. The constants below are places in it.
pub const REGISTER_WORDS: usize = 36;
/// A system call's second argument.
pub const REGISTER_SECOND: usize = 1;
/// In Java code, HotSpot keeps the address of the thread's `JavaThread` here.
pub const REGISTER_JAVA_THREAD: usize = 28;
pub const REGISTER_FP: usize = 29;
/// Where a call leaves its return address, if not on the stack.
pub const REGISTER_LINK: Option<usize> = Some(30);
pub const REGISTER_SP: usize = 31;
pub const REGISTER_PC: usize = 32;
/// The first argument of the thread's last system call. The call's result takes its place in x0.
pub const REGISTER_FIRST_OF_LAST_CALL: usize = 34;
/// A system call's number is at the start of this word. It is negative after an interrupt.
pub const REGISTER_CALL: usize = 35;

/// The bits of a return address that are the address. Pointer authentication puts a signature in those above.
///
/// A kernel hands out higher addresses only to a program that asks for them, and HotSpot does not.
pub const CODE_ADDRESS_BITS: u64 = (1 << 48) - 1;

/// How many words below an interpreted frame's frame pointer the address of its bytecode is.
pub fn interpreter_bytecode_slot(jdk: u32) -> u64 {
    if jdk == 8 { 7 } else { 9 }
}

/// A reference of generational ZGC stores these bits of its colour inverted.
pub const ZGC_INVERTED_BITS: u64 = 0xf000;

/// Where the address starts in such a reference. `parities` tells which of the bits 12 to 15 marks it.
#[inline(always)]
pub fn zgc_address_shift(_parities: u64) -> u64 {
    16
}
