//! Holds what the unwinder knows of x86-64.

mod code;
mod emulator;
mod frame;
mod registers;

pub use code::{ends_in_call, ends_signal, exits, next_points, thread_field_put_in_sp};
pub use emulator::{Machine, Milestone};
pub use frame::{
    CALL_RECORD_SLOT, CfiUnwinder, FRAME_RECORD, LOCALS_SLOT, METHOD_SLOT, SENDER_SP_SLOT, WORD,
    return_address_slot, saved_fp_slot,
};
pub use registers::Registers;

/// The most instructions that one search runs, over all its paths.
const BUDGET: usize = 600;
