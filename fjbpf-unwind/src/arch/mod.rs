//! Holds all that the unwinder knows of the CPU. Each CPU has a module, which offers the names below.

cfg_select! {
    any(target_arch = "aarch64", feature = "as-aarch64") => {
        mod aarch64;
        use aarch64 as native;
    }
    _ => {
        mod x86_64;
        use x86_64 as native;
    }
}

pub(crate) use native::{
    CALL_RECORD_SLOT, Code, DWARF_FP, DWARF_RETURN, DWARF_SP, LOCALS_SLOT, SIGRETURN, VENDOR, ends_in_call,
    returns_to, thread_field_put_in_sp,
};
pub use native::{Registers, cheap_entry, exits, switch_result};
