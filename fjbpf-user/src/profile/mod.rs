//! Adds up events into hot spots, tasks and workers. Pure: it cannot tell a live run from a recording.

mod attribution;
mod figures;
mod filter;
mod gc;
mod intake;
mod jvms;
mod pools;
mod recompiling;
mod sleeps;
mod stacks;
mod summarise;
pub mod summary;
#[cfg(test)]
pub mod testing;
mod threads;
mod timeline;
pub mod trace;
mod tree;
mod weight;

use std::cmp::Ordering;

use attribution::Owner;
pub use figures::{Figures, Narrowed, Narrowing, Pattern};
use filter::Matched;
pub use filter::{Filter, LastNames};
use indexmap::{IndexMap, IndexSet};
use intake::{Situation, Sleep};
use jvms::JvmTotals;
use pools::{PoolKey, PoolTotals};
use rustc_hash::{FxBuildHasher, FxHashMap};
pub use sleeps::{Cause, Pin};
use stacks::Interner;
pub use stacks::Stacks;
pub use threads::Doing;
use threads::ThreadTotals;
pub use timeline::{Merge, Steps, Timeline};
use trace::Traced;
pub use tree::{Tree, Walk};
use weight::group;
pub use weight::{Measure, Weight};

use crate::event::{Counts, Event, FrameId, Process, Session, Stack, StackId, Thread};
use crate::units::{Birth, Nanos, Pid, TaskTypeId, Tid};

/// Positions in the profile's tables, which unlike pids and tids are never reused.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct ProcessIndex(usize);
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadIndex(usize);
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskIndex(usize);

#[derive(Default)]
pub struct Profile {
    pub filter: Filter,
    /// Filled only if it is there, for its owner to empty.
    pub trace: Option<Vec<Traced>>,
    /// It follows on from another, which had no part of the spells that end in this one.
    pub carries_on: bool,
    /// By stack.
    matched: Vec<Matched>,
    session: Option<Session>,
    processes: IndexMap<(Pid, Birth), KnownProcess, FxBuildHasher>,
    threads: IndexMap<(ProcessIndex, Tid, Birth), Thread, FxBuildHasher>,
    /// Equal names in one process are one type, whether the agent or a stack named it.
    tasks: IndexSet<(ProcessIndex, String), FxBuildHasher>,
    /// For those that the agent named.
    bodies: FxHashMap<TaskIndex, String>,
    interner: Interner,
    origins: IndexSet<Origin, FxBuildHasher>,
    owners: FxHashMap<(Situation, bool), Owner<TaskIndex>>,
    sleeps: FxHashMap<Situation, Sleep>,
    stretch: Stretch,
    totals: Totals,
    /// The sampled CPU time of the whole run, whatever the filter.
    overview: Timeline<Nanos>,
    end: Nanos,
    warnings: Vec<String>,
}

/// Whose a stack's weight is.
#[derive(PartialEq, Eq, Hash)]
struct Origin {
    process: ProcessIndex,
    pool: Option<u32>,
    owner: Owner<TaskIndex>,
}

struct KnownProcess {
    latest: Process,
    ever_hooked: bool,
    ever_sampled_allocations: bool,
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

impl Stretch {
    /// Fails for a thread that is named but not declared.
    fn thread(&self, tid: Option<Tid>) -> Option<Option<ThreadIndex>> {
        tid.map_or(Some(None), |tid| Some(Some(self.threads.get(&tid)?.1)))
    }
}

#[derive(Default)]
struct Totals {
    /// When they were last reset, if ever.
    since: Option<Nanos>,
    taken: u64,
    /// The most ticks that one sample stood for.
    longest_stride: u64,
    complete: u64,
    /// By [`Measure`]: the filter has left some stack out.
    dropped: [bool; 3],
    java: u64,
    java_complete: u64,
    samples_lost: u64,
    events_lost: u64,
    /// By [`Measure`], and then by stack and the place of the [`Origin`].
    stacks: [FxHashMap<(StackId, u32), Weight>; 3],
    blocking: FxHashMap<(ProcessIndex, Option<TaskIndex>, Cause, StackId), Weight>,
    allocations: FxHashMap<(ProcessIndex, Option<TaskIndex>, StackId), Weight>,
    calls: FxHashMap<String, u64>,
    jvms: FxHashMap<ProcessIndex, JvmTotals>,
    pools: FxHashMap<PoolKey, PoolTotals>,
    /// By the woken thread and its waker.
    wakes: FxHashMap<ThreadIndex, FxHashMap<Option<ThreadIndex>, u64>>,
    threads: FxHashMap<ThreadIndex, ThreadTotals>,
    tasks: FxHashMap<TaskIndex, TaskTotals>,
    /// By thief and victim.
    takes: FxHashMap<(ThreadIndex, Option<ThreadIndex>), u64>,
}

#[derive(Default)]
struct TaskTotals {
    weight: Weight,
    /// The part of the CPU time that was spent while tasks were being counted.
    counted_cpu: Nanos,
    counts: Option<Counts>,
    blocked: Nanos,
    allocated: u64,
    waited_for_heap: Nanos,
    trend: Timeline<Nanos>,
}

impl Profile {
    /// An event that refers to something undeclared counts as lost.
    pub fn apply(&mut self, event: Event) {
        if let (Event::Sample(sample), Some(session)) = (&event, self.session) {
            *self.overview.at(sample.time - session.start) += sample.cpu;
        }
        if event.time().is_none_or(|time| self.against_range(time).is_eq()) && self.try_apply(event).is_none()
        {
            self.totals.events_lost = self.totals.events_lost.saturating_add(1);
        }
    }

