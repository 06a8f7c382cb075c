//! Tells which methods and lines one Java frame stands for, on a stack or in the heap.

use fjbpf_hotspot::{HotSpot, Scope};
use fjbpf_model::event::FrameKind;
use fjbpf_model::units::Nanos;

use super::frame::METHOD_SLOT;
use super::{RawFrame, StackCopy};

/// The interpreted frame at `fp`. `current_bytecode` is the address that a register has, for a leaf.
pub fn interpreted_frame_at(
    jvm: &mut HotSpot,
    stack: StackCopy,
    pc: u64,
    fp: u64,
    current_bytecode: Option<u64>,
    now: Nanos,
) -> Option<RawFrame> {
    let saved = stack.word(fp.checked_sub(jvm.interpreter_bytecode_slot())?);
    let step_back = u64::from(jvm.is_in_monitor_entry(pc));
    let [saved, current] = [saved, current_bytecode].map(|bytecode| bytecode?.checked_sub(step_back));
    interpreted_frame(jvm, stack.word(fp - METHOD_SLOT)?, saved, current, now)
}

/// `saved` and `current` are the bytecode's address as the frame has it, and as a register has it.
pub fn interpreted_frame(
    jvm: &mut HotSpot,
    address: u64,
    saved: Option<u64>,
    current: Option<u64>,
    now: Nanos,
) -> Option<RawFrame> {
    let id = jvm.method(address, saved, now)?;
    let method = &jvm.methods()[id];
    let index = [current, saved].into_iter().flatten().find_map(|bytecode| method.index_of(bytecode));
    let line = method.line(index.unwrap_or(0));
    Some(RawFrame::Java { method: id, line, kind: FrameKind::Interpreted, is_vague: false })
}

/// `line` and `is_vague` are the innermost's.
pub fn add_scopes(frames: &mut Vec<RawFrame>, scopes: &[Scope], line: Option<u32>, is_vague: bool) {
    frames.extend(scopes.iter().enumerate().map(|(depth, scope)| RawFrame::Java {
        method: scope.method,
        line: if depth == 0 { line } else { scope.line },
        kind: if depth + 1 == scopes.len() { FrameKind::Compiled } else { FrameKind::Inlined },
        is_vague: is_vague && depth == 0,
    }));
}
