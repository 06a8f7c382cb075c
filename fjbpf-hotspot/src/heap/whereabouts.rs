//! Copies the Java frames of a thread that is not running Java code, without stopping it.
//!
//! A thread that leaves Java code notes its last Java frame in its *anchor*, for the collector to start from. Its Java frames
//! stay as they are until it comes back.

use super::continuations::{Chunks, Unmounted, VIRTUAL_THREAD, frozen_chunks};
use super::objects::Object;
use super::threads::THREAD;
use super::{Heap, HeapError, Result};
use crate::{HotSpot, Memory};

const STATE: &str = "JavaThread::_thread_state";
const IN_JAVA: u64 = 8;
const BLOCKED: u64 = 10;
const NO_STACK: HeapError = HeapError::Torn("a thread's stack");

pub enum Whereabouts {
    /// In Java code, or between it and anything else. Only the sampler can take its stack.
    Running,
    Stopped(StoppedStack),
    Unmounted(Unmounted),
}

/// A copy of a platform thread's stack, from just below its last Java frame.
pub struct StoppedStack {
    pub anchor: Anchor,
    /// The thread is asleep in the JVM. Otherwise it is in native code or at work in the JVM.
    pub is_blocked: bool,
    pub start: u64,
    pub bytes: Vec<u8>,
    pub is_cut: bool,
    /// Those of the virtual thread that is mounted on it.
    pub frozen: Option<Chunks>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Anchor {
    /// It is 0 if there is no Java frame.
    pub sp: u64,
    /// It is 0 if it lies on the stack, as a return address.
    pub pc: u64,
    pub fp: u64,
}

impl HotSpot {
    /// The anchor that a call from the JVM into Java has put aside. `wrapper` is the address of that call's record, on a stack
    /// that `word` reads.
    pub fn anchor_of_call(&self, wrapper: u64, word: impl Fn(u64) -> Option<u64>) -> Option<Anchor> {
        self.anchor_at(wrapper.checked_add(self.tables.place("JavaCallWrapper::_anchor").ok()?)?, word)
    }

    fn anchor_at(&self, address: u64, word: impl Fn(u64) -> Option<u64>) -> Option<Anchor> {
        let part = |name| word(address.checked_add(self.tables.place(name).ok()?)?);
        Some(Anchor {
            sp: part("JavaFrameAnchor::_last_Java_sp")?,
            pc: part("JavaFrameAnchor::_last_Java_pc")?,
            fp: part("JavaFrameAnchor::_last_Java_fp")?,
        })
    }
}

impl<'a> Heap<'a> {
    fn state(&self, java_thread: u64) -> Result<u64> {
        self.number(java_thread.wrapping_add(self.place(STATE)?), 4).ok_or(NO_STACK)
    }

    pub(super) fn is_blocked(&self, java_thread: u64) -> Result<bool> {
        Ok(self.state(java_thread)? == BLOCKED)
    }

    pub(super) fn anchor(&self, java_thread: u64) -> Result<Anchor> {
        let start = java_thread.wrapping_add(self.place("JavaThread::_anchor")?);
        let words = self.words(start, 24).ok_or(NO_STACK)?;
        self.jvm.anchor_at(0, |offset| words.get(offset as usize / 8).copied()).ok_or(NO_STACK)
    }

    /// Copies at most `most` bytes of the stack.
    pub(super) fn whereabouts(&'a self, java_thread: u64, most: u64) -> Result<Whereabouts> {
        let look = || Ok((self.state(java_thread)?, self.anchor(java_thread)?));
        let before @ (state, anchor) = look()?;
        if state == IN_JAVA || anchor.sp == 0 {
            return Ok(Whereabouts::Running);
        }
        let stack =
            self.jvm.stack_of(java_thread).filter(|stack| stack.contains(&anchor.sp)).ok_or(NO_STACK)?;
        let start = anchor.sp.saturating_sub(8);
        let bytes = self.bytes(start, most.min(stack.end - start)).ok_or(NO_STACK)?;
        let mounted =
            self.jvm.may_have_virtual_threads().then(|| self.running_thread(java_thread)).transpose()?;
        let frozen =
            mounted.filter(|it| it.class.name == VIRTUAL_THREAD).map(|it| frozen_chunks(&it)).transpose()?;
        let (is_blocked, is_cut) = (state == BLOCKED, stack.end - start > most);
        Ok(if look()? == before {
            Whereabouts::Stopped(StoppedStack { anchor, is_blocked, start, bytes, is_cut, frozen })
        } else {
            Whereabouts::Running
        })
    }

    /// The same for a `java.lang.Thread` of either kind.
    pub(super) fn whereabouts_of(&'a self, thread: &Object<'a>, most: u64) -> Result<Whereabouts> {
        if thread.class.name == VIRTUAL_THREAD
            && let Some(state) = self.states()?.of(thread)?
        {
            let chunks = frozen_chunks(thread)?;
            let again = self.object_at(thread.address)?.ok_or(NO_STACK)?.of_class(VIRTUAL_THREAD)?;
            let has_stayed = self.states()?.of(&again)? == Some(state) && frozen_chunks(&again)? == chunks;
            return Ok(if has_stayed {
                Whereabouts::Unmounted(Unmounted { state, chunks })
            } else {
                Whereabouts::Running
            });
        }
        self.java_thread_of(thread)?.map_or(Ok(Whereabouts::Running), |it| self.whereabouts(it, most))
    }

    /// The `JavaThread` that runs it. A virtual thread may have none. It fails for a platform thread that has ended.
    pub(super) fn java_thread_of(&'a self, thread: &Object<'a>) -> Result<Option<u64>> {
        if thread.class.name == VIRTUAL_THREAD {
            let carrier = thread.optional("carrierThread", THREAD)?;
            return carrier.map(|carrier| Ok(carrier.number("eetop")?.cast_unsigned())).transpose();
        }
        let address = thread.number("eetop")?.cast_unsigned();
        if address == 0 { Err(HeapError::Torn("a thread that is alive")) } else { Ok(Some(address)) }
    }
}
