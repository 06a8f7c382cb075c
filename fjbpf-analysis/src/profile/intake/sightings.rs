//! Remembers where a thread was lately seen, running or asleep. It is taken to wait for a CPU where it was last seen before that.
//!
//! Samples and intervals come by different ways, so the last to be read is not always the last to have happened.

use std::collections::VecDeque;

use fjbpf_model::units::Nanos;

/// At the default rate, the samples of a few drains.
const KEPT: usize = 32;

/// In the order of their times.
pub struct Sightings<T>(VecDeque<(Nanos, T)>);

impl<T> Default for Sightings<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T: Copy> Sightings<T> {
    pub fn add(&mut self, time: Nanos, place: T) {
        if self.0.len() == KEPT {
            self.0.pop_front();
        }
        let later = self.0.iter().rev().take_while(|(its_time, _)| *its_time > time).count();
        self.0.insert(self.0.len() - later, (time, place));
    }

    /// Times count from now on. Only the last is kept, as from the start.
    pub fn restart(&mut self) {
        self.0 = self.0.back().map(|(_, place)| (Nanos(0), *place)).into_iter().collect();
    }

    /// The last up to `time`, or else the first after it.
    pub fn at(&self, time: Nanos) -> Option<T> {
        let last = self.0.iter().rfind(|(its_time, _)| *its_time <= time);
        last.or(self.0.front()).map(|(_, place)| *place)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sleep_that_is_read_after_later_samples_does_not_hide_them() {
        let mut sightings = Sightings::default();
        for (time, place) in [(12, "computing"), (20, "writing"), (10, "asleep")] {
            sightings.add(Nanos(time), place);
        }
        let places = [5, 10, 15, 25].map(|time| sightings.at(Nanos(time)).unwrap());
        assert_eq!(places, ["asleep", "asleep", "computing", "writing"]);
    }
}
