//! Unwinds native frames by their call frame information, the tables in `.eh_frame` or `.debug_frame`.

use std::collections::BTreeMap;
use std::ops::Range;

use fjbpf_common::arch::CODE_ADDRESS_BITS;
use gimli::{CfaRule, Register, RegisterRule, UnwindContext};
use rustc_hash::FxHashMap;

use super::arch::{DWARF_FP, DWARF_RETURN, DWARF_SP, SIGRETURN, ends_in_call};
use super::cfi_inferred;
use super::cfi_tables::{Row, Tables, UnwindSections};
use super::emulator::Machine;
use super::frame::{FRAME_RECORD, caller_at};
use super::{Cursor, Registers, StackCopy};

const MAX_ROWS: usize = 4096;
/// How much code on either side of an address is run through, where there is no table for it.
const CODE_AROUND: u64 = 4096;
/// The most stack that lies above a thread's first frames, with its thread-local variables.
const ABOVE_ROOT: usize = 16 * 1024;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Caller(Cursor),
    /// The caller, if the code keeps a frame pointer, which nothing says.
    Guess(Cursor),
    /// The unwind tables say that this frame is the thread's first.
    Root,
    /// A zero ended the chain. Code without tables ends its stacks so, but a lost walk can also meet one.
    Zero,
    /// A signal's handler returns here. The registers that it interrupted are on the stack.
    Signal,
    Failed,
}

struct Module {
    end: u64,
    /// What is added to an address as linked.
    bias: u64,
    tables: Option<Tables>,
}

#[derive(Default)]
pub struct CallFrames {
    /// By the start of their code.
    modules: BTreeMap<u64, Module>,
    /// By address: what the tables have said of it lately.
    rows: FxHashMap<u64, Option<Row>>,
    context: UnwindContext<usize>,
}

impl CallFrames {
    pub fn add(&mut self, sections: &UnwindSections, range: Range<u64>, bias: u64) {
        self.rows.clear();
        self.modules.insert(range.start, Module { end: range.end, bias, tables: Tables::new(sections) });
    }

    pub fn remove(&mut self, start: u64) {
        if self.modules.remove(&start).is_some() {
            self.rows.clear();
        }
    }

    /// `leaf` has all the registers, for a stack's first step. `code` reads the process's code, if it is a file's.
    pub fn step(
        &mut self,
        at: Cursor,
        leaf: Option<&Registers>,
        stack: StackCopy,
        code: impl FnOnce(Range<u64>) -> Option<Vec<u8>>,
    ) -> Step {
        // A return address may be the first byte of the next function.
        let address = at.pc.saturating_sub(leaf.is_none().into());
        let module =
            self.modules.range(..=address).next_back().map(|(_, it)| it).filter(|it| address < it.end);
        if self.rows.len() >= MAX_ROWS {
            self.rows.clear();
        }
        let by_table = module.and_then(|Module { bias, tables, .. }| {
            let tables = tables.as_ref();
            let find = || {
                tables.and_then(|it| it.row(address.wrapping_sub(*bias), &mut self.context)).or_else(|| {
                    let start = at.pc.saturating_sub(CODE_AROUND);
                    let code = code(start..at.pc.checked_add(CODE_AROUND)?)?;
                    cfi_inferred::row(&code, start, at.pc, leaf.is_some())
                })
            };
            let row = self.rows.entry(address).or_insert_with(find).as_ref()?;
            Some(Frame { at, leaf, stack, tables }.follow(row).unwrap_or(Step::Failed))
        });
        let has_tables = module.is_some_and(|it| it.tables.is_some());
        match by_table.unwrap_or_else(|| without_row(at, leaf.filter(|_| has_tables), stack)) {
            Step::Caller(Cursor { pc: 0, .. }) | Step::Guess(Cursor { pc: 0, .. }) => Step::Zero,
            Step::Caller(caller) if caller.sp < at.sp || (caller.pc, caller.sp) == (at.pc, at.sp) => {
                Step::Failed
            }
            step => step,
        }
    }
}

