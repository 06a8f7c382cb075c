//! Defines `Event`, the one type that crosses from a capture to everything after it.
//!
//! The stream is a series of chunks, each about a second long and opened by [`Event::Begin`]. A chunk
//! declares every process, thread, task type, frame and stack before it refers to it, so each can be read
//! alone. All counts are increments since their last report.
//!
//! The numbers in the attributes are the recording format. Never reuse one, and make new fields optional.

mod calls;
mod entries;
pub mod entry;
mod excerpt;
mod locks;
mod memory;
mod scheduler;
mod standstill;
mod task_graph;
mod tasks;
mod vm;

pub use calls::{CallTimes, SlowCall};
pub use entries::{Entries, Entry};
pub use locks::{Holder, Lock, LockWaiter, RunningHolder};
pub use memory::{
    Collected, Footprint, Held, HeldAmount, HeldKind, HeldSum, MemoryLimits, Reach, collects_young_only,
};
use minicbor::{Decode, Encode};
pub use scheduler::{
    Burst, CpuLimit, ExecutorLoad, ExecutorTasks, PoolTakes, QueueLoad, Queues, Spawn, State, StateInterval,
    ThreadTimes, VirtualWait, WaitsOn, Wakes,
};
pub use standstill::{Awaited, AwaitedKind, FullPipe, Party, Presence, Standstill};
pub use task_graph::{
    GraphCounts, GraphResults, OwnTimes, RootResults, SpanShape, TaskGraph, ThreadSums, TypeResults,
};
pub use tasks::{Calls, HookedTime, TaskLog};
pub use vm::{Activity, ActivityKind, Allocation, Collections, Gauges, Probes, Throw};

