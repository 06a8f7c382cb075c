//! Follows target processes through fork, exec and exit.

use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;
use aya_log_ebpf::debug;
use fjbpf_common::kernel::{Interest, KernelEvent, trigger};

use crate::maps::{INTERESTS, config, count_lost_event, interest, notify, now};
use crate::stack;
use crate::task::{Task, current_target, read};

#[btf_tracepoint]
pub fn sched_process_fork(ctx: BtfTracePointContext) -> i32 {
    let (parent, child) = (Task(ctx.arg(0)), Task(ctx.arg(1)));
    if !child.is_leader() {
        // A pool's spare threads are explained by the stacks that started them.
        if let Some(pid) = parent.pid().filter(|pid| is_scheduled(*pid)) {
            let spawn = stack::Trigger { kind: trigger::SPAWN, time: now(), payload: [0; 4] };
            stack::take::<{ stack::MAX_COPY_UNDER_LOCK }, false>(&ctx, parent, pid, &spawn, true);
        }
    } else if parent.pid().and_then(interest).is_some_and(|parent| parent.flags & Interest::CHILDREN != 0)
        && let Some(pid) = child.pid()
    {
        let flags = Interest::SAMPLE | Interest::SCHEDULE | Interest::CHILDREN;
        if INTERESTS.insert(pid, Interest { since: now(), flags }, 0).is_err() {
            count_lost_event();
        }
        if config!(verbose) != 0 {
            debug!(&ctx, "following pid {}", pid);
        }
        notify(KernelEvent::STARTED, &child.identity(pid), [0; 4]);
    }
    0
}

#[inline(always)]
fn is_scheduled(pid: u32) -> bool {
    interest(pid).is_some_and(|interest| interest.flags & Interest::SCHEDULE != 0)
}

#[btf_tracepoint]
pub fn sched_process_exec(_: BtfTracePointContext) -> i32 {
    if let Some((task, pid)) = current_target() {
        notify(KernelEvent::STARTED, &task.identity(pid), [0; 4]);
    }
    0
}

#[btf_tracepoint]
pub fn sched_process_exit(_: BtfTracePointContext) -> i32 {
    if let Some((task, pid)) = current_target() {
        let signal: u64 = read(task.0, config!(offsets.task_signal));
        if read::<u32>(signal, config!(offsets.signal_live)) == 0 {
            notify(KernelEvent::PROCESS_EXIT, &task.identity(pid), [0; 4]);
        }
    }
    0
}
