//! Adds up the weight of each stack, by each measure.

use fjbpf_model::event::StackId;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::profile::observed::Origin;
use crate::profile::weight::{ByMeasure, Measure, Weight};

#[derive(Default)]
pub struct Weights {
    pub origins: IndexSet<Origin, FxBuildHasher>,
    /// By stack, and by the place of an origin in `origins`.
    pub stacks: ByMeasure<FxHashMap<(StackId, u32), Weight>>,
    /// The query has left some stack out.
    pub has_dropped: ByMeasure<bool>,
    /// How many had a gap in their stacks, which may hide a frame that the query looks for.
    pub unjudged: ByMeasure<u64>,
}

impl Weights {
    pub fn add(&mut self, measure: Measure, stack: StackId, origin: Origin, weight: Weight) {
        let origin = self.origins.insert_full(origin).0 as u32;
        *self.stacks[measure].entry((stack, origin)).or_default() += weight;
    }

    /// A stack comes once for each of its origins.
    pub fn each(&self, measure: Measure) -> impl Iterator<Item = (StackId, Origin, Weight)> {
        let all = self.stacks[measure].iter();
        all.map(|((stack, origin), weight)| (*stack, self.origins[*origin as usize], *weight))
    }

    /// Each stack once.
    pub fn by_stack(&self, measure: Measure) -> impl Iterator<Item = (StackId, Weight)> + use<> {
        let mut weights = FxHashMap::<_, Weight>::default();
        for (stack, _, weight) in self.each(measure) {
            *weights.entry(stack).or_default() += weight;
        }
        weights.into_iter()
    }
}
