//! Samples the calls of native allocators, and keeps the sampled blocks until they are freed.
//!
//! A call's size is known as it begins, and its block as it returns. Its stack pointer is the same at both moments.

use aya_ebpf::helpers::{bpf_get_prandom_u32, bpf_probe_read_user};
use aya_ebpf::macros::uprobe;
use aya_ebpf::programs::ProbeContext;
use fjbpf_common::arch::REGISTER_SP;
use fjbpf_common::kernel::{
    AllocatorCall, AllocatorTraffic, BlockKey, MAX_STACK_COPY, NATIVE_PERIOD, NativeBlock, allocator, trigger,
};

use crate::maps::{ALLOCATOR_CALLS, ALLOCATOR_TRAFFIC, BLOCKS, count_lost_event, now};
use crate::stack;
use crate::task::{Registers, Task};
use crate::usdt::{spec, value};

/// A process earns a sample of each class of sizes in this many nanoseconds, so that large short-lived blocks do not crowd a leak of small
/// ones out. For each so many that a class is ahead, they come half as often.
const PRICE: u64 = 2_000_000;
const SAMPLES_A_HALVING: u64 = 64;
const MOST_HALVINGS: u64 = 18;
/// A call that is made this soon after another began, and this little further down the stack, is a part of that one.
const NESTED_FOR: u64 = 20_000_000;
const NESTED_WITHIN: u64 = 16 * 1024;
const MAP_FIXED: u64 = 0x10;
const MAP_ANONYMOUS: u64 = 0x20;

#[inline(always)]
fn traffic(pid: u32) -> Option<&'static mut AllocatorTraffic> {
    // SAFETY: a map value stays valid until the program ends. Threads that race may lose a count, which does no harm.
    ALLOCATOR_TRAFFIC.get_ptr_mut(pid).map(|it| unsafe { &mut *it })
}

#[inline(always)]
fn forget(pid: u32, address: u64) {
    let key = BlockKey { pid: pid.into(), address };
    // Looking takes no lock.
    if BLOCKS.get_ptr(key).is_some() {
        let _ = BLOCKS.remove(key);
    }
}

/// The bytes that a call stands for, or 0 if it is not sampled. Its chance grows with its size.
#[inline(always)]
fn weigh(size: u64, traffic: &mut AllocatorTraffic, time: u64) -> u64 {
    // Without branches, each of which would be another path for the verifier.
    let from = |bits: u64| (size >> bits).wrapping_neg() >> 63;
    let class = from(6) + from(8) + from(10) + from(12) + from(14) + from(16) + from(18);
    let earned_at = &mut traffic.earned_at[core::hint::black_box(class) as usize & 7];
    let ahead = earned_at.saturating_sub(time);
    let period = NATIVE_PERIOD << (ahead / (PRICE * SAMPLES_A_HALVING)).min(MOST_HALVINGS);
    // SAFETY: the helper takes no argument.
    if u64::from(unsafe { bpf_get_prandom_u32() }) & (period - 1) >= size {
        return 0;
    }
    *earned_at = time + ahead + PRICE;
    size.max(period)
}

#[uprobe]
pub fn allocator_call(ctx: ProbeContext) -> u32 {
    let task = Task::current();
    let Some((spec, pid)) = spec(&ctx).zip(task.pid()) else { return 0 };
    let Some(traffic) = traffic(pid) else { return 0 };
    let [first, second, third, fourth] = &spec.arguments;
    let mut size = value(first);
    if spec.kind == allocator::FREES {
        traffic.freeing += 1;
        forget(pid, size);
        return 0;
    }
    traffic.allocating += 1;
    let (sp, time, tid) = (Registers::current().get(REGISTER_SP), now(), task.global_tid());
    // SAFETY: a map value stays readable until the program ends.
    if let Some(outer) = ALLOCATOR_CALLS.get_ptr(tid).map(|it| unsafe { &*it })
        && outer.sp.wrapping_sub(sp).wrapping_sub(1) < NESTED_WITHIN
        && time - outer.time < NESTED_FOR
    {
        return 0;
    }
    let (is_mapping, mut out) = (spec.kind == allocator::MAPS, 0);
    if !is_mapping {
        (size, out) = (size.wrapping_mul(value(second).max(1)), value(third));
    } else if value(third) & MAP_FIXED != 0 {
        // That is how a JVM puts memory behind a part of its heap or its code cache, and takes it away again.
        forget(pid, value(fourth));
        return 0;
    } else if value(second) == 0 || value(third) != 0 && value(third) & MAP_ANONYMOUS == 0 {
        // It only reserves addresses, or maps a file. Only `mremap` comes with no flags.
        return 0;
    }
    let block =
        NativeBlock { address: 0, size, bytes: weigh(size, traffic, time), is_mapping: is_mapping.into() };
    let _ = ALLOCATOR_CALLS.insert(tid, AllocatorCall { sp, time, out, block }, 0);
    0
}

/// At each instruction by which an allocating function returns. The argument is its result.
#[uprobe]
pub fn allocator_return(ctx: ProbeContext) -> u32 {
    let task = Task::current();
    let Some((spec, pid)) = spec(&ctx).zip(task.pid()) else { return 0 };
    let Some(traffic) = traffic(pid) else { return 0 };
    traffic.allocating += 1;
    // SAFETY: a map value stays valid until the program ends, and only its own thread writes to this one.
    let Some(call) = ALLOCATOR_CALLS.get_ptr_mut(task.global_tid()).map(|it| unsafe { &mut *it }) else {
        return 0;
    };
    if call.sp != Registers::current().get(REGISTER_SP) {
        return 0;
    }
    call.sp = 0;
    let mut address = value(&spec.arguments[0]);
    if call.out != 0 {
        // SAFETY: the helper survives any address.
        let put = unsafe { bpf_probe_read_user(call.out as *const u64) };
        address = if address as u32 == 0 { put.unwrap_or(0) } else { 0 };
    }
    if address == 0 || address == u64::MAX {
        return 0;
    }
    // An earlier block at this address has been freed, whether or not that was seen.
    forget(pid, address);
    if call.block.bytes != 0 {
        let NativeBlock { size, bytes, is_mapping, .. } = call.block;
        let why = stack::Trigger {
            kind: trigger::NATIVE_BLOCK,
            time: now(),
            payload: [address, size, bytes, is_mapping],
        };
        let is_kept = BLOCKS.insert(BlockKey { pid: pid.into(), address }, why.time, 0).is_ok();
        if !(is_kept && stack::take::<MAX_STACK_COPY, false>(&ctx, task, pid, &why, true)) {
            forget(pid, address);
            count_lost_event();
        }
    }
    0
}
