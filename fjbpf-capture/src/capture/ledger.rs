//! Joins the scheduler's reports on one thread, so that no moment is counted twice.
//!
//! An interval reaches fjbpf in one of three ways: in a kernel event when it ends; in parts, at each tick, while a long
//! one lasts; or in a sum, if it was short and beyond the budgets.

use std::sync::Arc;

use fjbpf_common::kernel::{LONG_INTERVAL, Schedule, Site, Tally, detail, state};
use fjbpf_hotspot::MethodTable;
use fjbpf_model::event::{State, StateInterval, ThreadTimes};
use fjbpf_model::units::{Nanos, Tid};
use rustc_hash::FxHashMap;

use super::raw_event::Trace;

/// A site's stack is forgotten when the thread has not slept there for this long.
const SITE_KEPT_FOR: Nanos = Nanos::millis(5000);

#[derive(Default)]
pub struct Ledger {
    /// Intervals are reported up to here.
    until: Nanos,
    /// The stacks of sleeps that have not been seen to end, by their start.
    stacks: Vec<(Nanos, Arc<Trace>)>,
    sites: FxHashMap<Site, (Arc<Trace>, Nanos)>,
    /// The start of a sleep, when the thread was seen to wait for something, and that thing's name.
    subject: Option<(Nanos, Nanos, String)>,
    /// The kernel's sums as far as they are reported, once any are.
    reported: Option<Box<Schedule>>,
    interrupted: Nanos,
    /// When they were read.
    read: Nanos,
    /// When the watch of the thread began, and when the thread ended.
    life: (Nanos, Option<Nanos>),
    /// By the waker's tid, or 0.
    pub wakes: FxHashMap<Tid, u64>,
}

/// An interval. If it is a sleep, its state is yet to be set from the stack, where one is known.
pub struct Entry {
    pub interval: StateInterval,
    pub sleep: Option<(Site, Option<Arc<Trace>>)>,
    /// What that sleep is on.
    pub subject: Option<String>,
}

impl Ledger {
    pub fn add_stack(&mut self, start: Nanos, site: Site, trace: Arc<Trace>) {
        self.sites.insert(site, (trace.clone(), start));
        self.stacks.retain(|(its_start, _)| *its_start != start);
        self.stacks.push((start, trace));
    }

    /// False once the sleep that began then is known to be over.
    pub fn may_be_in(&self, since: Nanos) -> bool {
        self.stacks.last().is_some_and(|(start, _)| *start == since)
    }

    pub fn name_subject(&mut self, since: Nanos, seen_at: Nanos, name: String) {
        self.subject = Some((since, seen_at, name));
    }

    /// Whether any reading of the kernel's sums has been taken.
    pub fn has_been_read(&self) -> bool {
        self.reported.is_some()
    }

    /// Whether the sleep that the thread is in will be reported on its own, and has no stack or one that is outdated.
    /// `methods` is the JVM's present table.
    pub fn lacks_stack(&self, schedule: &Schedule, now: Nanos, methods: &MethodTable) -> bool {
        schedule.state == state::SLEEPING
            && self.until < now
            && (schedule.detail == detail::ONE_BY_ONE || is_long(schedule, now))
            && !self
                .stacks
                .iter()
                .any(|(start, trace)| start.0 == schedule.since && !trace.user.is_outdated(methods))
    }

    /// The part of an interval that is not reported yet.
    pub fn interval(
        &mut self,
        tid: Tid,
        kind: u64,
        (start, end): (Nanos, Nanos),
        site: Site,
    ) -> Option<Entry> {
        self.stacks.retain(|(its_start, _)| *its_start >= start);
        let own =
            self.stacks.iter().find(|(its_start, _)| *its_start == start).map(|(_, trace)| trace.clone());
        let subject = self.subject.as_ref().filter(|(since, seen_at, _)| *since == start && *seen_at <= end);
        let subject = subject.map(|(.., name)| name.clone());
        let is_first_part = start >= self.until;
        let start = start.max(self.until);
        if end <= start {
            return None;
        }
        self.until = start.max(end);
        let interval = StateInterval {
            tid,
            start,
            end: self.until,
            state: awake(kind),
            count: is_first_part.into(),
            aggregated: None,
            ends_unwoken: false,
            waker: None,
        };
        Some(Entry {
            interval,
            sleep: (kind == state::SLEEPING).then(|| (site, own.or_else(|| self.stack_at(site, end)))),
            subject,
        })
    }

