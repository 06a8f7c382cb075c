//! Decides which stacks meet the terms of a query that ask for frames, looking at each frame and stack only once.

use fjbpf_model::event::StackId;

use super::query::{Pattern, Term};
use super::stacks::Stacks;

#[derive(Default)]
pub struct StackJudge {
    searches: Vec<Search>,
    /// The pool's frames also go by the name that stands for them where they are folded.
    folds_pool: bool,
}

struct Search {
    patterns: Vec<Pattern>,
    /// A stack must have such a frame. If this is false, it must have none.
    is_wanted: bool,
    /// By the id of a frame, and of a stack: whether a pattern finds it, or one of its frames.
    frames: Vec<bool>,
    stacks: Vec<bool>,
}

impl StackJudge {
    pub fn new(terms: &[Term], stacks: &Stacks, folds_pool: bool) -> Self {
        let search = |term: &Term| {
            let (Term::With(patterns) | Term::Without(patterns)) = term else { return None };
            let is_wanted = matches!(term, Term::With(_));
            Some(Search { patterns: patterns.clone(), is_wanted, frames: Vec::new(), stacks: Vec::new() })
        };
        let mut judge = Self { searches: terms.iter().filter_map(search).collect(), folds_pool };
        judge.catch_up(stacks);
        judge
    }

    /// Looks at the stacks that have been added since the last call.
    pub fn catch_up(&mut self, stacks: &Stacks) {
        for search in &mut self.searches {
            for frame in stacks.frame_ids_from(search.frames.len()) {
                let names = [false, self.folds_pool].map(|folds| stacks.name(stacks.method(frame, folds)));
                search.frames.push(search.patterns.iter().any(|it| names.iter().any(|name| it.finds(name))));
            }
            for node in &stacks.nodes()[search.stacks.len()..] {
                let in_callers = node.stack.callers.is_some_and(|callers| search.stacks[callers.0 as usize]);
                search.stacks.push(in_callers || search.frames[node.stack.frame.0 as usize]);
            }
        }
    }

    pub fn keeps(&self, stack: StackId) -> bool {
        self.searches.iter().all(|search| search.stacks[stack.0 as usize] == search.is_wanted)
    }

    /// Whether the stack has a gap, and a frame hidden in it could change the verdict.
    pub fn is_unsure(&self, stacks: &Stacks, stack: StackId) -> bool {
        let is_found = |search: &Search| search.stacks[stack.0 as usize];
        let is_excluded = self.searches.iter().any(|search| !search.is_wanted && is_found(search));
        stacks.node(stack).has_gap && !is_excluded && !self.searches.iter().all(is_found)
    }
}
