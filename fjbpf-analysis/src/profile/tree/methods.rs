//! Reads the tree as a flat list of methods or of lines.

use fjbpf_model::event::FrameKind;
use fjbpf_model::units::Nanos;
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::Tree;
use crate::profile::stacks::POOL;
use crate::profile::summary::{Method, Tiers};
use crate::profile::{Measure, Weight};

impl Tree<'_> {
    /// The heaviest first. Recursion counts once in a total.
    pub fn methods(&self, by_line: bool) -> Vec<Method> {
        let (stacks, mut keys) = (self.stacks, IndexSet::<_, FxBuildHasher>::default());
        let row_of = |id| {
            let (frame, method) = (stacks.frame(id), stacks.method(id, self.folds_pool));
            keys.insert_full((
                method,
                frame.line.filter(|_| by_line && method != POOL && frame.kind.is_java()),
            ))
            .0
        };
        let rows: Vec<_> = stacks.frame_ids().map(row_of).collect();
        let mut sums = vec![(Weight::default(), 0_u64, None::<Tiers>); keys.len()];
        let mut uncertain = vec![Nanos(0); keys.len()];
        for (leaf, weight) in self.leaves {
            let frame = stacks.nodes()[leaf.0 as usize].stack.frame;
            let ((own, _, tiers), time) = (&mut sums[rows[frame.0 as usize]], Nanos(weight.amount));
            *own += *weight;
            if stacks.frame(frame).is_vague {
                uncertain[rows[frame.0 as usize]] += time;
            }
            match stacks.frame(frame).kind {
                FrameKind::Interpreted => tiers.get_or_insert_default().interpreted_ns += time,
                FrameKind::Compiled => tiers.get_or_insert_default().compiled_ns += time,
                FrameKind::Inlined => tiers.get_or_insert_default().inlined_ns += time,
                _ => {}
            }
        }
        let mut on_path = vec![0_u32; keys.len()];
        self.depth_first(|place, is_entering| {
            let (node, row) = (self.node(place), rows[self.node(place).frame.0 as usize]);
            if is_entering && on_path[row] == 0 {
                let (_, total, tiers) = &mut sums[row];
                *total = total.saturating_add(node.total);
                *tiers = tiers.or(stacks.frame(node.frame).kind.is_java().then(Tiers::default));
            }
            on_path[row] = if is_entering { on_path[row] + 1 } else { on_path[row] - 1 };
        });
        let sampled = sums.into_iter().zip(keys).zip(uncertain).filter(|(((_, total, _), _), _)| *total > 0);
        let mut methods: Vec<_> = sampled
            .map(|(((own, total, tiers), (method, line)), uncertain)| Method {
                uncertain_ns: (self.measure == Measure::Cpu).then_some(uncertain),
                line,
                cost: self.measure.cost(own.amount, total),
                self_cycles: (self.measure == Measure::Cpu).then_some(own.cycles),
                tiers: tiers.filter(|_| !self.measure.is_in_bytes()),
                ..Method::unsampled(stacks.name(method), self.measure)
            })
            .collect();
        methods.sort_by(Method::order);
        methods
    }
}
