//! Tells when a method's name cannot be trusted, because its sample waited too long to be read.
//!
//! A stack holds the addresses of methods, and their names are read afterwards. In between, a class can be unloaded
//! and another loaded at its addresses.

use fjbpf_model::units::Nanos;

/// A method that is on a stack seldom returns, is unloaded and has its address taken in less than this.
const QUICKEST_REUSE: Nanos = Nanos::millis(10);
/// What has lasted is trusted for one such part of its age, and for no longer than the first time. For a while after classes have
/// been unloaded, the second time is the limit.
const TRUSTED_PART: u64 = 16;
const LONGEST_TRUST: (Nanos, Nanos) = (Nanos::millis(500), Nanos::millis(20));
pub const WARY_FOR: Nanos = Nanos::millis(10_000);

#[derive(Default)]
pub struct Unloading {
    /// Tells the time. Memory that has been saved does not change, and has none.
    pub timer: Option<fn() -> Nanos>,
    /// What it last told.
    pub clock: Nanos,
    /// The JVM's count of unloaded classes, and when that was last looked for.
    count: Option<u64>,
    counted_at: Nanos,
    /// When it was last found that classes had been unloaded.
    noticed_at: Nanos,
}

impl Unloading {
    /// The reader can be held up at any point. So what it has read is dated by a look at the timer afterwards.
    pub fn now(&mut self) -> Nanos {
        self.clock = self.timer.map_or(self.clock, |timer| timer());
        self.clock
    }

    /// The count was read since the timer was.
    pub fn note_count(&mut self, count: Option<u64>) {
        self.counted_at = self.clock;
        if self.count.zip(count).is_some_and(|(before, now)| before != now) {
            self.noticed_at = self.now();
        }
        self.count = count;
    }

    /// Whether a sample is late, and classes may have been unloaded since it was taken. An address in it may then have
    /// held something that was never read, and neither what is there now nor what was there before is sure to be it.
    pub fn casts_doubt_on(&self, sampled: Nanos) -> bool {
        is_long_after(sampled, self.clock) && self.noticed_at > sampled
    }

    /// Whether a class could have taken another's place since the count was read.
    pub fn needs_count(&self) -> bool {
        is_long_after(self.counted_at, self.clock)
    }

    /// For how long a method or a piece of code is taken to stay where it is, once it has been there for `age`.
    pub fn trust(&self, age: Nanos) -> Nanos {
        Nanos(age.0 / TRUSTED_PART).min(if self.is_calm() { LONGEST_TRUST.0 } else { LONGEST_TRUST.1 })
    }

    /// Whether it is known that no class has been unloaded lately.
    pub fn is_calm(&self) -> bool {
        self.count.is_some() && self.clock - self.noticed_at > WARY_FOR
    }

    /// Whether none has been from then until this very moment.
    pub fn is_calm_since(&self, time: Nanos) -> bool {
        self.is_calm() && !self.needs_count() && self.noticed_at + WARY_FOR < time
    }

    /// This is the only sign in a JVM that keeps no counters.
    pub fn note_reused_address(&mut self) {
        self.noticed_at = self.now();
    }
}

/// Whether a class could have been unloaded, and another loaded in its place, between the two times.
pub fn is_long_after(earlier: Nanos, later: Nanos) -> bool {
    later - earlier > QUICKEST_REUSE
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_trust_needs_age_and_a_count_of_unloaded_classes_that_has_stood_still() {
        let (mut unloading, old) = (Unloading::default(), Nanos::millis(60_000));
        let mut trust_at = |second: u64, count, age| {
            unloading.clock = Nanos::millis(1000 * second);
            unloading.note_count(count);
            unloading.trust(age).0 / 1_000_000
        };
        assert_eq!(trust_at(100, None, old), 20);
        assert_eq!([Nanos::millis(32), old].map(|age| trust_at(101, Some(7), age)), [2, 500]);
        assert_eq!([102, 111, 113].map(|second| trust_at(second, Some(8), old)), [20, 20, 500]);
    }

    #[test]
    fn an_old_count_does_not_show_that_nothing_has_been_unloaded() {
        let start = Nanos::millis(100_000);
        let mut unloading = Unloading { clock: start, ..Unloading::default() };
        unloading.note_count(Some(7));
        assert!(unloading.is_calm_since(start));
        unloading.clock += Nanos::millis(50);
        assert!(unloading.needs_count() && !unloading.is_calm_since(start));
    }
}
