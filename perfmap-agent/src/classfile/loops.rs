//! Tells whether a running method still has a loop ahead of it.

use std::collections::BTreeSet;

use anyhow::Result;

use super::code::{Instruction, op};

/// Every loop has a jump backwards, and up to the first such jump the code only runs forwards. So one pass from
/// the instruction at `from` finds out.
pub fn can_loop(bytecode: &[u8], from: usize) -> Result<bool> {
    let instructions = Instruction::all_in(bytecode)?;
    let targets = |at: &Instruction| -> Result<Vec<usize>> {
        Ok(at.jumps()?.into_iter().map(|distance| at.offset.wrapping_add_signed(distance as isize)).collect())
    };
    let all_targets = instructions.iter().map(targets).collect::<Result<Vec<_>>>()?;
    let jumped_to: BTreeSet<_> = all_targets.iter().flatten().copied().collect();

    let mut reached = BTreeSet::from([from]);
    let (mut falls_in, mut is_live) = (true, false);
    for (at, targets) in instructions.iter().zip(&all_targets).filter(|(at, _)| at.offset >= from) {
        // JVMTI does not show the exception table. Code that nothing else leads to must be a handler.
        let is_handler = !falls_in && !jumped_to.contains(&at.offset);
        is_live = is_live && falls_in || is_handler || reached.contains(&at.offset);
        if is_live {
            if targets.iter().any(|target| *target <= at.offset) {
                return Ok(true);
            }
            reached.extend(targets);
        }
        falls_in = !matches!(at.opcode(), op::GOTO | op::GOTO_W | op::TABLESWITCH..=op::RETURN | op::ATHROW);
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOP: u8 = 0;
    const IFEQ: u8 = 0x99;

    #[test]
    fn a_loop_counts_only_if_the_method_can_still_reach_it() {
        // 0: if (x == 0) { 4: loop { 5: goto 4 } } else { 8: call; 9: return }
        let loop_first = [op::ILOAD_0, IFEQ, 0, 7, NOP, op::GOTO, 0xff, 0xff, NOP, op::RETURN];
        assert_eq!([0, 4, 8].map(|from| can_loop(&loop_first, from).unwrap()), [true, true, false]);
        // 0: if (x == 0) { 4: call; 5: return } else { 6: loop { 7: goto 6 } }
        let loop_last = [op::ILOAD_0, IFEQ, 0, 5, NOP, op::RETURN, NOP, op::GOTO, 0xff, 0xff];
        assert_eq!([0, 4, 6].map(|from| can_loop(&loop_last, from).unwrap()), [true, false, true]);
    }

    #[test]
    fn a_loop_that_only_an_exception_repeats_counts() {
        // 0: try { call; 1: return } 2: catch { 3: goto 0 }
        assert!(can_loop(&[NOP, op::RETURN, op::POP, op::GOTO, 0xff, 0xfd], 0).unwrap());
    }
}