    fn stack_at(&mut self, site: Site, now: Nanos) -> Option<Arc<Trace>> {
        let (trace, used) = self.sites.get_mut(&site)?;
        *used = now;
        Some(trace.clone())
    }

    /// Sleeps that were summed at one site during `period`.
    pub fn tally(&mut self, tid: Tid, site: Site, new: Tally, period: (Nanos, Nanos)) -> Entry {
        let interval = self.aggregated(tid, state::SLEEPING, [new.time, new.count], period);
        Entry { interval, sleep: Some((site, self.stack_at(site, period.1))), subject: None }
    }

    fn aggregated(
        &self,
        tid: Tid,
        kind: u64,
        [time, count]: [u64; 2],
        (from, to): (Nanos, Nanos),
    ) -> StateInterval {
        let end = self.life.1.map_or(to, |ended| ended.min(to));
        let start = from.max(self.life.0).min(end);
        StateInterval {
            tid,
            start,
            end,
            state: awake(kind),
            count,
            aggregated: Some(Nanos(time)),
            ends_unwoken: false,
            waker: None,
        }
    }

    /// Takes a reading of the kernel's sums at `time`. With `is_last`, even a short interval is reported so far.
    pub fn read(
        &mut self,
        schedule: &Schedule,
        time: Nanos,
        is_last: bool,
    ) -> (Option<ThreadTimes>, Vec<Entry>) {
        let tid = Tid(schedule.who.tid);
        self.life.0 = Nanos(schedule.watched_since);
        self.sites.retain(|_, (_, used)| time - *used < SITE_KEPT_FOR);
        self.stacks.retain(|(start, _)| start.0 >= schedule.since);
        let mut totals = schedule.totals;
        let current = &mut totals[schedule.state as usize % 3];
        *current = current.saturating_add(time.0.saturating_sub(schedule.since));

        // The current interval's part is provisional, so a sum can fall. It is then left to catch up.
        let rise = |reported: &mut u64, total: u64| {
            total.saturating_sub(std::mem::replace(reported, total.max(*reported)))
        };
        let reported = self.reported.get_or_insert_with(|| Box::new(bytemuck::zeroed()));
        let latencies = (0..).zip(reported.latencies.iter_mut().zip(schedule.latencies)).filter_map(
            |(bucket, (reported, count))| {
                let more = count.wrapping_sub(*reported);
                (more.cast_signed() > 0).then(|| {
                    *reported = count;
                    (bucket, more)
                })
            },
        );
        let unaccounted = time.max(Nanos(schedule.since)) - self.life.0 - totals.into_iter().map(Nanos).sum();
        let times = ThreadTimes {
            time,
            tid,
            latencies: latencies.collect(),
            on_cpu: Nanos(rise(&mut reported.totals[0], totals[0])),
            runnable: Nanos(rise(&mut reported.totals[1], totals[1])),
            interrupted: Nanos(rise(&mut self.interrupted.0, unaccounted.0)),
            migrations: rise(&mut reported.migrations, schedule.migrations),
            parks: rise(&mut reported.parks, schedule.parks),
            starts: None,
            died_asleep: false,
        };
        let aggregated = [state::ON_CPU, state::RUNNABLE].map(|kind| {
            let (reported, totals) =
                (&mut reported.aggregated[kind as usize], schedule.aggregated[kind as usize]);
            (kind, [0, 1].map(|figure| rise(&mut reported[figure], totals[figure])))
        });

        let period = (std::mem::replace(&mut self.read, time), time);
        let aggregated = aggregated.into_iter().filter(|(_, new)| *new != [0, 0]);
        let mut entries: Vec<_> = aggregated
            .map(|(kind, new)| Entry {
                interval: self.aggregated(tid, kind, new, period),
                sleep: None,
                subject: None,
            })
            .collect();
        if !schedule.is_the_jvms_own() && (is_last || is_long(schedule, time)) {
            entries.extend(self.interval(
                tid,
                schedule.state,
                (Nanos(schedule.since), time),
                schedule.asleep_at.site,
            ));
        }
        (Some(times).filter(|times| *times != ThreadTimes { time, tid, ..ThreadTimes::default() }), entries)
    }

