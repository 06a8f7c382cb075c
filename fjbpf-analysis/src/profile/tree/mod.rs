//! Merges weighed stacks into one tree, which gives hot spots, callers and callees, call trees and flame graphs.
//!
//! Frames on different lines stay apart in the tree, and are merged as it is read. So building it takes a few
//! passes over arrays and no hashing, and a view can do so between two keys.

mod branches;
mod methods;

use std::cell::OnceCell;
use std::sync::Arc;

pub use branches::Walk;
use fjbpf_model::event::{FrameId, StackId};

use super::stacks::{MethodId, POOL, Stacks};
use super::{Measure, Weight};

/// Stands below every stack.
const ROOT: u32 = 0;

pub struct Tree<'a> {
    stacks: &'a Stacks,
    leaves: &'a [(StackId, Weight)],
    measure: Measure,
    folds_pool: bool,
    /// Callers come before their callees.
    nodes: Arc<Vec<Node>>,
}

#[derive(Clone, Copy)]
struct Node {
    caller: u32,
    /// [`ROOT`] if there is none.
    first_callee: u32,
    next_sibling: u32,
    frame: FrameId,
    method: MethodId,
    /// A bit for each [`fjbpf_model::event::FrameKind`] of the frames that were folded into it.
    folded_kinds: u16,
    own: u64,
    total: u64,
}

/// A tree's nodes, which are the slow part to make.
#[derive(Clone)]
pub struct Shape(Arc<Vec<Node>>);

impl Shape {
    fn new(stacks: &Stacks, leaves: &[(StackId, Weight)], folds_pool: bool) -> Self {
        let (known, mut is_used) = (stacks.nodes(), vec![false; stacks.nodes().len()]);
        for (leaf, weight) in leaves.iter() {
            is_used[leaf.0 as usize] |= weight.amount > 0;
        }
        for index in (0..known.len()).rev() {
            if let Some(callers) = known[index].stack.callers.filter(|_| is_used[index]) {
                is_used[callers.0 as usize] = true;
            }
        }
        let (mut nodes, mut places) =
            (Node::roots(is_used.iter().filter(|it| **it).count()), vec![ROOT; known.len()]);
        for (index, it) in known.iter().enumerate().filter(|(index, _)| is_used[*index]) {
            let starts_thread =
                |callers: usize| it.has_java && !known[callers].has_java && !known[callers].has_gap;
            let callers =
                it.stack.callers.map(|it| it.0 as usize).filter(|it| !(folds_pool && starts_thread(*it)));
            let (caller, method) =
                (callers.map_or(ROOT, |it| places[it]), stacks.method(it.stack.frame, folds_pool));
            let is_folded = method == POOL && caller != ROOT && nodes[caller as usize].method == POOL;
            places[index] =
                if is_folded { caller } else { Node::add(&mut nodes, caller, it.stack.frame, method) };
        }
        for (leaf, weight) in leaves.iter() {
            nodes[places[leaf.0 as usize] as usize].weigh(weight.amount);
        }
        Self::totalled(nodes)
    }

    fn totalled(mut nodes: Vec<Node>) -> Self {
        for place in (1..nodes.len()).rev() {
            let (caller, total) = (nodes[place].caller as usize, nodes[place].total);
            nodes[caller].total = nodes[caller].total.saturating_add(total);
        }
        Self(Arc::new(nodes))
    }
}

impl Node {
    fn roots(room: usize) -> Vec<Self> {
        let mut nodes = Vec::with_capacity(room + 1);
        let (caller, first_callee, next_sibling) = (ROOT, ROOT, ROOT);
        nodes.push(Self {
            caller,
            first_callee,
            next_sibling,
            frame: FrameId(0),
            method: POOL,
            folded_kinds: 0,
            own: 0,
            total: 0,
        });
        nodes
    }

    fn add(nodes: &mut Vec<Self>, caller: u32, frame: FrameId, method: MethodId) -> u32 {
        let place = nodes.len() as u32;
        let next_sibling = std::mem::replace(&mut nodes[caller as usize].first_callee, place);
        nodes.push(Self {
            caller,
            first_callee: ROOT,
            next_sibling,
            frame,
            method,
            folded_kinds: 0,
            own: 0,
            total: 0,
        });
        place
    }

    fn weigh(&mut self, amount: u64) {
        self.own = self.own.saturating_add(amount);
        self.total = self.own;
    }
}

impl<'a> Tree<'a> {
    /// With `folds_pool`, the pool's own frames become one, and the native frames that start a Java thread go.
    /// `known` is the shape of an earlier tree of the same stacks.
    pub fn new(
        stacks: &'a Stacks,
        leaves: &'a [(StackId, Weight)],
        measure: Measure,
        folds_pool: bool,
        known: &OnceCell<Shape>,
    ) -> Self {
        let Shape(nodes) = known.get_or_init(|| Shape::new(stacks, leaves, folds_pool)).clone();
        Self { stacks, leaves, measure, folds_pool, nodes }
    }

    /// A call of a method that is among its callers counts as that caller. That hides the calls between the two. So if there are
    /// any, a method that is on no stack more than twice is left as it is.
    pub fn without_recursion(self, known: &OnceCell<Shape>) -> Self {
        let Shape(nodes) = known.get_or_init(|| self.fold_recursion()).clone();
        Self { nodes, ..self }
    }

