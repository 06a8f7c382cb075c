//! Bounds what the probes on a process's allocators cost it, by taking them off for a while when they have fired too often.
//!
//! A probe traps into the kernel whether or not its call is sampled, so only time without it is free. The probes on freeing come off
//! last: while they stay, each sampled block's fate is known.

use fjbpf_model::units::Nanos;

/// How often the probes on allocating and those on freeing may fire in a second, for each CPU that the process keeps busy. An allocation
/// fires two, of which the kernel steps through the one on the return. In a VM, where that is dearest, each rate takes about 5% of a CPU.
const RATES: [f64; 2] = [10_000.0, 40_000.0];
/// In seconds of that: the most that can be saved up, and what must have been before the probes go back in.
const SAVINGS: f64 = 4.0;
const WINDOW: f64 = 0.4;
/// Frees are watched for at least this long after the last sample, so that short-lived blocks are seen to go.
const GRACE: Nanos = Nanos::millis(40);

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Watching {
    Nothing,
    Frees,
    All,
}

pub struct Pace {
    pub watching: Watching,
    since: Nanos,
    /// In seconds.
    credits: [f64; 2],
    fired: [u64; 2],
    /// The clock, and the process's CPU time.
    reviewed: [Nanos; 2],
}

impl Pace {
    pub fn new(now: Nanos, cpu: Nanos) -> Self {
        Self {
            watching: Watching::All,
            since: now,
            credits: [SAVINGS; 2],
            fired: [0; 2],
            reviewed: [now, cpu],
        }
    }

    /// `fired` and `cpu` are totals so far.
    pub fn review(&mut self, fired: [u64; 2], now: Nanos, cpu: Nanos) {
        let earned = (now - self.reviewed[0]).max(cpu - self.reviewed[1]).seconds();
        for which in 0..2 {
            let spent = fired[which].saturating_sub(self.fired[which]) as f64 / RATES[which];
            self.credits[which] = (self.credits[which] + earned - spent).min(SAVINGS);
        }
        (self.fired, self.reviewed) = (fired, [now, cpu]);
        let [allocating, freeing] = self.credits;
        let next = match self.watching {
            Watching::All if allocating < 0.0 || freeing < 0.0 => Watching::Frees,
            Watching::Frees if freeing < 0.0 && now - self.since >= GRACE => Watching::Nothing,
            Watching::Frees if allocating >= WINDOW && freeing >= 0.0 => Watching::All,
            Watching::Nothing if allocating >= WINDOW && freeing >= WINDOW => Watching::All,
            same => same,
        };
        if next != self.watching {
            (self.watching, self.since) = (next, now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Over ten minutes: the probes that fire in a second, and the shares of the time for which allocations and frees are watched.
    fn run(calls_a_second: u64) -> [f64; 3] {
        let (mut pace, mut fired, mut watched) = (Pace::new(Nanos(0), Nanos(0)), [0; 2], [0.0; 2]);
        for step in 1..=30_000 {
            for (which, (least, probes)) in [(Watching::All, 2), (Watching::Frees, 1)].into_iter().enumerate()
            {
                if pace.watching >= least {
                    fired[which] += probes * calls_a_second / 50;
                    watched[which] += 1.0 / 30_000.0;
                }
            }
            pace.review(fired, Nanos::millis(20 * step), Nanos(0));
        }
        [(fired[0] + fired[1]) as f64 / 600.0, watched[0], watched[1]]
    }

    #[test]
    fn allocations_are_the_first_to_go_unwatched_and_no_rate_exceeds_the_budget() {
        let [few, more, flood] = [4500, 7000, 400_000].map(run);
        assert!(few[1] > 0.999 && (0.6..0.8).contains(&more[1]) && more[2] > 0.999, "{few:?} {more:?}");
        assert!(flood[0] < 1.02 * (RATES[0] + RATES[1]) && flood[1] > 0.005, "{flood:?}");
    }
}
