//! Describes where a frame of generated code keeps the way to its caller. That is the same on every CPU.
//!
//! ```text
//!   higher addresses
//!   | the caller's frame |
//!   +--------------------+  <- the caller's sp, which is sp + the frame's size in compiled code
//!   | return address     |  \  the frame record
//!   | the caller's fp    |  /  <- fp, if the code keeps a frame pointer
//!   | sender's sp        |  fp - 8    \
//!   | last sp            |  fp - 16    | only in the interpreter
//!   | Method*            |  fp - 24   /
//!   | ...                |
//!   +--------------------+  <- sp
//! ```

use fjbpf_common::arch::CODE_ADDRESS_BITS;

use crate::Cursor;

pub const WORD: u64 = 8;
pub const FRAME_RECORD: u64 = 2 * WORD;
/// These are bytes below an interpreted frame's frame pointer.
pub const SENDER_SP_SLOT: u64 = WORD;
pub const METHOD_SLOT: u64 = 3 * WORD;

/// The address that the caller whose stack pointer is `sp` goes on at. `word` reads the stack.
pub fn return_address(sp: u64, word: impl Fn(u64) -> Option<u64>) -> Option<u64> {
    Some(word(sp.checked_sub(WORD)?)? & CODE_ADDRESS_BITS)
}

pub fn saved_fp_slot(callers_sp: u64) -> u64 {
    callers_sp.wrapping_sub(FRAME_RECORD)
}

/// The caller whose stack pointer is `sp`, by the frame record just below that.
pub fn caller_at(sp: u64, word: impl Fn(u64) -> Option<u64>) -> Option<Cursor> {
    Some(Cursor { pc: return_address(sp, &word)?, sp, fp: word(saved_fp_slot(sp))? })
}
