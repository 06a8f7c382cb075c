//! Keeps what the events declare (processes, threads, task types and stacks) and resolves the ids that refer to it.
//!
//! An event's ids hold only until the next `Begin`, and the kernel reuses pids and tids. The indices here hold for good.

use fjbpf_model::event::{
    Begin, Context, Frame, FrameId, Process, Session, Stack, StackId, TaskType, Thread,
};
use fjbpf_model::loss::Loss;
use fjbpf_model::time_of_day::WallClock;
use fjbpf_model::units::{Birth, Pid, TaskTypeId, Tid};
use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::stacks::{Interner, Runtime, Stacks};
use super::weight::Measure;

pub const VIRTUAL_THREADS: &str = "virtual threads";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProcessIndex(pub(super) usize);
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadIndex(pub(super) usize);
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskIndex(usize);

/// A pool's process, and its id there.
pub type PoolKey = (ProcessIndex, u32);

/// All that decides whose work something is: its stack, and the task types executing and last unforked.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Situation {
    pub process: ProcessIndex,
    pub stack: StackId,
    pub slots: [Option<TaskIndex>; 2],
}

pub struct KnownProcess {
    pub latest: Process,
    pub ever_hooked: bool,
    pub ever_sampled_allocations: bool,
    pub ever_followed_objects: bool,
    pub ever_timed_calls: bool,
}

#[derive(Default)]
pub struct Catalog {
    session: Option<Session>,
    clock: WallClock,
    processes: IndexMap<(Pid, Birth), KnownProcess, FxBuildHasher>,
    threads: IndexMap<(ProcessIndex, Tid, Birth), Thread, FxBuildHasher>,
    /// Equal names in one process are one type, whether the agent or a stack named it.
    tasks: IndexSet<(ProcessIndex, String), FxBuildHasher>,
    /// The class that declares each type's body, for the types that the agent named.
    bodies: FxHashMap<TaskIndex, String>,
    interner: Interner,
    ids: Ids,
}

/// What the ids since the last `Begin` refer to.
#[derive(Default)]
struct Ids {
    processes: FxHashMap<Pid, ProcessIndex>,
    threads: FxHashMap<Tid, ThreadIndex>,
    tasks: FxHashMap<(ProcessIndex, TaskTypeId), TaskIndex>,
    frames: Vec<FrameId>,
    stacks: Vec<StackId>,
}

/// Declaring.
impl Catalog {
    pub fn begin(&mut self, begin: &Begin) {
        let session = self.session.get_or_insert(begin.session);
        session.counter = begin.session.counter;
        session.cycle_counter = begin.session.cycle_counter;
        self.clock.note(begin);
        self.ids = Ids::default();
    }

    /// Returns its index if the agent's hooks are in it for the first time.
    pub fn declare_process(&mut self, process: Process) -> Option<ProcessIndex> {
        let (pid, key) = (process.pid, (process.pid, process.birth));
        let before = self.processes.get(&key);
        let was_hooked = before.is_some_and(|known| known.ever_hooked);
        let ever_hooked = process.hooked || was_hooked;
        let ever_sampled_allocations =
            process.samples_allocations || before.is_some_and(|known| known.ever_sampled_allocations);
        let ever_followed_objects =
            process.follows_objects || before.is_some_and(|known| known.ever_followed_objects);
        let ever_timed_calls = process.times_calls || before.is_some_and(|known| known.ever_timed_calls);
        let known = KnownProcess {
            latest: process,
            ever_hooked,
            ever_sampled_allocations,
            ever_followed_objects,
            ever_timed_calls,
        };
        let index = ProcessIndex(self.processes.insert_full(key, known).0);
        self.ids.processes.insert(pid, index);
        (ever_hooked && !was_hooked).then_some(index)
    }

    pub fn declare_thread(&mut self, thread: Thread) -> Result<(), Loss> {
        let (process, tid) = (self.resolve_process(thread.pid)?, thread.tid);
        let (index, _) = self.threads.insert_full((process, tid, thread.birth), thread);
        self.ids.threads.insert(tid, ThreadIndex(index));
        Ok(())
    }

    /// One thread stands for all of a process's unmounted virtual threads. It is added if it is new.
    pub fn virtual_threads(&mut self, process: ProcessIndex) -> ThreadIndex {
        let (pid, tid, birth) = (self.process(process).pid, Tid(0), Birth::default());
        let entry = self.threads.entry((process, tid, birth));
        let index = entry.index();
        entry.or_insert_with(|| Thread {
            pid,
            tid,
            birth,
            name: VIRTUAL_THREADS.into(),
            pool: None,
            executor: None,
        });
        ThreadIndex(index)
    }

    pub fn declare_task_type(&mut self, task: TaskType) -> Result<(), Loss> {
        let process = self.resolve_process(task.pid)?;
        let index = self.task_named(process, task.name);
        self.bodies.extend(task.body.map(|body| (index, body)));
        self.ids.tasks.insert((process, task.id), index);
        Ok(())
    }

    /// Adds the type if it is new.
    pub fn task_named(&mut self, process: ProcessIndex, name: String) -> TaskIndex {
        TaskIndex(self.tasks.insert_full((process, name)).0)
    }

    pub fn declare_frame(&mut self, frame: Frame) {
        self.ids.frames.push(self.interner.add_frame(frame));
    }

