//! Defines the range of time that the graph is read for. Outside it tasks are followed, but do no work and are not
//! counted.

use fjbpf_model::units::Nanos;

#[derive(Clone, Copy, PartialEq)]
pub struct Window {
    /// The window begins just after `from`, unless that is zero.
    pub from: Nanos,
    pub to: Nanos,
}

impl Default for Window {
    fn default() -> Self {
        Self { from: Nanos(0), to: Nanos(u64::MAX) }
    }
}

impl Window {
    pub fn is_whole(self) -> bool {
        self == Self::default()
    }

    pub fn holds(self, time: Nanos) -> bool {
        (time > self.from || self.from == Nanos(0)) && time <= self.to
    }

    pub fn overlaps(self, start: Nanos, end: Option<Nanos>) -> bool {
        self.holds(start) || start <= self.from && end.is_none_or(|end| end > self.from)
    }

    /// The window's share of an amount that was spent evenly from `start` to `end`.
    pub fn share(self, amount: u64, start: Nanos, end: Nanos) -> u64 {
        if start >= self.from && self.holds(end) {
            return amount;
        }
        let up_to = |time: Nanos| {
            (u128::from(amount) * u128::from((time.min(end) - start).0)).checked_div((end - start).0.into())
        };
        up_to(self.to)
            .zip(up_to(self.from))
            .map_or(0, |(through, before)| through.saturating_sub(before) as u64)
    }
}
