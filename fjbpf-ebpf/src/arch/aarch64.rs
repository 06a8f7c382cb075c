//! Holds what the programs know of AArch64.

use aya_ebpf::programs::PerfEventContext;

/// Every interrupt, a counter's too, is masked until a thread that enters the kernel has saved its registers.
#[inline(always)]
pub fn is_entering_kernel(_: &PerfEventContext) -> bool {
    false
}
