//! Makes the pages that show the tree itself: flame graphs, and the call tree.

use std::hash::BuildHasher;

use fjbpf_analysis::profile::summary::Call;
use fjbpf_analysis::profile::{Pattern, StackJudge, Term, Walk};
use fjbpf_model::units::Nanos;
use fjbpf_report::report::table::{About, Cell, Row, Table};
use fjbpf_report::report::tables::stacks::{amount, no_stacks};
use rustc_hash::FxBuildHasher;

use super::{Choice, Content};

/// Below the frame that is zoomed to.
const MAX_DEPTH: usize = 400;
const LEAST_IN_TREE: f64 = 0.002;

/// Depth first. The first is the root, and spans them all.
#[derive(Default)]
pub struct Frames(pub Vec<Frame>);

pub struct Frame {
    pub depth: usize,
    /// The amount to its left, and its own width.
    pub start: u64,
    pub total: u64,
    pub tier: &'static str,
    /// How many of its callers have several callees.
    pub indent: usize,
    pub has_siblings: bool,
    caller: usize,
    /// `None` for a root that only holds the others.
    name: Option<String>,
}

impl Frames {
    /// Towards the root if `by` is negative, and else along the heaviest callees.
    pub fn climb(&self, from: usize, by: isize) -> usize {
        let next = |at: &usize| match by {
            ..0 => (*at > 0).then(|| self.0[*at].caller),
            _ => {
                let above = (at + 1..self.0.len()).take_while(|it| self.0[*it].depth > self.0[*at].depth);
                above.filter(|it| self.0[*it].caller == *at).max_by_key(|it| self.0[*it].total)
            }
        };
        std::iter::successors(Some(from), next)
            .take(by.unsigned_abs().saturating_add(1))
            .last()
            .unwrap_or(from)
    }

    /// From the tree's own root, given the path to this page's.
    pub fn path(&self, to: usize, zoom: &[String]) -> Vec<String> {
        let upwards = std::iter::successors(Some(to), |at| (*at > 0).then(|| self.0[*at].caller));
        let names: Vec<_> = upwards.filter_map(|at| self.0[at].name.clone()).collect();
        zoom[..zoom.len().saturating_sub(1)].iter().cloned().chain(names.into_iter().rev()).collect()
    }
}

fn content(choice: &Choice, inverted: bool, least: f64, by_name: bool) -> Content {
    let (summary, from, zoom) =
        (&choice.narrowed.summary, choice.trail.method().map(|it| it.0), choice.trail.zoom());
    let walk = Walk { from, inverted, zoom, least, depth: MAX_DEPTH, by_name, by_tier: false };
    let (calls, all) = (choice.tree(!inverted || from.is_none()).branches(&walk), choice.narrowed.whole);
    let has_top = from.is_none() && zoom.is_empty() && all.0 > 0;
    let top = has_top.then(|| Call {
        tiers: "",
        is_recursive: false,
        depth: 0,
        name: "all".into(),
        tier: "",
        cost: summary.measure.cost(0, all.0),
    });
    let calls = top
        .into_iter()
        .chain(calls.into_iter().map(|it| Call { depth: it.depth + usize::from(has_top), ..it }));

    let (mut frames, mut rows) = (Vec::<Frame>::new(), Vec::new());
    // For each of the callers: its place, its path's hash, and where its next callee starts.
    let mut callers: Vec<(usize, u64, u64)> = Vec::new();
    for Call { depth, name, tier, cost, .. } in calls {
        let [own, total] = cost.amounts();
        callers.truncate(depth);
        let (caller, path, start) = callers.last().copied().unwrap_or_default();
        if let Some(it) = callers.last_mut() {
            it.2 = it.2.saturating_add(total);
        }
        let (path, is_top) = (FxBuildHasher.hash_one((path, &name)), has_top && depth == 0);
        callers.push((frames.len(), path, start));
        let own = if inverted { Cell::Word("") } else { Cell::share(Nanos(own), all) };
        let cells =
            vec![Cell::share(Nanos(total), all), own, amount(summary.measure, total), Cell::Word(tier)];
        rows.push(Row::new(path, &name, cells).about(if is_top {
            About::Nothing
        } else {
            About::Method(name.clone())
        }));
        frames.push(Frame {
            depth,
            start,
            total,
            tier,
            indent: 0,
            has_siblings: false,
            caller,
            name: (!is_top).then_some(name),
        });
    }
    let if_empty = if all.0 > 0 {
        "This frame is in no stack here, or is folded away. Esc goes back."
    } else {
        no_stacks(summary, summary.measure)
    };
    let table = Table { if_empty, ..Table::new("", "CALL", &["TOTAL", "SELF", "AMOUNT", "TIER"], rows) };
    Content { frames: Frames(frames), ..table.into() }
}

pub fn graph(choice: &Choice, inverted: bool) -> Content {
    let mut content = content(choice, inverted, 1.0 / choice.width.max(1) as f64, true);
    if !choice.find.is_empty() {
        let with_it = [Term::With(vec![Pattern::search(choice.find)])];
        let judge = StackJudge::new(&with_it, &choice.figures.stacks, choice.folded);
        let leaves = choice.narrowed.leaves.iter().filter(|(stack, _)| judge.keeps(*stack));
        let share = Cell::share(leaves.map(|(_, it)| Nanos(it.amount)).sum(), choice.narrowed.whole);
        content
            .table
            .notes
            .push(format!("Found in {} of the stacks, by weight. n goes to the next frame.", share.text()));
    }
    Content { is_flame: true, ..content }
}

/// Only a branching indents, or the depth of a Java stack would leave no room for names.
pub fn call_tree(choice: &Choice) -> Content {
    let mut content = content(choice, false, LEAST_IN_TREE, false);
    let frames = &mut content.frames.0;
    let mut callees = vec![0; frames.len()];
    for frame in frames.iter().skip(1) {
        callees[frame.caller] += 1;
    }
    for index in 1..frames.len() {
        let (indent, has_siblings) = (frames[frames[index].caller].indent, callees[frames[index].caller] > 1);
        frames[index].indent = indent + usize::from(has_siblings);
        frames[index].has_siblings = has_siblings;
    }
    content
        .table
        .notes
        .push("A row with no mark is called by the one above. Those under 0.2% are left out.".into());
    content
}
