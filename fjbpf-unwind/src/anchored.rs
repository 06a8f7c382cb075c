//! Walks a stopped thread's Java frames from its anchor. That needs no registers, and no knowledge of native code.

use fjbpf_hotspot::{Anchor, HotSpot, StoppedStack};
use fjbpf_model::units::Nanos;

use super::arch::CALL_RECORD_SLOT;
use super::frame::return_address;
use super::java::{JavaFrames, through_known_call};
use super::walk::MAX_FRAMES;
use super::{Cursor, Gap, Natives, RawFrame, Registers, StackCopy, Step};

struct NoNatives;

impl Natives for NoNatives {
    fn is_code(&mut self, _: u64) -> bool {
        false
    }

    fn unwind(&mut self, _: Cursor, _: Option<&Registers>, _: StackCopy) -> Option<(RawFrame, Step)> {
        None
    }
}

/// Leaf first. Where the walk failed, the last is a [`RawFrame::Gap`].
pub fn frames(jvm: &mut HotSpot, stopped: &StoppedStack, now: Nanos) -> Vec<RawFrame> {
    let stack = StackCopy {
        start: stopped.start,
        bytes: &stopped.bytes,
        cut: stopped.is_cut,
        frozen: stopped.frozen.as_ref(),
    };
    let mut frames = Vec::with_capacity(64);
    let outcome = climb(
        &mut JavaFrames { jvm, natives: &mut NoNatives, stack, now, frames: &mut frames },
        stopped.anchor,
    );
    frames.retain(|frame| !matches!(frame, RawFrame::Stub { .. }));
    frames.extend(outcome.is_none().then_some(RawFrame::Gap(if stack.cut {
        Gap::TooDeep
    } else {
        Gap::BadJavaFrame
    })));
    frames
}

fn climb(walk: &mut JavaFrames, anchor: Anchor) -> Option<()> {
    let (stack, now) = (walk.stack, walk.now);
    let leave = |walk: &mut JavaFrames, Anchor { sp, pc, fp }| {
        let pc = if pc == 0 { return_address(sp, |it| stack.word(it))? } else { pc };
        walk.step_from_anchor(Cursor { pc, sp, fp })
    };
    let mut at = leave(walk, anchor)?;
    for _ in 0..MAX_FRAMES {
        at = if at.pc == walk.jvm.entry_return() {
            // The JVM has called Java here: to start the thread, or on behalf of older Java frames.
            match walk
                .jvm
                .anchor_of_call(stack.word(at.fp.checked_sub(CALL_RECORD_SLOT)?)?, |it| stack.word(it))?
            {
                Anchor { sp: 0, .. } => return Some(()),
                older => leave(walk, older)?,
            }
        } else {
            through_known_call(walk.jvm, at, stack, now, walk.frames).or_else(|| walk.step(at, None).ok())?
        };
        if walk.frames.len() > MAX_FRAMES {
            break;
        }
    }
    None
}
