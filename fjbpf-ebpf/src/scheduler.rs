//! Sums each watched thread's time on the CPU, waiting for one, and asleep.

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use fjbpf_common::kernel::state::{ON_CPU, RUNNABLE, SLEEPING};
use fjbpf_common::kernel::{Interest, Notice, Schedule};

use crate::maps::{SCHEDULES, count_lost_notice, interest, notify, now};
use crate::task::Task;

const TASK_RUNNING: u32 = 0;
const TASK_DEAD: u32 = 0x80;

#[raw_tracepoint]
pub fn sched_switch(ctx: RawTracePointContext) -> i32 {
    let preempted = ctx.arg::<u64>(0) as u8 != 0;
    let (previous, next) = (Task(ctx.arg(1)), Task(ctx.arg(2)));
    let time = now();
    if let Some(schedule) = schedule_of(previous, ON_CPU, time) {
        let state = previous.state();
        enter(schedule, if preempted || state == TASK_RUNNING { RUNNABLE } else { SLEEPING }, time);
        if state & TASK_DEAD != 0 {
            notify(Notice::THREAD_EXIT, &schedule.who, schedule.totals);
            let _ = SCHEDULES.remove(previous.global_tid());
        }
    }
    if let Some(schedule) = schedule_of(next, RUNNABLE, time) {
        enter(schedule, ON_CPU, time);
    }
    0
}

/// Serves both `sched_wakeup` and `sched_wakeup_new`.
#[raw_tracepoint]
pub fn sched_wakeup(ctx: RawTracePointContext) -> i32 {
    let time = now();
    // A thread can be woken before it has left the CPU, and then nothing changes.
    if let Some(schedule) = schedule_of(Task(ctx.arg(0)), SLEEPING, time)
        && schedule.state == SLEEPING
    {
        enter(schedule, RUNNABLE, time);
    }
    0
}

#[inline(always)]
fn enter(schedule: &mut Schedule, state: u64, time: u64) {
    let spent = time.saturating_sub(schedule.since);
    match schedule.state {
        ON_CPU => schedule.totals[ON_CPU as usize] += spent,
        RUNNABLE => schedule.totals[RUNNABLE as usize] += spent,
        _ => schedule.totals[SLEEPING as usize] += spent,
    }
    schedule.state = state;
    schedule.since = time;
}

/// A thread's first event tells which `state` it has been in since the watch began, or since it started.
#[inline(always)]
fn schedule_of(task: Task, state: u64, time: u64) -> Option<&'static mut Schedule> {
    let tid = task.global_tid();
    if tid == 0 {
        return None;
    }
    let schedule = match SCHEDULES.get_ptr_mut(tid) {
        Some(schedule) => schedule,
        None => {
            let pid = task.pid()?;
            let watched = interest(pid).filter(|interest| interest.flags & Interest::SCHEDULE != 0)?;
            let who = task.identity(pid);
            // SAFETY: the helper takes no arguments.
            let age = unsafe { aya_ebpf::helpers::bpf_ktime_get_boot_ns() }.saturating_sub(who.thread_start);
            let since = watched.since.max(time.saturating_sub(age));
            if SCHEDULES.insert(tid, Schedule { who, totals: [0; 3], since, state }, 0).is_err() {
                count_lost_notice();
            }
            SCHEDULES.get_ptr_mut(tid)?
        }
    };
    // SAFETY: a thread's scheduler events are serialised by its run queue's lock.
    Some(unsafe { &mut *schedule })
}
