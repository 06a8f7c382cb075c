//! Follows a JVM while it compiles all its code again, after the agent has made it throw that away.

use crate::units::Nanos;

/// The compilers count as busy while they use this share of one CPU.
const BUSY: f64 = 0.1;
const OVER_AFTER_CALM: Nanos = Nanos::millis(2000);
/// Some programs keep the compilers busy for as long as they run.
const OVER_AFTER: Nanos = Nanos::millis(60_000);

#[derive(Default)]
pub struct Recompilation {
    /// Sampled on the compilers' threads since the last review.
    pub jit_cpu: Nanos,
    calm: Nanos,
    elapsed: Nanos,
}

impl Recompilation {
    /// How much of the last `period` counts as recompiling: all of it, or none.
    pub fn review(&mut self, period: Nanos) -> Nanos {
        let is_busy = std::mem::take(&mut self.jit_cpu) >= period.scaled(BUSY) || self.elapsed == Nanos(0);
        self.elapsed += period;
        self.calm = if is_busy { Nanos(0) } else { self.calm + period };
        if is_busy { period } else { Nanos(0) }
    }

    pub fn is_over(&self) -> bool {
        self.calm >= OVER_AFTER_CALM || self.elapsed >= OVER_AFTER
    }
}