    /// Counts afresh from now.
    pub fn reset(&mut self) {
        let calls = self.totals.calls.keys().map(|method| (method.clone(), 0)).collect();
        self.totals = Totals { calls, since: Some(self.end), ..Totals::default() };
    }

    /// Roughly the bytes that a view of it takes.
    pub fn size(&self) -> usize {
        128 * self.stacks().nodes().len() + 4096 * self.totals.threads.len()
    }

    /// Only between stretches, and after a reset.
    pub fn forget_stacks(&mut self) {
        (self.interner, self.matched, self.owners, self.sleeps, self.origins) = Default::default();
    }

    pub fn duration(&self) -> Nanos {
        self.offset(self.end)
    }

    /// Whatever the filter.
    pub fn whole_duration(&self) -> Nanos {
        self.end - self.session.map_or(self.end, |session| session.start)
    }

    /// Whether a moment is before the range that is read, in it, or after it.
    pub fn against_range(&self, time: Nanos) -> Ordering {
        let (offset, Filter { from, to, .. }) =
            (time - self.session.map_or(time, |session| session.start), &self.filter);
        if to.is_some_and(|to| offset > to) {
            Ordering::Greater
        } else if *from > Nanos(0) && offset <= *from {
            Ordering::Less
        } else {
            Ordering::Equal
        }
    }

    pub fn has_process(&self, pid: Pid) -> bool {
        self.processes.keys().any(|(known, _)| *known == pid)
    }

    pub fn has_dropped_all(&self, measure: Measure) -> bool {
        self.totals.dropped[measure as usize] && self.totals.stacks[measure as usize].is_empty()
    }

    pub fn session(&self) -> Option<Session> {
        self.session
    }

    pub fn stacks(&self) -> &Stacks {
        &self.interner.stacks
    }

    pub fn weights(&self, measure: Measure) -> impl Iterator<Item = (StackId, Weight)> {
        let mut weights = FxHashMap::<_, Weight>::default();
        for ((stack, _), weight) in &self.totals.stacks[measure as usize] {
            *weights.entry(*stack).or_default() += *weight;
        }
        weights.into_iter()
    }

