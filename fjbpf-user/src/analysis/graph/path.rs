//! The longest chain of work that leads to some point in the program.

use std::sync::Arc;

/// The agent's id for a task type.
pub type Kind = u16;

#[derive(Clone, Debug, Default)]
pub struct Path {
    pub length: u64,
    /// That length by task type. Forks share all but the latest type's part, so most need no copy.
    earlier: Option<Arc<[(Kind, u64)]>>,
    latest: (Kind, u64),
    /// The same, had every task that was taken back been left for a thief; and the tasks queued along that chain.
    pub forked_length: u64,
    pub hops: u64,
}

impl Path {
    pub fn extend(&mut self, kind: Kind, nanos: u64) {
        if self.latest.0 != kind {
            if self.latest.1 > 0 {
                self.earlier = Some(self.parts().into());
            }
            self.latest = (kind, 0);
        }
        self.latest.1 = self.latest.1.saturating_add(nanos);
        self.length = self.length.saturating_add(nanos);
        self.forked_length = self.forked_length.saturating_add(nanos);
    }

    /// This point also depends on `other`.
    pub fn merge(&mut self, other: &Self) {
        if other.length > self.length {
            (self.length, self.earlier, self.latest) = (other.length, other.earlier.clone(), other.latest);
        }
        if other.forked_length > self.forked_length {
            (self.forked_length, self.hops) = (other.forked_length, other.hops);
        }
    }

    pub fn parts(&self) -> Vec<(Kind, u64)> {
        let mut parts = self.earlier.as_deref().unwrap_or_default().to_vec();
        match parts.iter_mut().find(|(kind, _)| *kind == self.latest.0) {
            Some((_, part)) => *part = part.saturating_add(self.latest.1),
            None => parts.extend(Some(self.latest).filter(|(_, part)| *part > 0)),
        }
        parts
    }
}
