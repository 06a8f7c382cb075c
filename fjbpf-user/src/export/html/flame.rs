//! The call tree in the compact form that the page's flame graph reads.

use std::cmp::Reverse;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use serde::Serialize;

use crate::profile::summary::Call;
use crate::text::printable;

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

impl Flame {
    /// Keeps the heaviest `limit` calls. A caller is never lighter than its callees, so they make a tree.
    pub fn of(calls: &[Call], limit: usize) -> Self {
        let total = |call: &Call| call.cost.amounts()[1];
        let mut kept: Vec<_> = (0..calls.len()).collect();
        if kept.len() > limit {
            kept.select_nth_unstable_by_key(limit, |at| (Reverse(total(&calls[*at])), calls[*at].depth, *at));
            kept.truncate(limit);
            kept.sort_unstable();
        }
        let mut flame = Self { left_out: calls.len() - kept.len(), ..Self::default() };
        let mut kinds = IndexSet::<_, FxBuildHasher>::default();
        for call in kept.into_iter().map(|at| &calls[at]) {
            flame.depths.push(call.depth);
            flame.frames.push(kinds.insert_full((&call.name, call.tier)).0);
            flame.totals.push(total(call));
        }
        Self {
            kinds: kinds.into_iter().map(|(name, tier)| (printable(name).into(), tier)).collect(),
            ..flame
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Measure;
    use crate::profile::testing::profile;

    #[test]
    fn the_lightest_calls_are_left_out_and_their_callers_keep_their_width() {
        let calls = profile(&[("M.main M.a M.b M.c", 1), ("M.main M.d", 3)]).call_tree(Measure::Cpu);
        let flame = Flame::of(&calls, 3);
        let names: Vec<_> = flame.frames.iter().map(|frame| &*flame.kinds[*frame].0).collect();
        assert_eq!((names, flame.depths, flame.left_out), (vec!["M.main", "M.d", "M.a"], vec![0, 1, 1], 2));
        assert_eq!(flame.totals, [4_000_000, 3_000_000, 1_000_000]);
    }
}
