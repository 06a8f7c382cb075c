//! Reads the Java heap while the JVM runs.
//!
//! The collector may move any object at any moment, and the program may change it. So no address is followed from one
//! reading to the next, each object's class is checked before its fields are used, and a reading is thrown away if a
//! collection began while it was made. What must be consistent, such as a stack, is read twice.
//!
//! Only the JDK's classes and those of a few libraries' executors have their fields listed. Of the fields that the program
//! declares, nothing here can read any but references, which are followed to find a thread's executor and to weigh what is kept.

mod batch;
mod buffers;
mod census;
mod classes;
mod contention;
mod continuations;
mod executors;
mod holders;
mod landmarks;
mod layout;
mod locks;
mod objects;
mod pools;
mod queues;
mod reach;
mod roots;
mod sets;
mod survey;
mod threads;
mod wait_for;
mod whereabouts;
mod zgc;

use std::cell::{Cell, OnceCell, RefCell};
use std::fmt;

pub use census::{Census, Count};
use classes::{BootSearch, Classes, PassingClasses};
pub use contention::{Contended, Contention, Holding, Watch};
pub use continuations::{Chunks, Unmounted, UnmountedState};
pub use executors::{ExecutorLoad, THREAD_PER_TASK, TaskCount};
use fjbpf_common::kernel::References;
use layout::HeapLayout;
pub use locks::LockKind;
pub use pools::{PoolReading, Queue};
use rustc_hash::FxHashMap;
pub use survey::Survey;
pub use threads::{PlatformThread, PoolMember, ThreadKind};
pub use wait_for::{Party, Presence, WaitFor};
pub use whereabouts::{Anchor, StoppedStack, Whereabouts};

use crate::meter::{ALLOWANCE, SYSTEM_CALL_COST};
use crate::vmstructs::Field;
use crate::{HotSpot, Memory, ReadError};

#[derive(Clone, Debug, PartialEq)]
pub enum HeapError {
    /// The heap changed under the reader, which found something other than this. Another try may do better.
    Torn(&'static str),
    /// A collection has the program stopped, or has begun since the reading did.
    Collecting,
    /// This JVM lacks something that fjbpf relies on, so no try will do better.
    Unknown(String),
}

impl fmt::Display for HeapError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Torn(expected) => write!(out, "fjbpf keeps failing to find {expected}"),
            Self::Collecting => out.write_str("it is collecting garbage nearly all the time"),
            Self::Unknown(lack) => write!(out, "{lack}; use a JDK from 8 to 27, or a newer fjbpf"),
        }
    }
}

impl std::error::Error for HeapError {}

type Result<T> = std::result::Result<T, HeapError>;

/// A read that is torn is tried this many times.
const TRIES: usize = 3;
const NO_COLLECTOR: HeapError = HeapError::Torn("its collector");

/// What is kept from one reading to the next. None of it moves.
#[derive(Default)]
pub(crate) struct HeapCaches {
    layout: OnceCell<Result<HeapLayout>>,
    jdk_classes: RefCell<Classes>,
    passing_classes: RefCell<PassingClasses>,
    boot_searches: RefCell<rustc_hash::FxHashMap<&'static str, BootSearch>>,
    thread_states: OnceCell<continuations::States>,
}

/// A JVM's heap, for the time of one reading.
pub struct Heap<'a> {
    jvm: &'a HotSpot,
    layout: &'a HeapLayout,
    /// Under ZGC, the colour of a reference that is up to date.
    good_colour: u64,
    /// The [epoch](Self::epoch) in which the reading began.
    began: Option<(u64, u64)>,
    /// The words of ZGC's forwarding tables that have been read. Once set, one stays as it is.
    forwarding: RefCell<FxHashMap<u64, u64>>,
    /// The passing classes that this reading has checked.
    other_classes: RefCell<Classes>,
    /// What the reading may still spend, counted as a walk's allowance is.
    left: Cell<u64>,
}

