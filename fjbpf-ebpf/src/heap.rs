//! Reads the current process's memory, and follows references in its Java heap.
//!
//! The functions that do so are global ones, with plain numbers for arguments. The verifier checks such a function once,
//! and any other again for each path that leads to a call of it, which would take seconds.

use aya_ebpf::helpers::generated::bpf_probe_read_user;
use bytemuck::Pod;
use fjbpf_common::kernel::{References, forwardee, moves};

use crate::maps::REFERENCES;

/// Zero if the address cannot be read.
#[inline(always)]
pub fn read<T: Pod>(base: u64, offset: u32) -> T {
    let mut value = core::mem::MaybeUninit::<T>::uninit();
    // SAFETY: the helper survives any address and fills the value either way. Every bit pattern is a valid `T`.
    unsafe {
        bpf_probe_read_user(
            value.as_mut_ptr().cast(),
            size_of::<T>() as u32,
            base.wrapping_add(offset.into()) as _,
        );
        value.assume_init()
    }
}

#[inline(always)]
pub fn references(pid: u32) -> Option<&'static References> {
    // SAFETY: a map value stays readable until the program ends.
    REFERENCES.get_ptr(pid).map(|references| unsafe { &*references })
}

/// The object that the field at this address refers to, or 0.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn follow_reference(pid: u32, field: u64) -> u64 {
    let Some(references) = references(pid) else { return 0 };
    let reference = if references.width == 4 { read::<u32>(field, 0).into() } else { read(field, 0) };
    let good_colour =
        if references.moves >= moves::BY_ONE_TABLE { read(references.zgc.good_colour, 0) } else { 0 };
    let object = references.address(reference, good_colour, |address| read(address, 0));
    if references.moves == moves::BY_HEADER && object != 0 {
        return forwardee(read(object, 0)).unwrap_or(object);
    }
    object
}
