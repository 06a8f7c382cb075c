//! Runs code on from a sample, to find its frame.
//!
//! Generated code has no unwind tables, and a sample can land anywhere in it: in a prologue, an epilogue,
//! an adapter or a stub that pushes as it pleases. So instead of knowing each of those sequences, the
//! unwinder runs the code on from the sample, following only what it does to registers and the stack,
//! until it comes to a point where the frame is plain, such as a return or a call.
//!
//! This file follows the paths through the code. What an instruction does is in `arch`.

use crate::StackCopy;
use crate::arch::{Code, Registers};

/// The most instructions that one search runs, over all its paths.
const BUDGET: usize = 600;

/// Where the CPU goes after an instruction.
#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    Next,
    Call,
    Return,
    Jump(u64),
    /// There, or to the next instruction.
    Branch(u64),
    /// To an address in a register or in memory.
    IndirectJump,
    /// Nowhere: it traps, or is no instruction.
    Stop,
}

/// A point at which the frame may be plain. The machine is shown before the instruction, except as noted.
#[derive(Clone, Copy, PartialEq)]
pub enum Milestone {
    /// Any other instruction, with the number run before it.
    Plain(usize),
    Call {
        returns_to: u64,
    },
    /// The frame pointer is about to be set to the frame record, which has just been stored.
    Enter,
    /// The frame is about to be torn down by its frame pointer.
    Leave,
    /// The path ends. See [`Machine::returning`].
    Return,
    /// The path ends in a jump out of this code, or through a register or memory.
    Jump {
        target: Option<u64>,
    },
}

#[derive(Clone)]
pub struct Machine<'a> {
    pub registers: Registers,
    /// The highest stack pointer with which this path has made a call.
    pub called_at: Option<u64>,
    stack: Stack<'a>,
    stores: Vec<(u64, Option<u64>)>,
}

#[derive(Clone, Copy)]
enum Stack<'a> {
    Copied(StackCopy<'a>),
    /// Each word reads as its address plus this mark.
    Marked(u64),
}

impl<'a> Machine<'a> {
    pub fn new(registers: Registers, stack: StackCopy<'a>) -> Self {
        Self { registers, called_at: None, stack: Stack::Copied(stack), stores: Vec::new() }
    }

    /// Runs on no stack in particular: each word reads as its address plus `mark`.
    pub fn marked(registers: Registers, mark: u64) -> Self {
        Self { registers, called_at: None, stack: Stack::Marked(mark), stores: Vec::new() }
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        match (self.stores.iter().rfind(|store| store.0 == address), self.stack) {
            (Some(store), _) => store.1,
            (None, Stack::Copied(stack)) => stack.word(address),
            (None, Stack::Marked(mark)) => address.checked_add(mark),
        }
    }

    /// Either may be unknown.
    pub fn store(&mut self, address: Option<u64>, value: Option<u64>) {
        self.stores.extend(address.map(|address| (address, value)));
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
        let is_inside = |pc: u64| pc.wrapping_sub(base) < code.len() as u64;
        let mut code = Code::new(code, base);
        let (mut paths, mut jumped_to, mut steps) = (vec![self], Vec::new(), 0);
        while let Some(mut machine) = paths.pop() {
            while let Some(instruction) = code.at(machine.registers.pc).filter(|_| steps < BUDGET) {
                let (flow, next) = (instruction.flow(), instruction.next_pc());
                let milestone = match flow {
                    Flow::Call => Milestone::Call { returns_to: next },
                    Flow::Return => Milestone::Return,
                    Flow::IndirectJump => Milestone::Jump { target: machine.jump_target(&instruction) },
                    Flow::Jump(target) if !is_inside(target) => Milestone::Jump { target: Some(target) },
                    Flow::Stop => break,
                    _ => instruction.frame_change().unwrap_or(Milestone::Plain(steps)),
                };
                steps += 1;
                if let Some(found) = judge(milestone, &machine) {
                    return Some(found);
                }
                machine.registers.pc = next;
                match flow {
                    _ if matches!(milestone, Milestone::Return | Milestone::Jump { .. }) => break,
                    Flow::Call => {
                        machine.called_at = machine.called_at.max(machine.registers.sp());
                        machine.registers.forget_scratch();
                    }
                    Flow::Jump(target) if jumped_to.contains(&target) => break,
                    Flow::Jump(target) => {
                        jumped_to.push(target);
                        machine.registers.pc = target;
                    }
                    Flow::Branch(target) if target != next && !jumped_to.contains(&target) => {
                        paths.push(machine.clone());
                        paths.last_mut()?.registers.pc = target;
                        jumped_to.extend((target < next).then_some(target));
                    }
                    Flow::Branch(_) => {}
                    _ => machine.execute(&instruction),
                }
            }
        }
        None
    }
}

/// The first address on each path from `pc` that `is_point`. `None` if a path leaves the code before one.
pub fn next_points(code: &[u8], base: u64, pc: u64, is_point: impl Fn(u64) -> bool) -> Option<Vec<u64>> {
    let mut code = Code::new(code, base);
    let (mut starts, mut done, mut points, mut steps) = (vec![pc], 0, Vec::new(), 0);
    while let Some(mut at) = starts.get(done).copied().filter(|_| steps < BUDGET) {
        done += 1;
        let mut instruction = code.at(at)?;
        while steps < BUDGET {
            at = instruction.next_pc();
            steps += 1;
            let flow = instruction.flow();
            match flow {
                Flow::Jump(target) | Flow::Branch(target) if !starts.contains(&target) => starts.push(target),
                Flow::Return | Flow::IndirectJump => return None,
                _ => {}
            }
            if matches!(flow, Flow::Jump(_) | Flow::Stop) || starts.contains(&at) && !is_point(at) {
                break;
            } else if is_point(at) {
                points.push(at);
                break;
            }
            let Some(next) = code.at(at) else { break };
            instruction = next;
        }
    }
    Some(points)
}
