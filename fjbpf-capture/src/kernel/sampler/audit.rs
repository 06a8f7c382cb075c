//! Compares a process's sampled time with the kernel's own account of it.

use fjbpf_model::units::Nanos;

/// A comparison takes at least this long, and this many samples' worth of CPU time.
const LEAST_TIME: Nanos = Nanos::millis(1000);
const LEAST_SAMPLES: f64 = 200.0;
/// The samples over the account. Outside this range, more than chance and the account's own lag are at work.
const AGREEMENT: std::ops::RangeInclusive<f64> = 0.67..=1.5;
/// The kernel charges a thread from when it is woken, though it cannot be sampled until its CPU has switched to it. In a
/// virtual machine, that can take this long.
const WAKING: Nanos = Nanos(25_000);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Discrepancy {
    pub sampled: Nanos,
    pub accounted: Nanos,
}

#[derive(Default)]
pub struct Audit {
    /// The account when the comparison began.
    began: Option<Nanos>,
    checked: Nanos,
    sampled: Nanos,
    /// From the comparison before. One alone can be a virtual machine's hiccup. With the count of switches at its end.
    last: Option<(Discrepancy, u64)>,
}

impl Audit {
    pub fn add_sample(&mut self, cpu: Nanos) {
        self.sampled += cpu;
    }

    /// For when samples were lost, which is reported as that.
    pub fn restart(&mut self) {
        self.began = None;
        self.last = None;
    }

    /// `period` is what one sample stands for. All samples up to `now` must have been added. `switches` tells how often
    /// the process has been given a CPU, and is asked only when the two differ.
    pub fn check(
        &mut self,
        now: Nanos,
        period: Nanos,
        account: impl FnOnce() -> Option<Nanos>,
        switches: impl FnOnce() -> u64,
    ) -> Option<Discrepancy> {
        if !(self.began.is_none() || now - self.checked >= LEAST_TIME) {
            return None;
        }
        let account = account()?;
        self.checked = now;
        let this =
            self.began.map(|before| Discrepancy { sampled: self.sampled, accounted: account - before });
        if this.is_some_and(|it| it.sampled.max(it.accounted) < period.scaled(LEAST_SAMPLES)) {
            return None;
        }
        self.began = Some(account);
        self.sampled = Nanos(0);
        let this = this.filter(|it| !AGREEMENT.contains(&(it.sampled.0 as f64 / it.accounted.0 as f64)));
        let this = this.map(|it| (it, switches()));
        let ((last, before), (this, after)) = std::mem::replace(&mut self.last, this).zip(this)?;
        self.last = None;
        let running = this.accounted - WAKING.scaled(after.saturating_sub(before) as f64);
        if this.sampled < this.accounted && this.sampled >= running.scaled(*AGREEMENT.start()) {
            return None;
        }
        Some(Discrepancy { sampled: last.sampled + this.sampled, accounted: last.accounted + this.accounted })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_of_the_time_may_be_missing_only_where_wake_ups_explain_that() {
        let is_reported = |switches_a_second: u64| {
            let mut audit = Audit::default();
            (1..10).any(|second| {
                audit.add_sample(Nanos::millis(200));
                let (now, account) = (Nanos::millis(1000 * second), || Some(Nanos::millis(400 * second)));
                audit.check(now, Nanos::millis(1), account, || switches_a_second * second).is_some()
            })
        };
        assert_eq!([100, 20_000].map(is_reported), [true, false]);
    }
}
