//! Follows a JVM while it compiles all its code again, after the agent has made it throw that away.

use fjbpf_model::units::Nanos;

/// The compilers count as busy while they use this share of one CPU.
const BUSY: f64 = 0.1;
const OVER_AFTER_CALM: Nanos = Nanos::millis(2000);
/// Some programs keep the compilers busy for as long as they run.
const OVER_AFTER: Nanos = Nanos::millis(60_000);

#[derive(Default)]
pub struct Recompilation {
    /// Sampled on the compilers' threads since the last review.
    pub jit_cpu: Nanos,
    /// Compiling the code again takes no more than compiling it did. What follows is the program's own warm-up.
    jit_cpu_left: Option<Nanos>,
    calm: Nanos,
    elapsed: Nanos,
}

impl Recompilation {
    /// `compiled_for` is the time that the JVM has spent compiling so far, if it tells.
    pub fn new(compiled_for: Option<Nanos>) -> Self {
        Self { jit_cpu_left: compiled_for, ..Self::default() }
    }

    /// How much of the last `period` counts as recompiling: all of it, or none.
    pub fn review(&mut self, period: Nanos) -> Nanos {
        let jit_cpu = std::mem::take(&mut self.jit_cpu);
        self.jit_cpu_left = self.jit_cpu_left.map(|left| left - jit_cpu);
        let is_busy = jit_cpu >= period.scaled(BUSY) || self.elapsed == Nanos(0);
        self.elapsed += period;
        self.calm = if is_busy { Nanos(0) } else { self.calm + period };
        if is_busy { period } else { Nanos(0) }
    }

    pub fn is_over(&self) -> bool {
        self.calm >= OVER_AFTER_CALM || self.elapsed >= OVER_AFTER || self.jit_cpu_left == Some(Nanos(0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In milliseconds, from the compilers' CPU time in each quarter second.
    fn marked(compiled_for: Option<u64>, quarters: &[u64]) -> u64 {
        let (mut recompilation, mut marked) = (Recompilation::new(compiled_for.map(Nanos::millis)), Nanos(0));
        for jit_cpu in quarters {
            recompilation.jit_cpu = Nanos::millis(*jit_cpu);
            marked += recompilation.review(Nanos::millis(250));
            if recompilation.is_over() {
                break;
            }
        }
        marked.0 / 1_000_000
    }

    #[test]
    fn it_ends_when_the_compilers_rest_or_have_redone_all_their_work() {
        assert_eq!(marked(None, &[200, 0, 200, 0, 0, 0, 0, 0, 0, 0, 0, 200]), 500);
        assert_eq!(marked(Some(500), &[200; 9]), 750);
        assert_eq!(marked(None, &[200; 1000]), 60_000);
    }
}
