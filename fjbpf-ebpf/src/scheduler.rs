//! Follows each watched thread through the scheduler: on a CPU, waiting for one, and asleep.

#![expect(
    clippy::needless_borrows_for_generic_args,
    reason = "a copy of a schedule would overflow the stack"
)]

use aya_ebpf::bindings::BPF_RB_NO_WAKEUP;
use aya_ebpf::helpers::bpf_ktime_get_boot_ns;
use aya_ebpf::helpers::generated::bpf_task_pt_regs;
use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;
use fjbpf_common::arch::{
    FUTEX, REGISTER_FP, REGISTER_LINK, REGISTER_PC, REGISTER_SECOND, REGISTER_SP, SystemCall,
};
use fjbpf_common::kernel::state::{ON_CPU, RUNNABLE, SLEEPING};
use fjbpf_common::kernel::{
    GcBurst, Interest, JvmThreadKind, KernelEvent, Schedule, Site, Sleep, SleepRegisters, detail, fault,
    latency_bucket, trigger,
};

use crate::maps::{EXITS, SCHEDULES, count_lost_event, cpu, cpu_state, interest, notify, now};
use crate::stack::Trigger;
use crate::task::{Registers, Task, read};
use crate::{intervals, stack};

const TASK_RUNNING: u32 = 0;
const TASK_UNINTERRUPTIBLE: u32 = 2;
const TASK_DEAD: u32 = 0x80;
const BPF_NOEXIST: u64 = 1;
/// `FUTEX_WAIT` and `FUTEX_WAIT_BITSET`.
const FUTEX_WAITS: [u64; 2] = [0, 9];

/// A new thread's entry is copied from here, since a schedule is too large for a program's stack.
static BLANK: Schedule = bytemuck::zeroed();

#[btf_tracepoint]
pub fn sched_switch(ctx: BtfTracePointContext) -> i32 {
    let preempted = ctx.arg::<u64>(0) as u8 != 0;
    let (previous, next) = (Task(ctx.arg(1)), Task(ctx.arg(2)));
    let time = now();
    let is_idle = next.global_tid() == 0;
    if (is_idle || previous.global_tid() == 0)
        && let Some(cpu) = cpu_state()
    {
        cpu.meter.set_idle(is_idle, time);
    }
    switch_in(next, time);
    let Some(schedule) = schedule_of(previous, ON_CPU, time) else { return 0 };
    if switch_out(schedule, previous, preempted, time)
        && let Some(cpu) = cpu_state()
    {
        cpu.sleeper = [time, schedule.who.pid.into(), schedule.asleep_at.site.fault.into()];
    }
    0
}

/// Runs after `sched_switch`. As part of it, this would be verified again for each path through it.
#[btf_tracepoint]
pub fn sleep_stack(ctx: BtfTracePointContext) -> i32 {
    if let Some([time @ (1..), pid, fault]) = cpu_state().map(|cpu| core::mem::take(&mut cpu.sleeper)) {
        let payload = bytemuck::cast(Sleep { fault: fault as u32, unused: [0; 7] });
        let sleep = Trigger { kind: trigger::SLEEP, time, payload };
        stack::take::<{ stack::MAX_COPY_UNDER_LOCK }, false>(&ctx, Task::current(), pid as u32, &sleep, true);
    }
    0
}

#[inline(never)]
fn switch_in(task: Task, time: u64) {
    let Some(schedule) = schedule_of(task, RUNNABLE, time) else { return };
    // The survey cannot tell a thread that waits for a CPU from one that has it.
    if schedule.state == ON_CPU {
        schedule.state = RUNNABLE;
    }
    if schedule.burst[0] == 0 {
        schedule.burst = [schedule.since, schedule.totals[ON_CPU as usize]];
    }
    intervals::enter(schedule, ON_CPU, time);
    let last = core::mem::replace(&mut schedule.cpu, cpu() + 1);
    schedule.migrations += u64::from(last != 0 && last != schedule.cpu);
}

