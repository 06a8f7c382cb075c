//! The task graph of one JVM, followed as its log streams by. `docs/task-model.md` defines the model.
//!
//! The graph is never built. Each running or queued task carries the longest path that leads to it, a dependency
//! takes the longer of two, and the span is the longest of all.

mod clock;
mod identity;
pub mod path;
mod recent;
pub mod shape;
pub mod sums;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use clock::Clock;
use fjbpf_common::task_log::{flag, kind};
use identity::{Finish, Identities, Spawn};
use path::{Kind, Path};
use recent::Recent;
use rustc_hash::FxHashMap;
use sums::{MAX_DEPTH, RootSums, Sums, ThreadSums, grown};

use crate::event::{Entry, TaskLog};
use crate::units::{Nanos, Tid};

/// Until a smaller cost is seen.
const FIRST_HOOK_COST: u64 = 1000;
const REMEMBERED: usize = 1 << 17;
/// No JVM's stack holds more tasks.
const MAX_NESTING: usize = 1 << 20;
const THREAD_KEPT_FOR: Nanos = Nanos::millis(10_000);
/// With sound hashes, a task collides this often only when 20 million are queued at once.
const MAX_COLLISIONS: f64 = 0.01;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum How {
    Forked,
    Submitted,
    /// By `invoke`, or as the first of an `invokeAll`.
    Invoked,
    /// By a call of `compute()`.
    Direct,
}

/// One run of a task's body.
#[derive(Clone, Debug)]
pub struct Execution {
    /// From 1, in the order of their starts.
    pub id: u64,
    /// 0 for a root.
    pub parent: u64,
    pub kind: Kind,
    pub how: How,
    pub depth: u32,
    pub tid: Tid,
    pub start: Nanos,
    pub end: Option<Nanos>,
    pub cpu: u64,
    pub threw: bool,
    /// The executions that it waited for. Kept only if the executions are wanted.
    pub joined: Vec<u64>,
}

struct Frame {
    execution: Execution,
    key: u32,
    root: u64,
    /// It was taken back or called, so whatever is below it on the stack goes on from its end.
    is_serial: bool,
    strand: Strand,
}

#[derive(Default)]
struct Strand {
    path: Path,
    /// Open calls into the pool.
    pauses: u32,
}

#[derive(Default)]
struct Thread {
    clock: Clock,
    /// What runs outside any task does no work, but passes dependencies on.
    outside: Strand,
    frames: Vec<Frame>,
    /// The execution that has just thrown. The pool passes its exception on before anything else happens.
    thrown: Option<(u32, Finish)>,
    spent: ThreadSums,
    /// Time with no task on its stack, until the next entry tells whose it was.
    unclaimed: u64,
}

impl Thread {
    fn strand(&mut self) -> &mut Strand {
        self.frames.last_mut().map_or(&mut self.outside, |frame| &mut frame.strand)
    }

    fn here(&self) -> Finish {
        let strand = self.frames.last().map_or(&self.outside, |frame| &frame.strand);
        Finish { node: self.node(), parent: 0, path: strand.path.clone() }
    }

    fn node(&self) -> u64 {
        self.frames.last().map_or(0, |frame| frame.execution.id)
    }
}

/// A task that was started from outside the pools, with all that descends from it.
struct Root {
    kind: Option<Kind>,
    start: Path,
    longest: Path,
    work: u64,
    /// Its tasks that are queued or running.
    live: u64,
}

impl Root {
    fn add_to(&self, roots: &mut FxHashMap<Kind, RootSums>) {
        if let Some(sums) = self.kind.map(|kind| roots.entry(kind).or_default()) {
            sums.count += 1;
            sums.work = sums.work.saturating_add(self.work);
            sums.span = sums.span.saturating_add(self.longest.length.saturating_sub(self.start.length));
            sums.forked_span = sums
                .forked_span
                .saturating_add(self.longest.forked_length.saturating_sub(self.start.forked_length));
        }
    }
}

