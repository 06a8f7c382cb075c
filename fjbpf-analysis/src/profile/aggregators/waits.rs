//! Follows single waits, which arrive in parts: how long each took, and which were the longest.

use fjbpf_model::event::StackId;
use fjbpf_model::units::Nanos;
use hdrhistogram::Histogram;
use rustc_hash::FxHashMap;

use crate::profile::catalog::{ProcessIndex, TaskIndex, ThreadIndex};
use crate::profile::classifier::SiteIndex;
use crate::profile::observed::{Blocked, Origin, Span};
use crate::profile::sleeps::{Cause, WaitKind};
use crate::profile::weight::add;

/// A thousand threads that are stuck at one line must not crowd out the one that they wait for.
const LONGEST_AT_A_PLACE: usize = 20;
/// A wait that is this long is never aggregated.
const LONG: u64 = fjbpf_common::kernel::LONG_INTERVAL;

/// What makes a row of the blocked time.
pub type PlaceKey = (Option<SiteIndex>, ProcessIndex, Option<TaskIndex>);

pub fn place_key(origin: Origin) -> PlaceKey {
    (origin.site, origin.process, origin.owner.task())
}

#[derive(Default)]
pub struct Waits {
    /// Each thread's last wait, which may yet go on.
    latest: FxHashMap<ThreadIndex, SingleWait>,
    /// All the others.
    places: FxHashMap<PlaceKey, Place>,
}

#[derive(Clone)]
pub struct SingleWait {
    pub thread: ThreadIndex,
    pub origin: Origin,
    pub stack: StackId,
    /// From the start of the profile.
    pub start: Nanos,
    pub end: Nanos,
    pub time: Nanos,
    /// The file, the peer or the lock's class.
    pub subject: Option<String>,
    /// The thread has only woken to look at its monitor again, so its next sleep there is the same wait.
    will_resume: bool,
}

#[derive(Clone)]
pub struct Place {
    lengths: Histogram<u64>,
    /// The time and the number of the short waits that were only summed.
    aggregated: (Nanos, u64),
    /// The longest comes first.
    pub longest: Vec<SingleWait>,
}

impl Default for Place {
    fn default() -> Self {
        let lengths = Histogram::new(1).expect("one digit is allowed");
        Self { lengths, aggregated: (Nanos(0), 0), longest: Vec::new() }
    }
}

impl Waits {
    /// Returns whether it is a further part of the thread's last wait.
    pub fn add(
        &mut self,
        Blocked { thread, origin, span, sleep, .. }: &Blocked,
        subject: Option<String>,
    ) -> bool {
        if span.is_aggregated {
            let (time, count) = &mut self.places.entry(place_key(*origin)).or_default().aggregated;
            *time += span.time;
            add(count, span.count);
            return false;
        }
        // HotSpot has one of a monitor's waiters wake up by a timer, at least once a second.
        let is_at_monitor =
            sleep.wait().is_some_and(|it| (it.cause, it.kind) == (Cause::Monitor, WaitKind::Lock));
        let will_resume = is_at_monitor && span.ends_unwoken;
        let (thread, origin, stack) = (*thread, *origin, sleep.shown);
        let is_continued = |it: &&mut SingleWait| {
            it.origin == origin && (it.will_resume || span.count == 0 && it.end == span.start)
        };
        if let Some(wait) = self.latest.get_mut(&thread).filter(is_continued) {
            (wait.end, wait.time, wait.will_resume) = (span.end, wait.time + span.time, will_resume);
            wait.subject = subject.or(wait.subject.take());
            return true;
        }
        let Span { start, end, time, .. } = *span;
        let wait = SingleWait { thread, origin, stack, start, end, time, subject, will_resume };
        if let Some(over) = self.latest.insert(thread, wait) {
            self.places.entry(place_key(over.origin)).or_default().add(over);
        }
        false
    }

    /// With the waits that may yet go on.
    pub fn places(&self) -> FxHashMap<PlaceKey, Place> {
        let mut places = self.places.clone();
        for wait in self.latest.values() {
            places.entry(place_key(wait.origin)).or_default().add(wait.clone());
        }
        places
    }
}

impl Place {
    fn add(&mut self, wait: SingleWait) {
        // Only a forged time is too long for it.
        let _ = self.lengths.record(wait.time.0);
        let rank = self
            .longest
            .partition_point(|it| (it.time, wait.start, wait.thread) >= (wait.time, it.start, it.thread));
        if rank < LONGEST_AT_A_PLACE {
            self.longest.truncate(LONGEST_AT_A_PLACE - 1);
            self.longest.insert(rank, wait);
        }
    }

    /// `None` if a wait that was only summed may have been longer than all that are known.
    pub fn max(&self) -> Option<Nanos> {
        self.longest.first().map(|it| it.time).filter(|time| self.aggregated.1 == 0 || time.0 >= LONG)
    }

    /// The short waits that were seen one by one stand for those that were summed. With none, their mean does.
    pub fn percentile(&self, share: f64) -> Option<Nanos> {
        let recorded = self.lengths.iter_recorded();
        let mut lengths: Vec<_> = recorded
            .map(|it| (self.lengths.median_equivalent(it.value_iterated_to()), it.count_at_value() as f64))
            .collect();
        let (short, (time, summed)) =
            (lengths.partition_point(|(length, _)| *length < LONG), self.aggregated);
        let seen: f64 = lengths[..short].iter().map(|(_, count)| count).sum();
        for (_, count) in &mut lengths[..short] {
            *count *= 1.0 + summed as f64 / seen;
        }
        lengths
            .splice(..0, time.0.checked_div(summed).filter(|_| short == 0).map(|mean| (mean, summed as f64)));
        let mut left = share * lengths.iter().map(|(_, count)| count).sum::<f64>();
        let (length, _) = lengths.iter().find(|(_, count)| {
            left -= count;
            left <= 0.0
        })?;
        Some(Nanos(*length).min(self.max().unwrap_or(Nanos(u64::MAX))))
    }
}
