//! Unwinds native frames by their `.eh_frame`, or else by the frame pointer.

use std::ops::Range;
use std::sync::Arc;

use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{ExplicitModuleSectionInfo, FrameAddress, Module, Unwinder};

use super::{Cursor, StackCopy};
use crate::process::ElfFile;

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
    unwinder: UnwinderX86_64<Arc<[u8]>>,
    cache: CacheX86_64,
}

impl CallFrames {
    pub fn add(&mut self, file: &ElfFile, range: Range<u64>, bias: u64) {
        let (eh_frame_svma, eh_frame) = file.unwind.eh_frame.clone().unzip();
        let (eh_frame_hdr_svma, eh_frame_hdr) = file.unwind.eh_frame_hdr.clone().unzip();
        let debug_frame = file.unwind.debug_frame.clone();
        let sections = ExplicitModuleSectionInfo {
            eh_frame_svma,
            eh_frame,
            eh_frame_hdr_svma,
            eh_frame_hdr,
            debug_frame,
            ..Default::default()
        };
        self.unwinder.add_module(Module::new(String::new(), range, bias, sections));
    }

    pub fn remove(&mut self, start: u64) {
        self.unwinder.remove_module(start);
    }

    pub fn step(&mut self, at: Cursor, is_leaf: bool, stack: StackCopy) -> Step {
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
        let mut registers = UnwindRegsX86_64::new(at.pc, at.sp, at.fp);
        match self
            .unwinder
            .unwind_frame(address, &mut registers, &mut self.cache, &mut |address| read(address))
        {
            Ok(Some(pc)) => Step::Caller(Cursor { pc, sp: registers.sp(), fp: registers.bp() }),
            Ok(None) => Step::Zero,
            Err(_) => Step::Failed,
        }
    }
}
