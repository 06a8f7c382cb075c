//! Encodes the stacks that the page holds as one tree, in which a line's tiers are one node.

use std::hash::Hash;

use fjbpf_analysis::profile::Stacks;
use fjbpf_model::event::{FrameId, StackId};
use fjbpf_model::text::printable;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Serialize;

/// A browser takes in this many within a second or so.
pub const MAX_NODES: usize = 2_000_000;
const LEFT_OUT: &str = "[lighter calls, left out]";

/// Nodes are numbered from 1, after their callers. Node 0 calls the roots.
#[derive(Default, Serialize)]
pub struct StackTree {
    frames: Vec<Frame>,
    /// For each node: how many before it its caller is, and its place in `frames`.
    callers: Vec<u32>,
    node_frames: Vec<usize>,
    left_out: usize,
}

/// Its name, its line, its tier, and whether it is a line of the user's code.
type Frame = (String, Option<u32>, &'static str, bool);

#[derive(Clone, Copy)]
struct Merged {
    caller: u32,
    /// The heaviest of the frames that were merged, after its weight.
    frame: (f64, FrameId),
    is_place: bool,
    weight: f64,
}

/// Each stack's weight with its callees'. Measures do not compare, so a leaf weighs its share of all those of its kind.
fn shares<K: Copy + Hash + Eq>(stacks: &Stacks, leaves: &[(StackId, K, f64)]) -> Vec<f64> {
    let (mut wholes, mut shares) = (FxHashMap::<K, f64>::default(), vec![0.0; stacks.nodes().len()]);
    for (_, kind, amount) in leaves {
        *wholes.entry(*kind).or_default() += amount;
    }
    for (leaf, kind, amount) in leaves {
        shares[leaf.0 as usize] += amount / wholes[kind];
    }
    for (index, node) in stacks.nodes().iter().enumerate().rev() {
        if let Some(caller) = node.stack.callers {
            shares[caller.0 as usize] += shares[index];
        }
    }
    shares
}

/// Returns the new nodes, of which the first calls the roots, and the new node of each stack that has any weight.
fn merge_tiers(stacks: &Stacks, shares: &[f64]) -> (Vec<Merged>, Vec<u32>) {
    let root = Merged { caller: 0, frame: (0.0, FrameId(0)), is_place: false, weight: 0.0 };
    let (mut merged, mut places, mut by_line) = (vec![root], vec![0; shares.len()], FxHashMap::default());
    for (index, node) in stacks.nodes().iter().enumerate().filter(|(index, _)| shares[*index] > 0.0) {
        let (caller, frame) = (node.stack.callers.map_or(0, |it| places[it.0 as usize]), node.stack.frame);
        let line = (caller, stacks.method(frame, false), stacks.frame(frame).line);
        places[index] = *by_line.entry(line).or_insert_with(|| {
            merged.push(Merged { caller, is_place: node.place == Some(frame), ..root });
            merged.len() as u32 - 1
        });
        let it = &mut merged[places[index] as usize];
        it.weight += shares[index];
        if shares[index] > it.frame.0 {
            it.frame = (shares[index], frame);
        }
    }
    (merged, places)
}

impl StackTree {
    /// Also gives the node of each leaf. It keeps at most the heaviest `limit` calls; the others of one caller become one node.
    pub fn of<K: Copy + Hash + Eq>(
        stacks: &Stacks,
        leaves: &[(StackId, K, f64)],
        limit: usize,
    ) -> (Self, Vec<u32>) {
        let (merged, places) = merge_tiers(stacks, &shares(stacks, leaves));
        let mut weights: Vec<_> = merged[1..].iter().map(|it| it.weight).collect();
        let too_light = match weights.len() > limit {
            true => *weights.select_nth_unstable_by(limit, |a, b| b.total_cmp(a)).1,
            false => 0.0,
        };
        let (mut tree, mut frames) = (Self::default(), IndexSet::<_, FxBuildHasher>::default());
        // For each merged node: its number in the tree and whether it is itself there; and what stands for its lighter callees.
        let (mut numbers, mut rests) = (vec![(0, true)], FxHashMap::default());
        for it in &merged[1..] {
            let (caller, is_caller_kept) = numbers[it.caller as usize];
            let is_kept = is_caller_kept && it.weight > too_light;
            let mut add = |frame| {
                tree.node_frames.push(frames.insert_full(frame).0);
                tree.callers.push(tree.node_frames.len() as u32 - caller);
                tree.node_frames.len() as u32
            };
            let number = match (is_caller_kept, is_kept) {
                (false, _) => caller,
                (true, false) => *rests.entry(caller).or_insert_with(|| add(None)),
                (true, true) => add(Some((it.frame.1, it.is_place))),
            };
            numbers.push((number, is_kept));
        }
        tree.left_out = numbers.iter().filter(|(_, is_kept)| !is_kept).count();
        let describe = |frame: Option<(FrameId, bool)>| match frame {
            Some((id, is_place)) => {
                let frame = stacks.frame(id);
                let line = frame.line.filter(|_| frame.kind.is_java());
                (printable(&frame.name).into_owned(), line, frame.kind.name(), is_place)
            }
            None => (LEFT_OUT.into(), None, "gap", false),
        };
        tree.frames = frames.into_iter().map(describe).collect();
        (tree, leaves.iter().map(|(leaf, ..)| numbers[places[leaf.0 as usize] as usize].0).collect())
    }
}

#[cfg(test)]
mod tests {
    use fjbpf_analysis::profile::Measure;
    use fjbpf_analysis::profile::testing::profile;

    use super::*;

    /// Each stack as the page would have it, with its leaf's tier.
    fn encoded(stacks: &[(&str, usize)], limit: usize) -> (Vec<String>, StackTree) {
        let profile = profile(stacks);
        let leaves: Vec<_> =
            profile.weights(Measure::Cpu).map(|(id, it)| (id, (), it.amount as f64)).collect();
        let (tree, nodes) = StackTree::of(profile.stacks(), &leaves, limit);
        let path = |leaf: &u32| {
            let caller = |node: &u32| Some(node - tree.callers[*node as usize - 1]).filter(|it| *it > 0);
            let frames = std::iter::successors(Some(*leaf), caller)
                .map(|node| &tree.frames[tree.node_frames[node as usize - 1]]);
            frames.map(|(name, _, tier, _)| format!("{name}/{tier}")).collect::<Vec<_>>().join(" < ")
        };
        let mut paths: Vec<_> = nodes.iter().map(path).collect();
        paths.sort();
        (paths, tree)
    }

    #[test]
    fn the_lightest_calls_are_one_node_under_their_caller() {
        let (paths, tree) = encoded(&[("M.main M.a M.b", 1), ("M.main M.c", 1), ("M.main M.d", 3)], 3);
        let rest = format!("{LEFT_OUT}/gap < M.main/compiled");
        assert_eq!(paths, ["M.d/compiled < M.main/compiled", &rest, &rest]);
        assert_eq!((tree.callers.len(), tree.left_out), (3, 3));
    }

    #[test]
    fn a_call_in_several_tiers_is_one_node_in_its_heaviest() {
        let (paths, tree) = encoded(&[("M.main M.a", 1), ("!M.main M.a", 2)], 9);
        assert_eq!(paths, ["M.a/compiled < M.main/native"; 2]);
        assert_eq!(tree.callers.len(), 2);
    }
}
