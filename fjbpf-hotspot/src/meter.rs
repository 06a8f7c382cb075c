//! Bounds what a JVM's memory can cost fjbpf, however its tables and its code were forged.

use std::cell::Cell;

use crate::{Memory, ReadError};

/// What one walk may spend, in bytes read: about a fifth of a second. A stack of 5,000 methods, all new, needs less.
pub const ALLOWANCE: u64 = 64 << 20;
/// A read's system call counts as this many.
pub const SYSTEM_CALL_COST: u64 = 512;
/// The caches hold what was read, so they are emptied after this much.
const MOST_READ: u64 = 128 << 20;

/// During a walk, reads fail once the allowance is spent.
pub struct Metered {
    pub memory: Box<dyn Memory + Send>,
    /// What is left of the allowance, during a walk.
    left: Cell<Option<u64>>,
    /// The bytes read since the caches were last emptied.
    read: Cell<u64>,
    has_refused: Cell<bool>,
}

#[derive(PartialEq)]
pub enum Caches {
    Sound,
    /// The caches must be emptied: they are large, or they remember reads that were refused.
    Spoilt,
}

impl Metered {
    pub fn new(memory: Box<dyn Memory + Send>) -> Self {
        Self { memory, left: Cell::new(None), read: Cell::new(0), has_refused: Cell::new(false) }
    }

    pub fn start_walk(&self) -> Caches {
        self.left.set(Some(ALLOWANCE));
        if self.has_refused.take() || self.read.get() > MOST_READ {
            self.read.set(0);
            return Caches::Spoilt;
        }
        Caches::Sound
    }

    pub fn end_walk(&self) {
        self.has_refused.set(self.left.take() == Some(0));
    }

    pub fn spend(&self, cost: u64) -> Result<(), ReadError> {
        self.left.update(|left| left.map(|left| left.saturating_sub(cost)));
        if self.left.get() == Some(0) { Err(ReadError::OverAllowance) } else { Ok(()) }
    }

    /// Charges the walk for bytes that a cache may keep.
    pub fn keep(&self, bytes: u64) -> Result<(), ReadError> {
        self.read.update(|read| read.saturating_add(bytes));
        self.spend(bytes)
    }
}

impl Memory for Metered {
    fn read(&self, address: u64, into: &mut [u8]) -> Result<(), ReadError> {
        self.spend(SYSTEM_CALL_COST)?;
        self.keep(into.len() as u64)?;
        self.memory.read(address, into)
    }

    fn is_open(&self) -> bool {
        self.spend(0).is_ok()
    }
}
