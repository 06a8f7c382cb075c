//! Takes a stack on each tick, and reads the cycle counter.

use core::mem::MaybeUninit;

use aya_ebpf::bindings::BPF_F_CURRENT_CPU;
use aya_ebpf::helpers::generated::bpf_perf_event_read_value;
use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;
use aya_log_ebpf::debug;
use fjbpf_common::kernel::{MAX_STACK_COPY, trigger};

use crate::arch::is_entering_kernel;
use crate::maps::{CYCLES, config, cpu_state, now};
use crate::stack::{self, Trigger};
use crate::task::{Task, current_target};

/// This CPU's cycles, and for how long they were being counted. Zero if they are not.
#[inline(always)]
fn cycles() -> (u64, u64) {
    // The count, and the times enabled and running.
    let mut value = MaybeUninit::<[u64; 3]>::uninit();
    // SAFETY: the helper is given its map and a buffer of its size, which it fills with zeroes if it fails.
    let [cycles, _, counted] = unsafe {
        let (map, into) = ((&raw const CYCLES).cast_mut().cast(), value.as_mut_ptr().cast());
        bpf_perf_event_read_value(map, BPF_F_CURRENT_CPU, into, size_of_val(&value) as u32);
        value.assume_init()
    };
    (cycles, counted)
}

#[perf_event]
pub fn sample(ctx: PerfEventContext) -> u32 {
    let Some(state) = cpu_state().filter(|_| Task::current().global_tid() != 0) else { return 0 };
    let (time, (cycles, counted)) = (now(), cycles());
    let payload = bytemuck::cast(state.meter.tick(time, cycles, counted));
    let tick = Trigger { kind: trigger::TICK, time, payload };
    if let Some((task, pid)) = current_target()
        && !stack::take::<MAX_STACK_COPY, true>(&ctx, task, pid, &tick, !is_entering_kernel(&ctx))
    {
        state.samples_lost += 1;
        if config!(verbose) != 0 {
            debug!(&ctx, "no room for a sample from pid {}", pid);
        }
    }
    0
}
