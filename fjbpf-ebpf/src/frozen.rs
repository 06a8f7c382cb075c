//! Copies the frames that the current virtual thread still has in the Java heap.
//!
//! By the time that fjbpf reads the sample, the thread may have returned to those frames, or the collector moved them.

use aya_ebpf::bindings::BPF_RB_NO_WAKEUP;
use aya_ebpf::helpers::generated::bpf_probe_read_user;
use fjbpf_common::arch::REGISTER_JAVA_THREAD;
use fjbpf_common::kernel::{
    CarrierKey, FrozenChunk, FrozenLayout, Identity, MAX_CHUNKS, MAX_FROZEN, WORDS_BELOW_SP, moves, trigger,
};

use crate::heap::{follow_reference, read, references};
use crate::maps::{CARRIERS, FROZEN_LAYOUTS, sample_ring};
use crate::task::Registers;

const SMALLEST_ROOM: u64 = 1024;

/// Returns whether all of them are in the ring, though there may be none. `stack` is the used part of the thread's.
#[inline(always)]
pub fn copy(who: &Identity, time: u64, registers: Registers, stack: core::ops::Range<u64>) -> bool {
    if layout(who.pid).is_none() {
        return false;
    }
    let key = CarrierKey { pid: who.pid, inner_tid: who.inner_tid };
    // A carrier that fjbpf has not found yet can be followed while it is in Java code.
    // SAFETY: a map value stays readable until the program ends.
    let thread =
        CARRIERS.get_ptr(key).map_or_else(|| registers.get(REGISTER_JAVA_THREAD), |it| unsafe { *it });
    !stack.contains(&thread)
        && copy_frozen_frames(
            u64::from(who.pid) << 32 | u64::from(who.tid),
            thread,
            time,
            stack.start,
            stack.end,
        ) != 0
}

#[inline(always)]
fn layout(pid: u32) -> Option<&'static FrozenLayout> {
    // SAFETY: a map value stays readable until the program ends.
    FROZEN_LAYOUTS.get_ptr(pid).map(|layout| unsafe { &*layout })
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn copy_frozen_frames(pid_and_tid: u64, thread: u64, time: u64, sp: u64, top: u64) -> u32 {
    let (pid, tid) = ((pid_and_tid >> 32) as u32, pid_and_tid as u32);
    let Some(layout) = layout(pid) else { return 0 };
    // The record is on the stack of the thread that it belongs to, so this also shows up a `thread` that is none.
    let entry = read(thread, layout.thread_entry);
    if !(sp..top).contains(&entry) || read::<u8>(layout.is_collecting, 0) != 0 {
        return 0;
    }
    // ZGC mends the references on a stack lazily. With one generation their colour tells whether it has.
    let continuation = match references(pid).map(|it| it.moves) {
        Some(moves::BY_ONE_TABLE) => follow_reference(pid, entry + u64::from(layout.entry_continuation)),
        Some(_) => read(entry, layout.entry_continuation),
        None => return 0,
    };
    let (mut field, mut total) = (continuation + u64::from(layout.tail), 0);
    for _ in 0..=MAX_CHUNKS {
        let chunk = follow_reference(pid, field);
        if chunk == 0 {
            return 1;
        }
        let [sp, bottom] = [layout.sp, layout.bottom].map(|offset| u64::from(read::<u32>(chunk, offset)));
        let above = if layout.above_bottom == 0 { 0 } else { read::<u32>(chunk, layout.above_bottom) };
        let bottom = bottom.saturating_sub(above.into());
        let len = if sp < bottom { 8 * (bottom - sp + WORDS_BELOW_SP) } else { 0 };
        total += len;
        let from = chunk + u64::from(layout.words) + 8 * sp - 8 * WORDS_BELOW_SP;
        if copy_chunk(tid, time, from, len, total) == 0 {
            break;
        }
        field = chunk + u64::from(layout.parent);
    }
    0
}

/// Returns 1, or 0 if it cannot be copied. `total` is the length of this chunk and the younger ones together.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn copy_chunk(tid: u32, time: u64, from: u64, len: u64, total: u64) -> u32 {
    if len == 0 || total > MAX_FROZEN {
        return (total <= MAX_FROZEN).into();
    }
    // A reservation's size must be a constant to the verifier, which follows each doubling as its own path.
    let mut room = SMALLEST_ROOM;
    while room < len && room < MAX_FROZEN {
        room *= 2;
    }
    let entry =
        sample_ring().and_then(|ring| ring.reserve_bytes(size_of::<FrozenChunk>() + room as usize, 0));
    let Some(mut entry) = entry else { return 0 };
    // SAFETY: the reservation is 8-byte aligned, and holds the head and `room` more bytes. The helper survives any
    // source address.
    let is_copied = unsafe {
        entry.as_mut_ptr().cast::<FrozenChunk>().write(FrozenChunk {
            time,
            trigger: trigger::FROZEN,
            tid,
            len,
        });
        let into = entry.as_mut_ptr().add(size_of::<FrozenChunk>());
        bpf_probe_read_user(into.cast(), len.min(room) as u32, from as _) == 0
    };
    entry.submit(BPF_RB_NO_WAKEUP.into());
    is_copied.into()
}