pub struct Graph {
    pub sums: Sums,
    pub hook_cost: u64,
    /// The most that were running or waiting in a join, and the most that were queued, since this was last taken.
    pub most: [u64; 2],
    now: [u64; 2],
    /// Set it to collect the executions as they end.
    pub executions: Option<Vec<Execution>>,
    threads: FxHashMap<Tid, Thread>,
    identities: Identities,
    /// Tasks that left their queues without being run, each with whether it was taken back or else completed.
    taken: Recent<(Spawn, bool)>,
    /// For each `CountedCompleter`: the longest path among those that lowered its count, and who they were.
    arrivals: Recent<(Path, Vec<u64>)>,
    /// Where each `CompletableFuture` was completed.
    futures: Recent<Finish>,
    roots: FxHashMap<u64, Root>,
    /// Through the roots that are over, and through all.
    settled: Path,
    longest: Path,
    nodes: u64,
    spawns: u64,
    batches: u64,
    fault: Option<&'static str>,
}

impl Default for Graph {
    fn default() -> Self {
        Self {
            sums: Sums::default(),
            hook_cost: FIRST_HOOK_COST,
            most: [0; 2],
            now: [0; 2],
            executions: None,
            threads: FxHashMap::default(),
            identities: Identities::default(),
            taken: Recent::new(REMEMBERED),
            arrivals: Recent::new(8 * REMEMBERED),
            futures: Recent::new(REMEMBERED),
            roots: FxHashMap::default(),
            settled: Path::default(),
            longest: Path::default(),
            nodes: 0,
            spawns: 0,
            batches: 0,
            fault: None,
        }
    }
}

const RUNNING: usize = 0;
const QUEUED: usize = 1;

