//! Accounts for each of a thread's spells in a state: one by one within the budgets, and as sums beyond.

use fjbpf_common::kernel::state::{ON_CPU, RUNNABLE, SLEEPING};
use fjbpf_common::kernel::{LONG_SPELL, Notice, SITE_STACKS, SPELLS, Schedule, Site, Tally, TallyKey};

use crate::maps::{Budget, TALLIES, config, count_lost_notice, cpu_state, try_notify};

/// Each unit covers one time off the CPU with its stack, and the run that follows.
const THREAD: Budget = Budget { per_second: 200, burst: 200 };
const CPU: Budget = Budget { per_second: SPELLS, burst: 1000 };
/// The stacks that stand for thinned sleeps: on one CPU, and at one site.
const CPU_SITES: Budget = Budget { per_second: SITE_STACKS, burst: 500 };
const SITE_STACK_EVERY: u64 = 100_000_000;
const BPF_NOEXIST: u64 = 1;

/// Ends the current spell.
#[inline(always)]
pub fn enter(schedule: &mut Schedule, state: u64, time: u64) {
    let (left, start) = (schedule.state, schedule.since);
    let spent = time.saturating_sub(start);
    (schedule.since, schedule.state) = (time, state);
    let site = schedule.rest.site;
    let values = [start, left | u64::from(schedule.waker) << 32, site.sp, site.task_types];
    let mut reported = schedule.is_thinned == Schedule::SILENT
        || (schedule.is_thinned == 0 || spent >= LONG_SPELL)
            && try_notify(Notice::SPELL, &schedule.who, time, values);
    // A long one has been reported in parts, so it must not be summed as well.
    if !reported && spent >= LONG_SPELL {
        count_lost_notice();
        reported = true;
    }
    let add = |total: &mut u64, [time, count]: &mut [u64; 2]| {
        *total += spent;
        if !reported {
            (*time, *count) = (*time + spent, *count + 1);
        }
    };
    match left {
        ON_CPU => add(&mut schedule.totals[ON_CPU as usize], &mut schedule.thinned[ON_CPU as usize]),
        RUNNABLE => add(&mut schedule.totals[RUNNABLE as usize], &mut schedule.thinned[RUNNABLE as usize]),
        _ => {
            schedule.totals[SLEEPING as usize] += spent;
            if !reported {
                add_to_tally(schedule, site.sp, site.task_types, spent);
                add_to_tally(schedule, 0, schedule.waker.into(), 0);
            }
        }
    }
}

#[inline(never)]
fn add_to_tally(schedule: &Schedule, sp: u64, task_types: u64, spent: u64) {
    match tally(schedule, Site { sp, task_types }) {
        Some(tally) => (tally.time, tally.count) = (tally.time + spent, tally.count + 1),
        None => count_lost_notice(),
    }
}

#[inline(always)]
fn tally(schedule: &Schedule, site: Site) -> Option<&'static mut Tally> {
    let key = TallyKey { pid: schedule.who.pid, tid: schedule.who.tid, site };
    let tally = TALLIES.get_ptr_mut(key).or_else(|| {
        let _ = TALLIES.insert(key, Tally::default(), BPF_NOEXIST);
        TALLIES.get_ptr_mut(key)
    })?;
    // SAFETY: a tally is one thread's, whose scheduler events are serialised by its run queue's lock.
    Some(unsafe { &mut *tally })
}

/// As a thread leaves its CPU, decides whether its spells are thinned until it next does.
#[inline(always)]
pub fn apply_budgets(schedule: &mut Schedule, time: u64) {
    let allowed = THREAD.spend(&mut schedule.budget, time, 1)
        && cpu_state().is_some_and(|cpu| CPU.spend(&mut cpu.budgets[0], time, config!(thrift).into()));
    schedule.is_thinned = (!allowed).into();
}

/// Whether the stack of a sleep that is thinned should be taken all the same, to stand for its site.
#[inline(never)]
pub fn site_needs_stack(schedule: &Schedule, time: u64) -> bool {
    let Some(tally) = tally(schedule, schedule.rest.site) else { return false };
    let needed = time.wrapping_sub(tally.last_stack) >= SITE_STACK_EVERY
        && cpu_state().is_some_and(|cpu| CPU_SITES.spend(&mut cpu.budgets[1], time, config!(thrift).into()));
    if needed {
        tally.last_stack = time;
    }
    needed
}
