//! Adds up the samples of contended locks: who waited for which, and where its holder was.

use fjbpf_model::event::{Holder, StackId};
use fjbpf_model::units::Nanos;
use rustc_hash::FxHashMap;

use crate::profile::catalog::ProcessIndex;

/// See [`fjbpf_model::event::Lock`].
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct LockKey {
    pub process: ProcessIndex,
    pub class: String,
    pub awaited_at: StackId,
}

#[derive(Default)]
pub struct Sightings {
    /// By the waiter's stack.
    pub waiters: FxHashMap<(StackId, Holder), Nanos>,
    pub running_holders: FxHashMap<StackId, Nanos>,
    /// How many samples those are.
    pub running_samples: u64,
}

pub type Locks = FxHashMap<LockKey, Sightings>;
