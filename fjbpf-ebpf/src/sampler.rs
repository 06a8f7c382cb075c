//! The sampler: on each tick of the counter, copies the registers and the used part of the stack.

use aya_ebpf::EbpfContext;
use aya_ebpf::bindings::BPF_RB_NO_WAKEUP;
use aya_ebpf::helpers::bpf_probe_read_user;
use aya_ebpf::helpers::generated as bpf;
use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;
use aya_log_ebpf::debug;
use fjbpf_common::kernel::{MAX_STACK_COPY, PAGE, REGISTER_SP, Sample, SlotTable};

use crate::maps::{SAMPLES, SLOTS, config, cpu, cpu_state, now};
use crate::task::{Task, current_target, read};

/// A top further than this above the stack pointer belongs to some other stack.
const MAX_STACK: u64 = 1 << 30;
/// Copied when the stack's top is unknown, as with coroutines and signal stacks.
const BLIND_COPY: u64 = 32 * 1024;

#[perf_event]
pub fn sample(ctx: PerfEventContext) -> u32 {
    take(&ctx);
    0
}

#[inline(always)]
fn take(ctx: &PerfEventContext) -> Option<()> {
    let time = now();
    let state = cpu_state()?;
    let gap = time - core::mem::replace(&mut state.last_tick, time);
    let (task, pid) = current_target()?;

    // SAFETY: the helpers take the current task, as they require.
    let registers = unsafe { bpf::bpf_task_pt_regs(bpf::bpf_get_current_task_btf()) } as u64;
    let sp: u64 = read(registers, (REGISTER_SP * 8) as u32);
    let first_page = sp & !(PAGE - 1);
    let top = task.user_memory().map(|mm| stack_top(task, mm, sp));
    let span = top.map_or(0, |top| top - first_page);

    // A reservation's size must be a constant to the verifier, which follows each doubling as its own path.
    let mut room = PAGE;
    while room < span && room < MAX_STACK_COPY {
        room *= 2;
    }
    let ring = SAMPLES.get(cpu())?;
    let Some(mut entry) = ring.reserve_bytes(size_of::<Sample>() + room as usize, 0) else {
        state.samples_lost += 1;
        if config!(verbose) != 0 {
            debug!(ctx, "no room for a sample of {} bytes from pid {}", room, pid);
        }
        return None;
    };
    let head = entry.as_mut_ptr();
    // SAFETY: the reservation is 8-byte aligned, and holds a `Sample` and `room` more bytes.
    let (sample, stack) = unsafe { (&mut *head.cast::<Sample>(), head.add(size_of::<Sample>())) };
    sample.time = time;
    sample.gap = gap;
    sample.who = task.identity(pid);
    sample.task_types = running_task_types(pid, sample.who.inner_tid).unwrap_or(0);
    // SAFETY: each helper is given a field of the sample and that field's size.
    let kernel_bytes = unsafe {
        let (into, size) = (&raw mut sample.registers, size_of_val(&sample.registers));
        bpf::bpf_probe_read_kernel(into.cast(), size as u32, registers as _);
        let (into, size) = (&raw mut sample.kernel, size_of_val(&sample.kernel));
        bpf::bpf_get_stack(ctx.as_ptr(), into.cast(), size as u32, 0)
    };
    sample.kernel_len = kernel_bytes.max(0) as u32 / 8;
    match top {
        Some(top) => {
            sample.flags = if span > room { Sample::CUT } else { 0 };
            (sample.stack_start, sample.stack_len) = copy_stack(stack, room, sp, top);
        }
        None => (sample.flags, sample.stack_start, sample.stack_len) = (Sample::KERNEL_ONLY, 0, 0),
    }
    entry.submit(BPF_RB_NO_WAKEUP.into());
    Some(())
}

/// A thread's stack ends at its thread-local storage, except the first thread's.
#[inline(always)]
fn stack_top(task: Task, mm: u64, sp: u64) -> u64 {
    let top: u64 = if task.leader().0 == task.0 {
        read::<u64>(mm, config!(offsets.mm_start_stack)) + 8
    } else {
        read(task.0, config!(offsets.task_tls_base))
    };
    if top.wrapping_sub(sp) < MAX_STACK { top } else { sp + BLIND_COPY }
}

/// Returns the address that the copy starts at, and its length.
#[inline(always)]
fn copy_stack(into: *mut u8, room: u64, sp: u64, top: u64) -> (u64, u32) {
    let mut len = top - sp;
    if len > room {
        len = room;
    }
    // SAFETY: `into` has `room` bytes, and the helper survives any source address.
    if unsafe { bpf::bpf_probe_read_user(into.cast(), len as u32, sp as _) } == 0 {
        return (sp, len as u32);
    }
    // One absent page fails a whole read, so go by pages. The helper fills an absent one with zeroes.
    let first_page = sp & !(PAGE - 1);
    let mut at = 0;
    while at < room {
        // SAFETY: as above; `room` is a whole number of pages.
        unsafe {
            bpf::bpf_probe_read_user(into.add(at as usize).cast(), PAGE as u32, (first_page + at) as _)
        };
        at += PAGE;
    }
    (first_page, (top - first_page).min(room) as u32)
}

#[inline(always)]
fn running_task_types(pid: u32, inner_tid: u32) -> Option<u32> {
    // SAFETY: a map value stays readable until the program ends, and the helper survives any address.
    let [task_types, tid] = unsafe {
        let table = *SLOTS.get_ptr(pid)?;
        let entry = table.index + 2 * (inner_tid as usize % SlotTable::INDEX_LEN) as u64;
        let slot = bpf_probe_read_user(entry as *const u16).ok()?;
        bpf_probe_read_user((table.slots + u64::from(slot) * SlotTable::SLOT_SIZE as u64) as *const [u32; 2])
            .ok()?
    };
    // The thread may have no slot, or share its place in the index with another.
    (tid == inner_tid).then_some(task_types)
}
