//! Adds up events into hot spots, tasks and workers. Pure: it cannot tell a live run from a recording.

mod attribution;
mod stacks;
mod summarise;
pub mod summary;
#[cfg(test)]
pub mod testing;

use attribution::{Owner, Slot};
use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap};
pub use stacks::Stacks;

use crate::event::{Counts, Event, FrameId, Process, Sample, Session, Stack, StackId, Thread};
use crate::units::{Birth, Nanos, Pid, TaskTypeId, Tid};

/// Positions in the profile's tables, which unlike pids and tids are never reused.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct ProcessIndex(usize);
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct ThreadIndex(usize);
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct TaskIndex(usize);

#[derive(Clone, Copy, Default)]
pub struct Weight {
    pub samples: u64,
    pub cpu: Nanos,
    pub cycles: u64,
}

impl std::ops::AddAssign for Weight {
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.cpu += other.cpu;
        self.cycles = self.cycles.saturating_add(other.cycles);
    }
}

#[derive(Default)]
pub struct Profile {
    session: Option<Session>,
    processes: IndexMap<(Pid, Birth), KnownProcess, FxBuildHasher>,
    threads: IndexMap<(ProcessIndex, Tid, Birth), Thread, FxBuildHasher>,
    /// Equal names in one process are one type, whether the agent or a stack named it.
    tasks: IndexSet<(ProcessIndex, String), FxBuildHasher>,
    /// For those that the agent named.
    bodies: FxHashMap<TaskIndex, String>,
    stacks: Stacks,
    owners: FxHashMap<Situation, Owner<TaskIndex>>,
    stretch: Stretch,
    totals: Totals,
    end: Nanos,
    warnings: Vec<String>,
}

/// All that decides whose a sample is: its stack, and the types executing and last unforked.
type Situation = (ProcessIndex, StackId, Option<TaskIndex>, Option<TaskIndex>);

struct KnownProcess {
    latest: Process,
    ever_hooked: bool,
}

/// What the current stretch's ids refer to.
#[derive(Default)]
struct Stretch {
    processes: FxHashMap<Pid, ProcessIndex>,
    threads: FxHashMap<Tid, (ProcessIndex, ThreadIndex)>,
    tasks: FxHashMap<(ProcessIndex, TaskTypeId), TaskIndex>,
    frames: Vec<FrameId>,
    stacks: Vec<StackId>,
}

#[derive(Default)]
struct Totals {
    /// When they were last reset, if ever.
    since: Option<Nanos>,
    complete: u64,
    java: u64,
    java_complete: u64,
    samples_lost: u64,
    events_lost: u64,
    stacks: FxHashMap<StackId, Weight>,
    threads: FxHashMap<ThreadIndex, ThreadTotals>,
    tasks: FxHashMap<TaskIndex, TaskTotals>,
    /// By thief and victim.
    takes: FxHashMap<(ThreadIndex, Option<ThreadIndex>), u64>,
}

#[derive(Clone, Copy, Default)]
struct ThreadTotals {
    sampled: Nanos,
    in_pool: Nanos,
    /// On the CPU, runnable and sleeping.
    states: Option<[Nanos; 3]>,
    /// As the victim.
    steals_timed: u64,
}

#[derive(Default)]
struct TaskTotals {
    weight: Weight,
    /// The part of the CPU time that was spent while tasks were being counted.
    counted_cpu: Nanos,
    counts: Option<Counts>,
}

impl Profile {
    /// An event that refers to something undeclared counts as lost.
    pub fn apply(&mut self, event: Event) {
        if self.try_apply(event).is_none() {
            self.totals.events_lost = self.totals.events_lost.saturating_add(1);
        }
    }

    /// Counts afresh from now.
    pub fn reset(&mut self) {
        self.totals = Totals { since: Some(self.end), ..Totals::default() };
    }

    pub fn duration(&self) -> Nanos {
        self.end - self.totals.since.max(self.session.map(|session| session.start)).unwrap_or(self.end)
    }

    pub fn stacks(&self) -> &Stacks {
        &self.stacks
    }

    pub fn weights(&self) -> impl Iterator<Item = (StackId, Weight)> {
        self.totals.stacks.iter().map(|(stack, weight)| (*stack, *weight))
    }

