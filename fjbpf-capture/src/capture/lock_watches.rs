//! Does the collector's part in finding a JVM's lock holders. It names the threads that may be waiting, has the sampler watch the
//! contended locks, and tells from a sample which of those its thread holds.

use std::collections::VecDeque;
use std::ops::Range;

use fjbpf_common::frameworks::Meaning;
use fjbpf_common::kernel::{LockOwners, LockWatches, ThreadOffsets};
use fjbpf_hotspot::Watch;
use fjbpf_model::units::{Nanos, Pid};
use rustc_hash::FxHashMap;

use super::raw_event::RawLock;
use crate::kernel::Maps;
use crate::symbols::UserStack;

/// The heap reader is told of a thread at most this often.
const REMIND_EVERY: Nanos = Nanos::millis(500);
/// A sample is read a little after it is taken, when the list may have changed.
const KEPT_LISTS: usize = 8;

#[derive(Clone)]
pub struct WatchedLock {
    pub watch: Watch,
    pub lock: RawLock,
    /// About how many threads were last seen to wait for it.
    pub waiters: f64,
}

#[derive(Default)]
pub struct Watches {
    /// The inner tids of the threads that the heap reader is yet to be told of.
    pub suspects: Vec<u32>,
    told: FxHashMap<u32, Nanos>,
    /// That of the first of `lists`. The others are earlier ones, in order.
    generation: u64,
    lists: VecDeque<Vec<WatchedLock>>,
    /// Monitors name their owners by id.
    has_ids: bool,
}

/// The ways in which a lock can name a sample's thread.
pub struct SampledThread {
    pub java_thread: u64,
    pub id: u64,
    pub is_carrier: bool,
    pub stack: Range<u64>,
}

/// Native frames have no names yet. A monitor or a class stops a thread in a bytecode, or in a native method that is no wait.
fn may_await_lock(stack: &UserStack) -> bool {
    let waits = Meaning::PARK | Meaning::SLEEP | Meaning::OBJECT_WAIT | Meaning::IO;
    let Some(innermost) = stack.innermost_method() else { return false };
    let mut calls = stack.meanings().take_while(|it| it.contains(Meaning::JDK));
    !innermost.is_native
        || innermost.meaning.contains(Meaning::JDK) && !innermost.meaning.intersects(waits)
        || calls.clone().any(|it| it.contains(Meaning::LOCK))
        || calls.any(|it| it.contains(Meaning::ACQUIRE)) && !stack.has(Meaning::CONDITION)
}

impl Watches {
    pub fn note_sleep(&mut self, inner_tid: u32, stack: &UserStack, now: Nanos) {
        if self.told.get(&inner_tid).is_none_or(|told| now - *told >= REMIND_EVERY) && may_await_lock(stack) {
            self.told.insert(inner_tid, now);
            self.suspects.push(inner_tid);
        }
    }

    pub fn tidy(&mut self, now: Nanos) {
        self.told.retain(|_, told| now - *told < REMIND_EVERY);
        self.suspects.retain(|inner_tid| self.told.contains_key(inner_tid));
    }

    pub fn set(&mut self, pid: Pid, offsets: ThreadOffsets, list: Vec<WatchedLock>, maps: &mut Maps) {
        self.generation += 1;
        let mut watches = LockWatches { generation: self.generation, offsets, ..LockWatches::default() };
        for (place, watched) in watches.locks.iter_mut().zip(&list) {
            *place = watched.watch.addresses;
        }
        maps.set_lock_watches(pid, Some(watches).filter(|_| !list.is_empty()));
        self.has_ids = offsets.running_id != 0;
        self.lists.truncate(KEPT_LISTS - 1);
        self.lists.push_front(list);
    }

    /// Clears up what the kernel holds.
    pub fn release(&mut self, pid: Pid, maps: &mut Maps) {
        if !std::mem::take(&mut self.lists).is_empty() {
            maps.set_lock_watches(pid, None);
        }
    }

    /// The locks that the thread held at a tick, while others waited.
    pub fn held(&self, owners: &LockOwners, thread: &SampledThread) -> Vec<WatchedLock> {
        let list =
            self.generation.checked_sub(owners.generation).and_then(|age| self.lists.get(age as usize));
        let is_held = |(watched, word): &(&WatchedLock, u64)| {
            let Watch { addresses, present } = watched.watch;
            if addresses.is_reference != 0 {
                let id = thread.id as u32;
                return *word as u32 == id || thread.is_carrier && (*word >> 32) as u32 == id;
            }
            present == Some((*word, thread.java_thread))
                || *word == thread.java_thread
                || thread.stack.contains(word)
                || self.has_ids && [thread.id, owners.running_id].contains(word)
        };
        let owned = list.into_iter().flatten().zip(owners.words).filter(|(_, word)| *word != 0);
        owned.filter(is_held).map(|(watched, _)| watched.clone()).collect()
    }
}
