//! Turns the times of one thread's entries into the CPU time between them.

use fjbpf_model::event::Entry;
use fjbpf_model::event::entry::{flag, kind};
use fjbpf_model::units::Nanos;

/// Reading the CPU clock takes no longer than this, unless the thread loses its CPU meanwhile.
const MAX_READING: u64 = 2000;

#[derive(Default)]
pub struct Clock {
    pub last: Option<Nanos>,
    /// What the thread's CPU clock should read by now, going by all that was handed out.
    accounted: Option<u64>,
    was_reading: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Interval {
    pub program: u64,
    pub hooks: u64,
}

impl Clock {
    /// The interval that ends at `entry`. No two entries are closer than a hook's own `cost`, which this learns.
    pub fn advance(&mut self, entry: &Entry, cost: &mut u64) -> Interval {
        let is_reading = entry.kind == kind::CLOCK;
        if is_reading && (entry.has(flag::FIRST) || self.accounted.is_none()) {
            *self = Self { last: Some(entry.time), accounted: Some(entry.value), was_reading: true };
            return Interval::default();
        }
        let elapsed = self.last.replace(entry.time).map_or(0, |last| (entry.time - last).0);
        let accounted = self.accounted.unwrap_or(0);
        let interval = if is_reading {
            // Short intervals may have hidden time off the CPU, which is made up for here or at later readings.
            let used = entry.value.saturating_sub(accounted);
            let program = used.min(elapsed).saturating_sub(*cost);
            Interval { program, hooks: used - program }
        } else if self.was_reading {
            Interval { program: 0, hooks: elapsed.min(MAX_READING) }
        } else {
            *cost = if elapsed > 0 { elapsed.min(*cost) } else { *cost };
            Interval { program: elapsed.saturating_sub(*cost), hooks: elapsed.min(*cost) }
        };
        self.was_reading = is_reading;
        self.accounted =
            self.accounted.map(|accounted| accounted.saturating_add(interval.program + interval.hooks));
        interval
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_off_the_cpu_and_the_hooks_own_are_left_out() {
        let (mut clock, mut cost) = (Clock::default(), 500);
        let entries = [
            (kind::CLOCK, 0, 9000),
            (kind::IDLE, 700, 0),
            (kind::IDLE, 740, 0),
            (kind::BEGIN, 10_740, 0),
            (kind::CLOCK, 900_000, 119_740),
        ];
        let intervals = entries.map(|(kind, time, value)| {
            clock.advance(&Entry { time: Nanos(time), kind, value, ..Entry::default() }, &mut cost)
        });
        assert_eq!(
            intervals.map(|it| (it.program, it.hooks)),
            [(0, 0), (0, 700), (0, 40), (9960, 40), (99_960, 40)]
        );
    }
}
