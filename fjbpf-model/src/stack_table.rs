//! Numbers distinct stacks, each of which is a frame on top of an earlier one.

use rustc_hash::FxHashMap;

use crate::event::{Stack, StackId};

/// Stacks are added from their roots, so most come just after their callers. Those are found by their place, with no hashing.
#[derive(Default)]
pub struct StackTable {
    stacks: Vec<Stack>,
    others: FxHashMap<Stack, StackId>,
}

impl StackTable {
    /// Returns its id, and whether it is new. Ids count up from 0.
    pub fn add(&mut self, stack: Stack) -> (StackId, bool) {
        let (after_callers, next) =
            (stack.callers.map_or(0, |it| it.0 + 1), StackId(self.stacks.len() as u32));
        let id = match self.stacks.get(after_callers as usize) {
            None => next,
            Some(known) if *known == stack => StackId(after_callers),
            Some(_) => *self.others.entry(stack).or_insert(next),
        };
        if id == next {
            self.stacks.push(stack);
        }
        (id, id == next)
    }

    /// Keeps its memory.
    pub fn clear(&mut self) {
        self.stacks.clear();
        self.others.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::FrameId;

    #[test]
    fn equal_stacks_and_only_those_have_one_id() {
        let (mut table, mut plain, mut random) =
            (StackTable::default(), Vec::new(), fastrand::Rng::with_seed(1));
        for _ in 0..500 {
            let mut callers = None;
            for _ in 0..random.u32(1..8) {
                let stack = Stack { callers, frame: FrameId(random.u32(..3)) };
                let known = plain.iter().position(|it| *it == stack);
                let id = StackId(known.unwrap_or(plain.len()) as u32);
                assert_eq!(table.add(stack), (id, known.is_none()));
                plain.extend(known.is_none().then_some(stack));
                callers = Some(id);
            }
        }
    }
}
