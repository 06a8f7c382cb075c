//! All that the unwinder knows of x86-64.
//!
//! Generated code has no unwind tables, and a sample can land anywhere in it: in a prologue, an epilogue,
//! an adapter or a stub that pushes as it pleases. So instead of knowing each of those sequences, the
//! unwinder runs the code on from the sample, following only what it does to registers and the stack,
//! until it comes to a point where the frame is plain, such as a return or a call.

use fjbpf_common::kernel::REGISTER_WORDS;
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::{Cursor, StackCopy};

/// Instructions to run, over all paths.
const BUDGET: usize = 600;

/// In the processor's numbering.
const RDX: usize = 2;
const RBX: usize = 3;
const RSP: usize = 4;
const RBP: usize = 5;
const R13: usize = 13;
/// What a call may change: rax, rcx, rdx, rsi, rdi and r8 to r11.
const SCRATCH: [usize; 9] = [0, 1, 2, 6, 7, 8, 9, 10, 11];

/// Where a `ucontext_t` has the registers, and what it holds after them in a 64-bit program.
const SAVED_REGISTERS: u64 = 40;
const USER_SEGMENTS: u64 = 0x002b_0000_0000_0033;

/// The general registers, as far as they are known.
#[derive(Clone, Copy)]
pub struct Registers {
    pub pc: u64,
    general: [Option<u64>; 16],
    system_call: Option<u64>,
}

impl Registers {
    /// From the kernel's `struct pt_regs`.
    pub fn from_kernel(words: &[u64; REGISTER_WORDS]) -> Self {
        let order = [10, 11, 12, 5, 19, 4, 13, 14, 9, 8, 7, 6, 3, 2, 1, 0];
        Self { pc: words[16], general: order.map(|index| Some(words[index])), system_call: Some(words[15]) }
    }

    pub fn at(cursor: Cursor) -> Self {
        let mut general = [None; 16];
        (general[RSP], general[RBP]) = (Some(cursor.sp), Some(cursor.fp));
        Self { pc: cursor.pc, general, system_call: None }
    }

    /// From the `ucontext_t` that the kernel put at `sp` for a signal's handler.
    pub(super) fn interrupted(sp: u64, stack: StackCopy) -> Option<Self> {
        let saved = |index: u64| stack.word(sp.checked_add(SAVED_REGISTERS + 8 * index)?);
        (saved(18)? == USER_SEGMENTS).then_some(())?;
        let order = [13, 14, 12, 11, 15, 10, 9, 8, 0, 1, 2, 3, 4, 5, 6, 7];
        Some(Self { pc: saved(16)?, general: order.map(saved), system_call: None })
    }

    pub(super) fn cursor(&self) -> Option<Cursor> {
        Some(Cursor { pc: self.pc, sp: self.sp()?, fp: self.fp() })
    }

    pub(super) fn sp(&self) -> Option<u64> {
        self.general[RSP]
    }

    /// 0 if unknown, which matters only if a caller needs it.
    pub(super) fn fp(&self) -> u64 {
        self.general[RBP].unwrap_or(0)
    }

    /// The thread is in `execve`, `execveat`, `clone` or `clone3`, which can leave it with no user stack.
    pub(super) fn may_be_new(&self) -> bool {
        matches!(self.system_call, Some(59 | 322 | 56 | 435))
    }

    pub(super) fn exception_pc(&self) -> Option<u64> {
        self.general[RDX]
    }

    /// On entry to the interpreter: the method being called.
    pub(super) fn method(&self) -> Option<u64> {
        self.general[RBX]
    }

    /// On entry to the interpreter, the caller's own stack pointer. Later, the current bytecode.
    pub(super) fn sender_sp_or_bytecode(&self) -> Option<u64> {
        self.general[R13]
    }
}

/// A point at which the frame may be plain. The machine is shown before the instruction, except as noted.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Milestone {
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
pub(super) struct Machine<'a> {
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
                        SCRATCH.into_iter().for_each(|index| machine.registers.general[index] = None)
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

/// The first address on each path from `pc` that `is_point`. `None` if a path leaves the code before one.
pub(super) fn next_points(
    code: &[u8],
    base: u64,
    pc: u64,
    is_point: impl Fn(u64) -> bool,
) -> Option<Vec<u64>> {
    let mut decoder = Decoder::new(64, code, DecoderOptions::NONE);
    let (mut starts, mut done, mut points, mut steps) = (vec![pc], 0, Vec::new(), 0);
    while let Some(mut at) = starts.get(done).copied().filter(|_| steps < BUDGET) {
        done += 1;
        decoder.set_position(at.checked_sub(base)? as usize).ok()?;
        decoder.set_ip(at);
        while steps < BUDGET {
            let instruction = decoder.decode();
            (at, steps) = (instruction.next_ip(), steps + 1);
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

/// Whether `before` ends in a call, so that the address after it can be a return address.
pub(super) fn ends_in_call(before: &[u8]) -> bool {
    matches!(before, [.., 0xe8, _, _, _, _] | [.., 0xff, 0xd0..=0xd7] | [.., 0xff, 0x15, _, _, _, _])
}

/// Whether `at` is in the code that a signal's handler returns to. `around` reads the nine bytes on each side of it.
pub fn ends_signal(at: Cursor, stack: StackCopy, around: impl FnOnce() -> Option<Vec<u8>>) -> bool {
    // mov rax, 15; syscall
    const SIGRETURN: [u8; 9] = [0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05];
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

    /// The return address and the caller's frame pointer, found by running `code` to its return.
    fn returns(code: &[u8], stack: &[u64]) -> Option<(u64, u64)> {
        let stack = StackCopy { start: 0x1000, bytes: bytemuck::cast_slice(stack), cut: false };
        let machine = Machine::new(Registers::at(Cursor { pc: 0x40, sp: 0x1000, fp: 0xf0 }), stack);
        machine.explore(code, 0x40, |milestone, machine| {
            (milestone == Milestone::Return)
                .then(|| Some((machine.word(machine.registers.sp()?)?, machine.registers.fp())))?
        })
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
