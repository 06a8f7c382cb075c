//! Describes events as the aggregators get them: with ids resolved, stacks classified, and times cut to the range.

use fjbpf_common::kernel::JvmThreadKind;
use fjbpf_common::names::AGENT_THREAD;
use fjbpf_model::event::{Process, Sample, Session, Thread};
use fjbpf_model::units::Nanos;

use super::attribution::{Attribution, Owner};
use super::catalog::{PoolKey, ProcessIndex, Situation, TaskIndex, ThreadIndex};
use super::classifier::{SiteIndex, Sleep};
use super::stacks::{Runtime, Stacks};
use super::weight::Weight;

/// Whose a stack's weight is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Origin {
    pub process: ProcessIndex,
    pub pool: Option<u32>,
    pub owner: Owner<TaskIndex>,
    /// For blocked time.
    pub site: Option<SiteIndex>,
    /// The thread was asleep for lack of work.
    pub is_idle: bool,
    /// Set for a thread of the JVM's compilers or of its collector.
    pub runtime: Option<Runtime>,
}

/// A CPU sample.
pub struct Sampled<'a> {
    pub sample: &'a Sample,
    /// From the start of the profile.
    pub time: Nanos,
    pub weight: Weight,
    pub situation: Situation,
    pub attribution: Attribution<TaskIndex>,
    pub index: ThreadIndex,
    pub thread: &'a Thread,
    pub process: &'a Process,
    pub session: Session,
    pub stacks: &'a Stacks,
}

impl Sampled<'_> {
    pub fn cpu_if(&self, is_so: bool) -> Nanos {
        if is_so { self.sample.cpu } else { Nanos(0) }
    }

    /// Whether the sample is of one of the program's own threads, and in no pool or task.
    pub fn is_outside_pools(&self) -> bool {
        self.attribution.owner == Owner::Neither
            && self.thread.pool.is_none()
            && jvm_thread_kind(self.thread) == JvmThreadKind::Application
            && self.thread.name != AGENT_THREAD
    }
}

/// The part of a thread's time in one state that lies in the range.
#[derive(Clone, Copy)]
pub struct Span {
    /// From the start of the profile.
    pub start: Nanos,
    pub end: Nanos,
    /// The time in the state. It is all of the time from `start` to `end`, unless intervals were aggregated.
    pub time: Nanos,
    /// How many times the thread entered the state.
    pub count: u64,
    pub is_aggregated: bool,
    /// It ends a sleep that no thread woke.
    pub ends_unwoken: bool,
    /// It ends one that this thread woke.
    pub waker: Option<ThreadIndex>,
}

impl Span {
    pub fn weight(self) -> Weight {
        Weight { count: self.count, amount: self.time.0, cycles: 0 }
    }
}

/// A sleep that counts as blocked time.
pub struct Blocked<'a> {
    pub thread: ThreadIndex,
    pub pool: Option<PoolKey>,
    pub origin: Origin,
    pub span: Span,
    pub sleep: &'a Sleep,
}

/// A worker is always in exactly one of these.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WorkerState {
    OnCpu,
    Runnable,
    Blocked,
    Joining,
    Stopped,
    Idle,
}

pub fn jvm_thread_kind(thread: &Thread) -> JvmThreadKind {
    let mut comm = [0; 16];
    for (place, byte) in comm.iter_mut().zip(thread.name.bytes()) {
        *place = byte;
    }
    JvmThreadKind::of(comm)
}
