//! Chooses which of the JVM's samples of allocations get a stack, when there are too many.
//!
//! The budget is shared evenly among the places that allocate, and what one leaves goes to the others. So a place that allocates
//! little, as a leak does, keeps all its samples beside any amount of garbage. Each sample weighs the inverse of its chance.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

const WINDOW: Duration = Duration::from_millis(250);
/// Samples in a window.
const BUDGET: u32 = 250;
/// Any others share one entry.
const MAX_PLACES: usize = 4096;

#[derive(Default)]
pub struct Pace {
    window_start: Option<Instant>,
    places: FxHashMap<u64, Place>,
    /// What any one place may have in a window.
    share: f64,
}

struct Place {
    /// Its samples in the last window, and in this one.
    counts: [u32; 2],
    /// The sum of their chances. One is kept each time that this passes a whole number, which varies far less than a draw for each.
    credit: f64,
}

impl Pace {
    /// How many samples this one stands for, if it is to be kept. `place` is any hash of where it was allocated.
    pub fn weight(&mut self, place: u64, now: Instant) -> Option<f64> {
        match self.window_start.map(|start| now.saturating_duration_since(start)) {
            Some(length) if length < WINDOW => {}
            length => {
                self.begin_window(length.map_or(0.0, |length| WINDOW.div_duration_f64(length)));
                self.window_start = Some(now);
            }
        }
        let has_room = self.places.len() < MAX_PLACES || self.places.contains_key(&place);
        let new = || Place { counts: [0; 2], credit: fastrand::f64() };
        let Place { counts: [before, so_far], credit } =
            self.places.entry(if has_room { place } else { 0 }).or_insert_with(new);
        *so_far += 1;
        let chance = (self.share / f64::from(*before.max(so_far))).min(1.0);
        let sum = *credit + chance;
        *credit = sum.fract();
        (sum >= 1.0).then(|| 1.0 / chance)
    }

    /// `scale` makes up for a window that was longer than usual.
    fn begin_window(&mut self, scale: f64) {
        self.places.retain(|_, Place { counts, .. }| {
            *counts = [(f64::from(counts[1]) * scale).round() as u32, 0];
            counts[0] > 0
        });
        let mut demands: Vec<_> = self.places.values().map(|it| f64::from(it.counts[0])).collect();
        demands.sort_by(f64::total_cmp);
        let mut left = f64::from(BUDGET);
        self.share = left;
        for (index, demand) in demands.iter().enumerate() {
            let even = left / (demands.len() - index) as f64;
            if *demand > even {
                self.share = even;
                break;
            }
            left -= demand;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rare_place_keeps_all_its_samples_and_the_rest_keep_to_the_budget() {
        let (mut pace, start, mut kept) = (Pace::default(), Instant::now(), [0.0; 4]);
        let mut weights = 0.0;
        for sample in 0..400_000 {
            let place = if sample % 100 == 0 { 0 } else { 1 + sample % 3 };
            if let Some(weight) = pace.weight(place, start + Duration::from_micros(100 * sample)) {
                kept[place as usize] += 1.0;
                weights += weight;
            }
        }
        assert!((weights - 400_000.0_f64).abs() < 400.0, "{weights}");
        let windows = 160.0;
        assert_eq!(kept[0], 4000.0);
        assert!((kept.iter().sum::<f64>() / windows / f64::from(BUDGET) - 1.0).abs() < 0.05, "{kept:?}");
    }
}
