//! Compares a process's sampled time with the kernel's own account of it.

use fjbpf_model::units::Nanos;

/// A comparison takes at least this long, and this many samples' worth of CPU time.
const LEAST_TIME: Nanos = Nanos::millis(1000);
const LEAST_SAMPLES: f64 = 200.0;
/// The samples over the account. Outside this range, more than chance and the account's own lag are at work.
const AGREEMENT: std::ops::RangeInclusive<f64> = 0.67..=1.5;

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
    /// From the comparison before. One alone can be a virtual machine's hiccup.
    last: Option<Discrepancy>,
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

    /// `period` is what one sample stands for. All samples up to `now` must have been added.
    pub fn check(
        &mut self,
        now: Nanos,
        period: Nanos,
        account: impl FnOnce() -> Option<Nanos>,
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
        let (last, this) = std::mem::replace(&mut self.last, this).zip(this)?;
        self.last = None;
        Some(Discrepancy { sampled: last.sampled + this.sampled, accounted: last.accounted + this.accounted })
    }
}
