//! Tells where each of a method's instructions has gone, after code was inserted.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

/// Where each instruction went, by its old offset.
pub struct Moves(pub BTreeMap<usize, Move>);

#[derive(Clone, Copy)]
pub struct Move {
    /// The start of the code inserted before the instruction.
    pub label: u16,
    pub instruction: u16,
}

impl Moves {
    pub fn of(&self, old: usize) -> Result<Move> {
        self.0.get(&old).copied().context("an offset is not at an instruction")
    }

    pub fn jump(&self, from: usize, distance: i32) -> Result<i32> {
        let target = from.checked_add_signed(distance as isize).context("a jump leaves its method")?;
        Ok(i32::from(self.of(target)?.label) - i32::from(self.of(from)?.instruction))
    }

    /// For debug tables, in which offset 0 should go on covering the prologue.
    pub fn debug_offset(&self, old: u16) -> Result<u16> {
        if old == 0 { Ok(0) } else { Ok(self.of(old.into())?.label) }
    }
}
