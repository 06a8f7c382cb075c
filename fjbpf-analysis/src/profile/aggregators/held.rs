//! Keeps the last report of what each process still holds, and adds up what it has taken from its native allocators.

use fjbpf_model::event::{HeldAmount, StackId};
use fjbpf_model::units::Nanos;
use rustc_hash::FxHashMap;

use crate::profile::catalog::{ProcessIndex, ThreadIndex};
use crate::profile::observed::Origin;
use crate::profile::weight::{Measure, Weight};

#[derive(Default)]
pub struct Held {
    pub reports: FxHashMap<(ProcessIndex, Measure), Vec<Kept>>,
    /// The bytes that were allocated, freed or not.
    pub native: FxHashMap<(ProcessIndex, StackId), u64>,
}

/// What one thread allocated with one stack.
#[derive(Clone, Copy)]
pub struct Kept {
    pub thread: ThreadIndex,
    pub stack: StackId,
    pub origin: Origin,
    pub amount: HeldAmount,
    /// On average, from the start of the profile.
    pub born: Nanos,
}

impl Kept {
    pub fn weight(&self) -> Weight {
        Weight { count: self.amount.count, amount: self.amount.bytes, cycles: 0 }
    }
}

impl Held {
    pub fn each(&self, measure: Measure) -> impl Iterator<Item = &Kept> {
        self.reports.iter().filter(move |((_, its), _)| *its == measure).flat_map(|(_, all)| all)
    }
}
