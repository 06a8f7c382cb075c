//! Keeps the longest chains of work that lead to some point in the program.

use std::sync::Arc;

/// The agent's id for a task type.
pub type Kind = u16;

#[derive(Clone, Debug, Default)]
pub struct Path {
    /// As the program ran, where a task that is taken back from its queue follows its parent's work so far.
    pub run: Chain,
    /// Had every such task been left for a thief. This one does not depend on the number of workers.
    pub forked: Chain,
    /// The tasks queued along the forked chain.
    pub hops: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Chain {
    pub length: u64,
    /// The chain up to its last change of task type. Forks share it, so most need no copy.
    earlier: Option<Arc<Parts>>,
    latest: Kind,
}

#[derive(Debug)]
struct Parts {
    length: u64,
    by_kind: Box<[(Kind, u64)]>,
}

impl Chain {
    fn latest_part(&self) -> u64 {
        self.length - self.earlier.as_ref().map_or(0, |earlier| earlier.length)
    }

    fn turn_to(&mut self, kind: Kind) {
        if self.latest != kind && self.latest_part() > 0 {
            self.earlier = Some(Arc::new(Parts { length: self.length, by_kind: self.parts().into() }));
        }
        self.latest = kind;
    }

    fn starts_as(&self, other: &Self) -> bool {
        self.earlier.as_ref().map(Arc::as_ptr) == other.earlier.as_ref().map(Arc::as_ptr)
    }

    fn is_copy_of(&self, other: &Self) -> bool {
        (self.length, self.latest) == (other.length, other.latest) && self.starts_as(other)
    }

    /// Counting references is much of a task's cost, and seldom needed.
    fn copy(&mut self, other: &Self) {
        (self.length, self.latest) = (other.length, other.latest);
        if !self.starts_as(other) {
            self.earlier.clone_from(&other.earlier);
        }
    }

    /// The path's length, by task type.
    pub fn parts(&self) -> Vec<(Kind, u64)> {
        let mut parts = self.earlier.as_ref().map(|earlier| earlier.by_kind.to_vec()).unwrap_or_default();
        match parts.iter_mut().find(|(kind, _)| *kind == self.latest) {
            Some((_, part)) => *part += self.latest_part(),
            None => parts.extend(Some((self.latest, self.latest_part())).filter(|(_, part)| *part > 0)),
        }
        parts
    }
}

impl Path {
    pub fn extend(&mut self, kind: Kind, nanos: u64) {
        if self.run.latest != kind && self.forked.is_copy_of(&self.run) {
            self.run.turn_to(kind);
            self.forked = self.run.clone();
        }
        for chain in [&mut self.run, &mut self.forked] {
            chain.turn_to(kind);
            chain.length = chain.length.saturating_add(nanos);
        }
    }

    /// This point also depends on `other`.
    pub fn merge(&mut self, other: &Self) {
        if other.run.length > self.run.length {
            self.run.copy(&other.run);
        }
        if other.forked.length > self.forked.length {
            self.forked.copy(&other.forked);
            self.hops = other.hops;
        }
    }
}