use crate::loss::{Losses, Lost};
use crate::units::{Birth, Nanos, Pid, TaskTypeId, Tid};

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Event {
    #[n(0)]
    Begin(#[n(0)] Begin),
    /// Declares or updates the process that has this pid from here on. So too for threads and task types.
    #[n(1)]
    Process(#[n(0)] Process),
    #[n(2)]
    Thread(#[n(0)] Thread),
    #[n(3)]
    TaskType(#[n(0)] TaskType),
    /// Takes the next [`FrameId`] of the chunk.
    #[n(4)]
    Frame(#[n(0)] Frame),
    /// Takes the next [`StackId`] of the chunk.
    #[n(5)]
    Stack(#[n(0)] Stack),
    #[n(6)]
    Sample(#[n(0)] Sample),
    #[n(7)]
    TaskCounts(#[n(0)] TaskCounts),
    #[n(8)]
    Takes(#[n(0)] Takes),
    #[n(9)]
    Steal(#[n(0)] Steal),
    #[n(10)]
    ThreadTimes(#[n(0)] ThreadTimes),
    #[n(11)]
    Tick(#[n(0)] Tick),
    /// Something the user should know, such as why a JVM could not be attached to.
    #[n(12)]
    Warning(#[n(0)] String),
    /// The capture ended in good order.
    #[n(13)]
    End,
    #[n(14)]
    StateInterval(#[n(0)] StateInterval),
    #[n(15)]
    Wakes(#[n(0)] Wakes),
    #[n(16)]
    Burst(#[n(0)] Burst),
    /// A worker that was about to block had its pool start another.
    #[n(17)]
    Spare(#[n(0)] Spawn),
    #[n(18)]
    Queues(#[n(0)] Queues),
    #[n(19)]
    CpuLimit(#[n(0)] CpuLimit),
    #[n(20)]
    Activity(#[n(0)] Activity),
    #[n(21)]
    Collections(#[n(0)] Collections),
    #[n(22)]
    Gauges(#[n(0)] Gauges),
    #[n(23)]
    Allocation(#[n(0)] Allocation),
    #[n(24)]
    TaskLog(#[n(0)] TaskLog),
    #[n(25)]
    Calls(#[n(0)] Calls),
    #[n(26)]
    HookedTime(#[n(0)] HookedTime),
    #[n(27)]
    VirtualWait(#[n(0)] VirtualWait),
    #[n(28)]
    PoolTakes(#[n(0)] PoolTakes),
    #[n(29)]
    WaitsOn(#[n(0)] WaitsOn),
    #[n(30)]
    ExecutorLoad(#[n(0)] ExecutorLoad),
    #[n(31)]
    LockWaiter(#[n(0)] LockWaiter),
    #[n(32)]
    RunningHolder(#[n(0)] RunningHolder),
    #[n(33)]
    ExecutorTasks(#[n(0)] ExecutorTasks),
    #[n(34)]
    Standstill(#[n(0)] Standstill),
    /// A thread has started another, and not as a spare.
    #[n(35)]
    Spawn(#[n(0)] Spawn),
    #[n(36)]
    Throw(#[n(0)] Throw),
    #[n(37)]
    FullPipe(#[n(0)] FullPipe),
    #[n(38)]
    TaskGraph(#[n(0)] Box<TaskGraph>),
    #[n(39)]
    Collected(#[n(0)] Collected),
    #[n(40)]
    Footprint(#[n(0)] Box<Footprint>),
    #[n(41)]
    Held(#[n(0)] Held),
    /// A sampled call of `malloc` or `mmap`, which its stack's leaf names.
    #[n(42)]
    NativeAllocation(#[n(0)] Allocation),
    #[n(43)]
    CallTimes(#[n(0)] CallTimes),
    #[n(44)]
    SlowCall(#[n(0)] SlowCall),
    #[n(45)]
    Reach(#[n(0)] Box<Reach>),
}

impl Event {
    /// Kinds from this number on are a later version's.
    pub const KINDS: u32 = 46;

    /// When it happened or was read. Declarations have no time, and intervals and activities have two.
    pub fn time(&self) -> Option<Nanos> {
        Some(match self {
            Self::Sample(Sample { time, .. })
            | Self::TaskCounts(TaskCounts { time, .. })
            | Self::Takes(Takes { time, .. })
            | Self::Steal(Steal { time, .. })
            | Self::ThreadTimes(ThreadTimes { time, .. })
            | Self::Wakes(Wakes { time, .. })
            | Self::Spare(Spawn { time, .. })
            | Self::Spawn(Spawn { time, .. })
            | Self::Throw(Throw { time, .. })
            | Self::Standstill(Standstill { time, .. })
            | Self::FullPipe(FullPipe { time, .. })
            | Self::Queues(Queues { time, .. })
            | Self::PoolTakes(PoolTakes { time, .. })
            | Self::CpuLimit(CpuLimit { time, .. })
            | Self::LockWaiter(LockWaiter { time, .. })
            | Self::RunningHolder(RunningHolder { time, .. })
            | Self::Collections(Collections { time, .. })
            | Self::Gauges(Gauges { time, .. })
            | Self::Allocation(Allocation { time, .. })
            | Self::NativeAllocation(Allocation { time, .. })
            | Self::Collected(Collected { time, .. })
            | Self::Held(Held { time, .. })
            | Self::CallTimes(CallTimes { time, .. })
            | Self::SlowCall(SlowCall { time, .. })
            | Self::TaskLog(TaskLog { time, .. })
            | Self::Calls(Calls { time, .. })
            | Self::HookedTime(HookedTime { time, .. })
            | Self::Burst(Burst { start: time, .. }) => *time,
            Self::Footprint(it) => it.time,
            Self::Reach(it) => it.time,
            Self::Begin(_)
            | Self::Tick(_)
            | Self::StateInterval(_)
            | Self::VirtualWait(_)
            | Self::WaitsOn(_)
            | Self::ExecutorLoad(_)
            | Self::ExecutorTasks(_)
            | Self::Activity(_)
            | Self::Process(_)
            | Self::Thread(_)
            | Self::TaskType(_)
            | Self::Frame(_)
            | Self::Stack(_)
            | Self::TaskGraph(_)
            | Self::Warning(_)
            | Self::End => return None,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Begin {
    #[n(0)]
    pub session: Session,
    #[n(1)]
    pub time: Nanos,
    /// The same moment, since the Unix epoch.
    #[n(2)]
    pub wall_clock: Nanos,
    /// How many seconds the recording machine's time zone was ahead of UTC.
    #[n(3)]
    #[cbor(default)]
    pub utc_offset: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Session {
    #[n(0)]
    pub start: Nanos,
    /// What makes the sampler tick. It changes in the course of a run if it stops working.
    #[n(1)]
    pub counter: Counter,
    /// Samples a second on a busy CPU.
    #[n(2)]
    pub frequency: u32,
    /// Reference cycles a second.
    #[n(3)]
    pub nominal_hertz: u64,
    /// A command was launched, to be recorded until it ends.
    #[n(4)]
    pub whole_run: bool,
    /// The kernel gave samples of user code, and nothing else.
    #[n(5)]
    #[cbor(default)]
    pub without_ebpf: bool,
    /// The hardware counter that is read at each tick.
    #[n(6)]
    pub cycle_counter: Option<Counter>,
}

impl Session {
    /// The counter that the samples' cycles come from. With none, they are the time at the nominal frequency.
    pub fn cycles_source(&self) -> Option<Counter> {
        self.cycle_counter.or(Some(self.counter).filter(|counter| *counter != Counter::CpuClock))
    }
}

/// A perf event that counts while a CPU runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Counter {
    #[n(0)]
    RefCycles,
    #[n(1)]
    Cycles,
    #[n(2)]
    CpuClock,
}

impl Counter {
    pub const ALL: [Self; 3] = [Self::RefCycles, Self::Cycles, Self::CpuClock];

    pub fn name(self) -> &'static str {
        match self {
            Self::RefCycles => "ref-cycles",
            Self::Cycles => "cycles",
            Self::CpuClock => "cpu-clock",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Process {
    #[n(0)]
    pub pid: Pid,
    #[n(1)]
    pub birth: Birth,
    #[n(2)]
    pub name: String,
    /// Set for a HotSpot JVM.
    #[n(3)]
    pub jvm_version: Option<String>,
    /// The agent's hooks are in place, so tasks and steals are being counted.
    #[n(4)]
    pub hooked: bool,
    #[n(5)]
    pub probes: Probes,
    #[n(6)]
    pub samples_allocations: bool,
    /// The process's agent keeps the task log.
    #[n(7)]
    pub logs_tasks: bool,
    #[n(8)]
    pub container: Option<Container>,
    /// The classes that `--exact`, `--count` or `--trace` left without hooks. Under a debugger that is all of them, and none is
    /// listed.
    #[n(9)]
    #[cbor(default)]
    pub spared_classes: Vec<String>,
    #[n(10)]
    #[cbor(default)]
    pub is_debugged: bool,
    #[n(11)]
    #[cbor(default)]
    pub has_virtual_threads: bool,
    /// If it has any, the waits of those that are unmounted are sampled from its heap.
    #[n(12)]
    #[cbor(default)]
    pub samples_virtual_waits: bool,
    /// Its executors are read from its heap.
    #[n(13)]
    #[cbor(default)]
    pub shows_executors: bool,
    /// Its agent keeps who submitted each task.
    #[n(14)]
    #[cbor(default)]
    pub keeps_origins: bool,
    /// Its long waits are followed to their causes, and its samples are checked for progress.
    #[n(15)]
    #[cbor(default)]
    pub shows_standstills: bool,
    /// It made exceptions so fast that they are no longer counted.
    #[n(16)]
    #[cbor(default)]
    pub has_too_many_throws: bool,
    /// Its agent follows which of the sampled objects are still alive.
    #[n(17)]
    #[cbor(default)]
    pub follows_objects: bool,
    /// Its calls of `malloc` and `mmap` are sampled.
    #[n(18)]
    #[cbor(default)]
    pub samples_native_memory: bool,
    /// Its agent times the methods that `--trace` names.
    #[n(19)]
    #[cbor(default)]
    pub times_calls: bool,
}

impl Process {
    /// As 17 for `17.0.15`, and 8 for `1.8.0_472`.
    pub fn jdk_feature_version(&self) -> Option<u32> {
        let numbers = self.jvm_version.as_deref()?.split(|it: char| !it.is_ascii_digit());
        numbers.map_while(|number| number.parse().ok()).find(|number| *number != 1)
    }
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Container {
    #[n(0)]
    pub id: String,
    /// The uid of its Kubernetes pod.
    #[n(1)]
    pub pod: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Thread {
    #[n(0)]
    pub pid: Pid,
    #[n(1)]
    pub tid: Tid,
    #[n(2)]
    pub birth: Birth,
    #[n(3)]
    pub name: String,
    /// The pool that it is a worker of.
    #[n(4)]
    pub pool: Option<Pool>,
    /// The executor of another kind that it is a worker of.
    #[n(5)]
    pub executor: Option<Executor>,
}

/// The executors of one process that have the same name and class count as one, as do a group's event loops.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct Executor {
    /// What its workers' names share.
    #[n(0)]
    pub name: String,
    #[n(1)]
    pub class: String,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Pool {
    /// Unique within its process.
    #[n(0)]
    pub id: u32,
    #[n(1)]
    pub name: String,
    #[n(2)]
    pub parallelism: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct TaskType {
    #[n(0)]
    pub pid: Pid,
    #[n(1)]
    pub id: TaskTypeId,
    #[n(2)]
    pub name: String,
    /// The class that declares its `compute()` or `exec()`, unless the JDK wraps the user's code.
    #[n(3)]
    pub body: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
#[cbor(transparent)]
pub struct FrameId(#[n(0)] pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
#[cbor(transparent)]
pub struct StackId(#[n(0)] pub u32);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Frame {
    #[n(0)]
    pub name: String,
    #[n(1)]
    pub kind: FrameKind,
    #[n(2)]
    pub line: Option<u32>,
    #[n(3)]
    pub role: Option<Role>,
    /// The method holds a monitor at this line.
    #[n(4)]
    pub locks: bool,
    /// The code knows its inlined methods only at safepoints, so the thread may have been in a callee or a neighbour.
    #[n(5)]
    #[cbor(default)]
    pub is_vague: bool,
    /// This line is in a `try` that has a `catch`.
    #[n(6)]
    #[cbor(default)]
    pub catches: bool,
    /// It is a `throw`.
    #[n(7)]
    #[cbor(default)]
    pub throws: bool,
    /// A Java method's, as `(Ljava/lang/Object;I)V`.
    #[n(8)]
    pub descriptor: Option<Box<str>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
#[cbor(index_only)]
pub enum FrameKind {
    #[n(0)]
    Interpreted,
    #[n(1)]
    Compiled,
    #[n(2)]
    Inlined,
    /// Code that the JVM generated for itself.
    #[n(3)]
    Stub,
    #[n(4)]
    Native,
    #[n(5)]
    Kernel,
    /// Another runtime's compiled code, named from its perf map.
    #[n(6)]
    ForeignJit,
    /// Stands where the rest of a stack is missing, and names the reason.
    #[n(7)]
    Gap,
    /// Tops an allocation's stack, and names what was allocated: a class, or `malloc` or `mmap`.
    #[n(8)]
    Class,
}

impl Frame {
    pub fn new(name: impl Into<String>, kind: FrameKind) -> Self {
        let [locks, is_vague, catches, throws] = [false; 4];
        Self {
            name: name.into(),
            kind,
            line: None,
            role: None,
            locks,
            is_vague,
            catches,
            throws,
            descriptor: None,
        }
    }

    /// As `Main.run:42`, if it is Java.
    pub fn with_line(&self) -> String {
        self.line
            .filter(|_| self.kind.is_java())
            .map_or_else(|| self.name.clone(), |line| format!("{}:{line}", self.name))
    }
}

impl FrameKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Interpreted => "interpreted",
            Self::Compiled | Self::ForeignJit => "compiled",
            Self::Inlined => "inlined",
            Self::Stub => "stub",
            Self::Native => "native",
            Self::Kernel => "kernel",
            Self::Gap => "gap",
            Self::Class => "class",
        }
    }

    pub fn is_java(self) -> bool {
        matches!(self, Self::Interpreted | Self::Compiled | Self::Inlined)
    }
}

/// What a method of a `ForkJoinTask` subclass tells about the task that is running.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub enum Role {
    /// `compute()` or `exec()`.
    #[n(0)]
    Body,
    /// What javac puts between `exec()` and a `compute()` with a narrower result.
    #[n(1)]
    Bridge,
    /// Another instance method of a concrete task class, which extends these classes of the user's.
    #[n(2)]
    Extends(#[n(0)] Vec<String>),
}

/// A frame on top of its callers' stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Stack {
    #[n(0)]
    pub callers: Option<StackId>,
    #[n(1)]
    pub frame: FrameId,
}

/// Where a thread was.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Context {
    #[n(0)]
    pub stack: StackId,
    /// The type that the pool was executing on this thread.
    #[n(1)]
    pub executing: Option<TaskTypeId>,
    /// The type last unforked within that execution.
    #[n(2)]
    pub unforked: Option<TaskTypeId>,
    /// The stack that submitted the running task. It stands on its own submitter's, with a `[submitted]` frame between.
    #[n(3)]
    pub origin: Option<StackId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Sample {
    #[n(0)]
    pub time: Nanos,
    #[n(1)]
    pub tid: Tid,
    #[n(2)]
    pub context: Context,
    /// The stack reaches the thread's root with no gap.
    #[n(3)]
    pub complete: bool,
    /// The CPU time and the cycles that the sample stands for.
    #[n(4)]
    pub cpu: Nanos,
    #[n(5)]
    pub cycles: u64,
    /// How many ticks at the rate that was asked for it stands for. Without it, the cycles tell.
    #[n(6)]
    pub stride: Option<u32>,
    /// The cycle counter could not be read for it, so its cycles are its time at the rate last seen.
    #[n(7)]
    #[cbor(default)]
    pub cycles_are_estimated: bool,
    /// The thread's registers and the top of its stack were just as at an earlier sample.
    #[n(8)]
    #[cbor(default)]
    pub repeats: bool,
    /// It was updating a variable atomically, which other threads keep updating too.
    #[n(9)]
    #[cbor(default)]
    pub is_contended: bool,
    /// It had just read the end of a socket or a pipe, and an earlier sample had read that same end.
    #[n(10)]
    #[cbor(default)]
    pub rereads_end: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct TaskCounts {
    #[n(0)]
    pub time: Nanos,
    #[n(1)]
    pub pid: Pid,
    #[n(2)]
    pub task_type: TaskTypeId,
    #[n(3)]
    pub counts: Counts,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub struct Counts {
    #[n(0)]
    pub executed: u64,
    #[n(1)]
    pub stolen: u64,
    #[n(2)]
    pub forked: u64,
    #[n(3)]
    pub unforked: u64,
}

impl Counts {
    pub fn combine(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self {
            executed: with(self.executed, other.executed),
            stolen: with(self.stolen, other.stolen),
            forked: with(self.forked, other.forked),
            unforked: with(self.unforked, other.unforked),
        }
    }
}

/// The exact number of tasks that one thread took from another's queue.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Takes {
    #[n(0)]
    pub time: Nanos,
    #[n(1)]
    pub thief: Tid,
    /// `None` for the submission queues.
    #[n(2)]
    pub victim: Option<Tid>,
    #[n(3)]
    pub count: u64,
}

/// One steal, as the kernel saw it. In a storm of steals only some are reported so.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Steal {
    #[n(0)]
    pub time: Nanos,
    #[n(1)]
    pub thief: Tid,
    #[n(2)]
    pub victim: Tid,
    #[n(3)]
    pub task_type: TaskTypeId,
    #[n(4)]
    pub cpu: u32,
}

/// All up to `time` has been reported.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Tick {
    #[n(0)]
    pub time: Nanos,
    #[n(1)]
    pub samples_lost: u64,
    #[n(2)]
    pub events_lost: u64,
    /// Why, if the recording tells. All three are since the last tick.
    #[n(3)]
    pub reasons: Option<Losses>,
}

impl Tick {
    pub fn new(time: Nanos, reasons: Losses) -> Self {
        let (samples_lost, events_lost) = (reasons.total(Lost::Sample), reasons.total(Lost::Event));
        Self { time, samples_lost, events_lost, reasons: Some(reasons) }
    }
}
