//! Unwinds native frames by their `.eh_frame`, or else by the frame pointer.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use framehop::{ExplicitModuleSectionInfo, FrameAddress, Module, Unwinder};
use rustc_hash::FxHashSet;

use super::arch::CfiUnwinder;
use super::cfi_check::{is_usable, is_usable_at};
use super::{Cursor, StackCopy};

const MAX_CHECKED: usize = 64 << 10;

/// A module's unwind tables, each with its address as linked.
#[derive(Clone, Default)]
pub struct UnwindSections {
    pub eh_frame: Option<(Range<u64>, Arc<[u8]>)>,
    pub eh_frame_hdr: Option<(Range<u64>, Arc<[u8]>)>,
    pub debug_frame: Option<Arc<[u8]>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Caller(Cursor),
    /// The unwind tables say that this frame is the thread's first.
    Root,
    /// A zero ended the chain. Code without tables ends its stacks so, but a lost walk can also meet one.
    Zero,
    /// A signal's handler returns here. The registers that it interrupted are on the stack.
    Signal,
    Failed,
}

#[derive(Default)]
pub struct CallFrames {
    unwinder: CfiUnwinder,
    /// By the start of a module's code: the end of that code, the module's load bias, and its tables.
    tables: BTreeMap<u64, (u64, u64, UnwindSections)>,
    /// The addresses whose entries have been found safe to run.
    checked: FxHashSet<u64>,
}

impl CallFrames {
    pub fn add(&mut self, tables: &UnwindSections, range: Range<u64>, bias: u64) {
        if !is_usable(tables) {
            return;
        }
        self.checked.clear();
        self.tables.insert(range.start, (range.end, bias, tables.clone()));
        let (eh_frame_svma, eh_frame) = tables.eh_frame.clone().unzip();
        let (eh_frame_hdr_svma, eh_frame_hdr) = tables.eh_frame_hdr.clone().unzip();
        let debug_frame = tables.debug_frame.clone();
        let sections = ExplicitModuleSectionInfo {
            eh_frame_svma,
            eh_frame,
            eh_frame_hdr_svma,
            eh_frame_hdr,
            debug_frame,
            ..Default::default()
        };
        self.unwinder.modules.add_module(Module::new(String::new(), range, bias, sections));
    }

    pub fn remove(&mut self, start: u64) {
        self.tables.remove(&start);
        self.unwinder.modules.remove_module(start);
    }

    fn is_safe(&mut self, address: u64) -> bool {
        if self.checked.len() >= MAX_CHECKED {
            self.checked.clear();
        }
        let tables =
            || self.tables.range(..=address).next_back().map(|(_, it)| it).filter(|(end, ..)| address < *end);
        self.checked.contains(&address)
            || tables().is_none_or(|(_, bias, sections)| is_usable_at(sections, address.wrapping_sub(*bias)))
                && self.checked.insert(address)
    }

    pub fn step(&mut self, at: Cursor, is_leaf: bool, stack: StackCopy) -> Step {
        if !self.is_safe(at.pc.saturating_sub((!is_leaf).into())) {
            return Step::Failed;
        }
        match self.try_step(at, is_leaf, &mut |address| stack.word(address).ok_or(())) {
            // A true root is one whatever the frame pointer and the stack hold.
            Step::Zero
                if self.try_step(Cursor { fp: u64::MAX, ..at }, is_leaf, &mut |_| Err(())) == Step::Zero =>
            {
                Step::Root
            }
            step => step,
        }
    }

    fn try_step(&mut self, at: Cursor, is_leaf: bool, read: &mut dyn FnMut(u64) -> Result<u64, ()>) -> Step {
        let returned_to = FrameAddress::from_return_address(at.pc).filter(|_| !is_leaf);
        let address = returned_to.unwrap_or(FrameAddress::InstructionPointer(at.pc));
        match self.unwinder.caller(address, at, read) {
            Ok(Some(caller)) => Step::Caller(caller),
            Ok(None) => Step::Zero,
            Err(_) => Step::Failed,
        }
    }
}