impl HotSpot {
    /// Makes one reading, which fails if the collector may have moved objects meanwhile without leaving a trail.
    pub fn read_heap<T>(&self, read: impl FnOnce(&Heap) -> Result<T>) -> Result<T> {
        let mut heap = self.heap()?;
        let began @ (_, colour) = heap.epoch()?;
        (heap.began, heap.good_colour) = (Some(began), colour);
        let result = read(&heap);
        let has_run_out = heap.left.replace(ALLOWANCE) == 0;
        heap.check_epoch()?;
        if has_run_out { Err(HeapError::Torn("an end to the objects that it follows")) } else { result }
    }

    /// What the kernel needs to follow references.
    pub fn references(&self) -> Result<References> {
        Ok(self.heap()?.layout.references)
    }

    /// Unlike a reading, this is not checked against collections.
    fn heap(&self) -> Result<Heap<'_>> {
        let layout = match self.heap_caches.layout.get() {
            Some(known) => known,
            None if HeapLayout::is_settled(self) => {
                self.heap_caches.layout.get_or_init(|| HeapLayout::new(self))
            }
            None => return Err(HeapError::Torn("a JVM that has started")),
        };
        let layout = layout.as_ref().map_err(HeapError::clone)?;
        let (forwarding, other_classes, left) =
            (RefCell::default(), RefCell::default(), Cell::new(ALLOWANCE));
        let mut heap =
            Heap { jvm: self, layout, good_colour: 0, began: None, forwarding, other_classes, left };
        heap.good_colour = heap.present_colour()?;
        Ok(heap)
    }
}

impl Heap<'_> {
    /// Changes with each collection that stops the program, and with each phase of ZGC. It fails during a pause.
    fn epoch(&self) -> Result<(u64, u64)> {
        // A collection sets the flag and then counts itself. Counting on both sides of the flag leaves it no gap.
        let count = || self.layout.collections.read(self, self.layout.collected_heap).ok_or(NO_COLLECTOR);
        let before = count()?;
        if self.number(self.layout.is_collecting, 1).ok_or(NO_COLLECTOR)? != 0 || count()? != before {
            return Err(HeapError::Collecting);
        }
        Ok((before, self.present_colour()?))
    }

    /// Fails if a collection has begun since the reading did.
    fn check_epoch(&self) -> Result<()> {
        let Some(began) = self.began else { return Ok(()) };
        if self.epoch()? == began { Ok(()) } else { Err(HeapError::Collecting) }
    }

    /// Tries again, a few times, while the read is torn and no collection is the reason.
    fn retry<T>(&self, mut read: impl FnMut() -> Result<T>) -> Result<T> {
        for _ in 1..TRIES {
            match read() {
                Err(HeapError::Torn(_)) => self.check_epoch()?,
                other => return other,
            }
        }
        read()
    }

    /// Reads until two reads in a row agree, which shows that nothing changed in the middle of them.
    fn steady<T: PartialEq>(&self, read: impl Fn() -> Result<T>) -> Result<T> {
        self.retry(|| {
            let first = read()?;
            if first == read()? { Ok(first) } else { Err(HeapError::Torn("an object that stays as it is")) }
        })
    }

    /// The offset of a field of HotSpot's, or the address of a static one.
    fn place(&self, names: &str) -> Result<u64> {
        self.jvm.tables.place(names).map_err(|error| HeapError::Unknown(error.to_string()))
    }

    /// The value of a field of one of HotSpot's own objects.
    fn field(&self, holder: u64, names: &'static str) -> Result<u64> {
        self.vm_field(names)?.read(self, holder).ok_or(HeapError::Torn(names))
    }

    /// Where such a field is, and how wide.
    fn vm_field(&self, names: &str) -> Result<Field> {
        self.jvm.tables.field(names).map_err(|error| HeapError::Unknown(error.to_string()))
    }

    fn present_colour(&self) -> Result<u64> {
        match self.layout.references.zgc.good_colour {
            0 => Ok(0),
            variable => self.word(variable).ok_or(NO_COLLECTOR),
        }
    }
}

impl Memory for Heap<'_> {
    fn read(&self, address: u64, into: &mut [u8]) -> std::result::Result<(), ReadError> {
        self.left.update(|left| left.saturating_sub(SYSTEM_CALL_COST + into.len() as u64));
        if self.is_open() {
            self.jvm.memory.memory.read(address, into)
        } else {
            Err(ReadError::OverAllowance)
        }
    }

    fn is_open(&self) -> bool {
        self.left.get() > 0
    }
}
