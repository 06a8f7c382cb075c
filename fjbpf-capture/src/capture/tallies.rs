//! Reads what is new in the kernel's sums of aggregated sleeps and wake-ups, and clears out those no longer used.

use fjbpf_common::kernel::{Tally, TallyKey};
use fjbpf_model::units::Nanos;
use rustc_hash::FxHashMap;

use crate::kernel::Maps;

/// Removing a tally could lose a sleep that ends at that very moment, so only quiet ones are removed.
const KEPT_UNCHANGED: Nanos = Nanos::millis(1000);

/// Each as last read, with the time at which it last changed.
#[derive(Default)]
pub struct Tallies(FxHashMap<TallyKey, (Tally, Nanos)>);

impl Tallies {
    pub fn read(&mut self, maps: &mut Maps, now: Nanos) -> Vec<(TallyKey, Tally)> {
        let mut new = Vec::new();
        for (key, tally) in maps.tallies() {
            let (before, changed) = self.0.entry(key).or_insert((Tally::default(), now));
            if tally != *before {
                let (time, count) =
                    (tally.time.saturating_sub(before.time), tally.count.saturating_sub(before.count));
                new.extend(((time, count) != (0, 0)).then_some((key, Tally { time, count, ..tally })));
                *before = tally;
                *changed = now;
            } else if now - *changed > KEPT_UNCHANGED {
                maps.remove_tally(key);
                self.0.remove(&key);
            }
        }
        new
    }
}