/// A frame that has a row in the tables.
struct Frame<'a> {
    at: Cursor,
    leaf: Option<&'a Registers>,
    stack: StackCopy<'a>,
    tables: Option<&'a Tables>,
}

impl Frame<'_> {
    /// A row gives the caller's stack pointer, and from that where the other registers were saved.
    fn follow(&self, row: &Row) -> Option<Step> {
        if matches!(row.return_address, Some(RegisterRule::Undefined)) {
            return Some(Step::Root);
        }
        let sp = match &row.sp {
            CfaRule::RegisterAndOffset { register, offset } => {
                self.register(*register)?.checked_add_signed(*offset)?
            }
            CfaRule::Expression(expression) => self.evaluate(expression, None)?,
        };
        let saved = |rule: &Option<RegisterRule<usize>>, register| match rule {
            None | Some(RegisterRule::SameValue | RegisterRule::Undefined) => self.register(register),
            Some(RegisterRule::Offset(offset)) => self.stack.word(sp.checked_add_signed(*offset)?),
            Some(RegisterRule::ValOffset(offset)) => sp.checked_add_signed(*offset),
            Some(RegisterRule::Register(other)) => self.register(*other),
            Some(RegisterRule::Expression(it)) => self.stack.word(self.evaluate(it, Some(sp))?),
            Some(RegisterRule::ValExpression(it)) => self.evaluate(it, Some(sp)),
            Some(_) => None,
        };
        // Late in an epilogue, the frame pointer has been restored from a place that is now beyond the stack's end.
        let fp = saved(&row.fp, DWARF_FP).or(self.leaf.map(|_| self.at.fp))?;
        Some(Step::Caller(Cursor {
            pc: saved(&row.return_address, DWARF_RETURN)? & CODE_ADDRESS_BITS,
            sp,
            fp,
        }))
    }

    fn register(&self, register: Register) -> Option<u64> {
        match register {
            DWARF_SP => Some(self.at.sp),
            DWARF_FP => Some(self.at.fp),
            _ => self.leaf?.dwarf(register),
        }
    }

    fn evaluate(&self, expression: &gimli::UnwindExpression<usize>, callers_sp: Option<u64>) -> Option<u64> {
        self.tables?.evaluate(expression, callers_sp, |it| self.register(it), |it| self.stack.word(it))
    }
}

/// Amid code that has tables, a leaf without one is a stub or a routine in assembly, and those seldom have a frame.
fn without_row(at: Cursor, frameless: Option<&Registers>, stack: StackCopy) -> Step {
    let by_frame_pointer = || caller_at(at.fp.checked_add(FRAME_RECORD)?, |it| stack.word(it));
    match frameless.and_then(|leaf| Machine::new(*leaf, stack).returning()) {
        Some(caller) => Step::Caller(caller),
        None if at.fp == 0 => Step::Zero,
        None => by_frame_pointer().filter(|caller| caller.sp > at.sp).map_or(Step::Failed, Step::Guess),
    }
}

/// Whether nothing can have called the frame at `at` but the code that starts a thread: the rest of the stack holds
/// one return address at most. Such a frame never returns, so without a table nothing else tells.
///
/// `code_before` gives the last few bytes before an address of code, or none if that code is no file's.
pub fn is_at_root(at: Cursor, stack: StackCopy, mut code_before: impl FnMut(u64) -> Option<Vec<u8>>) -> bool {
    let rest = at.sp.checked_sub(stack.start).and_then(|offset| stack.bytes.get(offset as usize..));
    rest.filter(|rest| !stack.cut && (1..=ABOVE_ROOT).contains(&rest.len())).is_some_and(|rest| {
        let words = rest.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word) & CODE_ADDRESS_BITS);
        words
            .filter_map(&mut code_before)
            .filter(|code| code.is_empty() || ends_in_call(code))
            .nth(1)
            .is_none()
    })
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
    let reach = SIGRETURN.len() as u64;
    let around = || code(address.checked_sub(reach)?..address.checked_add(reach + 1)?);
    Registers::interrupted(at.sp, stack).is_some()
        && around().is_some_and(|code| code.windows(SIGRETURN.len()).any(|it| it == SIGRETURN))
}
