//! Bounds what a JVM's memory can cost fjbpf, however its tables and its code were forged.

use std::cell::Cell;

use crate::process::Memory;

/// What one walk may spend, in bytes read: about a fifth of a second. A stack of 5,000 methods, all new, needs less.
const ALLOWANCE: u64 = 64 << 20;
/// A read's system call counts as this many.
const A_READ: u64 = 512;
/// The caches hold what was read, so they are emptied after this much.
const MOST_READ: u64 = 128 << 20;

/// During a walk, reads fail once the allowance is spent.
pub struct Metered {
    pub memory: Box<dyn Memory + Send>,
    left: Cell<Option<u64>>,
    read: Cell<u64>,
}

impl Metered {
    pub fn new(memory: Box<dyn Memory + Send>) -> Self {
        Self { memory, left: Cell::new(None), read: Cell::new(0) }
    }

    pub fn start_walk(&self) {
        self.left.set(Some(ALLOWANCE));
    }

    /// Returns whether the caches must go: they are large, or remember reads that were refused.
    pub fn end_walk(&self) -> bool {
        let is_over = self.left.take() == Some(0) || self.read.get() > MOST_READ;
        is_over.then(|| self.read.take()).is_some()
    }

    pub fn spend(&self, cost: u64) -> Option<()> {
        self.left.update(|left| left.map(|left| left.saturating_sub(cost)));
        (self.left.get() != Some(0)).then_some(())
    }

    /// For bytes that a cache may keep.
    pub fn keep(&self, bytes: u64) -> Option<()> {
        self.read.update(|read| read.saturating_add(bytes));
        self.spend(bytes)
    }
}

impl Memory for Metered {
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        self.spend(A_READ).and(self.keep(into.len() as u64))?;
        self.memory.read(address, into)
    }

    fn is_open(&self) -> bool {
        self.spend(0).is_some()
    }
}
