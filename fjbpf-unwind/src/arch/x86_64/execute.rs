//! Carries out what an instruction does to the general registers and the stack.

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

use super::code;
use super::registers::{RBP, RSP};
use crate::Cursor;
use crate::emulator::Machine;

impl Machine<'_> {
    /// Where a return at this moment would lead. The return address is on top of the stack.
    pub fn returning(&self) -> Option<Cursor> {
        let top = self.registers.sp()?;
        Some(Cursor { pc: self.word(top)?, sp: top.checked_add(8)?, fp: self.registers.fp() })
    }

    /// The return address at [`Milestone::Enter`](crate::emulator::Milestone::Enter), when the frame pointer has been pushed on top of it.
    pub fn return_address_on_entry(&self) -> Option<u64> {
        self.word(self.registers.sp()?.checked_add(8)?)
    }

    /// The address that the last instruction of `before` works on, if that is an atomic one.
    pub fn last_atomic_operand(&self, before: &[u8]) -> Option<u64> {
        const LOCK_PREFIX: u8 = 0xf0;
        (3..=11).filter_map(|len| before.get(before.len().checked_sub(len)?..)).find_map(|last| {
            let instruction =
                (last[0] == LOCK_PREFIX).then(|| Decoder::new(64, last, DecoderOptions::NONE).decode())?;
            (instruction.len() == last.len() && !instruction.is_invalid())
                .then(|| self.address(&instruction))?
        })
    }

    pub fn jump_target(&self, instruction: &code::Instruction) -> Option<u64> {
        self.operand(&instruction.0, 0)
    }

    pub fn execute(&mut self, code::Instruction(instruction): &code::Instruction) {
        let (first, second) = (self.operand(instruction, 0), self.operand(instruction, 1));
        let both = |operation: fn(u64, u64) -> u64| first.zip(second).map(|(a, b)| operation(a, b));
        let result = match instruction.mnemonic() {
            Mnemonic::Push => return self.push(first),
            Mnemonic::Pushfq => return self.push(None),
            Mnemonic::Pop | Mnemonic::Popfq => self.pop(),
            Mnemonic::Leave => {
                self.registers.general[RSP] = self.registers.general[RBP];
                self.registers.general[RBP] = self.pop();
                return;
            }
            Mnemonic::Mov => second,
            Mnemonic::Lea => self.address(instruction),
            Mnemonic::Add => both(u64::wrapping_add),
            Mnemonic::Sub => both(u64::wrapping_sub),
            Mnemonic::And => both(|a, b| a & b),
            Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Bt | Mnemonic::Nop => return,
            _ => None,
        };
        match (instruction.op_count() > 0).then(|| instruction.op0_kind()) {
            Some(OpKind::Register) if instruction.op0_register().is_gpr() => {
                let register = instruction.op0_register();
                if let Some(slot) = self.registers.general.get_mut(register.full_register().number()) {
                    *slot = result.filter(|_| register.is_gpr64());
                }
            }
            Some(OpKind::Memory) if matches!(instruction.mnemonic(), Mnemonic::Mov | Mnemonic::Pop) => {
                self.store(self.address(instruction), result);
            }
            _ => {}
        }
    }

    fn push(&mut self, value: Option<u64>) {
        self.registers.general[RSP] = self.registers.sp().map(|sp| sp.wrapping_sub(8));
        self.store(self.registers.sp(), value);
    }

    fn pop(&mut self) -> Option<u64> {
        let sp = self.registers.sp()?;
        self.registers.general[RSP] = Some(sp.wrapping_add(8));
        self.word(sp)
    }

    fn register(&self, register: Register) -> Option<u64> {
        match register {
            Register::None => Some(0),
            _ if register.is_gpr64() => *self.registers.general.get(register.number())?,
            _ => None,
        }
    }

    fn address(&self, instruction: &Instruction) -> Option<u64> {
        let index =
            self.register(instruction.memory_index())?.wrapping_mul(instruction.memory_index_scale().into());
        Some(
            self.register(instruction.memory_base())?
                .wrapping_add(index)
                .wrapping_add(instruction.memory_displacement64()),
        )
    }

    fn operand(&self, instruction: &Instruction, index: u32) -> Option<u64> {
        match (index < instruction.op_count()).then(|| instruction.op_kind(index))? {
            OpKind::Register => self.register(instruction.op_register(index)),
            OpKind::Memory => self.word(self.address(instruction)?),
            _ => instruction.try_immediate(index).ok(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::emulator::Milestone;
    use crate::{Registers, StackCopy};

    /// The return address and the caller's frame pointer, found by running `code` to its return.
    fn returns(code: &[u8], stack: &[u64]) -> Option<(u64, u64)> {
        let stack = StackCopy::of(0x1000, bytemuck::cast_slice(stack));
        let machine = Machine::new(Registers::at(Cursor { pc: 0x40, sp: 0x1000, fp: 0xf0 }), stack);
        machine.explore(code, 0x40, |milestone, machine| {
            (milestone == Milestone::Return)
                .then(|| Some((machine.word(machine.registers.sp()?)?, machine.registers.fp())))?
        })
    }

    #[test]
    fn an_atomic_instruction_that_has_just_run_gives_its_address() {
        let machine =
            Machine::new(Registers::at(Cursor { pc: 0, sp: 0x1000, fp: 0x500 }), StackCopy::of(0, &[]));
        // nop; lock cmpxchg [rbp + 16], rcx; nop
        let code = [0x90, 0xf0, 0x48, 0x0f, 0xb1, 0x4d, 0x10, 0x90];
        assert_eq!([6, 7, 8].map(|end| machine.last_atomic_operand(&code[..end])), [None, Some(0x510), None]);
    }

    #[test]
    fn an_epilogue_is_run_to_its_return() {
        // add rsp, 16; pop rbp; ret
        assert_eq!(returns(&[0x48, 0x83, 0xc4, 0x10, 0x5d, 0xc3], &[1, 2, 0xbb, 0xaa]), Some((0xaa, 0xbb)));
    }

    #[test]
    fn a_frame_not_yet_built_is_built_and_torn_down() {
        // push rbp; mov rbp, rsp; sub rsp, 32; and rsp, -16; leave; ret
        let code = [0x55, 0x48, 0x8b, 0xec, 0x48, 0x83, 0xec, 0x20, 0x48, 0x83, 0xe4, 0xf0, 0xc9, 0xc3];
        assert_eq!(returns(&code, &[0xaa]), Some((0xaa, 0xf0)));
    }

    #[test]
    fn a_loop_is_left_by_its_branch_and_an_endless_one_gives_up() {
        // again: je out; jmp again; out: pop rax; ret
        assert_eq!(returns(&[0x74, 0x02, 0xeb, 0xfc, 0x58, 0xc3], &[1, 0xaa]), Some((0xaa, 0xf0)));
        assert_eq!(returns(&[0xeb, 0xfe], &[0xaa]), None);
    }
}
