//! Estimates how much of its stack a thread would need if its compiled code fell back to the interpreter.
//!
//! A deep recursion may run for a few microseconds now and then, which samples would miss. But nothing clears a
//! stack, so the return addresses of the deepest calls are still there, beyond the stack pointer.

use std::ops::Range;

use fjbpf_common::arch::CODE_ADDRESS_BITS;
use fjbpf_model::units::Nanos;
use rustc_hash::FxHashMap;

use super::{BlobKind, HotSpot};

/// An interpreted frame has 12 words of its own, and then a method's variables and operands.
const INTERPRETED_FRAME: u64 = 160;
/// A stack that was never used beyond one part in this many is not read further.
const SHALLOW: u64 = 32;
const PROBE: u64 = 8 << 10;
/// The search ends at this many bytes with no return address.
const BLOCK: u64 = 64 << 10;
const MAX_READ: u64 = 256 << 20;

impl HotSpot {
    /// In bytes, or 0 for a stack that has always been shallow.
    pub fn interpreted_depth(&mut self, stack: &Range<u64>) -> u64 {
        let size = (stack.end - stack.start).min(MAX_READ);
        let probe = stack.end.saturating_sub((size / SHALLOW + PROBE).next_multiple_of(8));
        if self.return_addresses(probe, PROBE).is_empty() {
            return 0;
        }
        let (mut deepest, mut growth, mut by_address) = (stack.end, 0, FxHashMap::default());
        for block in 1..=size / BLOCK {
            let found = self.return_addresses(stack.end - block * BLOCK, BLOCK);
            let Some((place, _)) = found.first() else { break };
            deepest = *place;
            for (_, pc) in found {
                growth += *by_address.entry(pc).or_insert_with(|| self.growth_at(pc));
            }
        }
        stack.end - deepest + growth
    }

    /// Each with its place, the deepest first.
    fn return_addresses(&mut self, start: u64, len: u64) -> Vec<(u64, u64)> {
        let words = self.memory.memory.words(start, len).unwrap_or_default();
        let addresses = words.into_iter().map(|word| word & CODE_ADDRESS_BITS);
        (start..).step_by(8).zip(addresses).filter(|(_, word)| self.owns(*word)).collect()
    }

    /// How much larger the frame that returns to `pc` would become. Each inlined method gets a frame of its own.
    fn growth_at(&mut self, pc: u64) -> u64 {
        let now = Nanos(0);
        match self.blob(pc, now) {
            Some(blob) if matches!(blob.kind, BlobKind::Compiled(_)) => {
                let methods = self.scopes(&blob, pc, now).len().max(1) as u64;
                (methods * INTERPRETED_FRAME).saturating_sub(blob.frame_size)
            }
            _ => 0,
        }
    }
}
