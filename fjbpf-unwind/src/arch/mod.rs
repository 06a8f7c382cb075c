//! Holds all that the unwinder knows of the CPU. Each CPU has a module, which offers the names below.

#[cfg(target_arch = "x86_64")]
mod x86_64;

pub(crate) use native::{
    CALL_RECORD_SLOT, CfiUnwinder, FRAME_RECORD, LOCALS_SLOT, METHOD_SLOT, Machine, Milestone,
    SENDER_SP_SLOT, WORD, ends_in_call, next_points, return_address_slot, saved_fp_slot,
    thread_field_put_in_sp,
};
pub use native::{Registers, ends_signal, exits};
#[cfg(target_arch = "x86_64")]
use x86_64 as native;
