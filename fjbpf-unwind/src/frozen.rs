//! Walks the frames that a virtual thread has in the Java heap.
//!
//! A chunk holds frames as a stack does. It can be moved, so an interpreted frame's pointers into it are stored as
//! distances in words.

use fjbpf_common::frameworks::Meaning;
use fjbpf_common::kernel::{FrozenLayout, WORDS_BELOW_SP};
use fjbpf_hotspot::{BlobKind, Chunks, HeapError, HotSpot};
use fjbpf_model::units::Nanos;

use super::arch::{LOCALS_SLOT, thread_field_put_in_sp};
use super::frame::{FRAME_RECORD, SENDER_SP_SLOT, WORD, return_address, saved_fp_slot};
use super::java_frame::{add_scopes, interpreted_frame_at};
use super::walk::MAX_FRAMES;
use super::{Gap, RawFrame, StackCopy};

/// What the kernel needs to copy a running virtual thread's frozen frames.
pub fn frozen_layout(jvm: &mut HotSpot) -> Result<FrozenLayout, HeapError> {
    // JDK 21 does not export the offset, but its stubs have it in their code.
    let in_stubs = |jvm: &mut HotSpot| {
        jvm.continuation_stubs().and_then(|stubs| thread_field_put_in_sp(jvm.instructions(&stubs)))
    };
    let offset = jvm.continuation_entry_offset().or_else(|| in_stubs(jvm));
    let offset =
        offset.ok_or_else(|| HeapError::Unknown("it has no field JavaThread::_cont_entry".into()))?;
    jvm.frozen_layout(offset)
}

/// The Java frames in the chunks, youngest first. `None` unless they lead to the start of a continuation, or to a
/// gap where the copy was cut.
pub fn frames(jvm: &mut HotSpot, chunks: &Chunks, now: Nanos) -> Option<Vec<RawFrame>> {
    let mut frames = Vec::with_capacity(64);
    let is_walked = chunks.copies.iter().all(|copy| add_chunk(jvm, copy, now, &mut frames).is_some());
    if chunks.is_cut && !frames.is_empty() {
        frames.push(RawFrame::Gap(Gap::TooDeep));
        return Some(frames);
    }
    (is_walked && means(jvm, frames.last(), Meaning::CONTINUATION_ENTRY)).then_some(frames)
}

/// Whether there is a frame, and it is a Java method's that means any of these.
pub fn means(jvm: &HotSpot, frame: Option<&RawFrame>, any_of: Meaning) -> bool {
    matches!(frame, Some(RawFrame::Java { method, .. }) if jvm.methods()[*method].meaning.intersects(any_of))
}

/// Puts a running thread's frozen frames below those that were on its carrier's stack, `frames`.
///
/// A thread that is leaving its carrier has, for a moment, its youngest frames in both places.
pub fn join(jvm: &HotSpot, frames: &mut Vec<RawFrame>, frozen: Vec<RawFrame>) {
    let place = |frame: &RawFrame| {
        if let RawFrame::Java { method, line, .. } = *frame { Some((method, line)) } else { None }
    };
    if let Some(top @ (method, line)) = frozen.first().and_then(place) {
        let twin = frames.iter().position(|frame| place(frame) == Some(top));
        let is_entering_monitor = twin == frames.iter().position(|frame| place(frame).is_some())
            && twin > Some(0)
            && jvm.methods()[method].locks_at(line);
        if is_entering_monitor || means(jvm, frozen.first(), Meaning::YIELD | Meaning::OBJECT_WAIT) {
            frames.truncate(twin.unwrap_or(frames.len()));
        }
    }
    frames.extend(frozen);
}

/// Addresses here are offsets in the copy, which ends where the chunk's frames do.
fn add_chunk(jvm: &mut HotSpot, copy: &[u8], now: Nanos, frames: &mut Vec<RawFrame>) -> Option<()> {
    let (chunk, end) = (StackCopy::of(0, copy), copy.len() as u64);
    let relative = |base: u64, slot: u64| Some(base.wrapping_add(chunk.word(slot)?.wrapping_mul(WORD)));
    // An interpreted callee extends a compiled frame, to make room for its locals. The frame's size counts from
    // where it ended before that.
    let (mut sp, mut unextended_sp) = (WORD * WORDS_BELOW_SP, WORD * WORDS_BELOW_SP);
    while frames.len() < MAX_FRAMES {
        let pc = return_address(sp, |it| chunk.word(it))?;
        let before = sp;
        if let Some(size) = add_compiled(jvm, chunk, pc, unextended_sp, now, frames)? {
            sp = unextended_sp.checked_add(size)?;
            unextended_sp = sp;
            if sp >= end.saturating_sub(FRAME_RECORD) {
                return Some(());
            }
        } else {
            let fp = relative(saved_fp_slot(sp), saved_fp_slot(sp)).filter(|fp| *fp < end)?;
            frames.push(interpreted_frame_at(jvm, chunk, pc, fp, None, now)?);
            if relative(fp, fp.checked_sub(LOCALS_SLOT)?)?.saturating_add(WORD) >= end {
                return Some(());
            }
            (sp, unextended_sp) = (fp + FRAME_RECORD, relative(fp, fp - SENDER_SP_SLOT)?);
        }
        if sp <= before {
            break;
        }
    }
    None
}

/// Adds the methods of the compiled frame at `sp`, and returns its size. That is `None` if `pc` is in the interpreter.
fn add_compiled(
    jvm: &mut HotSpot,
    chunk: StackCopy,
    pc: u64,
    sp: u64,
    now: Nanos,
    frames: &mut Vec<RawFrame>,
) -> Option<Option<u64>> {
    if let Some((size, scopes)) = jvm.known_call(pc, now) {
        add_scopes(frames, scopes, scopes[0].line, false);
        return Some(Some(size));
    }
    let blob = jvm.blob(pc, now)?;
    match &blob.kind {
        BlobKind::Interpreter => return Some(None),
        BlobKind::Compiled(compiled) => {
            let is_deoptimised = compiled.deopt_handlers.contains(&pc);
            let call = if is_deoptimised { chunk.word(sp.checked_add(compiled.original_pc)?)? } else { pc };
            if !compiled.is_wrapper && !compiled.debug.describes(call.wrapping_sub(blob.code.start)) {
                return None;
            }
            let scopes = jvm.scopes(&blob, call, now);
            add_scopes(frames, scopes, scopes.first()?.line, false);
            if !is_deoptimised {
                jvm.remember_call(pc, scopes);
            }
        }
        // Compiled code enters a monitor through a stub, which is then the youngest frame.
        BlobKind::Stub(_) if frames.is_empty() => {}
        BlobKind::Stub(_) | BlobKind::Adapter | BlobKind::Dispatch => return None,
    }
    Some(Some(blob.frame_size))
}
