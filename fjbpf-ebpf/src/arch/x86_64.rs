//! Holds what the programs know of x86-64.

use aya_ebpf::EbpfContext;
use aya_ebpf::programs::PerfEventContext;
use fjbpf_common::arch::{REGISTER_CS, REGISTER_SP, REGISTER_WORDS};

use crate::task::{Registers, read};

/// The kernel's `cpu_entry_area`, which holds the stacks that a CPU is on as it enters the kernel.
const ENTRY_AREA: core::ops::Range<u64> = 0xffff_fe00_0000_0000..0xffff_fe80_0000_0000;

/// An NMI can come as the thread enters the kernel, while its saved registers are partly those of an earlier entry.
#[inline(always)]
pub fn is_entering_kernel(ctx: &PerfEventContext) -> bool {
    // SAFETY: the context starts with the registers of the code that was interrupted.
    let [cs, sp] = [REGISTER_CS, REGISTER_SP]
        .map(|place| unsafe { ctx.as_ptr().cast::<u64>().add(place).read_volatile() });
    // Read back, so that the verifier takes the address for a number, and allows sums with it.
    let saved = Registers::current().0;
    let is_saving = sp.wrapping_sub(read::<u64>(&raw const saved as u64, 0) + 1) < 8 * REGISTER_WORDS as u64;
    // With no branches, each of which would be another path for the verifier.
    (cs & 3 == 0) & (is_saving | (sp.cast_signed() >= 0) | ENTRY_AREA.contains(&sp))
}
