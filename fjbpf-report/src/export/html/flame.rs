//! Encodes the call tree in the compact form that the page's flame graph reads.

use std::cmp::Reverse;

use fjbpf_analysis::profile::summary::Call;
use fjbpf_model::text::printable;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Serialize;

/// A browser takes in this many calls within a second or so.
pub const MAX_CALLS: usize = 1_000_000;

/// The last three lists have an entry for each call, with callees after their caller.
#[derive(Default, Serialize)]
pub struct Flame {
    /// Each is a name and a tier.
    kinds: Vec<(String, &'static str)>,
    left_out: usize,
    depths: Vec<usize>,
    frames: Vec<usize>,
    totals: Vec<u64>,
}

#[derive(Default)]
struct Branch<'a> {
    name: &'a str,
    depth: usize,
    total: u64,
    /// The tier with the largest part of the total, after that part.
    tier: (u64, &'static str),
    callees: Vec<usize>,
}

/// Joins the tiers of each call, which would cut a recursion into slivers. The first branch calls the roots.
fn merge_tiers(calls: &[Call]) -> Vec<Branch<'_>> {
    let (mut branches, mut callers) = (vec![Branch::default()], vec![0]);
    let (mut by_call, mut by_tier) = (FxHashMap::default(), FxHashMap::<_, u64>::default());
    for Call { depth, name, tier, cost, .. } in calls {
        callers.truncate(depth + 1);
        let caller = callers[*depth];
        let place = *by_call.entry((caller, name)).or_insert_with(|| {
            let place = branches.len();
            branches[caller].callees.push(place);
            branches.push(Branch { name, depth: *depth, ..Branch::default() });
            place
        });
        let (branch, part) = (&mut branches[place], by_tier.entry((place, tier)).or_default());
        for sum in [&mut branch.total, part] {
            *sum = sum.saturating_add(cost.amounts()[1]);
        }
        branch.tier = branch.tier.max((*part, tier));
        callers.push(place);
    }
    branches
}

impl Flame {
    /// Keeps the heaviest `limit` calls. A caller is never lighter than its callees, so they make a tree.
    pub fn of(calls: &[Call], limit: usize) -> Self {
        let branches = merge_tiers(calls);
        let rank = |at: usize| (Reverse(branches[at].total), branches[at].depth, at);
        let mut ranks: Vec<_> = (1..branches.len()).map(rank).collect();
        let first_left_out = (ranks.len() > limit).then(|| *ranks.select_nth_unstable(limit).1);
        let mut flame = Self { left_out: ranks.len().saturating_sub(limit), ..Self::default() };
        let (mut kinds, mut ahead) = (IndexSet::<_, FxBuildHasher>::default(), vec![0]);
        while let Some(at) = ahead.pop() {
            let (Branch { name, depth, total, tier, callees }, waiting) = (&branches[at], ahead.len());
            ahead.extend(callees.iter().filter(|it| first_left_out.is_none_or(|first| rank(**it) < first)));
            ahead[waiting..].sort_by_key(|callee| Reverse(rank(*callee)));
            if at > 0 {
                flame.depths.push(*depth);
                flame.frames.push(kinds.insert_full((*name, tier.1)).0);
                flame.totals.push(*total);
            }
        }
        Self {
            kinds: kinds.into_iter().map(|(name, tier)| (printable(name).into(), tier)).collect(),
            ..flame
        }
    }
}

#[cfg(test)]
mod tests {
    use fjbpf_analysis::profile::Measure;
    use fjbpf_analysis::profile::testing::profile;

    use super::*;

    #[test]
    fn the_lightest_calls_are_left_out_and_their_callers_keep_their_width() {
        let calls = profile(&[("M.main M.a M.b M.c", 1), ("M.main M.d", 3)]).call_tree(Measure::Cpu);
        let flame = Flame::of(&calls, 3);
        let names: Vec<_> = flame.frames.iter().map(|frame| &*flame.kinds[*frame].0).collect();
        assert_eq!((names, flame.depths, flame.left_out), (vec!["M.main", "M.d", "M.a"], vec![0, 1, 1], 2));
        assert_eq!(flame.totals, [4_000_000, 3_000_000, 1_000_000]);
    }

    #[test]
    fn a_call_in_several_tiers_is_one_frame_in_its_heaviest() {
        let calls = profile(&[("M.main M.a", 1), ("!M.main M.a", 2)]).call_tree(Measure::Cpu);
        let flame = Flame::of(&calls, 9);
        assert_eq!(flame.kinds, [("M.main".into(), "native"), ("M.a".into(), "compiled")]);
        assert_eq!(flame.totals, [3_000_000; 2]);
    }
}
