//! Answers questions about machine code by reading it.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic, Register};

use super::{BUDGET, Registers};
use crate::{Cursor, StackCopy};

/// The first address on each path from `pc` that `is_point`. `None` if a path leaves the code before one.
pub fn next_points(code: &[u8], base: u64, pc: u64, is_point: impl Fn(u64) -> bool) -> Option<Vec<u64>> {
    let mut decoder = Decoder::new(64, code, DecoderOptions::NONE);
    let (mut starts, mut done, mut points, mut steps) = (vec![pc], 0, Vec::new(), 0);
    while let Some(mut at) = starts.get(done).copied().filter(|_| steps < BUDGET) {
        done += 1;
        decoder.set_position(at.checked_sub(base)? as usize).ok()?;
        decoder.set_ip(at);
        while steps < BUDGET {
            let instruction = decoder.decode();
            at = instruction.next_ip();
            steps += 1;
            let flow = instruction.flow_control();
            match flow {
                FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch => {
                    starts.extend(
                        Some(instruction.near_branch_target()).filter(|target| !starts.contains(target)),
                    );
                }
                FlowControl::Return | FlowControl::IndirectBranch => return None,
                _ => {}
            }
            if matches!(
                flow,
                FlowControl::UnconditionalBranch | FlowControl::Exception | FlowControl::Interrupt
            ) || starts.contains(&at) && !is_point(at)
            {
                break;
            } else if is_point(at) {
                points.push(at);
                break;
            }
        }
    }
    Some(points)
}

/// The offset of the first field of the current thread that the code loads into the stack pointer.
pub fn thread_field_put_in_sp(code: &[u8]) -> Option<u32> {
    // That is `mov rsp, [r15 + offset]`. HotSpot's code keeps its thread in r15.
    code.windows(7)
        .find_map(|bytes| Some(u32::from_le_bytes(*bytes.strip_prefix(&[0x49, 0x8b, 0xa7])?.first_chunk()?)))
}

/// Whether `before` ends in a call, so that the address after it can be a return address.
pub fn ends_in_call(before: &[u8]) -> bool {
    matches!(before, [.., 0xe8, _, _, _, _] | [.., 0xff, 0xd0..=0xd7] | [.., 0xff, 0x15, _, _, _, _])
}

/// Whether `at` is in the code that a signal's handler returns to.
///
/// `address` is in that instruction, by the numbering of its module, whose bytes `code` reads.
pub fn ends_signal(
    at: Cursor,
    stack: StackCopy,
    address: u64,
    code: impl FnOnce(Range<u64>) -> Option<Vec<u8>>,
) -> bool {
    // mov rax, 15; syscall
    const SIGRETURN: [u8; 9] = [0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05];
    let reach = SIGRETURN.len() as u64;
    let around = || code(address.checked_sub(reach)?..address.checked_add(reach + 1)?);
    Registers::interrupted(at.sp, stack).is_some()
        && around().is_some_and(|code| code.windows(SIGRETURN.len()).any(|it| it == SIGRETURN))
}

/// The instructions by which the C++ function at `start` ends: its returns and its tail calls.
///
/// A return probe would not do, since it replaces the return address on the stack. `None` unless all of
/// `code` decodes, because a probe inside an instruction would break it.
pub fn exits(code: &[u8], start: u64) -> Option<Vec<u64>> {
    let (mut exits, mut torn_down) = (Vec::new(), true);
    for instruction in Decoder::with_ip(64, code, start, DecoderOptions::NONE) {
        let leaves = instruction.near_branch_target().wrapping_sub(start) >= code.len() as u64;
        match instruction.flow_control() {
            _ if instruction.is_invalid() => return None,
            FlowControl::Return => exits.push(instruction.ip()),
            // With the frame still in place, it is a jump to the function's seldom used part, or a switch.
            FlowControl::UnconditionalBranch | FlowControl::IndirectBranch if leaves && torn_down => {
                exits.push(instruction.ip())
            }
            _ => {}
        }
        let is_pop = matches!(instruction.mnemonic(), Mnemonic::Pop | Mnemonic::Leave);
        torn_down = is_pop && (instruction.op_count() == 0 || instruction.op0_register() == Register::RBP)
            || torn_down
                && instruction.flow_control() == FlowControl::Next
                && instruction.mnemonic() != Mnemonic::Push;
    }
    Some(exits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_exits_by_returns_and_tail_calls_but_not_by_jumps_to_its_cold_part() {
        // push rbp; jmp cold; pop rbp; ret; pop rbp; mov edi, 1; jmp other
        let code = [0x55, 0xeb, 0x70, 0x5d, 0xc3, 0x5d, 0xbf, 1, 0, 0, 0, 0xeb, 0x70];
        assert_eq!(exits(&code, 0x40), Some(vec![0x44, 0x4b]));
        assert_eq!(exits(&code[..9], 0x40), None);
    }
}
