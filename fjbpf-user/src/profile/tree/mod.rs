//! Weighed stacks as one tree, which gives hot spots, callers and callees, call trees and flame graphs.
//!
//! Frames on different lines stay apart in the tree, and are merged as it is read. So building it takes a few
//! passes over arrays and no hashing, and a view can do so between two keys.

mod branches;
mod methods;

pub use branches::Walk;

use super::stacks::{MethodId, POOL, Stacks};
use super::{Measure, Weight};
use crate::event::{FrameId, FrameKind, StackId};

/// Stands below every stack.
const ROOT: u32 = 0;

#[derive(Clone, Copy, Default)]
pub struct Folding {
    /// The pool's own frames become one, and the native frames that start a Java thread go.
    pub pool: bool,
    /// A call of a method that is among its callers counts as that caller.
    pub recursion: bool,
}

pub struct Tree<'a> {
    stacks: &'a Stacks,
    leaves: &'a [(StackId, Weight)],
    measure: Measure,
    folding: Folding,
    /// Callers come before their callees.
    nodes: Vec<Node>,
}

#[derive(Clone, Copy)]
struct Node {
    caller: u32,
    /// [`ROOT`] if there is none.
    first_callee: u32,
    next_sibling: u32,
    frame: FrameId,
    method: MethodId,
    own: u64,
    total: u64,
}

impl<'a> Tree<'a> {
    pub fn new(
        stacks: &'a Stacks,
        leaves: &'a [(StackId, Weight)],
        measure: Measure,
        folding: Folding,
    ) -> Self {
        let mut is_used = vec![false; stacks.nodes().len()];
        for (leaf, _) in leaves.iter().filter(|(_, weight)| weight.amount > 0) {
            let mut next = Some(*leaf);
            while let Some(id) = next.filter(|id| !std::mem::replace(&mut is_used[id.0 as usize], true)) {
                next = stacks.nodes()[id.0 as usize].stack.callers;
            }
        }
        let root = Node {
            caller: ROOT,
            first_callee: ROOT,
            next_sibling: ROOT,
            frame: FrameId(0),
            method: POOL,
            own: 0,
            total: 0,
        };
        let (mut tree, mut places) =
            (Self { stacks, leaves, measure, folding, nodes: vec![root] }, vec![ROOT; is_used.len()]);
        for (index, known) in stacks.nodes().iter().enumerate().filter(|(index, _)| is_used[*index]) {
            let (frame, method) = (known.stack.frame, stacks.method(known.stack.frame, folding.pool));
            let is_first_java =
                |callers: &StackId| stacks.has_java(StackId(index as u32)) && !stacks.has_java(*callers);
            let is_gap =
                |callers: &StackId| stacks.leaf_to_root(*callers).any(|it| it.kind == FrameKind::Gap);
            let callers =
                known.stack.callers.filter(|it| !(folding.pool && is_first_java(it) && !is_gap(it)));
            let caller = callers.map_or(ROOT, |callers| places[callers.0 as usize]);
            let reach = match method {
                POOL => 1,
                _ if folding.recursion && known.recursive => usize::MAX,
                _ => 0,
            };
            let same = tree.upwards(caller).take(reach).find(|place| tree.node(*place).method == method);
            places[index] = same.unwrap_or_else(|| {
                let place = tree.nodes.len() as u32;
                let next_sibling = std::mem::replace(&mut tree.nodes[caller as usize].first_callee, place);
                tree.nodes.push(Node { caller, next_sibling, frame, method, ..root });
                place
            });
        }
        for (leaf, weight) in leaves {
            let node = &mut tree.nodes[places[leaf.0 as usize] as usize];
            node.own = node.own.saturating_add(weight.amount);
        }
        let totals = tree.sums(|_| true);
        tree.nodes.iter_mut().zip(totals).for_each(|(node, total)| node.total = total);
        tree
    }

