//! Picks the sleeps that are worth asking about: what file, peer or lock is each on?
//!
//! A question costs about 100 µs, so their rate is limited. They are asked oldest first, and only while the sleep
//! lasts. So where there are too many, those that get an answer are the longest.

use std::collections::VecDeque;

use fjbpf_common::frameworks::Meaning;
use fjbpf_model::units::{Nanos, Tid};

use crate::symbols::UserStack;

/// A sleep is asked about once it has lasted this long.
const LONG: Nanos = Nanos::millis(20);
/// For all JVMs together: the time between two questions, and how many can be saved up.
const PACE: (Nanos, f64) = (Nanos::millis(25), 256.0);
const MOST_WAITING: usize = 1 << 16;

#[derive(Clone, Copy)]
pub struct Sleep {
    pub tid: Tid,
    pub inner_tid: u32,
    pub since: Nanos,
}

/// One JVM's.
#[derive(Default)]
pub struct LongSleeps {
    /// Each with the time from which it may be asked about.
    waiting: VecDeque<(Sleep, Nanos)>,
}

#[derive(Default)]
pub struct Pace {
    /// The time by which all the questions so far have been earned.
    earned_at: Nanos,
}

impl LongSleeps {
    /// A thread that waits for work or for time to pass is left out.
    pub fn add(&mut self, sleep: Sleep, stack: &UserStack) {
        let is_plain =
            |it: Meaning| it.intersects(Meaning::IDLE | Meaning::SELECT | Meaning::ACCEPT | Meaning::SLEEP);
        let caller = stack.meanings().find(|it| !it.contains(Meaning::JDK));
        let has_work =
            caller.map_or_else(|| stack.has(Meaning::RUNS_TASKS), |it| !it.contains(Meaning::WORK_LOOP));
        if has_work && !stack.meanings().any(is_plain) {
            self.ask_later(sleep, sleep.since);
        }
    }

    pub fn ask_later(&mut self, sleep: Sleep, since: Nanos) {
        if self.waiting.len() < MOST_WAITING {
            self.waiting.push_back((sleep, since + LONG));
        }
    }

    /// The next one to ask about, if any may be asked about now.
    pub fn next(
        &mut self,
        pace: &mut Pace,
        now: Nanos,
        mut goes_on: impl FnMut(Sleep) -> bool,
    ) -> Option<Sleep> {
        while self.waiting.pop_front_if(|(sleep, due)| *due <= now && !goes_on(*sleep)).is_some() {}
        let (sleep, _) = self.waiting.pop_front_if(|(_, due)| *due <= now && pace.earned_at <= now)?;
        pace.earned_at = pace.earned_at.max(now - PACE.0.scaled(PACE.1)) + PACE.0;
        Some(sleep)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn among_too_many_sleeps_each_of_the_longest_is_asked_about() {
        let (mut sleeps, mut pace, mut asked) = (LongSleeps::default(), Pace::default(), Vec::new());
        // One begins each millisecond. Every hundredth lasts for 400 ms, and the others for 50.
        let length = |sleep: Sleep| Nanos::millis(if sleep.tid.0.is_multiple_of(100) { 400 } else { 50 });
        for tick in 0..20_000 {
            let now = Nanos::millis(100_000 + u64::from(tick));
            sleeps.ask_later(Sleep { tid: Tid(tick), inner_tid: 0, since: now }, now);
            asked
                .extend(std::iter::from_fn(|| sleeps.next(&mut pace, now, |it| now < it.since + length(it))));
        }
        assert!(asked.len() <= 800 + 258, "{}", asked.len());
        assert_eq!(asked.iter().filter(|it| length(**it) > Nanos::millis(50)).count(), 200);
    }
}
