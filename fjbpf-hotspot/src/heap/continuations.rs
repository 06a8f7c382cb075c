//! Reads a virtual thread's state, and the chunks of the heap that hold its frames while it has no carrier.

use fjbpf_common::kernel::{FrozenLayout, MAX_FROZEN, WORDS_BELOW_SP};

use super::classes::Class;
use super::objects::{Object, Reference};
use super::{Heap, HeapError, Result};
use crate::{HotSpot, Memory};

pub(super) const VIRTUAL_THREAD: &str = "java/lang/VirtualThread";
const CONTINUATION: &str = "jdk/internal/vm/Continuation";
const STACK_CHUNK: &str = "jdk/internal/vm/StackChunk";

/// A `ContinuationEntry` starts with a word that is unused on fjbpf's CPUs and a pointer to the next outer entry. Its
/// continuation follows.
const ENTRY_CONTINUATION: u32 = 16;
/// Each holds at least a frame, so more than this are over [`MAX_FROZEN`] anyway.
const MAX_CHUNKS: usize = 4096;

/// Why a virtual thread has no carrier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnmountedState {
    /// The thread is parked, or in `Object.wait`. Its stack tells what for.
    Waiting,
    /// It waits to enter a monitor.
    Blocked,
    /// It waits only for a carrier.
    Runnable,
}

/// The constants of `VirtualThread` that its `state` can hold. Their numbers differ between JDKs, and so are read.
const STATES: [(Option<UnmountedState>, &[&str]); 4] = [
    (Some(UnmountedState::Waiting), &["PARKED", "TIMED_PARKED", "WAIT", "TIMED_WAIT"]),
    (Some(UnmountedState::Blocked), &["BLOCKED"]),
    (Some(UnmountedState::Runnable), &["STARTED", "RUNNABLE", "UNPARKED", "YIELDED", "UNBLOCKED"]),
    (None, &["NEW", "RUNNING", "PINNED", "TIMED_PINNED", "TERMINATED"]),
];
/// In these the thread is on its way off its carrier, which the kernel still accounts for.
const LEAVING: [&str; 6] = ["PARKING", "TIMED_PARKING", "YIELDING", "BLOCKING", "WAITING", "TIMED_WAITING"];

/// What each value of a virtual thread's `state` means. `None` if the thread is not waiting off a carrier.
#[derive(PartialEq)]
pub struct States {
    values: Vec<(i64, Option<UnmountedState>)>,
    /// A bit that a debugger adds to any of them.
    suspended: i64,
    terminated: i64,
}

/// Copies of the frames that a virtual thread has in the heap, youngest chunk first. Each copy starts
/// [`WORDS_BELOW_SP`] words below its chunk's stack pointer.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Chunks {
    pub copies: Vec<Vec<u8>>,
    /// The thread has more frames than were copied.
    pub is_cut: bool,
}

#[derive(Debug, PartialEq)]
pub struct Unmounted {
    pub state: UnmountedState,
    /// There are none if the thread has not run yet.
    pub chunks: Chunks,
}

impl States {
    /// `None` if the virtual thread is not waiting off a carrier.
    pub fn of(&self, thread: &Object) -> Result<Option<UnmountedState>> {
        let value = thread.number("state")? & !self.suspended;
        let state = self.values.iter().find(|(known, _)| *known == value);
        Ok(state.ok_or(HeapError::Torn("a virtual thread in a known state"))?.1)
    }

    pub fn has_ended(&self, thread: &Object) -> bool {
        thread.number("state") == Ok(self.terminated)
    }
}

impl HotSpot {
    /// What the kernel needs to copy frozen frames. `thread_entry` is as in the result.
    ///
    /// Only classes are read for it, so it can be had in the middle of a collection.
    pub fn frozen_layout(&self, thread_entry: u32) -> Result<FrozenLayout> {
        self.heap()?.frozen_layout(thread_entry)
    }
}

impl<'a> Heap<'a> {
    pub(super) fn needed_class(&self, name: &'static str) -> Result<std::sync::Arc<Class>> {
        let lack = || HeapError::Unknown(format!("it has no class {}", crate::dotted(name)));
        self.class(self.jvm.well_known_class(name).ok_or_else(lack)?)
    }

