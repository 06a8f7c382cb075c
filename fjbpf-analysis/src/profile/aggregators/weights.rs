//! Adds up the weight of each stack, by each measure.

use fjbpf_model::event::StackId;
use fjbpf_model::units::Nanos;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::profile::observed::Origin;
use crate::profile::timeline::{Steps, Timeline};
use crate::profile::weight::{ByMeasure, Measure, Weight, add};

#[derive(Default)]
pub struct Weights {
    pub origins: IndexSet<Origin, FxBuildHasher>,
    /// By stack, and by the place of an origin in `origins`.
    pub stacks: ByMeasure<FxHashMap<(StackId, u32), Weight>>,
    /// The query has left some stack out.
    pub has_dropped: ByMeasure<bool>,
    /// How many had a gap in their stacks, which may hide a frame that the query looks for.
    pub unjudged: ByMeasure<u64>,
    /// The amounts over time, of what is not idle and of what is.
    over_time: ByMeasure<[Timeline<u64>; 2]>,
}

impl Weights {
    pub fn add(
        &mut self,
        measure: Measure,
        (start, end): (Nanos, Nanos),
        stack: StackId,
        origin: Origin,
        weight: Weight,
    ) {
        let timeline = &mut self.over_time[measure][usize::from(origin.is_idle)];
        timeline.spread(start, end, weight.amount, add);
        let origin = self.origins.insert_full(origin).0 as u32;
        *self.stacks[measure].entry((stack, origin)).or_default() += weight;
    }

    pub fn clear(&mut self, measure: Measure) {
        (self.stacks[measure], self.over_time[measure]) = Default::default();
    }

    /// A stack comes once for each of its origins.
    pub fn each(&self, measure: Measure) -> impl Iterator<Item = (StackId, Origin, Weight)> {
        let all = self.stacks.parts(measure).flatten();
        all.map(|((stack, origin), weight)| (*stack, self.origins[*origin as usize], *weight))
    }

    /// The same, without the idle waits unless they are wanted.
    pub fn shown(
        &self,
        measure: Measure,
        with_idle: bool,
    ) -> impl Iterator<Item = (StackId, Origin, Weight)> {
        self.each(measure).filter(move |(_, origin, _)| with_idle || !origin.is_idle)
    }

    /// Each stack once.
    pub fn by_stack(
        &self,
        measure: Measure,
        with_idle: bool,
    ) -> impl Iterator<Item = (StackId, Weight)> + use<> {
        let mut weights = FxHashMap::<_, Weight>::default();
        for (stack, _, weight) in self.shown(measure, with_idle) {
            *weights.entry(stack).or_default() += weight;
        }
        weights.into_iter()
    }

    /// The amount in each step.
    pub fn chart(&self, measure: Measure, with_idle: bool, steps: Steps) -> Vec<u64> {
        let mut chart = vec![0; steps.each().count()];
        for timeline in self.over_time.parts(measure).flat_map(|both| &both[..=usize::from(with_idle)]) {
            chart.iter_mut().zip(timeline.in_steps(steps)).for_each(|(sum, more)| add(sum, more));
        }
        chart
    }
}
