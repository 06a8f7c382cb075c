//! Lowers the sampling rate on all CPUs alike when the stacks come faster than one thread can unwind them.
//!
//! Which tick is sampled never depends on its own stack, and each sample weighs as much as the ticks that it stands
//! for. So the shares stay true, as they would not if full rings dropped the largest stacks.

use fjbpf_model::units::Nanos;

/// Bytes of stack a second, on the whole machine. Each takes about a nanosecond to unwind and name.
const BUDGET: f64 = 600e6;
/// What the rest of a sample's handling counts as.
const BYTES_A_SAMPLE: u64 = 8 << 10;
/// The rate rises again only if that would have left this much room, for this long.
const HEADROOM: f64 = 1.5;
const CALM_FOR: Nanos = Nanos::millis(3000);
const LEAST_LOST: u64 = 10;
const MAX_STRIDE: u64 = 64;
/// A shorter period tells too little.
const LEAST_PERIOD: Nanos = Nanos::millis(100);

pub struct Budget {
    /// How many times longer than asked the sampling period is from `since` on, and was before.
    strides: [u64; 2],
    since: Nanos,
    calm: Nanos,
    samples: u64,
    bytes: u64,
}

impl Budget {
    pub fn new(stride: u64) -> Self {
        Self { strides: [stride; 2], since: Nanos(0), calm: Nanos(0), samples: 0, bytes: 0 }
    }

    pub fn stride(&self) -> u64 {
        self.strides[0]
    }

    /// Returns how many samples this one stands for.
    pub fn charge(&mut self, taken: Nanos, stack_bytes: usize) -> u64 {
        self.samples += 1;
        self.bytes += BYTES_A_SAMPLE + stack_bytes as u64;
        self.strides[usize::from(taken < self.since)]
    }

    /// The stride to change to, if any, after a period in which `lost` more samples found no room.
    pub fn review(&mut self, period: Nanos, lost: u64) -> Option<u64> {
        let (samples, bytes) = (std::mem::take(&mut self.samples), std::mem::take(&mut self.bytes));
        if period < LEAST_PERIOD {
            return None;
        }
        let offered = bytes as f64 * samples.saturating_add(lost) as f64 / samples.max(1) as f64;
        let (stride, load) = (self.strides[0], offered / period.seconds() / BUDGET);
        // Stacks within the budget are lost too, if the thread that reads them gets too little CPU.
        let load = if lost > LEAST_LOST.max(samples / 100) { load.max(2.0) } else { load };
        self.calm = if 2.0 * load * HEADROOM < 1.0 { self.calm + period } else { Nanos(0) };
        let wanted = match load {
            1.0.. => {
                (stride * (load.min(MAX_STRIDE as f64).ceil() as u64).next_power_of_two()).min(MAX_STRIDE)
            }
            _ if self.calm >= CALM_FOR => stride.div_ceil(2),
            _ => stride,
        };
        (wanted != stride).then_some(wanted)
    }

    pub fn changed(&mut self, stride: u64, now: Nanos) {
        self.strides = [stride, self.strides[0]];
        self.since = now;
        self.calm = Nanos(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_machine_is_sampled_less_with_its_whole_weight_and_a_calm_one_fully_again() {
        let (mut budget, period, mut strides) = (Budget::new(1), Nanos::millis(2000), Vec::new());
        for (number, busy_cpus) in (0..).zip([128, 128, 2, 2, 2, 2]) {
            let (ticks, start) = (busy_cpus * 1000, Nanos(number * period.0));
            let weight: u64 = (0..ticks / budget.strides[0]).map(|_| budget.charge(start, 20_000)).sum();
            assert_eq!(weight, ticks);
            if let Some(stride) = budget.review(period, 0) {
                budget.changed(stride, start + period);
            }
            strides.push(budget.strides[0]);
        }
        assert_eq!(strides, [4, 4, 4, 2, 2, 1]);
        assert_eq!([1, 11].map(|lost| budget.review(period, lost)), [None, Some(2)]);
        budget.changed(8, Nanos(9));
        assert_eq!([8, 9].map(|taken| budget.charge(Nanos(taken), 0)), [1, 8]);
    }
}
