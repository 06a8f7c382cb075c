//! Keeps figures over time, in a bounded number of steps that double in length as the run goes on.

use fjbpf_model::units::Nanos;

const MAX_STEPS: u64 = 128;
const FIRST_STEP: u64 = 1_000_000;

/// What one step holds.
pub trait Merge: Clone + Default {
    /// Takes in the step that follows.
    fn merge(&mut self, later: &Self);
}

impl Merge for Nanos {
    fn merge(&mut self, later: &Self) {
        *self += *later;
    }
}

impl Merge for u64 {
    fn merge(&mut self, later: &Self) {
        *self = self.saturating_add(*later);
    }
}

/// The steps that cover a whole profile. All its timelines are shown in these.
#[derive(Clone, Copy)]
pub struct Steps {
    pub length: Nanos,
    pub duration: Nanos,
}

impl Steps {
    pub fn covering(duration: Nanos) -> Self {
        let doublings = (duration.0 / FIRST_STEP / MAX_STEPS + 1).next_power_of_two();
        Self { length: Nanos(FIRST_STEP * doublings), duration }
    }

    /// The start and end of each. The last may be short.
    pub fn each(self) -> impl Iterator<Item = (Nanos, Nanos)> {
        let starts = (0..self.duration.0).step_by(self.length.0 as usize).map(Nanos);
        starts.map(move |start| (start, (start + self.length).min(self.duration)))
    }
}

/// Times are offsets from the start of the profile.
#[derive(Clone)]
pub struct Timeline<T> {
    step: u64,
    /// Most threads are short-lived, so the steps before the first that is used take no room.
    first: u64,
    steps: Vec<T>,
}

impl<T> Default for Timeline<T> {
    fn default() -> Self {
        Self { step: FIRST_STEP, first: 0, steps: Vec::new() }
    }
}

impl<T: Merge> Timeline<T> {
    pub fn at(&mut self, time: Nanos) -> &mut T {
        self.widen(Steps::covering(time).length);
        self.step_number(time.0 / self.step)
    }

    fn step_number(&mut self, number: u64) -> &mut T {
        if self.steps.is_empty() {
            self.first = number;
        } else if number < self.first {
            self.steps.splice(..0, (number..self.first).map(|_| T::default()));
            self.first = number;
        }
        let index = (number - self.first) as usize;
        if index >= self.steps.len() {
            self.steps.reserve_exact(index + 1 - self.steps.len());
            self.steps.resize(index + 1, T::default());
        }
        &mut self.steps[index]
    }

    /// Shares `amount` among the steps from `start` to `end`, leaving nothing over.
    pub fn spread(&mut self, start: Nanos, end: Nanos, amount: u64, mut add: impl FnMut(&mut T, u64)) {
        if end <= start {
            return add(self.at(end), amount);
        }
        self.at(end - Nanos(1));
        let (mut from, mut given) = (start.0, 0);
        while from < end.0 {
            let to = (from - from % self.step).saturating_add(self.step).min(end.0);
            let due = (u128::from(amount) * u128::from(to - start.0) / u128::from(end.0 - start.0)) as u64;
            add(self.step_number(from / self.step), due - given);
            from = to;
            given = due;
        }
    }

    fn widen(&mut self, step: Nanos) {
        if step.0 > self.step {
            let narrow = std::mem::replace(self, Self { step: step.0, ..Self::default() });
            for (number, old) in (narrow.first..).zip(&narrow.steps) {
                self.step_number(number * narrow.step / step.0).merge(old);
            }
        }
    }

    /// Each with its start.
    pub fn steps(&self) -> impl Iterator<Item = (Nanos, &T)> {
        (self.first..).map(|number| Nanos(number * self.step)).zip(&self.steps)
    }

    /// What came a moment after the profile's end counts in its last step.
    pub fn in_steps(&self, steps: Steps) -> Vec<T> {
        let mut result = vec![T::default(); steps.each().count()];
        let last = result.len().saturating_sub(1);
        for (index, step) in (self.first..).zip(&self.steps) {
            let place = last.min((index * self.step / steps.length.0) as usize);
            if let Some(it) = result.get_mut(place) {
                it.merge(step);
            }
        }
        result
    }
}

pub fn merged<T: Merge>(steps: &[T]) -> T {
    let mut all = T::default();
    for step in steps.iter() {
        all.merge(step);
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_lost_or_moved_as_the_steps_double() {
        let mut timeline = Timeline::<u64>::default();
        timeline.spread(Nanos(500_000), Nanos::millis(3), 1000, |step, part| *step += part);
        assert_eq!(timeline.in_steps(Steps::covering(Nanos::millis(3))), [200, 400, 400]);
        timeline.spread(Nanos::millis(255), Nanos::millis(258), 7, |step, part| *step += part);
        let steps = timeline.in_steps(Steps::covering(Nanos::millis(300)));
        assert_eq!((steps.len(), steps[0], steps[63], steps[64], merged(&steps)), (75, 1000, 2, 5, 1007));
    }
}
