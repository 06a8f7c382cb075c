//! Decodes machine code, and answers questions about it.

use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Opcode, Operand, SizeCode};

use super::registers::{FP, SP};
use crate::emulator::{Flow, Milestone};

/// Every instruction has this many bytes.
const LEN: u64 = 4;
/// The code that a signal's handler returns to: `mov x8, 139; svc 0`.
pub const SIGRETURN: &[u8] = &[0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4];

pub const FP_OPERAND: Operand = Operand::RegisterOrSP(SizeCode::X, FP as u16);
const SP_OPERAND: Operand = Operand::RegisterOrSP(SizeCode::X, SP as u16);

pub struct Code<'a> {
    bytes: &'a [u8],
    base: u64,
}

/// The decoder gives no aliases: a `mov` is an `add` or an `orr`, and a `cmp` is a `subs`.
pub struct Instruction {
    pub pc: u64,
    pub opcode: Opcode,
    pub operands: [Operand; 4],
}

impl<'a> Code<'a> {
    pub fn new(bytes: &'a [u8], base: u64) -> Self {
        Self { bytes, base }
    }

    /// `None` outside the code.
    pub fn at(&mut self, pc: u64) -> Option<Instruction> {
        let (before, rest) = self.bytes.split_at_checked(usize::try_from(pc.checked_sub(self.base)?).ok()?)?;
        let instruction = Instruction::decode(pc, rest.first_chunk()?);
        Some(if is_switch(before, &instruction) { Instruction::nothing(pc) } else { instruction })
    }
}

/// Whether `jump` leads to one of the cases that follow it, so that the first of them can stand for all.
///
/// That is `adr xA, cases; add xB, xA, index; br xB`, or the same with `sub`.
fn is_switch(before: &[u8], jump: &Instruction) -> bool {
    let (Opcode::BR, target) = (jump.opcode, jump.operands[0]) else { return false };
    let number = |operand| match operand {
        Operand::Register(_, number) | Operand::RegisterOrSP(_, number) => Some(number),
        _ => None,
    };
    let mut earlier = before.as_rchunks().1.iter().rev().take(4).map(|bytes| Instruction::decode(0, bytes));
    let mut setting = |register| earlier.find(|it| number(it.operands[0]) == number(register));
    let sum = setting(target).filter(|it| matches!(it.opcode, Opcode::ADD | Opcode::SUB));
    sum.and_then(|sum| setting(sum.operands[1])).is_some_and(|it| it.opcode == Opcode::ADR)
}

impl Instruction {
    /// Those that the decoder lacks, such as the scalable vector ones, are taken to do nothing.
    pub fn decode(pc: u64, bytes: &[u8; LEN as usize]) -> Self {
        match InstDecoder::default().decode(&mut U8Reader::new(bytes)) {
            Ok(it) => Self { pc, opcode: it.opcode, operands: it.operands },
            Err(_) => Self::nothing(pc),
        }
    }

    fn nothing(pc: u64) -> Self {
        Self { pc, opcode: Opcode::HINT, operands: [Operand::Nothing; 4] }
    }

    pub fn next_pc(&self) -> u64 {
        self.pc.wrapping_add(LEN)
    }

    /// Whether the next one is known to start where this seems to end.
    pub fn is_valid(&self) -> bool {
        true
    }

    pub fn flow(&self) -> Flow {
        use Opcode::*;
        let target = || {
            let offset = |it: &Operand| if let Operand::PCOffset(offset) = *it { Some(offset) } else { None };
            self.pc.wrapping_add_signed(self.operands.iter().find_map(offset).unwrap_or(0))
        };
        match self.opcode {
            BL | BLR | BLRAA | BLRAAZ | BLRAB | BLRABZ => Flow::Call,
            RET | RETAA | RETAB => Flow::Return,
            B => Flow::Jump(target()),
            Bcc(_) | BCcc(_) | CBZ | CBNZ | TBZ | TBNZ => Flow::Branch(target()),
            BR | BRAA | BRAAZ | BRAB | BRABZ => Flow::IndirectJump,
            UDF | BRK | HLT | DCPS1 | DCPS2 | DCPS3 => Flow::Stop,
            _ => Flow::Next,
        }
    }

    pub fn frame_change(&self) -> Option<Milestone> {
        match (self.opcode, self.operands) {
            // With no offset, it is a barrier making a frame of its own, within a method's.
            (Opcode::ADD, [FP_OPERAND, SP_OPERAND, Operand::Immediate(1..), _]) => Some(Milestone::Enter),
            (Opcode::ADD, [SP_OPERAND, FP_OPERAND, Operand::Immediate(0), _]) => Some(Milestone::Leave),
            _ => None,
        }
    }
}