    pub fn declare_stack(&mut self, Stack { callers, frame }: Stack) -> Result<(), Loss> {
        let callers = callers.map(|callers| self.resolve_stack(callers)).transpose()?;
        let frame = *self.ids.frames.get(frame.0 as usize).ok_or(Loss::UndeclaredStack)?;
        self.ids.stacks.push(self.interner.add_stack(Stack { callers, frame }));
        Ok(())
    }

    /// Puts a frame that names a thread's state on top of a stack.
    pub fn mark_stack(&mut self, stack: Option<StackId>, state: &'static str) -> StackId {
        self.interner.add_mark(stack, state)
    }

    /// Puts a task's stack on top of the one that submitted it.
    pub fn join_stacks(&mut self, submitter: StackId, stack: StackId) -> Option<StackId> {
        self.interner.join(submitter, stack)
    }

    pub fn add_runtime(&mut self, runtime: Runtime) {
        self.interner.add_runtime(runtime);
    }

    /// Only just before a `Begin`.
    pub fn forget_stacks(&mut self) {
        self.interner = Interner::default();
    }
}

/// Resolving an event's ids.
impl Catalog {
    pub fn resolve_process(&self, pid: Pid) -> Result<ProcessIndex, Loss> {
        self.ids.processes.get(&pid).copied().ok_or(Loss::UndeclaredProcess)
    }

    pub fn resolve_thread(&self, tid: Tid) -> Result<ThreadIndex, Loss> {
        self.ids.threads.get(&tid).copied().ok_or(Loss::UndeclaredThread)
    }

    pub fn resolve_task_type(&self, process: ProcessIndex, id: TaskTypeId) -> Result<TaskIndex, Loss> {
        self.ids.tasks.get(&(process, id)).copied().ok_or(Loss::UndeclaredTaskType)
    }

    pub fn resolve_stack(&self, id: StackId) -> Result<StackId, Loss> {
        self.ids.stacks.get(id.0 as usize).copied().ok_or(Loss::UndeclaredStack)
    }

    pub fn resolve_context(&self, thread: ThreadIndex, context: Context) -> Result<Situation, Loss> {
        let process = self.process_of(thread);
        let task = |id: Option<TaskTypeId>| self.resolve_task_type(process, id?).ok();
        let slots = [context.executing, context.unforked].map(task);
        Ok(Situation { process, stack: self.resolve_stack(context.stack)?, slots })
    }
}

/// Looking up.
impl Catalog {
    pub fn session(&self) -> Option<Session> {
        self.session
    }

    pub fn clock(&self) -> &WallClock {
        &self.clock
    }

    /// Without eBPF, nothing is known of the scheduler.
    pub fn has_ebpf(&self) -> bool {
        self.session.is_none_or(|session| !session.without_ebpf)
    }

    /// Whether the run took this measure at all.
    pub fn has(&self, measure: Measure) -> bool {
        match measure {
            Measure::Cpu => true,
            Measure::OffCpu | Measure::Wall => {
                let has_virtual_waits = |it: &Process| it.has_virtual_threads && it.samples_virtual_waits;
                self.has_ebpf() || self.processes.values().any(|known| has_virtual_waits(&known.latest))
            }
            Measure::Alloc => self.processes.values().any(|known| known.ever_sampled_allocations),
            Measure::Live => self.processes.values().any(|known| known.ever_followed_objects),
            Measure::NativeMemory => self.processes.values().any(|known| known.latest.samples_native_memory),
        }
    }

    pub fn stacks(&self) -> &Stacks {
        &self.interner.stacks
    }

    pub fn processes(&self) -> impl Iterator<Item = (ProcessIndex, &KnownProcess)> + Clone {
        self.processes.values().enumerate().map(|(index, known)| (ProcessIndex(index), known))
    }

    pub fn known(&self, process: ProcessIndex) -> &KnownProcess {
        &self.processes[process.0]
    }

    /// As it was last declared.
    pub fn process(&self, process: ProcessIndex) -> &Process {
        &self.known(process).latest
    }

    pub fn threads(&self) -> impl Iterator<Item = (ThreadIndex, &Thread)> {
        self.threads.values().enumerate().map(|(index, thread)| (ThreadIndex(index), thread))
    }

    /// As it was last declared.
    pub fn thread(&self, thread: ThreadIndex) -> &Thread {
        &self.threads[thread.0]
    }

    pub fn process_of(&self, thread: ThreadIndex) -> ProcessIndex {
        let ((process, ..), _) = self.threads.get_index(thread.0).expect("indices come from this table");
        *process
    }

    /// The pool that it is a worker of.
    pub fn pool_of(&self, thread: ThreadIndex) -> Option<PoolKey> {
        Some((self.process_of(thread), self.thread(thread).pool.as_ref()?.id))
    }

    /// Each type with its process and its name.
    pub fn tasks(&self) -> impl Iterator<Item = (TaskIndex, ProcessIndex, &str)> {
        let all = self.tasks.iter().enumerate();
        all.map(|(index, (process, name))| (TaskIndex(index), *process, name.as_str()))
    }

    pub fn task_name(&self, task: TaskIndex) -> &str {
        &self.tasks[task.0].1
    }

    pub fn process_of_task(&self, task: TaskIndex) -> ProcessIndex {
        self.tasks[task.0].0
    }

    /// The class that declares the type's `compute()`, if the agent told.
    pub fn body(&self, task: TaskIndex) -> Option<&str> {
        self.bodies.get(&task).map(String::as_str)
    }
}