    fn fold_recursion(&self) -> Shape {
        // The new nodes from the root to the current one at `depth`, and where on that path each method last was.
        let (mut path, mut depth, mut depths) = (vec![ROOT], 0, vec![0; self.stacks.method_count()]);
        let (mut nodes, mut undo, most_calls) = (Node::roots(0), Vec::new(), self.most_calls_on_a_stack());
        self.depth_first(|place, is_entering| {
            let Node { frame, method, own, .. } = *self.node(place);
            let last = &mut depths[method.0 as usize];
            if !is_entering {
                if let Some((before, next, earlier)) = undo.pop() {
                    depth = before;
                    path[before + 1] = next;
                    *last = earlier;
                }
                return;
            }
            path.resize(path.len().max(depth + 2), ROOT);
            undo.push((depth, path[depth + 1], *last));
            // The pool's frames stand between tasks, and are no recursion.
            let nearest = if method == POOL { depth } else { *last };
            let method_at = |depth: usize| nodes[path[depth] as usize].method;
            let hides_calls = || (nearest + 1..=depth).any(|between| method_at(between) != POOL);
            if (1..=depth).contains(&nearest)
                && method_at(nearest) == method
                && (most_calls[method.0 as usize] > 2 || !hides_calls())
            {
                depth = nearest;
                nodes[path[depth] as usize].folded_kinds |= 1 << self.stacks.frame(frame).kind as u8;
            } else {
                path[depth + 1] = Node::add(&mut nodes, path[depth], frame, method);
                (depth, *last) = (depth + 1, depth + 1);
            }
            nodes[path[depth] as usize].weigh(own);
        });
        Shape::totalled(nodes)
    }

    /// By method.
    fn most_calls_on_a_stack(&self) -> Vec<u32> {
        let [mut open, mut most] = [0; 2].map(|none| vec![none; self.stacks.method_count()]);
        self.depth_first(|place, is_entering| {
            let method = self.node(place).method.0 as usize;
            open[method] = if is_entering { open[method] + 1 } else { open[method] - 1 };
            most[method] = most[method].max(open[method]);
        });
        most
    }

    /// Visits each node as it is entered and as it is left.
    fn depth_first(&self, mut visit: impl FnMut(u32, bool)) {
        let mut place = self.node(ROOT).first_callee;
        while place != ROOT {
            visit(place, true);
            let mut next = self.node(place).first_callee;
            while next == ROOT && place != ROOT {
                visit(place, false);
                (next, place) = (self.node(place).next_sibling, self.node(place).caller);
            }
            place = next;
        }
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

    fn read(stacks: &[(&str, usize)], is_folded: bool, calls: impl Fn(&Tree) -> Vec<Call>) -> String {
        let profile = profile(stacks);
        let leaves: Vec<_> = profile.weights(Measure::Cpu).collect();
        let line = |it: Call| {
            let [own, total] = it.cost.amounts().map(|ns| ns / 1_000_000);
            format!("{}{} {own}/{total}", ">".repeat(it.depth), it.name.replace("java.util.concurrent.", ""))
        };
        let tree = Tree::new(profile.stacks(), &leaves, Measure::Cpu, is_folded, &OnceCell::new());
        let calls = calls(&if is_folded { tree.without_recursion(&OnceCell::new()) } else { tree });
        calls.into_iter().map(line).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn callees_follow_their_caller_with_the_heaviest_first() {
        let stacks = [("M.main M.a", 1), ("M.main M.b M.a", 3), ("M.main M.b", 2)];
        let tree = read(&stacks, false, |tree| tree.branches(&Walk::default()));
        assert_eq!(tree, "M.main 0/6, >M.b 2/5, >>M.a 3/3, >M.a 1/1");
    }

    #[test]
    fn folding_keeps_every_sample_and_the_pools_own_time() {
        assert_eq!(
            read(&FIB, true, |tree| tree.branches(&Walk::default())),
            "[fork/join pool] 0/9, >F.compute 0/9, >>F.add 6/6, >>[fork/join pool] 3/3, M.main 0/1, >F.add 1/1"
        );
    }

    #[test]
    fn a_method_that_is_entered_once_more_keeps_the_calls_between_and_deeper_recursion_is_folded() {
        let folded = |stack| read(&[(stack, 1)], true, |tree| tree.branches(&Walk::default()));
        assert_eq!(folded("D.query D.map D.query"), "D.query 0/1, >D.map 0/1, >>D.query 1/1");
        assert_eq!(folded("D.query D.map D.query D.map D.query"), "D.query 1/1");
    }

    #[test]
    fn an_inverted_tree_starts_at_the_leaves_and_can_be_zoomed() {
        let zoom = ["F.add".to_owned()];
        let walk = Walk { inverted: true, zoom: &zoom, depth: 2, ..Walk::default() };
        assert_eq!(read(&FIB, false, |tree| tree.branches(&walk)), "F.add 7/7, >F.compute 0/6, >M.main 0/1");
    }

    #[test]
    fn callers_and_callees_each_add_up_to_a_recursive_methods_total() {
        let side = |side: usize| read(&FIB, false, |tree| tree.neighbours("F.compute")[side].clone());
        assert_eq!(side(0), "ForkJoinTask.doExec 0/9");
        assert_eq!(side(1), "F.add 6/6, ForkJoinTask.fork 0/3");
    }
}
