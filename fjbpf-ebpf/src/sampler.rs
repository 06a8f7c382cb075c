//! The sampler: takes a stack on each tick of the counter.

use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;
use aya_log_ebpf::debug;
use fjbpf_common::kernel::{MAX_STACK_COPY, occasion};

use crate::maps::{config, cpu_state, now};
use crate::stack;
use crate::task::current_target;

#[perf_event]
pub fn sample(ctx: PerfEventContext) -> u32 {
    let time = now();
    let Some(state) = cpu_state() else { return 0 };
    let gap = time - core::mem::replace(&mut state.last_tick, time);
    if let Some((task, pid)) = current_target()
        && !stack::take::<MAX_STACK_COPY>(&ctx, task, pid, time, occasion::TICK, [gap, 0, 0, 0])
    {
        state.samples_lost += 1;
        if config!(verbose) != 0 {
            debug!(&ctx, "no room for a sample from pid {}", pid);
        }
    }
    0
}
