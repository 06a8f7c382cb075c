//! Holds what the unwinder knows of AArch64.
//!
//! A call leaves its return address in the *link register*, x30, and a function that makes calls of its own stores that in
//! its frame. With *pointer authentication*, it first puts a signature in the address's high bits.

mod code;
mod execute;
mod registers;
mod switch;

pub use code::{Code, SIGRETURN, ends_in_call, exits, returns_to, thread_field_put_in_sp};
use gimli::{AArch64, Register, Vendor};
pub use registers::Registers;
pub use switch::switch_result;

use crate::frame::WORD;

/// How far below an interpreted frame's frame pointer the address of its variables is.
pub const LOCALS_SLOT: u64 = 8 * WORD;
/// In the frame through which the JVM calls Java, this far below the frame pointer is the address of the call's record.
pub const CALL_RECORD_SLOT: u64 = 8 * WORD;

/// The dialect of unwind tables, and their numbers for registers.
pub const VENDOR: Vendor = Vendor::AArch64;
pub const DWARF_SP: Register = AArch64::SP;
pub const DWARF_FP: Register = AArch64::X29;
pub const DWARF_RETURN: Register = AArch64::X30;

/// Where to probe the start of a function. No other place is known to be cheaper than its first instruction.
pub fn cheap_entry(_code: &[u8], start: u64, _arguments: usize) -> u64 {
    start
}
