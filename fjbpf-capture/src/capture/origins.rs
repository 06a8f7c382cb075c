//! Keeps the stacks that have submitted one JVM's tasks, by the ids that its agent gave them.

use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock, Weak};

use fjbpf_common::frameworks::Meaning;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::raw_event::{Origin, Submitter};
use crate::symbols::UserStack;

/// When so many ids have been named, or so many stacks added, those that were not named meanwhile are forgotten.
const MOST_IDS: usize = 1 << 15;
const MOST_STACKS: usize = 1 << 12;
/// A task that submits its own successor would make an endless chain. A longer one keeps only its first and its last link.
const MOST_LINKS: usize = 6;

#[derive(Default)]
pub struct Origins {
    /// Those that have been named in this period, and in the one before.
    ids: [FxHashMap<u32, Origin>; 2],
    /// How many different stacks have been added in this period.
    added: usize,
    new: Vec<(u32, UserStack, Option<Origin>)>,
    /// By a hash of their frames and their own submitters. Most ids are of a few stacks.
    distinct: FxHashMap<u64, Weak<Submitter>>,
}

impl Origins {
    /// Each CPU has a ring of its own, so a task's sample may be read just before its submitter's. That is filled in afterwards.
    pub fn get(&mut self, id: u32) -> Option<Origin> {
        if self.ids[0].len() >= MOST_IDS || self.added >= MOST_STACKS {
            self.begin_period();
        }
        let [recent, earlier] = &mut self.ids;
        (id != 0).then(|| recent.entry(id).or_insert_with(|| earlier.remove(&id).unwrap_or_default()).clone())
    }

    /// `own` is the origin of the task that submitted it.
    pub fn add(&mut self, id: u32, stack: UserStack, own: Option<Origin>) {
        self.new.push((id, stack, own));
    }

    /// Once all the rings have been read. A submitter's own origin has the lower id, so it is filled in first.
    pub fn settle(&mut self) {
        self.new.sort_by_key(|(id, ..)| *id);
        for (id, stack, own) in std::mem::take(&mut self.new) {
            self.fill_in(id, stack, own);
        }
    }

    fn fill_in(&mut self, id: u32, mut stack: UserStack, own: Option<Origin>) {
        let hooks = stack
            .frames
            .iter()
            .take_while(|it| stack.meaning(**it).is_some_and(|it| it.contains(Meaning::HOOK)))
            .count();
        stack.frames.drain(..hooks);
        let mut earlier = own.as_deref().and_then(OnceLock::get).cloned();
        let chain: Vec<_> = std::iter::successors(earlier.clone(), |it| it.earlier.clone()).collect();
        if chain.len() >= MOST_LINKS {
            earlier = chain.last().cloned();
        }
        let key = (&stack.frames, stack.methods.as_ref().map(|it| it.id), earlier.as_ref().map(Arc::as_ptr));
        let known = self.distinct.entry(FxBuildHasher.hash_one(key)).or_default();
        let submitter = known
            .upgrade()
            .filter(|it| it.stack.frames == stack.frames)
            .unwrap_or_else(|| Arc::new(Submitter { stack, earlier }));
        self.added += usize::from(Arc::strong_count(&submitter) == 1);
        *known = Arc::downgrade(&submitter);
        self.get(id).map(|origin| origin.set(submitter));
    }

    fn begin_period(&mut self) {
        self.ids[1] = std::mem::take(&mut self.ids[0]);
        self.distinct.retain(|_, submitter| submitter.strong_count() > 0);
        self.added = 0;
    }
}