impl Graph {
    /// Why the graph cannot be trusted, if so.
    pub fn fault(&self) -> Option<&'static str> {
        let collides = self.identities.collisions as f64 > 2.0 + MAX_COLLISIONS * self.spawns as f64;
        self.fault
            .or(collides.then_some("its tasks' identity hashes are too alike; run it without -XX:hashCode"))
    }

    pub fn withhold(&mut self, reason: &'static str) {
        self.fault.get_or_insert(reason);
    }

    pub fn guesses(&self) -> u64 {
        self.identities.guesses
    }

    /// Counts afresh from now.
    pub fn reset(&mut self) {
        self.sums = Sums { origin: self.longest(), ..Sums::default() };
        self.roots.values_mut().for_each(|root| (root.start, root.work) = (root.longest.clone(), 0));
    }

    pub fn longest(&self) -> Path {
        let mut longest = self.longest.clone();
        self.threads
            .values()
            .flat_map(|thread| &thread.frames)
            .for_each(|frame| longest.merge(&frame.strand.path));
        longest
    }

    pub fn unfinished(&self) -> impl Iterator<Item = &Execution> {
        self.threads.values().flat_map(|thread| &thread.frames).map(|frame| &frame.execution)
    }

    /// With those that are not over yet, as far as their finished tasks go.
    pub fn root_sums(&self) -> FxHashMap<Kind, RootSums> {
        let mut sums = self.sums.roots.clone();
        self.roots.values().for_each(|root| root.add_to(&mut sums));
        sums
    }

    pub fn apply(&mut self, log: &TaskLog) {
        if log.broken {
            self.withhold("its agent lost task events, because fjbpf stalled or a hook failed; record again");
        } else if log.sequence != self.batches {
            self.withhold("a part of the recording is missing");
        }
        self.batches = log.sequence.wrapping_add(1);
        if self.fault().is_some() {
            return;
        }
        let mut streams: Vec<_> = log
            .threads
            .iter()
            .map(|(tid, entries)| {
                (*tid, entries.iter().peekable(), self.threads.remove(tid).unwrap_or_default())
            })
            .collect();
        let mut next: BinaryHeap<_> = (0..streams.len()).map(|index| Reverse((Nanos(0), index))).collect();
        while let Some(Reverse((_, index))) = next.pop() {
            let (tid, entries, thread) = &mut streams[index];
            let until = next.peek().map_or(Nanos(u64::MAX), |Reverse((time, _))| *time);
            while let Some(entry) = entries.next_if(|entry| entry.time <= until) {
                self.step(*tid, thread, &entry);
            }
            next.extend(entries.peek().map(|entry| Reverse((entry.time, index))));
        }
        for (tid, _, mut thread) in streams {
            let (sums, more) = (self.sums.threads.entry(tid).or_default(), std::mem::take(&mut thread.spent));
            sums.in_calls = sums.in_calls.saturating_add(more.in_calls);
            sums.between = sums.between.saturating_add(more.between);
            sums.hooks = sums.hooks.saturating_add(more.hooks);
            sums.uncharted = sums.uncharted.saturating_add(more.uncharted);
            self.threads.insert(tid, thread);
        }
        let is_quiet =
            |thread: &Thread| thread.clock.last.is_none_or(|last| log.time - last > THREAD_KEPT_FOR);
        self.threads
            .retain(|_, thread| !thread.frames.is_empty() || thread.outside.pauses > 0 || !is_quiet(thread));
    }

    /// The most that were running and queued since the last call.
    pub fn take_most(&mut self) -> [u64; 2] {
        std::mem::replace(&mut self.most, self.now)
    }

    fn step(&mut self, tid: Tid, thread: &mut Thread, entry: &Entry) {
        self.charge(thread, entry);
        let (key, thrown) = (entry.key, thread.thrown.take());
        match entry.kind {
            kind::SPAWN => self.spawn(tid, thread, entry),
            kind::PAUSE => thread.strand().pauses = thread.strand().pauses.saturating_add(1),
            kind::RESUME => thread.strand().pauses = thread.strand().pauses.saturating_sub(1),
            kind::JOINED => self.join(thread, entry),
            kind::BEGIN => self.begin(tid, thread, entry),
            kind::END => self.end(thread, entry),
            kind::UNFORK => {
                self.sums.unforks += 1;
                self.take_out(key, tid, true);
            }
            kind::REINITIALIZE => {
                self.sums.reuses += 1;
                self.identities.forget(key);
                self.arrivals.remove(key);
                self.taken.remove(key);
            }
            kind::QUIET => {
                let root = thread.frames.last().and_then(|frame| self.roots.get(&frame.root));
                let strand = thread.strand();
                strand.path.merge(root.map_or(&self.longest, |root| &root.longest));
                strand.pauses = strand.pauses.saturating_sub(1);
            }
            kind::COMPLETE if entry.has(flag::FUTURE) => self.futures.insert(key, thread.here()),
            kind::COMPLETE => {
                if thrown.as_ref().is_none_or(|(thrower, _)| *thrower != key) {
                    self.sums.cancelled += u64::from(self.take_out(key, tid, false));
                    self.identities.finish(
                        key,
                        thrown.as_ref().map_or_else(|| thread.here(), |(_, finish)| finish.clone()),
                    );
                }
                thread.thrown = thrown;
            }
            kind::ARRIVE => {
                let (mut path, mut nodes) = self.arrivals.remove(key).unwrap_or_default();
                path.merge(&thread.strand().path);
                nodes.extend(self.executions.as_ref().map(|_| thread.node()));
                self.arrivals.insert(key, (path, nodes));
            }
            kind::GATHER => {
                let (path, nodes) = self.arrivals.remove(key).unwrap_or_default();
                self.depend(thread, &path, nodes);
            }
            _ => thread.thrown = thrown,
        }
    }

    /// Gives the time since the thread's last entry to whatever was running.
    fn charge(&mut self, thread: &mut Thread, entry: &Entry) {
        let interval = thread.clock.advance(entry, &mut self.hook_cost);
        thread.spent.hooks = thread.spent.hooks.saturating_add(interval.hooks);
        let sum = match thread.frames.last_mut() {
            Some(Frame { execution, strand, .. }) if strand.pauses == 0 => {
                self.sums.shape.add(
                    strand.path.forked_length.saturating_sub(self.sums.origin.forked_length),
                    interval.program,
                );
                strand.path.extend(execution.kind, interval.program);
                execution.cpu = execution.cpu.saturating_add(interval.program);
                &mut grown(&mut self.sums.types, execution.kind.into()).cpu
            }
            None if thread.outside.pauses == 0 => &mut thread.unclaimed,
            _ => &mut thread.spent.in_calls,
        };
        *sum = sum.saturating_add(interval.program);
        let sum = match entry.kind {
            kind::CLOCK | kind::IDLE => return,
            kind::SPAWN | kind::PAUSE => &mut thread.spent.uncharted,
            kind::BEGIN if entry.has(flag::DIRECT) => &mut thread.spent.uncharted,
            _ => &mut thread.spent.between,
        };
        *sum = sum.saturating_add(std::mem::take(&mut thread.unclaimed));
    }

    /// A task that the thread starts: a child of the one that it is running, or else a new root.
    fn offspring(&mut self, tid: Tid, thread: &Thread) -> Spawn {
        self.spawns += 1;
        let Some(Frame { execution, root, strand, .. }) = thread.frames.last() else {
            let mut path = self.settled.clone();
            path.merge(&thread.outside.path);
            return self.new_root(Spawn { tid, path, ..Spawn::default() });
        };
        self.roots.entry(*root).and_modify(|root| root.live += 1);
        Spawn {
            tid,
            parent: execution.id,
            root: *root,
            depth: execution.depth.saturating_add(1),
            is_fork: false,
            path: strand.path.clone(),
        }
    }

    fn new_root(&mut self, spawn: Spawn) -> Spawn {
        let root =
            Root { kind: None, start: spawn.path.clone(), longest: spawn.path.clone(), work: 0, live: 1 };
        self.roots.insert(self.spawns, root);
        Spawn { root: self.spawns, ..spawn }
    }

    fn release(&mut self, id: u64, work: u64, path: &Path) {
        let Some(root) = self.roots.get_mut(&id) else { return };
        (root.work, root.live) = (root.work.saturating_add(work), root.live - 1);
        root.longest.merge(path);
        if root.live == 0 {
            self.settled.merge(&root.longest);
            root.add_to(&mut self.sums.roots);
            self.roots.remove(&id);
        }
    }

    fn count(&mut self, which: usize, change: i64) {
        self.now[which] = self.now[which].saturating_add_signed(change);
        self.most[which] = self.most[which].max(self.now[which]);
    }

    fn spawn(&mut self, tid: Tid, thread: &mut Thread, entry: &Entry) {
        let is_fork = entry.has(flag::FORK);
        *if is_fork { &mut self.sums.forks } else { &mut self.sums.submissions } += 1;
        if !entry.has(flag::MOOT) {
            let mut spawn = Spawn { is_fork, ..self.offspring(tid, thread) };
            spawn.path.hops += 1;
            self.identities.queue(entry.key, spawn);
            self.count(QUEUED, 1);
        }
        thread.strand().pauses = thread.strand().pauses.saturating_add(1);
    }

    /// Returns whether the task was queued.
    fn take_out(&mut self, key: u32, by: Tid, is_unfork: bool) -> bool {
        let Some(spawn) = self.identities.dequeue(key, by) else { return false };
        self.count(QUEUED, -1);
        self.release(spawn.root, 0, &Path::default());
        self.taken.insert(key, (spawn, is_unfork));
        true
    }

    fn begin(&mut self, tid: Tid, thread: &mut Thread, entry: &Entry) {
        if thread.frames.len() >= MAX_NESTING {
            return self.withhold("its tasks nest more than a million deep");
        }
        let is_direct = entry.has(flag::DIRECT);
        let queued = if is_direct { None } else { self.identities.dequeue(entry.key, tid) };
        let spawned = |spawn: &Spawn| if spawn.is_fork { How::Forked } else { How::Submitted };
        let (how, spawn) = match queued {
            Some(spawn) => {
                self.count(QUEUED, -1);
                (spawned(&spawn), spawn)
            }
            None => match self.taken.remove(entry.key) {
                // A thief had already picked it up when it was cancelled.
                Some((spawn, false)) if !is_direct => {
                    (self.spawns, self.sums.cancelled) =
                        (self.spawns + 1, self.sums.cancelled.saturating_sub(1));
                    (spawned(&spawn), self.new_root(spawn))
                }
                taken => {
                    let mut spawn = self.offspring(tid, thread);
                    if let Some((Spawn { path, .. }, true)) =
                        taken.filter(|(forked, _)| forked.root == spawn.root)
                    {
                        (spawn.path.forked_length, spawn.path.hops) = (path.forked_length, path.hops);
                    }
                    (if is_direct { How::Direct } else { How::Invoked }, spawn)
                }
            },
        };
        let (kind, Spawn { parent, root, depth, path, .. }) = (entry.value as Kind, spawn);
        self.nodes += 1;
        self.count(RUNNING, 1);
        self.roots.entry(root).and_modify(|root| _ = root.kind.get_or_insert(kind));
        grown(&mut self.sums.types, kind.into()).direct += u64::from(is_direct);
        let (start, end) = (entry.time, None);
        let execution = Execution {
            id: self.nodes,
            parent,
            kind,
            how,
            depth,
            tid,
            start,
            end,
            cpu: 0,
            threw: false,
            joined: Vec::new(),
        };
        let key = if is_direct { 0 } else { entry.key };
        thread.frames.push(Frame {
            execution,
            key,
            root,
            is_serial: is_direct,
            strand: Strand { path, pauses: 0 },
        });
    }

    /// Tasks above the one that ends were running in a virtual thread that has left this carrier, and end too.
    fn end(&mut self, thread: &mut Thread, entry: &Entry) {
        let Some(place) = thread.frames.iter().rev().take(1024).position(|frame| frame.key == entry.key)
        else {
            return;
        };
        for left in (0..=place).rev() {
            let Some(Frame { mut execution, key, root, is_serial, strand: Strand { path, .. } }) =
                thread.frames.pop()
            else {
                return;
            };
            (execution.end, execution.threw) = (Some(entry.time), left == 0 && entry.has(flag::THREW));
            self.count(RUNNING, -1);
            self.sums.threw += u64::from(execution.threw);
            grown(&mut self.sums.types, execution.kind.into()).sizes.add(execution.cpu);
            grown(&mut self.sums.depths, MAX_DEPTH.min(execution.depth as usize)).add(execution.cpu);
            self.longest.merge(&path);
            self.release(root, execution.cpu, &path);
            if is_serial {
                self.depend(thread, &path, [execution.id]);
            } else {
                let finish = Finish { node: execution.id, parent: execution.parent, path };
                thread.thrown = execution.threw.then(|| (key, finish.clone()));
                if left > 0 || entry.has(flag::DONE) {
                    self.identities.finish(key, finish);
                }
            }
            self.executions.iter_mut().for_each(|all| all.push(execution.clone()));
        }
    }

    fn join(&mut self, thread: &mut Thread, entry: &Entry) {
        let (by, strand) = (thread.node(), thread.strand());
        // One of the pool's ways to wait may use another, as `invoke` uses `join`. Each of an `invokeAll`'s is its own.
        let is_outermost = strand.pauses <= 1 || entry.has(flag::MORE);
        strand.pauses = strand.pauses.saturating_sub((!entry.has(flag::MORE)).into());
        self.sums.joins += u64::from(is_outermost && entry.has(flag::COUNTED));
        let is_future = entry.has(flag::FUTURE);
        match if is_future {
            self.futures.get(entry.key).cloned()
        } else {
            self.identities.join(entry.key, by)
        } {
            Some(finish) => self.depend(thread, &finish.path, [finish.node]),
            None if by != 0 && !is_future && self.identities.has_forgotten() => self.withhold(
                "a task was joined more than 100,000 tasks after it was last used, and by then was forgotten",
            ),
            // It was done before the hooks went in, or from its start.
            None => {}
        }
    }

    fn depend(&mut self, thread: &mut Thread, path: &Path, nodes: impl IntoIterator<Item = u64>) {
        thread.strand().path.merge(path);
        if let Some(Frame { execution, .. }) = thread.frames.last_mut().filter(|_| self.executions.is_some())
        {
            execution.joined.extend(nodes.into_iter().filter(|node| ![0, execution.id].contains(node)));
        }
    }
}
