//! Adds up the parts of the blocked time that are less than certain.

use fjbpf_model::units::Nanos;
use rustc_hash::FxHashMap;

use crate::profile::observed::{Blocked, Origin};

#[derive(Default)]
pub struct Blocking {
    /// In a `libjvm.so` that has no symbols.
    pub unnamed: Nanos,
    /// In sleeps that were only summed, so that their stack is that of one among them.
    pub aggregated: FxHashMap<Origin, Nanos>,
    /// The time that was estimated from samples of virtual threads, and the sum of each part of it times its grain.
    sampled: (f64, f64),
}

impl Blocking {
    /// `grain` is what one sample stands for.
    pub fn add_sampled(&mut self, blocked: &Blocked, grain: Nanos) {
        self.add(blocked);
        let time = blocked.span.time.0 as f64;
        self.sampled = (self.sampled.0 + time, self.sampled.1 + time * grain.0 as f64);
    }

    /// What one sample stands for, on average. `None` if no time is from samples.
    pub fn grain(&self) -> Option<f64> {
        (self.sampled.0 > 0.0).then(|| self.sampled.1 / self.sampled.0)
    }

    pub fn add(&mut self, Blocked { origin, span, sleep, .. }: &Blocked) {
        if sleep.is_unnamed && !origin.is_idle {
            self.unnamed += span.time;
        }
        if span.is_aggregated {
            *self.aggregated.entry(*origin).or_default() += span.time;
        }
    }
}