pub fn instructions(code: &[u8], start: u64) -> impl Iterator<Item = Instruction> {
    let decode = move |(index, bytes)| Instruction::decode(start.wrapping_add(index * LEN), bytes);
    (0..).zip(code.as_chunks().0).map(decode)
}

/// The offset of the first field of the current thread that the code loads into the stack pointer.
pub fn thread_field_put_in_sp(code: &[u8]) -> Option<u32> {
    // That is `ldr xN, [x28, offset]; mov sp, xN`. HotSpot's code keeps its thread in x28.
    instructions(code, 0).zip(instructions(code, 0).skip(1)).find_map(|(first, second)| {
        match (first.opcode, first.operands, second.opcode, second.operands) {
            (
                Opcode::LDR,
                [Operand::Register(SizeCode::X, loaded), Operand::RegPreIndex(28, offset, false), ..],
                Opcode::ADD,
                [SP_OPERAND, Operand::RegisterOrSP(SizeCode::X, moved), Operand::Immediate(0), _],
            ) if loaded == moved => offset.try_into().ok(),
            _ => None,
        }
    })
}

/// Whether `before` ends in a call, so that the address after it can be a return address.
pub fn ends_in_call(before: &[u8]) -> bool {
    let last = before.last_chunk().filter(|_| (before.len() as u64).is_multiple_of(LEN));
    last.is_some_and(|bytes| Instruction::decode(0, bytes).flow() == Flow::Call)
}

/// Whether a call in `code` returns to `offset`. C1 makes some calls as `adr x30, place` and a jump.
pub fn returns_to(code: &[u8], offset: usize) -> bool {
    let sets_link = |(index, bytes): (u64, &[u8; 4])| {
        // Decoding every instruction would be slow.
        u32::from_le_bytes(*bytes) & 0x9f00_001f == 0x1000_001e
            && Instruction::decode(0, bytes).operands[1] == Operand::PCOffset(offset as i64 - (index * LEN) as i64)
    };
    code.get(..offset).is_some_and(|before| ends_in_call(before) || (0..).zip(code.as_chunks().0).any(sets_link))
}

/// The instructions by which the C++ function at `start` ends: its returns and its tail calls.
///
/// A return probe would not do, since it replaces the return address.
pub fn exits(code: &[u8], start: u64) -> Option<Vec<u64>> {
    let (mut exits, mut torn_down) = (Vec::new(), true);
    for instruction in instructions(code, start) {
        let flow = instruction.flow();
        match flow {
            Flow::Return => exits.push(instruction.pc),
            // With the frame still in place, it is a jump to the function's seldom used part, or a switch.
            Flow::Jump(target) if torn_down && target.wrapping_sub(start) >= code.len() as u64 => {
                exits.push(instruction.pc)
            }
            Flow::IndirectJump if torn_down => exits.push(instruction.pc),
            _ => {}
        }
        torn_down = match (instruction.opcode, instruction.operands[0]) {
            (Opcode::LDP | Opcode::STP, Operand::Register(SizeCode::X, first)) if usize::from(first) == FP => {
                instruction.opcode == Opcode::LDP
            }
            _ => torn_down && flow == Flow::Next,
        };
    }
    Some(exits)
}

#[cfg(test)]
mod tests {
    use bytemuck::cast_slice;

    use super::*;

    #[test]
    fn a_function_exits_by_returns_and_tail_calls_but_not_by_jumps_to_its_cold_part() {
        let (push, pop, ret, jump_out, mov) = (0xa9bf_7bfd, 0xa8c1_7bfd, 0xd65f_03c0, 0x1400_0100, 0x5280_0020);
        let code: [u32; 7] = [push, jump_out, pop, ret, pop, mov, jump_out];
        assert_eq!(exits(cast_slice(&code), 0x40), Some(vec![0x4c, 0x58]));
    }

    #[test]
    fn a_call_returns_behind_itself_or_to_where_the_link_register_was_pointed() {
        // bl; nop; nop; adr x30, -4; adr x9, -4
        let code: [u32; 5] = [0x9400_0100, 0xd503_201f, 0xd503_201f, 0x10ff_fffe, 0x10ff_ffe9];
        assert_eq!([0, 4, 8, 12].map(|offset| returns_to(cast_slice(&code), offset)), [false, true, true, false]);
    }

    #[test]
    fn the_threads_field_is_the_one_that_goes_into_the_stack_pointer() {
        // ldr x9, [x28, 16]; mov sp, x8; ldr x8, [x28, 1240]; mov sp, x8
        let code: [u32; 4] = [0xf940_0b89, 0x9100_011f, 0xf942_6f88, 0x9100_011f];
        assert_eq!(thread_field_put_in_sp(cast_slice(&code)), Some(1240));
    }
}
