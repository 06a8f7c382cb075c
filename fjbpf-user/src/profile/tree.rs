//! The call tree: each method under its callers, apart for each way that it was running.

use rustc_hash::FxHashMap;

use super::summary::Call;
use super::{Measure, Profile};
use crate::event::{FrameKind, StackId};

struct Branch<'a> {
    name: &'a str,
    kind: FrameKind,
    own: u64,
    total: u64,
    callees: Vec<usize>,
}

impl Profile {
    /// Depth first, the heaviest callee first.
    pub fn call_tree(&self, measure: Measure) -> Vec<Call> {
        let subtotals = self.subtotals(measure);
        let mut branches =
            vec![Branch { name: "", kind: FrameKind::Gap, own: 0, total: 0, callees: Vec::new() }];
        let (mut by_call, mut by_stack) = (FxHashMap::default(), vec![0; subtotals.len()]);
        for (index, (stack, node)) in
            self.stacks.nodes().enumerate().filter(|(index, _)| subtotals[*index] > 0)
        {
            let (caller, frame) = (
                stack.callers.map_or(0, |callers| by_stack[callers.0 as usize]),
                self.stacks.frame(stack.frame),
            );
            let place = *by_call.entry((caller, node.method.0, frame.kind)).or_insert_with(|| {
                let place = branches.len();
                branches[caller].callees.push(place);
                branches.push(Branch {
                    name: &frame.name,
                    kind: frame.kind,
                    own: 0,
                    total: 0,
                    callees: Vec::new(),
                });
                place
            });
            let branch = &mut branches[place];
            branch.own = branch.own.saturating_add(self.weight(measure, StackId(index as u32)).amount);
            branch.total = branch.total.saturating_add(subtotals[index]);
            by_stack[index] = place;
        }
        let (mut calls, mut ahead) = (Vec::new(), vec![(0, 0)]);
        while let Some((place, depth)) = ahead.pop() {
            let mut callees = std::mem::take(&mut branches[place].callees);
            callees.sort_by(|a, b| {
                (branches[*a].total, branches[*b].name).cmp(&(branches[*b].total, branches[*a].name))
            });
            ahead.extend(callees.into_iter().map(|callee| (callee, depth + 1)));
            let Branch { name, kind, own, total, .. } = branches[place];
            calls.extend((depth > 0).then(|| Call {
                depth: depth - 1,
                name: name.into(),
                tier: kind.name(),
                cost: measure.cost(own, total),
            }));
        }
        calls
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::testing::profile;

    #[test]
    fn callees_follow_their_caller_with_the_heaviest_first() {
        let tree =
            profile(&[("M.main M.a", 1), ("M.main M.b M.a", 3), ("M.main M.b", 2)]).call_tree(Measure::Cpu);
        let rows: Vec<_> = tree
            .iter()
            .map(|call| (call.depth, &*call.name, call.cost.amounts().map(|ns| ns / 1_000_000)))
            .collect();
        assert_eq!(rows, [(0, "M.main", [0, 6]), (1, "M.b", [2, 5]), (2, "M.a", [3, 3]), (1, "M.a", [1, 1])]);
    }
}
