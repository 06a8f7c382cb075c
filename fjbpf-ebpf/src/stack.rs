//! Copies the current thread's registers and the used part of its stack into this CPU's ring of samples.

use aya_ebpf::EbpfContext;
use aya_ebpf::bindings::{BPF_RB_AVAIL_DATA, BPF_RB_NO_WAKEUP};
use aya_ebpf::helpers::{bpf_probe_read_user, generated as bpf};
use fjbpf_common::arch::{REGISTER_PC, REGISTER_SP, SMALLEST_PAGE as PAGE};
use fjbpf_common::kernel::{MAX_FROZEN, MAX_STACK_COPY, Payload, RING_SIZE, Sample, SlotTable};

use crate::maps::{SLOTS, config, cpu, sample_ring};
use crate::task::{Registers, Task, read};
use crate::{frozen, locks};

/// The most that is copied where the scheduler may be holding a lock.
pub const MAX_COPY_UNDER_LOCK: u64 = 128 * 1024;
/// A top further than this above the stack pointer belongs to some other stack.
const MAX_STACK: u64 = 1 << 30;
/// Copied when the stack's top is unknown, as with coroutines and signal stacks.
const BLIND_COPY: u64 = 32 * 1024;
/// A ring that has no room for the largest sample takes none. Otherwise it would go on taking the shallow stacks
/// while it dropped the deep ones, and their shares would be wrong.
const FULL_AT: u64 = RING_SIZE as u64 - MAX_STACK_COPY - 2 * MAX_FROZEN - PAGE;

/// When and why a stack is taken, as a [`Sample`] has it.
pub struct Trigger {
    pub kind: u32,
    pub time: u64,
    pub payload: Payload,
}

/// Copies at most `MOST` bytes, and none unless it `has_registers` to start from. Returns whether the ring had room.
#[inline(always)]
pub fn take<const MOST: u64, const IS_TICK: bool>(
    ctx: &impl EbpfContext,
    task: Task,
    pid: u32,
    why: &Trigger,
    has_registers: bool,
) -> bool {
    let who = task.identity(pid);
    let [task_types, origin] = running_task(pid, who.inner_tid).unwrap_or_default();
    let registers = Registers::current();
    let sp = registers.get(REGISTER_SP);
    let top = top(task, sp).filter(|_| has_registers);
    let span = top.map_or(0, |top| top - (sp & !(PAGE - 1)));
    let Some(ring) = sample_ring() else { return false };
    // SAFETY: the helper is given a ring.
    let unread = unsafe {
        bpf::bpf_ringbuf_query(core::ptr::from_ref(ring).cast_mut().cast(), BPF_RB_AVAIL_DATA.into())
    };
    if unread > FULL_AT {
        return false;
    }
    let has_frozen = top.is_some_and(|top| frozen::copy(&who, why.time, registers, sp..top));
    // A reservation's size must be a constant to the verifier, which follows each doubling as its own path.
    let mut room = PAGE;
    while room < span && room < MOST {
        room *= 2;
    }
    let Some(mut entry) = ring.reserve_bytes(size_of::<Sample>() + room as usize, 0) else { return false };
    let head = entry.as_mut_ptr();
    // SAFETY: the reservation is 8-byte aligned, and holds a `Sample` and `room` more bytes.
    let (sample, stack) = unsafe { (&mut *head.cast::<Sample>(), head.add(size_of::<Sample>())) };
    sample.time = why.time;
    sample.trigger = why.kind;
    sample.cpu = cpu();
    sample.payload = why.payload;
    sample.who = who;
    sample.task_types = task_types;
    sample.origin = origin;
    if IS_TICK {
        locks::read_owners(&who, &mut sample.owners);
    }
    // SAFETY: each helper is given a field of the sample and that field's size.
    let kernel_bytes = unsafe {
        let (into, size) = (&raw mut sample.registers, size_of_val(&sample.registers));
        bpf::bpf_probe_read_kernel(into.cast(), size as u32, registers.0 as _);
        let (into, size) = (&raw mut sample.kernel, size_of_val(&sample.kernel));
        if IS_TICK { bpf::bpf_get_stack(ctx.as_ptr(), into.cast(), size as u32, 0) } else { 0 }
    };
    sample.registers[REGISTER_PC] = task.original_pc(sample.registers[REGISTER_PC]);
    sample.kernel_len = kernel_bytes.max(0) as u32 / 8;
    match top {
        Some(top) => {
            sample.flags =
                (u32::from(has_frozen) * Sample::WITH_FROZEN) | (u32::from(span > room) * Sample::CUT);
            (sample.stack_start, sample.stack_len) = copy_stack(stack, room, sp, top);
        }
        None => {
            sample.flags = Sample::KERNEL_ONLY;
            sample.stack_start = 0;
            sample.stack_len = 0;
        }
    }
    entry.submit(BPF_RB_NO_WAKEUP.into());
    true
}

/// A thread's stack ends at its thread-local storage, except the first thread's.
#[inline(always)]
pub fn top(task: Task, sp: u64) -> Option<u64> {
    let mm = task.user_memory()?;
    let top: u64 =
        if task.is_leader() { read::<u64>(mm, config!(offsets.mm_start_stack)) + 8 } else { task.tls_base() };
    Some(if top.wrapping_sub(sp) < MAX_STACK { top } else { sp + BLIND_COPY })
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

/// The task types and the origin in the thread's slot.
#[inline(always)]
pub fn running_task(pid: u32, inner_tid: u32) -> Option<[u32; 2]> {
    // SAFETY: a map value stays readable until the program ends, and the helper survives any address.
    let [task_types, tid, origin] = unsafe {
        let table = *SLOTS.get_ptr(pid)?;
        let entry = table.index + 2 * (inner_tid as usize % SlotTable::INDEX_LEN) as u64;
        let slot = bpf_probe_read_user(entry as *const u16).ok()?;
        bpf_probe_read_user((table.slots + u64::from(slot) * SlotTable::SLOT_SIZE as u64) as *const [u32; 3])
            .ok()?
    };
    // The thread may have no slot, or share its place in the index with another.
    (tid == inner_tid).then_some([task_types, origin])
}
