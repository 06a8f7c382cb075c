//! Adds up how good the samples are, and what was lost.

use std::collections::BTreeMap;

use fjbpf_model::event::{FrameKind, Tick};
use fjbpf_model::loss::{Loss, Losses};
use fjbpf_model::units::Nanos;

use crate::profile::observed::Sampled;
use crate::profile::range::Cut;
use crate::profile::weight::add;

/// Samples are counted at the rate that was asked for, but for `taken`.
#[derive(Default)]
pub struct Quality {
    pub taken: u64,
    /// The most ticks of the sampler that one sample stood for.
    pub longest_stride: u64,
    pub complete: u64,
    pub java: u64,
    pub java_complete: u64,
    /// The sampled CPU time whose cycles were counted, and that whose cycles were not.
    pub cycles_counted: Nanos,
    pub cycles_estimated: Nanos,
    /// Some counts were shared out between the range and the rest of the run.
    pub has_divided_counts: bool,
    pub samples_lost: u64,
    pub events_lost: u64,
    pub losses: Losses,
    /// The samples whose stacks are not whole, by the name of the frame that stands for the gap.
    pub gaps: BTreeMap<String, u64>,
}

impl Quality {
    pub fn add_sample(&mut self, sampled @ Sampled { sample, weight, .. }: &Sampled) {
        // A failed walk in a JVM may have been on its way to Java frames, so it counts against them.
        let is_java = sampled.stacks.node(sampled.situation.stack).has_java
            || !sample.complete && sampled.process.jvm_version.is_some();
        let count_if = |is_so: bool| if is_so { weight.count } else { 0 };
        self.taken += 1;
        self.longest_stride = self.longest_stride.max(weight.count);
        add(&mut self.complete, count_if(sample.complete));
        add(&mut self.java, count_if(is_java));
        add(&mut self.java_complete, count_if(is_java && sample.complete));
        if !sample.complete {
            let mut frames = sampled.stacks.leaf_to_root(sampled.situation.stack);
            if let Some(gap) = frames.find(|frame| frame.kind == FrameKind::Gap) {
                add(self.gaps.entry(gap.name.clone()).or_default(), weight.count);
            }
        }
        let has_true_cycles = sampled.session.cycles_source().is_some() && !sample.cycles_are_estimated;
        self.cycles_counted += sampled.cpu_if(has_true_cycles);
        self.cycles_estimated += sampled.cpu_if(!has_true_cycles);
    }

    /// What was lost while recording.
    pub fn add_tick(&mut self, tick: &Tick, cut: Cut) {
        add(&mut self.samples_lost, cut.of(tick.samples_lost));
        add(&mut self.events_lost, cut.of(tick.events_lost));
        for (reason, count) in tick.reasons.iter().flat_map(Losses::each) {
            self.losses.add(reason, cut.of(count));
        }
    }

    /// An event that is in the recording, but cannot be used.
    pub fn add_unusable(&mut self, reason: Loss) {
        add(&mut self.events_lost, 1);
        self.losses.add(reason, 1);
    }
}