    /// Nothing after `time` is reported, whatever stale readings may still come.
    pub fn close(&mut self, time: Nanos) {
        self.life.1 = Some(time);
    }

    pub fn is_closed(&self) -> bool {
        self.life.1.is_some()
    }
}

fn is_long(schedule: &Schedule, now: Nanos) -> bool {
    now.0.saturating_sub(schedule.since) >= LONG_INTERVAL
}

fn awake(kind: u64) -> State {
    if kind == state::ON_CPU { State::OnCpu } else { State::Runnable }
}

#[cfg(test)]
mod tests {
    use fjbpf_unwind::Gap;

    use super::*;
    use crate::symbols::UserStack;

    const MS: u64 = 1_000_000;
    const SITE: Site = Site { sp: 0x7000, task_types: 0, fault: 0 };

    fn asleep_since(since: u64) -> Schedule {
        let mut schedule =
            Schedule { state: state::SLEEPING, since, totals: [since, 0, 0], ..bytemuck::zeroed() };
        schedule.asleep_at.site = SITE;
        schedule
    }

    #[test]
    fn a_long_sleep_is_reported_in_parts_that_add_up_and_is_counted_once() {
        let (mut ledger, trace) = (Ledger::default(), Arc::new(Trace::default()));
        ledger.add_stack(Nanos(100 * MS), SITE, trace.clone());
        let mut entries = Vec::new();
        for tick in [110, 250, 500] {
            entries.extend(ledger.read(&asleep_since(100 * MS), Nanos(tick * MS), false).1);
        }
        entries.extend(ledger.interval(Tid(0), state::SLEEPING, (Nanos(100 * MS), Nanos(600 * MS)), SITE));
        // A reading from just before the sleep ended adds nothing.
        entries.extend(ledger.read(&asleep_since(100 * MS), Nanos(599 * MS), false).1);
        let parts: Vec<_> = entries
            .iter()
            .map(|entry| ((entry.interval.end - entry.interval.start).0 / MS, entry.interval.count))
            .collect();
        assert_eq!(parts, [(150, 1), (250, 0), (100, 0)]);
        assert!(
            entries
                .iter()
                .all(|entry| Arc::ptr_eq(entry.sleep.as_ref().unwrap().1.as_ref().unwrap(), &trace))
        );
    }

    #[test]
    fn a_long_sleep_wants_its_stack_again_if_that_was_read_too_late_or_keeps_an_old_table() {
        let (mut ledger, [old, new]) = (Ledger::default(), <[Arc<MethodTable>; 2]>::default());
        let mut lacks_after = |user: UserStack| {
            ledger.add_stack(Nanos(100 * MS), SITE, Arc::new(Trace { user, ..Trace::default() }));
            ledger.lacks_stack(&asleep_since(100 * MS), Nanos(500 * MS), &new)
        };
        assert!(!lacks_after(UserStack { methods: Some(new.clone()), ..UserStack::default() }));
        assert!(lacks_after(UserStack::of_gap(Gap::Unloaded)));
        assert!(lacks_after(UserStack { methods: Some(old.clone()), ..UserStack::default() }));
        assert!(!lacks_after(UserStack::of_gap(Gap::TooDeep)));
        assert_eq!(Arc::strong_count(&old), 1);
    }

    #[test]
    fn time_that_the_kernel_takes_back_from_a_running_thread_is_not_reported_twice() {
        let mut ledger = Ledger::default();
        let running = Schedule { state: state::ON_CPU, ..bytemuck::zeroed() };
        let first = ledger.read(&running, Nanos(100 * MS), false).0.unwrap();
        let corrected = Schedule { since: 150 * MS, totals: [140 * MS, 0, 0], ..running };
        let second = ledger.read(&corrected, Nanos(200 * MS), false).0.unwrap();
        assert_eq!((first.on_cpu + second.on_cpu, second.interrupted), (Nanos(190 * MS), Nanos(10 * MS)));
    }
}