    /// Each node's own amount, with the sums of those callees that are `counted`.
    fn sums(&self, counted: impl Fn(&Node) -> bool) -> Vec<u64> {
        let mut sums: Vec<_> = self.nodes.iter().map(|node| node.own).collect();
        for (place, node) in self.nodes.iter().enumerate().skip(1).rev().filter(|(_, node)| counted(node)) {
            sums[node.caller as usize] = sums[node.caller as usize].saturating_add(sums[place]);
        }
        sums
    }

    fn node(&self, place: u32) -> &Node {
        &self.nodes[place as usize]
    }

    fn places(&self) -> impl Iterator<Item = u32> + use<> {
        1..self.nodes.len() as u32
    }

    /// From a node to the one above the root.
    fn upwards(&self, from: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(from), |place| Some(self.node(*place).caller))
            .take_while(|place| *place != ROOT)
    }

    fn callees(&self, of: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(self.node(of).first_callee), |place| Some(self.node(*place).next_sibling))
            .take_while(|place| *place != ROOT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::summary::Call;
    use crate::profile::testing::profile;

    const FIB: [(&str, usize); 3] = [
        (
            "!start c.ForkJoinPool.scan c.ForkJoinTask.doExec *F.compute c.ForkJoinTask.join c.ForkJoinTask.doExec *F.compute F.add",
            6,
        ),
        (
            "!start c.ForkJoinPool.scan c.ForkJoinTask.doExec *F.compute c.ForkJoinTask.fork c.ForkJoinPool.push",
            3,
        ),
        ("!start M.main F.add", 1),
    ];

    fn read(stacks: &[(&str, usize)], folding: Folding, calls: impl Fn(&Tree) -> Vec<Call>) -> String {
        let profile = profile(stacks);
        let leaves: Vec<_> = profile.weights(Measure::Cpu).collect();
        let line = |it: Call| {
            let [own, total] = it.cost.amounts().map(|ns| ns / 1_000_000);
            format!("{}{} {own}/{total}", ">".repeat(it.depth), it.name.replace("java.util.concurrent.", ""))
        };
        let calls = calls(&Tree::new(profile.stacks(), &leaves, Measure::Cpu, folding));
        calls.into_iter().map(line).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn callees_follow_their_caller_with_the_heaviest_first() {
        let stacks = [("M.main M.a", 1), ("M.main M.b M.a", 3), ("M.main M.b", 2)];
        let tree = read(&stacks, Folding::default(), |tree| tree.branches(&Walk::default()));
        assert_eq!(tree, "M.main 0/6, >M.b 2/5, >>M.a 3/3, >M.a 1/1");
    }

    #[test]
    fn folding_keeps_every_sample_and_the_pools_own_time() {
        assert_eq!(
            read(&FIB, Folding { pool: true, recursion: true }, |tree| tree.branches(&Walk::default())),
            "[fork/join pool] 0/9, >F.compute 0/9, >>F.add 6/6, >>[fork/join pool] 3/3, M.main 0/1, >F.add 1/1"
        );
    }

    #[test]
    fn an_inverted_tree_starts_at_the_leaves_and_can_be_zoomed() {
        let zoom = ["F.add".to_owned()];
        let walk = Walk { inverted: true, zoom: &zoom, depth: 2, ..Walk::default() };
        assert_eq!(
            read(&FIB, Folding::default(), |tree| tree.branches(&walk)),
            "F.add 7/7, >F.compute 0/6, >M.main 0/1"
        );
    }

    #[test]
    fn callers_and_callees_each_add_up_to_a_recursive_methods_total() {
        let side =
            |side: usize| read(&FIB, Folding::default(), |tree| tree.neighbours("F.compute")[side].clone());
        assert_eq!(side(0), "ForkJoinTask.doExec 0/9");
        assert_eq!(side(1), "F.add 6/6, ForkJoinTask.fork 0/3");
    }
}
