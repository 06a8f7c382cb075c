//! Defines what the collector hands to the encoder.

use std::sync::{Arc, OnceLock};

use fjbpf_hotspot::{Holding, UnmountedState};
use fjbpf_model::event::{Event, HeldAmount, HeldKind, Party, Process, StateInterval, TaskType, Thread};
use fjbpf_model::units::{Nanos, Pid, Tid};
use fjbpf_unwind::Gap;

use crate::kernel::{Events, Weight};
use crate::symbols::UserStack;

/// Processes, threads and task types come before each use. The encoder drops the repeats.
pub enum RawEvent {
    Process(Arc<Process>),
    Thread(Arc<Thread>),
    TaskType(Arc<TaskType>),
    /// An event whose stack is yet to be named.
    Traced(Tid, Arc<Trace>, Trigger),
    Unmounted(Pid, UnmountedWait),
    LockWaiter(Pid, RawWaiter),
    /// A [`Standstill`](fjbpf_model::event::Standstill) at this time. A party that comes with a stack is unmounted there.
    Standstill(Pid, Nanos, Vec<(Party, Option<Arc<JavaStack>>)>),
    Held(Pid, HeldKind, Nanos, Vec<RawSum>),
    /// The sampler has changed to these perf events.
    PerfEventsChanged(Events),
    Event(Event),
}

/// A [`VirtualWait`](fjbpf_model::event::VirtualWait) whose stack is yet to be named.
pub struct UnmountedWait {
    pub start: Nanos,
    pub end: Nanos,
    pub state: UnmountedState,
    pub stack: UserStack,
    pub time: Nanos,
    pub grain: Nanos,
}

/// The same for a [`HeldSum`](fjbpf_model::event::HeldSum).
pub struct RawSum {
    pub thread: Arc<Thread>,
    pub trace: Arc<Trace>,
    /// The leaf to put on its stack.
    pub what: Arc<str>,
    pub amount: HeldAmount,
}

/// The Java frames of a thread that was not running them, read from outside.
pub struct JavaStack {
    pub user: UserStack,
    /// Set for a virtual thread that has no carrier.
    pub unmounted: Option<UnmountedState>,
}

/// A [`Lock`](fjbpf_model::event::Lock) whose stack is yet to be named.
#[derive(Clone)]
pub struct RawLock {
    pub class: Arc<str>,
    pub awaited_at: Arc<JavaStack>,
}

/// The same for a [`LockWaiter`](fjbpf_model::event::LockWaiter).
pub struct RawWaiter {
    pub time: Nanos,
    pub lock: RawLock,
    pub stack: Arc<JavaStack>,
    pub weight: Nanos,
    pub holder: Holding<Arc<JavaStack>>,
}

pub enum Trigger {
    Sample {
        time: Nanos,
        weight: Weight,
        repeats: bool,
        is_contended: bool,
        rereads_end: bool,
    },
    /// The thread of a sample held this lock.
    Holds {
        time: Nanos,
        pid: Pid,
        lock: RawLock,
        weight: Nanos,
    },
    /// A sleep, whose state is yet to be set from its stack.
    Sleep(StateInterval),
    /// The thread has started another.
    Spawn {
        time: Nanos,
        is_spare: bool,
    },
    Throw {
        time: Nanos,
        count: u64,
    },
    Allocation {
        time: Nanos,
        class: Arc<str>,
        bytes: u64,
        objects: u64,
    },
    NativeAllocation {
        time: Nanos,
        what: Arc<str>,
        bytes: u64,
        count: u64,
    },
}

/// A thread's stack, and what its slot held.
#[derive(Default)]
pub struct Trace {
    /// Leaf first, as are the user's frames.
    pub kernel: Vec<u64>,
    /// For a sleep, one of [`fjbpf_common::kernel::fault`].
    pub fault: u32,
    pub user: UserStack,
    pub executing: Option<Arc<TaskType>>,
    pub unforked: Option<Arc<TaskType>>,
    pub origin: Option<Origin>,
}

/// Where a task was submitted. It is empty until that stack has been read, and for good if it was lost.
pub type Origin = Arc<OnceLock<Arc<Submitter>>>;

pub struct Submitter {
    pub stack: UserStack,
    /// Set if it was a task itself.
    pub earlier: Option<Arc<Submitter>>,
}

impl Trace {
    pub fn not_taken([executing, unforked]: [Option<Arc<TaskType>>; 2], fault: u32) -> Arc<Self> {
        Arc::new(Self {
            user: UserStack::of_gap(Gap::NotTaken),
            executing,
            unforked,
            fault,
            ..Self::default()
        })
    }
}
