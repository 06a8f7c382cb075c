//! Tells which task a key stands for.
//!
//! A key is a 31-bit hash, so among a million queued tasks a few hundred pairs share one. What is known of each
//! task settles nearly all of those: a worker runs its own newest task, a thief the oldest, and a task joins its
//! own children. The rest are counted as guesses.

use std::collections::hash_map::Entry;

use fjbpf_model::units::Tid;
use rustc_hash::FxHashMap;

use super::path::Path;
use super::recent::Recent;

/// The most finished tasks that are remembered: those that nobody has joined yet, and those that may be joined again.
const UNJOINED: usize = 1 << 20;
const JOINED: usize = 1 << 17;
/// Under a JVM that gives every object one hash, lists would grow without end.
const MAX_ALIKE: usize = 64;

/// A task in a queue.
#[derive(Clone, Default)]
pub struct Spawn {
    pub tid: Tid,
    /// The execution that queued it, or 0.
    pub parent: u64,
    pub root: u64,
    pub depth: u32,
    pub is_fork: bool,
    pub path: Path,
}

/// A task that is done.
#[derive(Clone, Default)]
pub struct Finish {
    /// The execution that made it so, or 0. Later ones have higher numbers.
    pub node: u64,
    pub parent: u64,
    pub path: Path,
}

/// Nearly always one.
struct Alike<T> {
    newest: T,
    older: Box<[T]>,
}

impl<T> Alike<T> {
    fn with(earlier: Option<Self>, newest: T) -> Self {
        let Some(Self { newest: last, older }) = earlier else {
            return Self { newest, older: Box::default() };
        };
        let mut older = older.into_vec();
        older.drain(..older.len().saturating_sub(MAX_ALIKE));
        older.push(last);
        Self { newest, older: older.into() }
    }

    fn joined(older: Self, Self { newest, older: between }: Self) -> Self {
        let earlier = between.into_iter().fold(older, |earlier, next| Self::with(Some(earlier), next));
        Self::with(Some(earlier), newest)
    }

    /// The newest that `fits`, or else the one at `fallback` from the oldest. Also tells whether that was a guess.
    fn take(self, fits: impl Fn(&T) -> bool, fallback: usize) -> (T, Option<Self>, bool) {
        let Self { newest, older } = self;
        if older.is_empty() {
            return (newest, None, false);
        }
        let mut older = older.into_vec();
        older.push(newest);
        let found = older.iter().rposition(fits);
        let taken = older.remove(found.unwrap_or(fallback).min(older.len() - 1));
        (taken, older.pop().map(|newest| Self { newest, older: older.into() }), found.is_none())
    }
}

pub struct Identities {
    queued: FxHashMap<u32, Alike<Spawn>>,
    unjoined: Recent<Alike<Finish>>,
    joined: Recent<Finish>,
    /// How often a key was that of another queued task, and how often one of several was picked blindly.
    pub collisions: u64,
    pub guesses: u64,
}

impl Default for Identities {
    fn default() -> Self {
        Self {
            queued: FxHashMap::default(),
            unjoined: Recent::combining(UNJOINED, Alike::joined),
            joined: Recent::new(JOINED),
            collisions: 0,
            guesses: 0,
        }
    }
}

impl Identities {
    pub fn queue(&mut self, key: u32, spawn: Spawn) {
        match self.queued.entry(key) {
            Entry::Vacant(place) => drop(place.insert(Alike::with(None, spawn))),
            Entry::Occupied(place) => {
                let earlier = place.remove();
                self.collisions += 1;
                self.queued.insert(key, Alike::with(Some(earlier), spawn));
            }
        }
    }

    pub fn dequeue(&mut self, key: u32, by: Tid) -> Option<Spawn> {
        let alike = self.queued.remove(&key)?;
        let is_one_queue = alike.older.iter().all(|spawn| spawn.tid == alike.newest.tid);
        let (spawn, rest, is_guess) = alike.take(|spawn| spawn.tid == by, 0);
        self.guesses += u64::from(is_guess && !is_one_queue);
        self.queued.extend(rest.map(|rest| (key, rest)));
        Some(spawn)
    }

    pub fn finish(&mut self, key: u32, finish: Finish) {
        self.unjoined.insert(key, Alike::with(None, finish));
    }

    /// For a task that has completed itself, and now returns. It must not take the room of two.
    pub fn finish_again(&mut self, key: u32, finish: Finish) {
        let earlier = self.unjoined.remove_fresh(key, |_| true).or_else(|| self.unjoined.remove(key));
        self.unjoined.insert(key, Alike::with(earlier, finish));
    }

    /// The task is to be used again.
    pub fn forget(&mut self, key: u32) {
        self.join(key, 0, |_| {});
        self.joined.remove(key);
    }

    /// Shows where the task was done, and returns whether that is known. `by` is the joining execution.
    pub fn join(&mut self, key: u32, by: u64, show: impl FnOnce(&Finish)) -> bool {
        let own_child = self.unjoined.remove_fresh(key, |it| it.older.is_empty() && it.newest.parent == by);
        let Some(alike) = own_child.or_else(|| self.unjoined.remove(key)) else {
            return self.joined.get(key).map(show).is_some();
        };
        let (finish, rest, is_guess) = alike.take(|finish| finish.parent == by, usize::MAX);
        self.guesses += u64::from(is_guess);
        if let Some(rest) = rest {
            self.unjoined.insert(key, rest);
        }
        show(&finish);
        self.joined.insert(key, finish);
        true
    }

    pub fn finished(&self) -> usize {
        self.unjoined.len() + self.joined.len()
    }

    pub fn has_forgotten(&self) -> bool {
        self.unjoined.has_forgotten || self.joined.has_forgotten
    }
}
