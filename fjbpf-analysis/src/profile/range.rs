//! Cuts what lasts for a while to the time range that is read, so that adjacent ranges add up to the whole.
//!
//! Intervals and activities have a start and an end. Counts are reported once for each tick, so a range that begins or
//! ends between two ticks gets its share of them by time.

use std::cmp::Ordering;

use fjbpf_model::event::{Activity, Counts, Event, State, StateInterval, ThreadTimes};
use fjbpf_model::units::Nanos;
use rustc_hash::FxHashMap;

use super::catalog::ThreadIndex;

/// How much of something lies before the range, how much before the range's end, and how much there is in all.
#[derive(Clone, Copy, Default)]
pub struct Cut {
    before: u64,
    through: u64,
    whole: u64,
}

impl Cut {
    pub const WHOLE: Self = Self { before: 0, through: 1, whole: 1 };

    /// The range's share. Both ends are rounded alike, so no unit is lost between two ranges.
    pub fn of(self, amount: u64) -> u64 {
        let up_to =
            |part: u64| (u128::from(amount) * u128::from(part) / u128::from(self.whole.max(1))) as u64;
        up_to(self.through).saturating_sub(up_to(self.before))
    }

    pub fn of_time(self, time: Nanos) -> Nanos {
        Nanos(self.of(time.0))
    }

    pub fn is_empty(self) -> bool {
        self.through <= self.before
    }

    pub fn is_whole(self) -> bool {
        self.before == 0 && self.through == self.whole
    }

    pub fn holds_the_start(self) -> bool {
        self.before == 0 && !self.is_empty()
    }

    pub fn holds_the_end(self) -> bool {
        self.through == self.whole
    }

    /// Takes in `time` more, which `cut` divides.
    fn add(&mut self, cut: Self, time: Nanos) {
        let up_to = |through| Self { before: 0, through, whole: cut.whole }.of(time.0);
        self.before = self.before.saturating_add(up_to(cut.before));
        self.through = self.through.saturating_add(up_to(cut.through));
        self.whole = self.whole.saturating_add(time.0);
    }

    /// `other` stands in if nothing was added to this one.
    fn or(self, other: Self) -> Self {
        if self.whole == 0 { other } else { self }
    }

    /// `on_cpu` and `runnable` divide those two times, and this cut divides the rest.
    fn of_times(self, times: ThreadTimes, [on_cpu, runnable]: [Self; 2]) -> ThreadTimes {
        ThreadTimes {
            on_cpu: on_cpu.or(self).of_time(times.on_cpu),
            runnable: runnable.or(self).of_time(times.runnable),
            interrupted: self.of_time(times.interrupted),
            migrations: self.of(times.migrations),
            parks: self.of(times.parks),
            starts: times.starts.map(|starts| self.of(starts)),
            latencies: (times.latencies.iter())
                .map(|(bucket, count)| (*bucket, self.of((*count).into()) as u32))
                .filter(|(_, count)| *count > 0)
                .collect(),
            ..times
        }
    }

    /// Leaves the event with the range's share of its counts. A thread's times are left to a [`TimesDivider`].
    pub fn apply_to(self, event: &mut Event) {
        match event {
            Event::TaskCounts(it) => {
                let Counts { executed, stolen, forked, unforked } = it.counts;
                // The stolen ones are among the executed, and must stay so after rounding.
                let among = stolen.min(executed);
                it.counts = Counts {
                    executed: self.of(among) + self.of(executed - among),
                    stolen: self.of(stolen),
                    forked: self.of(forked),
                    unforked: self.of(unforked),
                };
            }
            Event::Takes(it) => it.count = self.of(it.count),
            Event::Wakes(it) => it.count = self.of(it.count),
            Event::Calls(it) => it.count = self.of(it.count),
            Event::CallTimes(it) => {
                it.total = self.of_time(it.total);
                it.lengths.iter_mut().for_each(|(_, count)| *count = self.of(*count));
            }
            Event::Collections(it) => it.count = self.of(it.count),
            Event::CpuLimit(it) => {
                (it.throttled, it.throttled_periods) =
                    (self.of_time(it.throttled), self.of(it.throttled_periods))
            }
            Event::HookedTime(it) => {
                (it.counted, it.recompiling) = (self.of_time(it.counted), self.of_time(it.recompiling))
            }
            _ => {}
        }
    }
}

