//! Holds what the unwinder knows of x86-64.

mod code;
mod entry;
mod execute;
mod registers;
mod switch;

pub use code::{Code, SIGRETURN, ends_in_call, exits, returns_to, thread_field_put_in_sp};
pub use entry::cheap_entry;
use gimli::{Register, Vendor, X86_64};
pub use registers::Registers;
pub use switch::switch_result;

use crate::frame::WORD;

/// How far below an interpreted frame's frame pointer the address of its variables is.
pub const LOCALS_SLOT: u64 = 7 * WORD;
/// In the frame through which the JVM calls Java, this far below the frame pointer is the address of the call's record.
pub const CALL_RECORD_SLOT: u64 = 6 * WORD;

/// The dialect of unwind tables, and their numbers for registers.
pub const VENDOR: Vendor = Vendor::Default;
pub const DWARF_SP: Register = X86_64::RSP;
pub const DWARF_FP: Register = X86_64::RBP;
pub const DWARF_RETURN: Register = X86_64::RA;
