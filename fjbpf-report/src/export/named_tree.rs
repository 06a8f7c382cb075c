//! Merges stacks by their frames' names, for the formats that write each stack in full.
//!
//! The lines of a large profile come to gigabytes together, so they are made one at a time from a tree.

use std::io;

use fjbpf_analysis::profile::{Measure, Profile};
use fjbpf_model::event::Frame;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

const ROOT: u32 = 0;

/// Each stack has a weight for each of `N` profiles.
pub struct NamedTree<const N: usize> {
    names: IndexSet<String, FxBuildHasher>,
    /// Each as its caller's place and its name's. A caller comes before its callees.
    nodes: IndexSet<(u32, u32), FxBuildHasher>,
    own: Vec<[u64; N]>,
}

impl<const N: usize> NamedTree<N> {
    /// Weights are samples on the CPU, microseconds off it or by the wall clock, or bytes.
    pub fn new(profiles: [&Profile; N], measure: Measure, name: impl Fn(&Frame) -> String) -> Self {
        let nodes = [(u32::MAX, u32::MAX)].into_iter().collect();
        let mut tree = Self { names: IndexSet::default(), nodes, own: vec![[0; N]] };
        for (side, profile) in profiles.into_iter().enumerate() {
            let (stacks, mut names) = (profile.stacks(), FxHashMap::default());
            let mut places = Vec::with_capacity(stacks.nodes().len());
            for node in stacks.nodes() {
                let frame = node.stack.frame;
                let name =
                    names.entry(frame).or_insert_with(|| tree.names.insert_full(name(stacks.frame(frame))).0);
                let caller = node.stack.callers.map_or(ROOT, |callers| places[callers.0 as usize]);
                places.push(tree.nodes.insert_full((caller, *name as u32)).0 as u32);
            }
            tree.own.resize(tree.nodes.len(), [0; N]);
            for (stack, weight) in profile.weights(measure) {
                let sum = &mut tree.own[places[stack.0 as usize] as usize][side];
                *sum = sum.saturating_add(if measure == Measure::Cpu { weight.count } else { weight.amount });
            }
        }
        if matches!(measure, Measure::OffCpu | Measure::Wall) {
            for weight in tree.own.as_flattened_mut().iter_mut() {
                *weight = weight.div_ceil(1000);
            }
        }
        tree
    }

    /// With all their callees.
    fn totals(&self) -> Vec<[u64; N]> {
        let mut totals = self.own.clone();
        for place in (1..totals.len()).rev() {
            let total = totals[place];
            add(&mut totals[self.nodes[place].0 as usize], total);
        }
        totals
    }

    /// Gives to their callers the frames that are less than `least_share` of every profile. A stack's first frame
    /// stays, so that the whole stays the same.
    pub fn prune(&mut self, least_share: f64) {
        let totals = self.totals();
        for place in (1..totals.len()).rev() {
            let is_slight =
                |side: usize| (totals[place][side] as f64) < least_share * totals[0][side].max(1) as f64;
            let caller = self.nodes[place].0;
            if caller != ROOT && (0..N).all(is_slight) {
                let own = std::mem::replace(&mut self.own[place], [0; N]);
                add(&mut self.own[caller as usize], own);
            }
        }
    }

    /// Each stack that has a weight, as its names from the root joined by `;`. They come in order of those names.
    pub fn for_each_line(&self, mut each: impl FnMut(&str, [u64; N]) -> io::Result<()>) -> io::Result<()> {
        let totals = self.totals();
        let mut callees: Vec<_> = (1..self.nodes.len()).filter(|place| totals[*place] != [0; N]).collect();
        callees.sort_by_key(|place| (self.nodes[*place].0, &self.names[self.nodes[*place].1 as usize]));
        let callees_of = |caller: usize| {
            let start = callees.partition_point(|place| (self.nodes[*place].0 as usize) < caller);
            let len = callees[start..].partition_point(|place| self.nodes[*place].0 as usize == caller);
            callees[start..start + len].iter().rev()
        };
        // Each frame to come, with the length of its callers' part of the line.
        let mut to_visit: Vec<_> = callees_of(ROOT as usize).map(|place| (*place, 0)).collect();
        let mut line = String::new();
        while let Some((place, len)) = to_visit.pop() {
            line.truncate(len);
            line += &self.names[self.nodes[place].1 as usize];
            if self.own[place] != [0; N] {
                each(&line, self.own[place])?;
            }
            line.push(';');
            to_visit.extend(callees_of(place).map(|callee| (*callee, line.len())));
        }
        Ok(())
    }
}

fn add<const N: usize>(sum: &mut [u64; N], more: [u64; N]) {
    for (sum, more) in sum.iter_mut().zip(more) {
        *sum = sum.saturating_add(more);
    }
}
