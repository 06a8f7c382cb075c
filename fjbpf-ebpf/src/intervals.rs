//! Accounts for each of a thread's intervals in a state: one by one within the budgets, and as sums beyond.

use fjbpf_common::kernel::state::{ON_CPU, RUNNABLE, SLEEPING};
use fjbpf_common::kernel::{
    KernelEvent, LONG_INTERVAL, SITE_STACKS, SWITCHES, Schedule, StateEnded, Tallied, Tally, TallyKey, detail,
};

use crate::maps::{Budget, TALLIES, config, count_lost_event, cpu_state, try_notify};

/// fjbpf records up to 200 times a second that a thread leaves its CPU. Each of those units covers the time off the
/// CPU with its stack, and the run that follows.
const THREAD: Budget = Budget { per_second: 200, burst: 200 };
const CPU: Budget = Budget { per_second: SWITCHES, burst: 1000 };
/// The stacks that stand for aggregated sleeps: on one CPU, and at one site.
const CPU_SITES: Budget = Budget { per_second: SITE_STACKS, burst: 500 };
const SITE_STACK_EVERY: u64 = 100_000_000;
const BPF_NOEXIST: u64 = 1;

/// Ends the current interval.
#[inline(always)]
pub fn enter(schedule: &mut Schedule, state: u64, time: u64) {
    let (left, start) = (schedule.state, schedule.since);
    let spent = time.saturating_sub(start);
    schedule.since = time;
    schedule.state = state;
    let site = schedule.asleep_at.site;
    let ended = StateEnded { start, state: left as u32, waker: schedule.waker, site };
    let mut reported = schedule.detail == detail::TOTALS_ONLY
        || (schedule.detail == detail::ONE_BY_ONE || spent >= LONG_INTERVAL)
            && try_notify(KernelEvent::STATE_ENDED, &schedule.who, time, bytemuck::cast(ended));
    // A long one has been reported in parts, so it must not be summed as well.
    if !reported && spent >= LONG_INTERVAL {
        count_lost_event();
        reported = true;
    }
    let add = |total: &mut u64, [time, count]: &mut [u64; 2]| {
        *total += spent;
        if !reported {
            *time += spent;
            *count += 1;
        }
    };
    match left {
        ON_CPU => add(&mut schedule.totals[ON_CPU as usize], &mut schedule.aggregated[ON_CPU as usize]),
        RUNNABLE => add(&mut schedule.totals[RUNNABLE as usize], &mut schedule.aggregated[RUNNABLE as usize]),
        _ => {
            schedule.totals[SLEEPING as usize] += spent;
            if !reported {
                let [sleeps, wakeups] = [Tallied::Sleeps(site), Tallied::Wakeups { waker: schedule.waker }];
                add_to_tally(schedule, &sleeps.encode(), spent);
                add_to_tally(schedule, &wakeups.encode(), 0);
            }
        }
    }
}

#[inline(never)]
fn add_to_tally(schedule: &Schedule, subject: &[u64; 2], spent: u64) {
    let Some(tally) = tally(schedule, *subject) else { return count_lost_event() };
    tally.time += spent;
    tally.count += 1;
}

#[inline(always)]
fn tally(schedule: &Schedule, subject: [u64; 2]) -> Option<&'static mut Tally> {
    let key = TallyKey { pid: schedule.who.pid, tid: schedule.who.tid, subject };
    let tally = TALLIES.get_ptr_mut(key).or_else(|| {
        let _ = TALLIES.insert(key, Tally::default(), BPF_NOEXIST);
        TALLIES.get_ptr_mut(key)
    })?;
    // SAFETY: a tally is one thread's, whose scheduler events are serialised by its run queue's lock.
    Some(unsafe { &mut *tally })
}

/// As a thread leaves its CPU, decides whether its intervals are aggregated until it next does.
#[inline(always)]
pub fn apply_budgets(schedule: &mut Schedule, time: u64) {
    let allowed = THREAD.spend(&mut schedule.budget, time, 1)
        && cpu_state()
            .is_some_and(|cpu| CPU.spend(&mut cpu.budgets[0], time, config!(budget_divisor).into()));
    schedule.detail = if allowed { detail::ONE_BY_ONE } else { detail::AGGREGATED };
}

/// Whether the stack of a sleep that is aggregated should be taken all the same, to stand for its site.
#[inline(never)]
pub fn site_needs_stack(schedule: &Schedule, time: u64) -> bool {
    let Some(tally) = tally(schedule, Tallied::Sleeps(schedule.asleep_at.site).encode()) else {
        return false;
    };
    let needed = time.wrapping_sub(tally.last_stack) >= SITE_STACK_EVERY
        && cpu_state()
            .is_some_and(|cpu| CPU_SITES.spend(&mut cpu.budgets[1], time, config!(budget_divisor).into()));
    if needed {
        tally.last_stack = time;
    }
    needed
}
