//! Decides when to survey what a JVM's roots lead to. That tells a leak from garbage, so only a heap that grows needs it.

use fjbpf_hotspot::{HeapError, HotSpot, Survey};
use fjbpf_model::event::Reach;
use fjbpf_model::units::{Nanos, Pid};

use super::{DURING_COLLECTION, Reading};
use crate::kernel::thread_cpu;

/// The most of a CPU that surveys take: as a rule, and while each finds more.
const SHARE: (f64, f64) = (0.003, 0.008);
/// The heap after collections has grown if it has this many bytes more, which are also this share of it.
const GROWTH: (u64, f64) = (2 << 20, 0.01);
/// A survey finds more from this many bytes on.
const MORE: u64 = 128 << 10;
/// After each that does not, the next waits twice as long, within these bounds.
const CALM: (Nanos, Nanos) = (Nanos::millis(400), Nanos::millis(600_000));
const TRIES_AFTER_COLLECTION: usize = 6;
/// The end of a run has time for a survey of so many steps.
const LAST_STEPS: u32 = 2;
const KEEPERS: usize = 8;

/// Follows a JVM's heap after collections, for the collector.
#[derive(Default)]
pub struct HeapGrowth {
    /// As of when it last counted as grown.
    mark: Option<u64>,
    pub has_grown: bool,
}

impl HeapGrowth {
    pub fn note(&mut self, level: u64) {
        let mark = *self.mark.get_or_insert(level);
        let has_grown = level.saturating_sub(mark) >= GROWTH.0.max((GROWTH.1 * level as f64) as u64);
        // A level that only varies soon stops passing its mark.
        if has_grown || level < mark / 2 {
            self.mark = Some(level);
        }
        self.has_grown |= has_grown;
    }
}

#[derive(Default)]
pub struct Surveys {
    under_way: Option<Survey>,
    last: Option<Survey>,
    /// The heap has grown since the last one.
    pub is_called_for: bool,
    /// The last one found more than those before it, or was the first.
    is_growing: bool,
    most: u64,
    /// The steps that have been tried: for the one under way, and for the last.
    steps: [u32; 2],
    calm: Nanos,
    not_before: Nanos,
    is_given_up: bool,
}

impl Surveys {
    /// Takes a step, if one is due.
    pub fn read(&mut self, jvm: &HotSpot, time: Nanos, is_last: bool, out: &mut Vec<Reading>) {
        let is_wanted = self.is_called_for || self.is_growing || self.under_way.is_some();
        let is_due = if is_last {
            self.is_growing && self.steps[1] <= LAST_STEPS
        } else {
            is_wanted && time >= self.not_before
        };
        if !is_due || self.is_given_up {
            return;
        }
        if is_last {
            // What it has found so far is out of date.
            self.under_way = None;
        }
        let (before, is_first) = (thread_cpu(), self.steps == [0; 2]);
        self.steps[0] = self.steps[0].saturating_add(1);
        let mut outcome = self.step(jvm);
        if is_last && matches!(outcome, Ok(None)) {
            outcome = self.step(jvm);
        }
        match outcome {
            Ok(Some(survey)) => out.push(Reading::Reach(Box::new(self.conclude(survey, jvm, time)))),
            Err(HeapError::Unknown(_)) => self.is_given_up = true,
            Ok(None) | Err(_) => {}
        }
        // The first step has the classes to read, which says nothing of the next. The reader's own budget holds for it too.
        let cost = if is_first { Nanos(0) } else { thread_cpu() - before };
        let calm = if self.under_way.is_none() { self.calm } else { Nanos(0) };
        let share = if self.is_growing { SHARE.1 } else { SHARE.0 };
        self.not_before = time + cost.scaled(1.0 / share).max(calm);
    }

    /// Returns the survey if that has ended it.
    fn step(&mut self, jvm: &HotSpot) -> Result<Option<Survey>, HeapError> {
        let survey = match &mut self.under_way {
            Some(survey) => survey,
            none => none.insert(Survey::begin(jvm)?),
        };
        let mut outcome = survey.step(jvm);
        // The moment after a collection is the furthest from the next.
        for _ in 0..TRIES_AFTER_COLLECTION {
            if outcome == Err(HeapError::Collecting) {
                std::thread::sleep(DURING_COLLECTION);
                outcome = survey.step(jvm);
            }
        }
        let has_ended = outcome?;
        Ok(self.under_way.take_if(|_| has_ended))
    }

    fn conclude(&mut self, survey: Survey, jvm: &HotSpot, time: Nanos) -> Reach {
        let (bytes, keepers) = (survey.bytes(), survey.keepers(jvm, KEEPERS));
        let untouched_queue = self.last.as_ref().and_then(|last| survey.untouched_queue(last, jvm));
        self.steps = [0, self.steps[0]];
        self.is_growing =
            untouched_queue.is_some() || self.last.is_none() || bytes.saturating_sub(self.most) >= MORE;
        // An estimate that only varies soon stops passing this, unless much has been let go.
        self.most = if bytes < self.most / 2 { bytes } else { bytes.max(self.most) };
        self.calm = if self.is_growing { Nanos(0) } else { (self.calm + self.calm).clamp(CALM.0, CALM.1) };
        (self.last, self.is_called_for) = (Some(survey.ended()), false);
        Reach { time, pid: Pid(0), bytes, keepers, untouched_queue }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn calls(level: impl Fn(u64) -> u64) -> usize {
        let mut growth = HeapGrowth::default();
        let has_grown = |collection: &u64| {
            growth.note(level(*collection) << 20);
            std::mem::take(&mut growth.has_grown)
        };
        (0..100).filter(has_grown).count()
    }

    #[test]
    fn a_heap_that_only_varies_calls_for_few_surveys() {
        assert_eq!(calls(|_| 100), 0);
        assert_eq!(calls(|collection| 100 + 10 * (collection % 4)), 3);
        assert_eq!(calls(|collection| 100 + 30 * collection.min(20)), 20);
    }
}