    pub(super) fn states(&'a self) -> Result<&'a States> {
        let cache = &self.jvm.heap_caches.thread_states;
        if let Some(known) = cache.get() {
            return Ok(known);
        }
        let states = self.steady(|| self.read_states())?;
        self.check_epoch()?;
        Ok(cache.get_or_init(|| states))
    }

    fn read_states(&'a self) -> Result<States> {
        let constants = self.statics(self.needed_class(VIRTUAL_THREAD)?)?;
        let mut values = vec![(constants.number("PARKED")?, Some(UnmountedState::Waiting))];
        for (meaning, names) in STATES.into_iter().chain([(None, &LEAVING[..])]) {
            for name in names.iter().filter(|name| constants.class.has(name)) {
                values.push((constants.number(name)?, meaning));
            }
        }
        let suspended = if constants.class.has("SUSPENDED") { constants.number("SUSPENDED")? } else { 0 };
        Ok(States { values, suspended, terminated: constants.number("TERMINATED")? })
    }

    /// A member of a set of threads. Returns its object if it is a virtual thread, and its frames if it is unmounted.
    pub(super) fn virtual_thread(
        &'a self,
        member: Reference,
        states: &States,
    ) -> Result<Option<(Object<'a>, Option<Unmounted>)>> {
        let read = || {
            let thread =
                self.follow(member)?.ok_or(HeapError::Torn("a thread"))?.of_class("java/lang/Thread")?;
            if thread.class.name != VIRTUAL_THREAD {
                return Ok(None);
            }
            let Some(state) = states.of(&thread)? else { return Ok(Some((thread, None))) };
            let chunks = frozen_chunks(&thread)?;
            Ok(Some((thread, Some(Unmounted { state, chunks }))))
        };
        // The second read finds the thread unmounted between two equal copies of its frames, so they are whole.
        self.retry(|| match read()? {
            Some((thread, Some(first))) => match read()? {
                Some((again, Some(second))) if again.address == thread.address && second == first => {
                    Ok(Some((thread, Some(first))))
                }
                _ => Err(HeapError::Torn("a virtual thread that stays unmounted")),
            },
            other => Ok(other),
        })
    }

    /// The frozen frames of the virtual thread that a carrier runs. They are right only if that carrier is asleep.
    pub fn frozen_frames(&'a self, carrier: u64, layout: &FrozenLayout) -> Result<Chunks> {
        let entry = self.word(carrier.wrapping_add(layout.thread_entry.into()));
        let continuation = entry.and_then(|entry| self.word(entry.wrapping_add(ENTRY_CONTINUATION.into())));
        let continuation = self.object_at(continuation.unwrap_or(0))?.ok_or(HeapError::Torn(CONTINUATION))?;
        chunks(&continuation.of_class(CONTINUATION)?)
    }

    fn frozen_layout(&self, thread_entry: u32) -> Result<FrozenLayout> {
        let (continuation, chunk) = (self.needed_class(CONTINUATION)?, self.needed_class(STACK_CHUNK)?);
        let (bottom, above_bottom) =
            if chunk.has("bottom") { ("bottom", 0) } else { ("size", chunk.slot("argsize")?.offset) };
        Ok(FrozenLayout {
            is_collecting: self.layout.is_collecting,
            thread_entry,
            entry_continuation: ENTRY_CONTINUATION,
            tail: continuation.slot("tail")?.offset,
            parent: chunk.slot("parent")?.offset,
            sp: chunk.slot("sp")?.offset,
            bottom: chunk.slot(bottom)?.offset,
            above_bottom,
            words: first_word(&chunk),
        })
    }
}

/// A chunk's words follow its fields. The low bits of their size are flags.
fn first_word(chunk: &Class) -> u32 {
    chunk.layout_helper.cast_unsigned() & !7
}

pub(super) fn frozen_chunks(virtual_thread: &Object) -> Result<Chunks> {
    chunks(&virtual_thread.object("cont", CONTINUATION)?)
}

/// The objects that an unmounted virtual thread has locked without a monitor. They are kept at the start of its chunk.
pub(super) fn frozen_lock_stack(virtual_thread: &Object) -> Result<Vec<Reference>> {
    let Some(chunk) = virtual_thread.object("cont", CONTINUATION)?.optional("tail", STACK_CHUNK)? else {
        return Ok(Vec::new());
    };
    let len = if chunk.class.has("lockStackSize") { chunk.number("lockStackSize")?.max(0) } else { 0 };
    (0..len.cast_unsigned())
        .map(|index| chunk.reference_at(u64::from(first_word(&chunk.class)) + 8 * index))
        .collect()
}

fn chunks(continuation: &Object) -> Result<Chunks> {
    let (mut chunks, mut room) = (Chunks::default(), MAX_FROZEN);
    let mut next = continuation.optional("tail", STACK_CHUNK)?;
    for _ in 0..MAX_CHUNKS {
        let Some(chunk) = next else { return Ok(chunks) };
        let size = chunk.number("size")?;
        let bottom = if chunk.class.has("bottom") {
            chunk.number("bottom")?
        } else {
            size.wrapping_sub(chunk.number("argsize")?)
        };
        let sp = chunk.number("sp")?;
        if sp < bottom {
            if sp < WORDS_BELOW_SP.cast_signed() || bottom > size || size > i32::MAX.into() {
                break;
            }
            let start = u64::from(first_word(&chunk.class)) + 8 * (sp.cast_unsigned() - WORDS_BELOW_SP);
            let len = 8 * ((bottom - sp).cast_unsigned() + WORDS_BELOW_SP);
            chunks.copies.push(chunk.bytes(start..start + len.min(room))?);
            if len > room {
                return Ok(Chunks { is_cut: true, ..chunks });
            }
            room -= len;
        }
        next = chunk.optional("parent", STACK_CHUNK)?;
    }
    Err(HeapError::Torn(STACK_CHUNK))
}