    fn try_apply(&mut self, event: Event) -> Option<()> {
        let (stretch, totals) = (&mut self.stretch, &mut self.totals);
        match event {
            Event::Begin(begin) => {
                self.session.get_or_insert(begin.session);
                self.end = self.end.max(begin.time);
                *stretch = Stretch::default();
            }
            Event::Process(process) => {
                let (pid, key) = (process.pid, (process.pid, process.birth));
                let ever_hooked =
                    process.hooked || self.processes.get(&key).is_some_and(|known| known.ever_hooked);
                let (index, _) =
                    self.processes.insert_full(key, KnownProcess { latest: process, ever_hooked });
                stretch.processes.insert(pid, ProcessIndex(index));
            }
            Event::Thread(thread) => {
                let (process, tid) = (*stretch.processes.get(&thread.pid)?, thread.tid);
                let (index, _) = self.threads.insert_full((process, tid, thread.birth), thread);
                stretch.threads.insert(tid, (process, ThreadIndex(index)));
            }
            Event::TaskType(task) => {
                let process = *stretch.processes.get(&task.pid)?;
                let index = TaskIndex(self.tasks.insert_full((process, task.name)).0);
                self.bodies.extend(task.body.map(|body| (index, body)));
                stretch.tasks.insert((process, task.id), index);
            }
            Event::Frame(frame) => stretch.frames.push(self.stacks.add_frame(frame)),
            Event::Stack(Stack { callers, frame }) => {
                let callers = match callers {
                    Some(callers) => Some(*stretch.stacks.get(callers.0 as usize)?),
                    None => None,
                };
                let frame = *stretch.frames.get(frame.0 as usize)?;
                stretch.stacks.push(self.stacks.add_stack(Stack { callers, frame }));
            }
            Event::Sample(sample) => self.add_sample(&sample)?,
            Event::TaskCounts(event) => {
                let task = stretch.tasks.get(&(*stretch.processes.get(&event.pid)?, event.task_type))?;
                let counts = totals.tasks.entry(*task).or_default().counts.get_or_insert_default();
                *counts = counts.combine(event.counts, u64::saturating_add);
            }
            Event::Takes(takes) => {
                let victim = match takes.victim {
                    Some(victim) => Some(stretch.threads.get(&victim)?.1),
                    None => None,
                };
                let count = totals.takes.entry((stretch.threads.get(&takes.thief)?.1, victim)).or_default();
                *count = count.saturating_add(takes.count);
            }
            Event::Steal(steal) => {
                totals.threads.entry(stretch.threads.get(&steal.victim)?.1).or_default().steals_timed += 1
            }
            Event::ThreadTimes(times) => {
                let thread = totals.threads.entry(stretch.threads.get(&times.tid)?.1).or_default();
                let [on_cpu, runnable, sleeping] = thread.states.unwrap_or_default();
                thread.states =
                    Some([on_cpu + times.on_cpu, runnable + times.runnable, sleeping + times.sleeping]);
            }
            Event::Tick(tick) => {
                self.end = self.end.max(tick.time);
                totals.samples_lost = totals.samples_lost.saturating_add(tick.samples_lost);
                totals.events_lost = totals.events_lost.saturating_add(tick.events_lost);
            }
            Event::Warning(warning) => self.warnings.push(warning),
            Event::End => {}
        }
        Some(())
    }

    fn add_sample(&mut self, sample: &Sample) -> Option<()> {
        let (process, thread) = *self.stretch.threads.get(&sample.tid)?;
        let stack = *self.stretch.stacks.get(sample.stack.0 as usize)?;
        let task = |id: Option<TaskTypeId>| self.stretch.tasks.get(&(process, id?)).copied();
        let owner = self.owner(process, stack, task(sample.executing), task(sample.unforked));

        let weight = Weight { samples: 1, cpu: sample.cpu, cycles: sample.cycles };
        let (totals, process) = (&mut self.totals, &self.processes[process.0].latest);
        // A failed walk in a JVM may have been on its way to Java frames, so it counts against them.
        let java = self.stacks.has_java(stack) || !sample.complete && process.jvm_version.is_some();
        totals.complete += u64::from(sample.complete);
        totals.java += u64::from(java);
        totals.java_complete += u64::from(java && sample.complete);
        *totals.stacks.entry(stack).or_default() += weight;
        let thread = totals.threads.entry(thread).or_default();
        thread.sampled += sample.cpu;
        match owner {
            Owner::Task(task) => {
                let task = totals.tasks.entry(task).or_default();
                task.weight += weight;
                task.counted_cpu += if process.hooked { sample.cpu } else { Nanos(0) };
            }
            Owner::Pool => thread.in_pool += sample.cpu,
            Owner::Neither => {}
        }
        Some(())
    }

    fn owner(
        &mut self,
        process: ProcessIndex,
        stack: StackId,
        executing: Option<TaskIndex>,
        unforked: Option<TaskIndex>,
    ) -> Owner<TaskIndex> {
        *self.owners.entry((process, stack, executing, unforked)).or_insert_with(|| {
            let slot = |task: Option<TaskIndex>| {
                task.map(|task| Slot {
                    name: &self.tasks[task.0].1,
                    body: self.bodies.get(&task).map(String::as_str),
                })
            };
            match attribution::owner(self.stacks.leaf_to_root(stack), slot(executing), slot(unforked)) {
                Owner::Task(name) => {
                    let key = (process, name.to_owned());
                    Owner::Task(TaskIndex(self.tasks.insert_full(key).0))
                }
                Owner::Pool => Owner::Pool,
                Owner::Neither => Owner::Neither,
            }
        })
    }
}
