//! Describes where a frame keeps the way to its caller.
//!
//! ```text
//!   higher addresses
//!   | the caller's frame |
//!   +--------------------+  <- the caller's sp, which is sp + the frame's size in compiled code
//!   | return address     |  \  the frame record
//!   | the caller's rbp   |  /  <- rbp, if the code keeps a frame pointer
//!   | sender's sp        |  rbp - 8    \
//!   | last sp            |  rbp - 16    | only in the interpreter
//!   | Method*            |  rbp - 24   /
//!   | ...                |
//!   +--------------------+  <- sp
//! ```

use std::sync::Arc;

use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{FrameAddress, Unwinder};

use crate::Cursor;

pub const WORD: u64 = 8;
pub const FRAME_RECORD: u64 = 2 * WORD;
/// These are bytes below an interpreted frame's frame pointer.
pub const SENDER_SP_SLOT: u64 = WORD;
pub const METHOD_SLOT: u64 = 3 * WORD;
pub const LOCALS_SLOT: u64 = 7 * WORD;
/// In the frame through which the JVM calls Java, this far below the frame pointer is the address of the call's record.
pub const CALL_RECORD_SLOT: u64 = 6 * WORD;

pub fn return_address_slot(callers_sp: u64) -> u64 {
    callers_sp - WORD
}

pub fn saved_fp_slot(callers_sp: u64) -> u64 {
    callers_sp - FRAME_RECORD
}

/// framehop's unwinder for this CPU.
#[derive(Default)]
pub struct CfiUnwinder {
    pub modules: UnwinderX86_64<Arc<[u8]>>,
    cache: CacheX86_64,
}

impl CfiUnwinder {
    /// `None` if the return address is zero.
    pub fn caller(
        &mut self,
        address: FrameAddress,
        at: Cursor,
        read: &mut dyn FnMut(u64) -> Result<u64, ()>,
    ) -> Result<Option<Cursor>, framehop::Error> {
        let mut registers = UnwindRegsX86_64::new(at.pc, at.sp, at.fp);
        let pc = self.modules.unwind_frame(address, &mut registers, &mut self.cache, &mut |at| read(at))?;
        Ok(pc.map(|pc| Cursor { pc, sp: registers.sp(), fp: registers.bp() }))
    }
}
