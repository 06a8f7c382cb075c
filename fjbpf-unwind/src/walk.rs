//! Walks from a sample's leaf to its thread's root, through Java and native frames alike.

use fjbpf_common::arch::REGISTER_LINK;
use fjbpf_common::frameworks::Meaning;
use fjbpf_hotspot::HotSpot;
use fjbpf_model::units::Nanos;

use super::java::{JavaFrames, through_known_call};
use super::{Cursor, Gap, LastWalk, Natives, RawFrame, Registers, StackCopy, Step};

/// With inlined frames.
pub(super) const MAX_FRAMES: usize = 16 * 1024;

/// Returns the frames, leaf first. Where the walk failed, the last is a [`RawFrame::Gap`].
///
/// `last` is the same thread's last walk, and becomes this one. The modules that its frames name must all still be there.
pub fn walk(
    registers: Registers,
    stack: StackCopy,
    jvm: Option<&mut HotSpot>,
    natives: &mut dyn Natives,
    mut last: Option<&mut LastWalk>,
    now: Nanos,
) -> Vec<RawFrame> {
    let mut frames = Vec::with_capacity(usual_frames(stack));
    let outcome = match jvm {
        Some(jvm) => {
            jvm.check_unloading();
            let outcome = jvm.metered(|jvm| {
                if let Some(last) = &mut last {
                    last.begin(stack, jvm);
                }
                climb(registers, stack, Some(jvm), natives, last.as_deref_mut(), now, &mut frames)
            });
            let mut unchecked = last.as_ref().map_or(0, |last| last.own(&frames, outcome == Ok(None)));
            jvm.check_unloading();
            if jvm.is_in_doubt(now) {
                mark_unloaded(&mut frames, jvm, now);
                unchecked = frames.len();
            }
            let has_gap = || frames[..unchecked].iter().any(|frame| matches!(frame, RawFrame::Gap(_)));
            match (last, outcome) {
                (Some(last), Ok(root)) if stack.frozen.is_none() && !has_gap() => {
                    last.keep(&frames, root, stack, jvm, now)
                }
                (Some(last), _) => last.forget(),
                (None, _) => {}
            }
            outcome
        }
        None => climb(registers, stack, None, natives, None, now, &mut frames),
    };
    // A new thread has only its first frame, although a link register still leads to its parent's caller.
    let is_new = registers.may_be_new() && frames.len() <= 1 + usize::from(REGISTER_LINK.is_some());
    match outcome {
        Ok(_) => {}
        Err(_) if is_new => frames.truncate(1),
        Err(gap) => {
            frames.truncate(MAX_FRAMES);
            frames.push(RawFrame::Gap(gap));
        }
    }
    frames
}

/// Growing the list costs more than most walks, so it starts with room for what a stack of this size usually has.
fn usual_frames(stack: StackCopy) -> usize {
    (stack.bytes.len() / 48).clamp(16, 4096)
}

/// Takes out the methods that were read too late to be sure that they are the ones which the sample was in. So go the
/// program's methods that they call, since freed memory can still hold what is left of an older class.
fn mark_unloaded(frames: &mut Vec<RawFrame>, jvm: &HotSpot, sampled: Nanos) {
    const UNLOADED: RawFrame = RawFrame::Gap(Gap::Unloaded);
    let mut is_doubtful = false;
    for frame in frames.iter_mut().rev() {
        if let RawFrame::Java { method, .. } = *frame
            && !jvm.methods()[method].meaning.contains(Meaning::JDK)
        {
            is_doubtful = is_doubtful || jvm.may_be_newer(method, sampled);
            if is_doubtful {
                *frame = UNLOADED;
            }
        }
    }
    frames.dedup_by(|a, b| [*a, *b] == [UNLOADED; 2]);
}

/// Returns the root's stack pointer, unless the walk was completed from the last one.
fn climb(
    registers: Registers,
    stack: StackCopy,
    mut jvm: Option<&mut HotSpot>,
    natives: &mut dyn Natives,
    mut last: Option<&mut LastWalk>,
    now: Nanos,
    frames: &mut Vec<RawFrame>,
) -> Result<Option<u64>, Gap> {
    let mut at = Cursor::of(&registers).ok_or(Gap::UnknownCode)?;
    let mut leaf = Some(registers);
    // In a JVM, a zero ends the stack only below the call that entered Java.
    let mut zero_is_root = jvm.is_none();
    // Steps may add no frame, so they are counted themselves.
    for _ in 0..2 * MAX_FRAMES {
        if frames.len() > MAX_FRAMES {
            break;
        }
        if let Some((last, jvm)) = last.as_deref_mut().zip(jvm.as_deref_mut())
            && leaf.is_none()
            && jvm.owns(at.pc)
            && last.completes(at, now, frames)
        {
            return if frames.len() > MAX_FRAMES { Err(Gap::TooDeep) } else { Ok(None) };
        }
        let known = jvm.as_deref_mut().filter(|_| leaf.is_none());
        let through_call = |jvm: &mut HotSpot| {
            through_known_call(jvm, at, stack, now, frames).or_else(|| {
                jvm.renew_call(at.pc, now).then(|| through_known_call(jvm, at, stack, now, frames))?
            })
        };
        if let Some(caller) = known.and_then(through_call) {
            at = caller;
            zero_is_root = false;
            continue;
        }
        let step = match jvm.as_deref_mut().and_then(|jvm| jvm.owns(at.pc).then_some(jvm)) {
            Some(jvm) => {
                zero_is_root = at.pc == jvm.entry_return();
                JavaFrames { jvm, natives, stack, now, frames }.step(at, leaf)
            }
            None => {
                let (frame, step) = natives.unwind(at, leaf.as_ref(), stack).ok_or(Gap::UnknownCode)?;
                frames.push(frame);
                match step {
                    Step::Caller(caller) | Step::Guess(caller) => Ok(caller),
                    Step::Root => return Ok(Some(at.sp)),
                    Step::Signal => {
                        leaf = Registers::interrupted(at.sp, stack);
                        at = leaf.as_ref().and_then(Cursor::of).ok_or(Gap::BadNativeFrame)?;
                        continue;
                    }
                    Step::Zero if zero_is_root => return Ok(Some(at.sp)),
                    Step::Zero | Step::Failed => Err(Gap::BadNativeFrame),
                }
            }
        };
        let near_the_cut = stack.cut && stack.word(at.sp.saturating_add(64 * 1024)).is_none();
        at = step.map_err(|gap| if near_the_cut { Gap::TooDeep } else { gap })?;
        leaf = None;
    }
    Err(Gap::TooDeep)
}
