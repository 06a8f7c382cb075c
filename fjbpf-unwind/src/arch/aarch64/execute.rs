//! Carries out what an instruction does to the general registers and the stack.

use fjbpf_common::arch::CODE_ADDRESS_BITS;
use yaxpeax_arm::armv8::a64::{Opcode, Operand, ShiftStyle, SizeCode};

use super::code::Instruction;
use super::registers::LINK;
use crate::Cursor;
use crate::emulator::Machine;

/// The register of this number always holds zero, in the operands in which it is not the stack pointer.
const ZERO: u16 = 31;

impl Machine<'_> {
    /// Where a return at this moment would lead.
    pub fn returning(&self) -> Option<Cursor> {
        Some(Cursor { pc: self.return_address_on_entry()?, sp: self.registers.sp()?, fp: self.registers.fp() })
    }

    /// The return address at [`Milestone::Enter`](crate::emulator::Milestone::Enter).
    pub fn return_address_on_entry(&self) -> Option<u64> {
        Some(self.registers.general[LINK]? & CODE_ADDRESS_BITS)
    }

    /// The address that the last instruction of `before` works on, if that is an atomic one.
    pub fn last_atomic_operand(&self, before: &[u8]) -> Option<u64> {
        use Opcode::*;
        let Instruction { opcode, operands, .. } = Instruction::decode(0, before.last_chunk()?);
        let is_atomic = matches!(opcode, CAS(_) | CASB(_) | CASH(_) | SWP(_) | LDADD(_) | STXR | STLXR);
        operands.into_iter().find_map(|operand| self.address(operand)).filter(|_| is_atomic)
    }

    pub fn jump_target(&self, instruction: &Instruction) -> Option<u64> {
        Some(self.value(instruction.operands[0])? & CODE_ADDRESS_BITS)
    }

    pub fn execute(&mut self, instruction: &Instruction) {
        use Opcode::*;
        let [target, first, second, _] = instruction.operands;
        let both = |operation: fn(u64, u64) -> u64| Some(operation(self.value(first)?, self.value(second)?));
        let result = match (instruction.opcode, first) {
            (LDR | LDUR | LDP | STR | STUR | STP, _) => return self.transfer(instruction),
            (ADD | ADDS, _) => both(u64::wrapping_add),
            (SUB | SUBS, _) => both(u64::wrapping_sub),
            (AND, _) => both(|a, b| a & b),
            (ORR, _) => both(|a, b| a | b),
            (MOVZ, _) => self.value(first),
            (MOVK, Operand::ImmShift(part, shift)) => {
                self.value(target).map(|old| old & !(0xffff << shift) | u64::from(part) << shift)
            }
            (ADR, Operand::PCOffset(offset)) => Some(instruction.pc.wrapping_add_signed(offset)),
            (ADRP, Operand::PCOffset(offset)) => Some((instruction.pc & !0xfff).wrapping_add_signed(offset)),
            // These only read their first operand, or change no more than its signature.
            (CCMP | CCMN | STRB | STRH | STURB | STURH | STLR | STLRB | STLRH, _)
            | (PACIA | PACIZA | AUTIA | AUTIZA | XPACI, _) => self.value(target),
            _ => None,
        };
        self.set(target, result);
        instruction.operands.into_iter().for_each(|operand| self.move_base(operand));
    }

    /// A load or a store, of one register or of a pair.
    fn transfer(&mut self, Instruction { opcode, operands, .. }: &Instruction) {
        let count = if matches!(opcode, Opcode::LDP | Opcode::STP) { 2 } else { 1 };
        let (registers, memory) = (&operands[..count], operands[count]);
        let address = self.address(memory);
        self.move_base(memory);
        for (offset, &register) in [0, 8].into_iter().zip(registers) {
            // Narrower and wider ones never hold what the unwinder follows.
            let is_word = matches!(register, Operand::Register(SizeCode::X, _));
            let address = address.filter(|_| is_word).map(|address| address.wrapping_add(offset));
            match opcode {
                Opcode::STR | Opcode::STUR | Opcode::STP => self.store(address, self.value(register)),
                _ => self.set(register, address.and_then(|address| self.word(address))),
            }
        }
    }

    fn address(&self, operand: Operand) -> Option<u64> {
        match operand {
            Operand::RegPreIndex(base, offset, _) => Some(self.base(base)?.wrapping_add_signed(offset.into())),
            Operand::RegPostIndex(base, _) => self.base(base),
            _ => None,
        }
    }

    /// Some ways to address memory also add to the base register, which is how code pushes and pops.
    fn move_base(&mut self, operand: Operand) {
        let (base, by) = match operand {
            Operand::RegPreIndex(base, by, true) | Operand::RegPostIndex(base, by) => (base, Some(i64::from(by) as u64)),
            Operand::RegPostIndexReg(base, by) => (base, self.base(by)),
            _ => return,
        };
        let moved = self.base(base).zip(by).map(|(address, by)| address.wrapping_add(by));
        self.set(Operand::RegisterOrSP(SizeCode::X, base), moved);
    }

    fn base(&self, number: u16) -> Option<u64> {
        *self.registers.general.get(usize::from(number))?
    }

    fn value(&self, operand: Operand) -> Option<u64> {
        match operand {
            Operand::Register(_, ZERO) => Some(0),
            Operand::Register(SizeCode::X, number) | Operand::RegisterOrSP(SizeCode::X, number) => self.base(number),
            Operand::RegShift(ShiftStyle::LSL | ShiftStyle::UXTX | ShiftStyle::SXTX, shift, size, number) => {
                self.value(Operand::Register(size, number))?.checked_shl(shift.into())
            }
            Operand::Immediate(value) => Some(value.into()),
            Operand::Imm64(value) => Some(value),
            Operand::ImmShift(value, shift) => u64::from(value).checked_shl(shift.into()),
            _ => None,
        }
    }

    fn set(&mut self, operand: Operand, value: Option<u64>) {
        if let Operand::Register(size, number @ ..ZERO) | Operand::RegisterOrSP(size, number @ ..=ZERO) = operand {
            let bits = if size == SizeCode::X { u64::MAX } else { u32::MAX.into() };
            self.registers.general[usize::from(number)] = value.map(|value| value & bits);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::emulator::Milestone;
    use crate::{Registers, StackCopy};

    const RET: u32 = 0xd65f_03c0;

    fn machine(stack: &[u64]) -> Machine<'_> {
        let registers = Registers::asleep(Cursor { pc: 0x40, sp: 0x1000, fp: 0xf0 }, 0x111);
        Machine::new(registers, StackCopy::of(0x1000, bytemuck::cast_slice(stack)))
    }

    /// The caller that is found by running `code` to its return.
    fn returns(code: &[u32], stack: &[u64]) -> Option<[u64; 3]> {
        let judge = |milestone, machine: &Machine| machine.returning().filter(|_| milestone == Milestone::Return);
        machine(stack).explore(bytemuck::cast_slice(code), 0x40, judge).map(|it| [it.pc, it.sp, it.fp])
    }

    #[test]
    fn an_epilogue_is_run_to_its_return_and_a_signature_is_left_out() {
        // ldp x29, x30, [sp, 16]; add sp, sp, 32; autiasp
        let code = [0xa941_7bfd, 0x9100_83ff, 0xd503_23bf, RET];
        assert_eq!(returns(&code, &[1, 2, 0xbb, 0x003c_0000_0000_00aa]), Some([0xaa, 0x1020, 0xbb]));
    }

    #[test]
    fn a_frame_not_yet_built_is_built_and_torn_down_around_a_call() {
        // stp x29, x30, [sp, -16]!; mov x29, sp; stp q0, q1, [sp, -32]!; bl; mov sp, x29; ldp x29, x30, [sp], 16
        let code = [0xa9bf_7bfd, 0x9100_03fd, 0xadbf_07e0, 0x9400_0100, 0x9100_03bf, 0xa8c1_7bfd, RET];
        assert_eq!(returns(&code, &[]), Some([0x111, 0x1000, 0xf0]));
        assert_eq!(returns(&[code[3], RET], &[]), None, "a call overwrites the link register");
    }

    #[test]
    fn a_loop_is_left_by_its_branch_and_an_endless_one_gives_up() {
        // again: cbz x0, out; b again; out: ldr x30, [sp], 16
        let code = [0xb400_0040, 0x17ff_ffff, 0xf841_07fe, RET];
        assert_eq!(returns(&code, &[0xaa]), Some([0xaa, 0x1010, 0xf0]));
        assert_eq!(returns(&[0x1400_0000], &[0xaa]), None);
    }

    #[test]
    fn a_switch_is_run_through_and_a_far_jump_leaves() {
        // adr x9, +16; sub x9, x9, x8, lsl 2; br x9; add sp, sp, 16
        let code = [0x1000_0089, 0xcb08_0929, 0xd61f_0120, 0x9100_43ff, RET];
        assert_eq!(returns(&code, &[]), Some([0x111, 0x1010, 0xf0]));
        // With adrp.
        assert_eq!(returns(&[&[0x9000_0089], &code[1..]].concat(), &[]), None);
    }

    #[test]
    fn an_atomic_instruction_that_has_just_run_gives_its_address() {
        // casal x0, x1, [x29]; ldr x0, [x29]
        let operand = |code: u32| machine(&[]).last_atomic_operand(&code.to_le_bytes());
        assert_eq!([0xc8e0_ffa1, 0xf940_03a0].map(operand), [Some(0xf0), None]);
    }
}