    /// Whether the run took this measure at all.
    pub fn has(&self, measure: Measure) -> bool {
        match measure {
            Measure::Cpu => true,
            Measure::OffCpu => self.session.is_none_or(|session| !session.without_ebpf),
            Measure::Alloc => self.processes.values().any(|known| known.ever_sampled_allocations),
        }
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
                let before = self.processes.get(&key);
                let was_hooked = before.is_some_and(|known| known.ever_hooked);
                let ever_hooked = process.hooked || was_hooked;
                let ever_sampled_allocations =
                    process.samples_allocations || before.is_some_and(|known| known.ever_sampled_allocations);
                let (index, _) = self.processes.insert_full(
                    key,
                    KnownProcess { latest: process, ever_hooked, ever_sampled_allocations },
                );
                stretch.processes.insert(pid, ProcessIndex(index));
                if ever_hooked && !was_hooked {
                    self.note_first_hooks(ProcessIndex(index));
                }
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
            Event::Frame(frame) => stretch.frames.push(self.interner.add_frame(frame)),
            Event::Stack(Stack { callers, frame }) => {
                let callers = match callers {
                    Some(callers) => Some(*stretch.stacks.get(callers.0 as usize)?),
                    None => None,
                };
                let frame = *stretch.frames.get(frame.0 as usize)?;
                let id = self.interner.add_stack(Stack { callers, frame });
                stretch.stacks.push(id);
                if id.0 as usize == self.matched.len() {
                    let callers = callers.map(|callers| self.matched[callers.0 as usize]).unwrap_or_default();
                    self.matched.push(self.filter.with_frame(callers, &self.stacks().frame(frame).name));
                }
            }
            Event::Sample(sample) => self.add_sample(&sample)?,
            Event::TaskCounts(event) => {
                let task = stretch.tasks.get(&(*stretch.processes.get(&event.pid)?, event.task_type))?;
                let counts = totals.tasks.entry(*task).or_default().counts.get_or_insert_default();
                *counts = counts.combine(event.counts, u64::saturating_add);
            }
            Event::Takes(takes) => {
                let victim = stretch.thread(takes.victim)?;
                let count = totals.takes.entry((stretch.threads.get(&takes.thief)?.1, victim)).or_default();
                *count = count.saturating_add(takes.count);
            }
            Event::Steal(steal) => {
                let ((process, thief), (_, victim)) =
                    (*stretch.threads.get(&steal.thief)?, *stretch.threads.get(&steal.victim)?);
                let task = stretch.tasks.get(&(process, steal.task_type)).copied();
                let (time, threads) = (self.offset(steal.time), &mut self.totals.threads);
                threads.entry(victim).or_default().steals_timed += 1;
                threads.entry(thief).or_default().add_steal(time);
                self.note(Traced::Steal { time, thief, victim, cpu: steal.cpu, task });
            }
            Event::ThreadTimes(times) => {
                totals.threads.entry(stretch.threads.get(&times.tid)?.1).or_default().add_times(times)
            }
            Event::Spell(spell) => self.add_spell(&spell)?,
            Event::Spare(spare) => self.add_spare(&spare)?,
            Event::Allocation(allocation) => self.add_allocation(&allocation)?,
            Event::Wakes(wakes) => {
                let wakers = totals.wakes.entry(stretch.threads.get(&wakes.woken)?.1).or_default();
                let count = wakers.entry(stretch.thread(wakes.waker)?).or_default();
                *count = count.saturating_add(wakes.count);
            }
            Event::Burst(burst) => {
                let (process, worker) = *stretch.threads.get(&burst.tid)?;
                totals.jvms.entry(process).or_default().phases.add_burst(worker, burst);
            }
            Event::Activity(activity) => {
                totals.jvms.entry(stretch.threads.get(&activity.tid)?.0).or_default().add_activity(activity)
            }
            Event::Queues(queues) => {
                let (pool, time) =
                    ((*stretch.processes.get(&queues.pid)?, queues.pool), self.offset(queues.time));
                self.totals.pools.entry(pool).or_default().add_queues(time, &queues);
            }
            Event::CpuLimit(limit) => self.jvm(limit.pid)?.add_limit(&limit),
            Event::Collections(more) => {
                let collections = &mut self.jvm(more.pid)?.collections;
                *collections = collections.saturating_add(more.count);
            }
            Event::HookedTime(more) => self.add_hooked_time(&more)?,
            Event::Gauges(gauges) => {
                let time = self.offset(gauges.time);
                self.jvm(gauges.pid)?.add_gauges(time, &gauges);
            }
            Event::Tick(tick) => {
                totals.jvms.values_mut().for_each(|jvm| jvm.phases.settle(tick.time));
                self.end = self.end.max(tick.time);
                let is_read = self.against_range(tick.time).is_eq();
                let (totals, tick) = (&mut self.totals, Some(tick).filter(|_| is_read).unwrap_or_default());
                totals.samples_lost = totals.samples_lost.saturating_add(tick.samples_lost);
                totals.events_lost = totals.events_lost.saturating_add(tick.events_lost);
            }
            Event::Warning(warning) => self.warnings.push(warning),
            Event::Calls(calls) if !self.filter.keeps_process(calls.pid) => {}
            Event::Calls(calls) => {
                let count = totals.calls.entry(calls.method).or_default();
                *count = count.saturating_add(calls.count);
            }
            Event::TaskLog(_) | Event::End => {}
        }
        Some(())
    }

    /// From the start of the totals, and no later than their end.
    pub fn offset(&self, time: Nanos) -> Nanos {
        let Some(Session { start, .. }) = self.session else { return Nanos(0) };
        self.filter.to.map_or(time, |to| time.min(start + to)) - start - self.beginning()
    }

    /// How long after the run's start the totals begin.
    pub fn beginning(&self) -> Nanos {
        let since = self.totals.since.zip(self.session).map(|(since, session)| since - session.start);
        self.filter.from.max(since.unwrap_or_default())
    }

    fn jvm(&mut self, pid: Pid) -> Option<&mut JvmTotals> {
        Some(self.totals.jvms.entry(*self.stretch.processes.get(&pid)?).or_default())
    }
}
