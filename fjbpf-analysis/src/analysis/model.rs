//! Runs the task model on one JVM's log, and puts what it has found in the form that a recording can keep.

use fjbpf_model::event::{GraphResults, OwnTimes, RootResults, TaskLog, TypeResults};
use fjbpf_model::units::Nanos;
use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::path::{Chain, Kind};
use super::graph::sums::{RootSums, Sizes, TypeSums};
use super::graph::{Graph, Window};
use crate::profile::{Merge, Timeline};

#[derive(Default)]
pub struct Model {
    pub graph: Graph,
    most: Timeline<Most>,
    /// When the last batch came.
    last: Nanos,
}

/// Active, and queued.
#[derive(Clone, Default)]
pub struct Most(pub [u64; 2]);

impl Merge for Most {
    fn merge(&mut self, later: &Self) {
        self.0 = [0, 1].map(|which| self.0[which].max(later.0[which]));
    }
}

impl Model {
    pub fn new(keeps_executions: bool, window: Window) -> Self {
        let mut model = Self::default();
        model.graph.executions = keeps_executions.then(Vec::new);
        model.graph.window = window;
        model
    }

    /// `time` is from the start of the range. What comes before that is followed all the same, for the tasks that reach into it. So is what comes after
    /// it, until they have ended.
    pub fn apply(&mut self, log: &TaskLog, time: Nanos) {
        if self.graph.is_past_window() {
            return;
        }
        let (since, last) = (Most(self.graph.take_most()), std::mem::replace(&mut self.last, time));
        self.graph.apply(log);
        let most = Most(self.graph.take_most());
        if time > last {
            self.most.spread(last, time, 0, |step, _| step.merge(&since));
        }
        if time > last || self.graph.window.holds(log.time) {
            self.most.at(time).merge(&most);
        }
    }

    pub fn reset(&mut self) {
        self.graph.reset();
        (self.most, self.last) = Default::default();
    }

    /// Or else why they cannot be trusted.
    pub fn results(&self) -> Result<GraphResults, String> {
        if let Some(fault) = self.graph.fault() {
            return Err(fault.into());
        }
        let (sums, longest) = (&self.graph.sums, self.graph.longest());
        let chains = [(&longest.run, &sums.origin.run), (&longest.forked, &sums.origin.forked)];
        let unfinished: FxHashSet<_> = self.graph.unfinished().map(|execution| execution.kind).collect();
        let of_type = |(kind, sums): (Kind, &TypeSums)| TypeResults {
            kind,
            cpu: Nanos(sums.cpu),
            executed: sums.executed,
            direct: sums.direct,
            carried_over: sums.carried_over,
            threw: sums.threw,
            sizes: own_times(&sums.sizes),
            has_unfinished: unfinished.contains(&kind),
        };
        let of_root = |(kind, sums): (Kind, RootSums)| RootResults {
            kind,
            count: sums.count,
            work: Nanos(sums.work),
            spans: [sums.span, sums.forked_span].map(|it| Nanos(it.length())),
        };
        Ok(GraphResults {
            types: (0..=Kind::MAX).zip(&sums.types).map(of_type).collect(),
            depths: sums.depths.iter().map(own_times).collect(),
            roots: self.graph.root_sums().into_iter().map(of_root).collect(),
            threads: sums.threads.iter().map(|(tid, sums)| (*tid, *sums)).collect(),
            counts: sums.counts,
            spans: chains.map(|(chain, origin)| Nanos(chain.length) - Nanos(origin.length)),
            critical: chains.map(|(chain, origin)| parts_since(chain, origin)),
            hops: longest.hops.saturating_sub(sums.origin.hops),
            shape: sums.shape.results(),
            busy: Nanos(sums.busy),
            unfinished: self.graph.unfinished().count(),
            guesses: self.graph.guesses(),
            hook_cost: Nanos(self.graph.hook_cost),
            most: self.most.steps().map(|(start, most)| (start, most.0)).collect(),
        })
    }
}

/// What a chain has of each task type beyond its `origin`.
fn parts_since(chain: &Chain, origin: &Chain) -> Vec<(Kind, Nanos)> {
    let before: FxHashMap<_, _> = origin.parts().into_iter().collect();
    let more = |(kind, part)| (kind, Nanos(part) - Nanos(before.get(&kind).copied().unwrap_or(0)));
    chain.parts().into_iter().map(more).collect()
}

fn own_times(sizes: &Sizes) -> Option<OwnTimes> {
    let histogram = sizes.histogram.as_ref().filter(|it| !it.is_empty())?;
    let at = |share: f64| histogram.value_at_quantile(share).min(sizes.max);
    let mut counts = [0; 65];
    for it in histogram.iter_recorded() {
        counts[(u64::BITS - it.value_iterated_to().leading_zeros()) as usize] += it.count_at_value()
    }
    let used = counts.iter().position(|count| *count > 0)?..=counts.iter().rposition(|count| *count > 0)?;
    let bucket = |bits: usize| (Nanos(1_u64.checked_shl(bits as u32).unwrap_or(u64::MAX)), counts[bits]);
    Some(OwnTimes {
        count: histogram.len(),
        total: Nanos(sizes.total),
        percentiles: [at(0.5), at(0.9), at(0.99), sizes.max].map(Nanos),
        histogram: used.map(bucket).collect(),
    })
}