/// Whether the event sums up the time since the last tick.
pub fn is_increment(event: &Event) -> bool {
    matches!(
        event,
        Event::TaskCounts(_)
            | Event::Takes(_)
            | Event::Wakes(_)
            | Event::Calls(_)
            | Event::CallTimes(_)
            | Event::Collections(_)
            | Event::CpuLimit(_)
            | Event::HookedTime(_)
            | Event::ThreadTimes(_)
    )
}

/// The part of a run that is read.
#[derive(Clone, Copy)]
pub struct Range {
    /// On the host's clock, once the first `Begin` has told it.
    pub(super) run_start: Option<Nanos>,
    /// From the run's start.
    pub(super) from: Nanos,
    pub(super) to: Option<Nanos>,
    /// When the totals were last reset, on the host's clock.
    pub(super) reset_at: Option<Nanos>,
}

impl Range {
    /// On the host's clock. An end that was not given is as far out as can be.
    pub fn ends(self) -> (Nanos, Nanos) {
        let start = self.run_start.unwrap_or_default();
        let from = if self.from > Nanos(0) { start + self.from } else { Nanos(0) };
        (from, self.to.map_or(Nanos(u64::MAX), |to| start + to))
    }

    /// Whether a moment is before the range, in it, or after it.
    pub fn compare(self, time: Nanos) -> Ordering {
        let (from, to) = self.ends();
        if time > to {
            Ordering::Greater
        } else if from > Nanos(0) && time <= from {
            Ordering::Less
        } else {
            Ordering::Equal
        }
    }

    pub(super) fn cut(self, start: Nanos, end: Nanos) -> Cut {
        let (from, to) = self.ends();
        if end <= start {
            return if self.compare(end).is_eq() { Cut::WHOLE } else { Cut::default() };
        }
        let up_to = |time: Nanos| (time.min(end) - start).0;
        Cut { before: up_to(from), through: up_to(to), whole: (end - start).0 }
    }

    /// The same, but what lies before the run's start or the last reset is left out too.
    pub(super) fn cut_since_reset(self, start: Nanos, end: Nanos) -> Cut {
        let (cut, earliest) = (self.cut(start, end), self.reset_at.or(self.run_start).unwrap_or_default());
        Cut { before: cut.before.max((earliest.min(end) - start).0), ..cut }
    }

    /// An activity that began before the range adds its time, but is counted where it began.
    pub(super) fn part_of(self, activity: Activity) -> Option<Activity> {
        let (cut, (from, to)) = (self.cut(activity.start, activity.end), self.ends());
        (!cut.is_empty()).then(|| Activity {
            start: activity.start.max(from),
            end: activity.end.min(to),
            nested: cut.of_time(activity.nested),
            earlier: if cut.holds_the_start() { activity.earlier } else { Some(Nanos(0)) },
            ..activity
        })
    }

    /// From the start of the totals, and no later than their end.
    pub fn offset(self, time: Nanos) -> Nanos {
        self.run_start.map_or(Nanos(0), |start| time.min(self.ends().1) - start - self.beginning())
    }

    /// How long after the run's start the totals begin.
    pub fn beginning(self) -> Nanos {
        let reset = self.reset_at.zip(self.run_start).map(|(reset_at, start)| reset_at - start);
        self.from.max(reset.unwrap_or_default())
    }
}

/// Divides the threads' times from a tick that the range cuts. Their intervals, which follow, tell how.
#[derive(Default)]
pub struct TimesDivider {
    undivided: Vec<(ThreadIndex, ThreadTimes, Cut)>,
    /// The time that each thread has spent on a CPU and runnable since the last tick.
    intervals: FxHashMap<ThreadIndex, [Cut; 2]>,
}

impl TimesDivider {
    pub fn hold(&mut self, thread: ThreadIndex, times: ThreadTimes, cut: Cut) {
        self.undivided.push((thread, times, cut));
    }

    pub fn add_interval(&mut self, thread: ThreadIndex, interval: &StateInterval, cut: Cut) {
        if !matches!(interval.state, State::Asleep(_)) {
            let [on_cpu, runnable] = self.intervals.entry(thread).or_default();
            let sum = if interval.state == State::OnCpu { on_cpu } else { runnable };
            sum.add(cut, interval.aggregated.unwrap_or(interval.end - interval.start));
        }
    }

    /// At a tick: the range's share of all that was held.
    pub fn release(&mut self) -> impl Iterator<Item = (ThreadIndex, ThreadTimes)> {
        let Self { undivided, intervals } = std::mem::take(self);
        undivided.into_iter().map(move |(thread, times, cut)| {
            (thread, cut.of_times(times, intervals.get(&thread).copied().unwrap_or_default()))
        })
    }
}
