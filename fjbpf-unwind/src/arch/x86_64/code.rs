//! Decodes machine code, and answers questions about it.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic, Register};

use crate::emulator::{Flow, Milestone};

/// The code that a signal's handler returns to: `mov rax, 15; syscall`.
pub const SIGRETURN: &[u8] = &[0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05];

pub struct Code<'a> {
    decoder: Decoder<'a>,
    base: u64,
}

pub struct Instruction(pub(super) iced_x86::Instruction);

impl<'a> Code<'a> {
    pub fn new(bytes: &'a [u8], base: u64) -> Self {
        Self { decoder: Decoder::new(64, bytes, DecoderOptions::NONE), base }
    }

    /// `None` outside the code.
    pub fn at(&mut self, pc: u64) -> Option<Instruction> {
        self.decoder.set_position(pc.checked_sub(self.base)?.try_into().ok()?).ok()?;
        self.decoder.set_ip(pc);
        self.decoder.can_decode().then(|| Instruction(self.decoder.decode()))
    }
}

impl Instruction {
    pub fn next_pc(&self) -> u64 {
        self.0.next_ip()
    }

    pub fn is_valid(&self) -> bool {
        !self.0.is_invalid()
    }

    pub fn flow(&self) -> Flow {
        match self.0.flow_control() {
            _ if self.0.mnemonic() == Mnemonic::Syscall => Flow::Next,
            FlowControl::Call | FlowControl::IndirectCall => Flow::Call,
            FlowControl::Return => Flow::Return,
            FlowControl::UnconditionalBranch => Flow::Jump(self.0.near_branch_target()),
            FlowControl::ConditionalBranch => Flow::Branch(self.0.near_branch_target()),
            FlowControl::IndirectBranch => Flow::IndirectJump,
            FlowControl::Exception | FlowControl::Interrupt => Flow::Stop,
            _ if self.0.mnemonic() == Mnemonic::Hlt => Flow::Stop,
            _ => Flow::Next,
        }
    }

    pub fn frame_change(&self) -> Option<Milestone> {
        match (self.0.mnemonic(), self.0.op0_register(), self.0.op1_register()) {
            (Mnemonic::Mov, Register::RBP, Register::RSP) => Some(Milestone::Enter),
            (Mnemonic::Leave, ..) => Some(Milestone::Leave),
            _ => None,
        }
    }
}

/// The offset of the first field of the current thread that the code loads into the stack pointer.
pub fn thread_field_put_in_sp(code: &[u8]) -> Option<u32> {
    // That is `mov rsp, [r15 + offset]`. HotSpot's code keeps its thread in r15.
    code.windows(7)
        .find_map(|bytes| Some(u32::from_le_bytes(*bytes.strip_prefix(&[0x49, 0x8b, 0xa7])?.first_chunk()?)))
}

/// Whether a call in `code` returns to `offset`.
pub fn returns_to(code: &[u8], offset: usize) -> bool {
    code.get(..offset).is_some_and(ends_in_call)
}

/// Whether `before` ends in a call, so that the address after it can be a return address.
pub fn ends_in_call(before: &[u8]) -> bool {
    matches!(before, [.., 0xe8, _, _, _, _] | [.., 0xff, 0xd0..=0xd7] | [.., 0xff, 0x15, _, _, _, _])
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