/// Returns whether the thread's stack is wanted.
#[inline(never)]
fn switch_out(schedule: &mut Schedule, task: Task, preempted: bool, time: u64) -> bool {
    let state = task.state();
    // A thread that is being torn down may sleep in the kernel, with the registers of its last wait. That is no wait of the program's.
    let sleeps = !preempted && state != TASK_RUNNING && (state & TASK_DEAD != 0 || !task.is_exiting());
    schedule.who.comm = task.comm();
    intervals::enter(schedule, if sleeps { SLEEPING } else { RUNNABLE }, time);
    follow_accounts(schedule, task);
    if state & TASK_DEAD != 0 && sleeps {
        // A thread that was killed in its sleep has not been back in its own code, so its stack pointer is as it was.
        let site = &mut schedule.asleep_at.site;
        site.sp = if Registers::current().get(REGISTER_SP) == site.sp { site.sp } else { 0 };
        if EXITS.output(&*schedule, BPF_RB_NO_WAKEUP.into()).is_err() {
            count_lost_event();
        }
        let _ = SCHEDULES.remove(task.global_tid());
        return false;
    }
    let jvm_thread_kind = JvmThreadKind::of(schedule.who.comm);
    if jvm_thread_kind != JvmThreadKind::Application {
        // Only the CPU time of the JVM's own threads is wanted.
        schedule.detail = detail::TOTALS_ONLY;
        if sleeps {
            end_burst(schedule, jvm_thread_kind);
        }
        return false;
    }
    intervals::apply_budgets(schedule, time);
    if !sleeps {
        return false;
    }
    schedule.burst[0] = 0;
    save_sleep_registers(schedule, task, Registers::current());
    let [task_types, origin] =
        stack::running_task(schedule.who.pid, schedule.who.inner_tid).unwrap_or_default();
    schedule.asleep_at.site.task_types = task_types;
    schedule.asleep_at.origin = origin.into();
    schedule.detail == detail::ONE_BY_ONE || intervals::site_needs_stack(schedule, time)
}

/// The kernel's accounts leave out what the hypervisor took, and are up to date as a thread leaves its CPU.
#[inline(always)]
fn follow_accounts(schedule: &mut Schedule, task: Task) {
    let (runtime, delay) = task.accounts();
    let [on_cpu, runnable, _] = &mut schedule.totals;

    *on_cpu = runtime.wrapping_sub(schedule.accounts_at_start[0]);
    if let Some(delay) = delay {
        *runnable = delay.wrapping_sub(schedule.accounts_at_start[1]);
    }
    let waited = runnable.wrapping_sub(core::mem::replace(&mut schedule.runnable_before, *runnable));
    // Read back, so that the verifier forgets its bounds. Linux 6.1's derives impossible ones, and then refuses them.
    let bucket = latency_bucket(waited);
    if let Some(count) = schedule.latencies.get_mut(read::<usize>(&raw const bucket as u64, 0)) {
        *count = count.wrapping_add(1);
    }
}

#[inline(always)]
fn end_burst(schedule: &mut Schedule, jvm_thread_kind: JvmThreadKind) {
    let [start, before] = core::mem::take(&mut schedule.burst);
    let used = schedule.totals[ON_CPU as usize].saturating_sub(before);
    if jvm_thread_kind == JvmThreadKind::GcWorker && start != 0 {
        notify(
            KernelEvent::BURST,
            &schedule.who,
            bytemuck::cast(GcBurst { woken_at: start, cpu: used, unused: [0; 2] }),
        );
    }
}

#[inline(always)]
fn save_sleep_registers(schedule: &mut Schedule, task: Task, registers: Registers) {
    let sp = registers.get(REGISTER_SP);
    // Outside a system call, only a page fault has a thread sleep so. This has no branches, for the verifier's sake.
    let in_fault = (registers.system_call().cast_unsigned() >> (SystemCall::BITS - 1)) as u32
        & (task.state() / TASK_UNINTERRUPTIBLE);
    const _: () = assert!(fault::NONE == 0 && fault::READING == fault::OTHER - 1);
    let fault = in_fault * (fault::OTHER - task.waits_for_io());
    schedule.asleep_at = SleepRegisters {
        pc: registers.get(REGISTER_PC),
        fp: registers.get(REGISTER_FP),
        link: REGISTER_LINK.map_or(0, |place| registers.get(place)),
        stack_top: stack::top(task, sp).unwrap_or(sp),
        site: Site { sp, task_types: 0, fault },
        origin: 0,
    };
}

