//! Handles the probes in the JVM and its agent: USDT probes, and uprobes on symbols where a build has none.

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::{bpf_get_attach_cookie, bpf_probe_read_user};
use aya_ebpf::macros::uprobe;
use aya_ebpf::programs::ProbeContext;
use fjbpf_common::kernel::{Argument, MAX_STACK_COPY, ProbeSpec, trigger};

use crate::maps::{Budget, HEAP_GAUGES, PROBES, SCHEDULES, cpu_state, notify, now};
use crate::stack;
use crate::task::{Registers, Task, current_target};

#[inline(always)]
pub fn spec(ctx: &ProbeContext) -> Option<&'static ProbeSpec> {
    // SAFETY: the helper takes the program's context.
    PROBES.get(unsafe { bpf_get_attach_cookie(ctx.as_ptr()) } as u32)
}

#[inline(never)]
pub fn value(argument: &Argument) -> u64 {
    if argument.size == 0 {
        return 0;
    }
    let mut value =
        Registers::current().get_any(argument.register.into()).wrapping_add_signed(argument.offset.into());
    if argument.in_memory != 0 {
        // SAFETY: the helper survives any address.
        value = unsafe { bpf_probe_read_user(value as *const u64) }.unwrap_or(0);
    }
    if argument.size < 8 { value & ((1 << (8 * argument.size)) - 1) } else { value }
}

#[inline(always)]
fn values(spec: &ProbeSpec) -> [u64; 4] {
    let [a, b, c, d] = &spec.arguments;
    [value(a), value(b), value(c), value(d)]
}

/// Reports the probe's arguments.
#[uprobe]
pub fn probe(ctx: ProbeContext) -> u32 {
    if let Some(spec) = spec(&ctx)
        && let Some((task, pid)) = current_target()
    {
        notify(spec.kind, &task.identity(pid), values(spec));
    }
    0
}

/// Reports three arguments, and the bytes that are in use in the Java heap, or 0.
#[uprobe]
pub fn probe_heap(ctx: ProbeContext) -> u32 {
    if let Some(spec) = spec(&ctx)
        && let Some((task, pid)) = current_target()
    {
        let mut payload = values(spec);
        // SAFETY: a map value stays readable until the program ends, and the helper survives any address.
        unsafe {
            let word = |address: u64| bpf_probe_read_user(address as *const u64).unwrap_or(0);
            if let Some(gauge) = HEAP_GAUGES.get_ptr(pid) {
                for [top, bottom] in &(*gauge).0 {
                    payload[3] = payload[3].wrapping_add(word(*top).wrapping_sub(word(*bottom)));
                }
            }
        }
        notify(spec.kind, &task.identity(pid), payload);
    }
    0
}

/// Reports the arguments with the stack.
#[uprobe]
pub fn probe_stack(ctx: ProbeContext) -> u32 {
    if let Some(spec) = spec(&ctx)
        && let Some((task, pid)) = current_target()
        && let why = (stack::Trigger { kind: spec.kind, time: now(), payload: values(spec) })
        && !stack::take::<MAX_STACK_COPY, false>(&ctx, task, pid, &why, true)
    {
        crate::maps::count_lost_event();
    }
    0
}

/// Counts an exception, and takes its stack within a budget.
#[uprobe]
pub fn throw(ctx: ProbeContext) -> u32 {
    const STACKS: Budget = Budget { per_second: 50, burst: 40 };
    let task = Task::current();
    // SAFETY: a map value stays valid until the program ends, and only its own thread writes this field.
    let Some(schedule) = SCHEDULES.get_ptr_mut(task.global_tid()).map(|it| unsafe { &mut *it }) else {
        return 0;
    };
    schedule.throws += 1;
    let why = stack::Trigger { kind: trigger::THROW, time: now(), payload: [schedule.throws, 0, 0, 0] };
    // SAFETY: the helper takes no argument.
    let random = unsafe { aya_ebpf::helpers::bpf_get_prandom_u32() };
    // A stack stands for all since the last one.
    if cpu_state().is_some_and(|cpu| STACKS.spend_by_chance(&mut cpu.budgets[2], why.time, random)) {
        schedule.throws = 0;
        stack::take::<{ stack::MAX_COPY_UNDER_LOCK }, false>(&ctx, task, schedule.who.pid, &why, true);
    }
    0
}

/// Only counts, since a pool can park its workers very often.
#[uprobe]
pub fn park(_: ProbeContext) -> u32 {
    if let Some(schedule) = SCHEDULES.get_ptr_mut(Task::current().global_tid()) {
        // SAFETY: a map value stays valid until the program ends, and only its own thread writes this field.
        unsafe { (*schedule).parks += 1 };
    }
    0
}
