//! USDT probes. Each probe's cookie says which register holds each argument, a byte apiece.

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::bpf_get_attach_cookie;
use aya_ebpf::macros::uprobe;
use aya_ebpf::programs::ProbeContext;
use fjbpf_common::kernel::Notice;

use crate::maps::notify;
use crate::task::{current_target, read};

#[inline(always)]
fn argument(ctx: &ProbeContext, index: u32) -> u64 {
    // SAFETY: the helper takes the program's context.
    let cookie = unsafe { bpf_get_attach_cookie(ctx.as_ptr()) };
    let register = (cookie >> (8 * index)) as u8;
    read(ctx.as_ptr() as u64, u32::from(register) * 8)
}

/// The agent's `fjbpf:steal(victim, task_type)`, fired on the thief's thread.
#[uprobe]
pub fn steal(ctx: ProbeContext) -> u32 {
    if let Some((task, pid)) = current_target() {
        notify(Notice::STEAL, &task.identity(pid), [argument(&ctx, 0), argument(&ctx, 1), 0]);
    }
    0
}
