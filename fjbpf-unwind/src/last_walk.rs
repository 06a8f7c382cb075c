//! Remembers a thread's last walk, so that the next can stop where the stack has not changed.
//!
//! Equal registers alone prove nothing, so all the bytes from a frame to the root must be the same too. Even then other code may have
//! come to the same addresses. So a frame is trusted as code is: for a share of the time that it has lasted.

use fjbpf_hotspot::HotSpot;
use fjbpf_model::units::Nanos;

use super::{Cursor, RawFrame, StackCopy};

/// Stacks are compared in pieces of this many bytes.
const PIECE: usize = 128;

#[derive(Default)]
pub struct LastWalk {
    /// The id of the table of methods that its frames refer to.
    table: u64,
    /// The last `used` of the bytes are the stack up to the root's frame, which is at `end`.
    end: u64,
    bytes: Vec<u8>,
    used: usize,
    /// Root first.
    frames: Vec<RawFrame>,
    /// From the root: how many of them are Java methods or in files, and how many of those the walk before had too.
    plain: usize,
    repeated: usize,
    /// Root first.
    callers: Vec<Caller>,
    /// Of the walk under way: from where up the bytes are the same, how many of `callers` are at or above where it has got to, and
    /// the callers that it has passed, each with the number of frames before it.
    same_from: u64,
    ahead: usize,
    passed: Vec<(Cursor, usize)>,
}

/// A Java frame that waits for a call to return.
#[derive(Clone, Copy)]
struct Caller {
    at: Cursor,
    /// How many frames there are from it to the root.
    frames: usize,
    met: Nanos,
    /// Until when it and all above it are trusted.
    until: Nanos,
}

impl LastWalk {
    pub(super) fn begin(&mut self, stack: StackCopy, jvm: &HotSpot) {
        self.passed.clear();
        // A virtual thread's frames in the heap are no part of the bytes.
        if self.table != jvm.methods().id || stack.frozen.is_some() {
            self.forget();
        }
        let (end, old) = (self.end, &self.bytes[self.bytes.len() - self.used..]);
        let new =
            end.checked_sub(stack.start).and_then(|len| stack.bytes.get(..len as usize)).unwrap_or_default();
        let pieces = new.rchunks_exact(PIECE).zip(old.rchunks_exact(PIECE));
        self.same_from =
            end.wrapping_sub((PIECE * pieces.take_while(|(new, old)| new == old).count()) as u64);
        self.ahead = self.callers.len();
    }

    /// How many of the `frames` of the walk under way are its own, if it `was_completed` from the last.
    pub(super) fn own(&self, frames: &[RawFrame], was_completed: bool) -> usize {
        frames.len() - self.callers[..self.ahead].last().filter(|_| was_completed).map_or(0, |it| it.frames)
    }

    /// At each Java caller. Returns whether it has added all the frames that are left.
    pub(super) fn completes(&mut self, at: Cursor, now: Nanos, frames: &mut Vec<RawFrame>) -> bool {
        while self.ahead > 0 && self.callers[self.ahead - 1].at.sp < at.sp {
            self.ahead -= 1;
        }
        match self.callers[..self.ahead].last() {
            Some(known) if known.at == at && at.sp >= self.same_from && now < known.until => {
                frames.extend(self.frames[..known.frames].iter().rev());
                true
            }
            _ => {
                self.passed.push((at, frames.len()));
                false
            }
        }
    }

    /// After a walk with no gap. `root` is the stack pointer of its last frame, or `None` if it was completed from the last walk.
    pub(super) fn keep(
        &mut self,
        frames: &[RawFrame],
        root: Option<u64>,
        stack: StackCopy,
        jvm: &HotSpot,
        now: Nanos,
    ) {
        let reused = if root.is_none() { self.ahead } else { 0 };
        let reused_frames = self.callers[..reused].last().map_or(0, |it| it.frames);
        let pairs = frames[..frames.len() - reused_frames].iter().rev().zip(&self.frames[reused_frames..]);
        let same_frames = reused_frames + pairs.take_while(|(new, old)| new == old).count();
        let (mut until, mut is_same) =
            (self.callers[..reused].last().map_or(Nanos(u64::MAX), |it| it.until), true);
        for (place, &(at, before)) in (reused..).zip(self.passed.iter().rev()) {
            let frames = frames.len() - before;
            is_same &= frames <= same_frames && self.callers.get(place).is_some_and(|old| old.at == at);
            let met = if is_same { self.callers[place].met } else { now };
            until = until.min(now + jvm.trust(now - met));
            match self.callers.get_mut(place) {
                Some(old) => *old = Caller { at, frames, met, until },
                None => self.callers.push(Caller { at, frames, met, until }),
            }
        }
        self.callers.truncate(reused + self.passed.len());
        let end = root.unwrap_or(self.end);
        let Some(bytes) = end.checked_sub(stack.start).and_then(|len| stack.bytes.get(..len as usize)) else {
            return self.forget();
        };
        self.keep_bytes(bytes, end);
        self.table = jvm.methods().id;
        self.frames.truncate(same_frames);
        self.frames.extend(frames[..frames.len() - same_frames].iter().rev());
        self.repeated = self.plain.min(same_frames);
        let is_plain = |frame: &&RawFrame| matches!(frame, RawFrame::Java { .. } | RawFrame::Native { .. });
        self.plain = self.repeated + self.frames[self.repeated..].iter().take_while(is_plain).count();
    }

    /// Only those that have changed are copied.
    fn keep_bytes(&mut self, bytes: &[u8], end: u64) {
        let mut same = if end == self.end { end.wrapping_sub(self.same_from) as usize } else { 0 };
        if bytes.len() > self.bytes.len() {
            (self.bytes, same) = (vec![0; bytes.len() + bytes.len() / 4], 0);
        }
        let (changed, first) = (&bytes[..bytes.len() - same], self.bytes.len() - bytes.len());
        // Frames that have returned may have held secrets.
        let was_first = self.bytes.len() - self.used;
        self.bytes[was_first.min(first)..first].fill(0);
        self.bytes[first..first + changed.len()].copy_from_slice(changed);
        (self.end, self.used) = (end, bytes.len());
    }

    /// How many of the outermost frames the walk before had too. None of them is a stub's, generated code's or a gap.
    pub fn repeated(&self) -> usize {
        self.repeated
    }

    pub(super) fn forget(&mut self) {
        self.callers.clear();
        self.frames.clear();
        let first = self.bytes.len() - std::mem::take(&mut self.used);
        self.bytes[first..].fill(0);
        (self.plain, self.repeated) = (0, 0);
    }
}
