//! Runs generated code on from a sample, to find its frame.
//!
//! Generated code has no unwind tables, and a sample can land anywhere in it: in a prologue, an epilogue,
//! an adapter or a stub that pushes as it pleases. So instead of knowing each of those sequences, the
//! unwinder runs the code on from the sample, following only what it does to registers and the stack,
//! until it comes to a point where the frame is plain, such as a return or a call.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::BUDGET;
use super::registers::{RBP, RSP, Registers, SCRATCH};
use crate::{Cursor, StackCopy};

/// A point at which the frame may be plain. The machine is shown before the instruction, except as noted.
#[derive(Clone, Copy, PartialEq)]
pub enum Milestone {
    /// Any other instruction, with the number run before it.
    Plain(usize),
    Call {
        returns_to: u64,
    },
    /// The frame pointer is about to be set, having just been pushed.
    Enter,
    /// The frame pointer is about to be restored.
    Leave,
    /// The path ends. The return address is on top of the stack.
    Return,
    /// The path ends in a jump out of this code, or through a register or memory.
    Jump {
        target: Option<u64>,
    },
}

#[derive(Clone)]
pub struct Machine<'a> {
    pub registers: Registers,
    stack: StackCopy<'a>,
    stores: Vec<(u64, Option<u64>)>,
}

impl<'a> Machine<'a> {
    pub fn new(registers: Registers, stack: StackCopy<'a>) -> Self {
        Self { registers, stack, stores: Vec::new() }
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        self.stores
            .iter()
            .rfind(|store| store.0 == address)
            .map_or_else(|| self.stack.word(address), |store| store.1)
    }

    /// Where a return at this moment would lead. The return address is on top of the stack.
    pub fn returning(&self) -> Option<Cursor> {
        let top = self.registers.sp()?;
        Some(Cursor { pc: self.word(top)?, sp: top.checked_add(8)?, fp: self.registers.fp() })
    }

    /// The return address at [`Milestone::Enter`], when the frame pointer has been pushed on top of it.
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

    /// Runs on through `code`, which starts at `base`, until `judge` accepts a milestone.
    ///
    /// Flags are not followed. A conditional branch is first not taken, and taken if that led nowhere.
    pub fn explore<T>(
        self,
        code: &[u8],
        base: u64,
        mut judge: impl FnMut(Milestone, &Self) -> Option<T>,
    ) -> Option<T> {
        let mut decoder = Decoder::new(64, code, DecoderOptions::NONE);
        let inside = |pc: u64| pc.checked_sub(base).filter(|offset| *offset < code.len() as u64);
        let (mut paths, mut jumped_to, mut steps) = (vec![self], Vec::new(), 0);
        while let Some(mut machine) = paths.pop() {
            while let Some(offset) = inside(machine.registers.pc).filter(|_| steps < BUDGET) {
                decoder.set_position(offset as usize).ok()?;
                decoder.set_ip(machine.registers.pc);
                let instruction = decoder.decode();
                let branch = instruction.near_branch_target();
                let milestone = match instruction.flow_control() {
                    FlowControl::Call | FlowControl::IndirectCall => {
                        Milestone::Call { returns_to: instruction.next_ip() }
                    }
                    FlowControl::Return => Milestone::Return,
                    FlowControl::IndirectBranch => {
                        Milestone::Jump { target: machine.operand(&instruction, 0) }
                    }
                    FlowControl::UnconditionalBranch if inside(branch).is_none() => {
                        Milestone::Jump { target: Some(branch) }
                    }
                    FlowControl::Exception | FlowControl::Interrupt => break,
                    _ if instruction.mnemonic() == Mnemonic::Hlt => break,
                    _ => frame_change(&instruction).unwrap_or(Milestone::Plain(steps)),
                };
                steps += 1;
                if let Some(found) = judge(milestone, &machine) {
                    return Some(found);
                }
                let is_new = !jumped_to.contains(&branch);
                machine.registers.pc = instruction.next_ip();
                match (milestone, instruction.flow_control()) {
                    (Milestone::Return | Milestone::Jump { .. }, _) => break,
                    (Milestone::Call { .. }, _) => {
                        for index in SCRATCH {
                            machine.registers.general[index] = None;
                        }
                    }
                    (_, FlowControl::UnconditionalBranch) if !is_new => break,
                    (_, FlowControl::UnconditionalBranch) => {
                        jumped_to.push(branch);
                        machine.registers.pc = branch;
                    }
                    (_, FlowControl::ConditionalBranch) if is_new && branch != instruction.next_ip() => {
                        let registers = Registers { pc: branch, ..machine.registers };
                        paths.push(Self { registers, ..machine.clone() });
                    }
                    _ => machine.execute(&instruction),
                }
                if instruction.flow_control() == FlowControl::ConditionalBranch && branch < instruction.ip() {
                    jumped_to.push(branch);
                }
            }
        }
        None
    }

    fn execute(&mut self, instruction: &Instruction) {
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
                self.stores.extend(self.address(instruction).map(|address| (address, result)));
            }
            _ => {}
        }
    }

    fn push(&mut self, value: Option<u64>) {
        self.registers.general[RSP] = self.registers.sp().map(|sp| sp.wrapping_sub(8));
        self.stores.extend(self.registers.sp().map(|sp| (sp, value)));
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

fn frame_change(instruction: &Instruction) -> Option<Milestone> {
    match (instruction.mnemonic(), instruction.op0_register(), instruction.op1_register()) {
        (Mnemonic::Mov, Register::RBP, Register::RSP) => Some(Milestone::Enter),
        (Mnemonic::Leave, ..) => Some(Milestone::Leave),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