/// Fires on the waker's CPU, as `sched_wakeup` may not.
#[btf_tracepoint]
pub fn sched_waking(ctx: BtfTracePointContext) -> i32 {
    let Some(woken) = known(Task(ctx.arg(0)).global_tid()) else { return 0 };
    // A timer's interrupt wakes on behalf of whichever thread it stops, which is seldom making a call to wake.
    let registers = Registers::current();
    let call = registers.system_call();
    let is_waiting = call == FUTEX && FUTEX_WAITS.contains(&(registers.get(REGISTER_SECOND) & 0x7f));
    let waker = known(Task::current().global_tid()).filter(|_| call >= 0 && !is_waiting);
    woken.waker = waker.filter(|waker| waker.who.pid == woken.who.pid).map_or(0, |waker| waker.who.tid);
    0
}

#[btf_tracepoint]
pub fn sched_wakeup(ctx: BtfTracePointContext) -> i32 {
    wake(Task(ctx.arg(0)));
    0
}

#[btf_tracepoint]
pub fn sched_wakeup_new(ctx: BtfTracePointContext) -> i32 {
    wake(Task(ctx.arg(0)));
    0
}

#[inline(always)]
fn wake(task: Task) {
    let time = now();
    // A thread can be woken before it has left the CPU, and then nothing changes.
    if let Some(schedule) = schedule_of(task, SLEEPING, time)
        && schedule.state == SLEEPING
    {
        intervals::enter(schedule, RUNNABLE, time);
    }
}

/// Run over every task when a process is first watched, for the threads that the scheduler may never touch.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
pub extern "C" fn survey(ctx: *const [u64; 2]) -> i32 {
    // SAFETY: the context is a `bpf_iter__task`, whose second word is null or a task.
    let task = Task(unsafe { (*ctx)[1] });
    if task.0 == 0 {
        return 0;
    }
    // SAFETY: the helper takes a task.
    let registers = Registers(unsafe { bpf_task_pt_regs(task.0 as _) } as u64);
    let state = task.state();
    if state & TASK_DEAD == 0
        && task.user_memory().is_some()
        && let Some(schedule) =
            schedule_of(task, if state == TASK_RUNNING { ON_CPU } else { SLEEPING }, now())
        && schedule.state == SLEEPING
        && schedule.asleep_at.pc == 0
    {
        save_sleep_registers(schedule, task, registers);
    }
    0
}

#[inline(always)]
fn known(global_tid: u32) -> Option<&'static mut Schedule> {
    entry(global_tid).filter(|schedule| schedule.watched_since != 0)
}

#[inline(always)]
fn entry(global_tid: u32) -> Option<&'static mut Schedule> {
    // SAFETY: a thread's scheduler events are serialised by its run queue's lock.
    SCHEDULES.get_ptr_mut(global_tid).map(|schedule| unsafe { &mut *schedule })
}

#[inline(always)]
fn schedule_of(task: Task, state: u64, time: u64) -> Option<&'static mut Schedule> {
    let tid = task.global_tid();
    if tid == 0 {
        return None;
    }
    known(tid).or_else(|| if begin(task, state, time) { known(tid) } else { None })
}

/// A thread's first event tells which `state` it has been in since the watch began, or since it started.
#[inline(never)]
fn begin(task: Task, state: u64, time: u64) -> bool {
    let Some(pid) = task.pid() else { return false };
    let Some(watched) = interest(pid).filter(|it| it.flags & Interest::SCHEDULE != 0) else { return false };
    let is_new = SCHEDULES.insert(task.global_tid(), &BLANK, BPF_NOEXIST).is_ok();
    let Some(schedule) = entry(task.global_tid()) else {
        count_lost_event();
        return false;
    };
    if is_new {
        // SAFETY: the helper takes no arguments.
        let age = unsafe { bpf_ktime_get_boot_ns() }.saturating_sub(task.start());
        let since = watched.since.max(time.saturating_sub(age));
        schedule.since = since;
        schedule.state = state;
        schedule.who = task.identity(pid);
        let (runtime, delay) = task.accounts();
        let running_for = if state == ON_CPU { time - since } else { 0 };
        schedule.accounts_at_start = [runtime.saturating_sub(running_for), delay.unwrap_or(0)];
        // Last, because the survey holds no lock against the scheduler.
        // SAFETY: a field of a map value.
        unsafe { core::ptr::write_volatile(&raw mut schedule.watched_since, since) };
    }
    true
}
