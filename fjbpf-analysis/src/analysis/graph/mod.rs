//! Follows the task graph of one JVM as its log streams by. `docs/task-model.md` defines the model.
//!
//! The graph is never built. Each running or queued task carries the longest path that leads to it, a dependency
//! takes the longer of two, and the span is the longest of all.

mod clock;
mod cover;
mod identity;
pub mod path;
mod recent;
mod running;
pub mod shape;
mod steps;
pub mod sums;
#[cfg(test)]
mod tests;
mod window;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use fjbpf_model::event::TaskLog;
use fjbpf_model::units::{Nanos, Tid};
use identity::{Finish, Identities, Spawn};
use path::{Kind, Path};
use recent::Recent;
pub use running::{Execution, How};
use running::{Root, Thread};
use rustc_hash::FxHashMap;
use sums::{RootSums, Sums};
pub use window::Window;

/// Until a smaller cost is seen.
const FIRST_HOOK_COST: u64 = 1000;
const REMEMBERED: usize = 1 << 17;
const THREAD_KEPT_FOR: Nanos = Nanos::millis(10_000);
/// With sound hashes, a task collides this often only when 20 million are queued at once.
const MAX_COLLISIONS: f64 = 0.01;

const WEIGHED_EVERY: usize = 1024;
pub const TOO_LARGE: &str = "it took more memory than a recorder may use; record again without --no-task-log";

pub struct Graph {
    pub sums: Sums,
    pub window: Window,
    pub hook_cost: u64,
    /// The types whose work is to be divided by a factor.
    pub faster: FxHashMap<Kind, f64>,
    /// It is withheld once its [size](Self::size) is more than this.
    pub room: usize,
    /// The time of the latest entry.
    time: Nanos,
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
            window: Window::default(),
            room: usize::MAX,
            time: Nanos(0),
            hook_cost: FIRST_HOOK_COST,
            faster: FxHashMap::default(),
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

    /// The most bytes that it can be taking. Each path may have a part for every type, in each of its two chains.
    pub fn size(&self) -> usize {
        let remembered =
            self.identities.finished() + self.taken.len() + self.arrivals.len() + self.futures.len();
        let paths = remembered
            + (self.now[RUNNING] + self.now[QUEUED]) as usize
            + self.roots.len()
            + self.threads.len();
        let types = self.sums.types.len();
        paths * (256 + 32 * types) + types * (64 << 10) + self.sums.threads.len() * 128
    }

    pub fn guesses(&self) -> u64 {
        self.identities.guesses
    }

    /// Counts afresh from now.
    pub fn reset(&mut self) {
        self.sums = Sums { origin: self.longest(), ..Sums::default() };
        for root in self.roots.values_mut() {
            (root.start, root.work) = (root.longest.clone(), 0);
        }
    }

    pub fn longest(&self) -> Path {
        let mut longest = self.longest.clone();
        for frame in self.threads.values().flat_map(|thread| &thread.frames) {
            longest.merge(&frame.strand.path);
        }
        longest
    }

    pub fn unfinished(&self) -> impl Iterator<Item = &Execution> {
        let running = self.threads.values().flat_map(|thread| &thread.frames).map(|frame| &frame.execution);
        running.filter(|execution| execution.start <= self.window.to)
    }

    /// Nothing that comes later in the log could change the sums.
    pub fn is_past_window(&self) -> bool {
        self.time > self.window.to && self.unfinished().next().is_none()
    }

    /// With those that are not over yet, as far as their finished tasks go.
    pub fn root_sums(&self) -> FxHashMap<Kind, RootSums> {
        let mut sums = self.sums.roots.clone();
        for root in self.roots.values() {
            root.add_to(&mut sums);
        }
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
        let (mut turn, mut steps) = (next.pop(), 0);
        while let Some(Reverse((_, index))) = turn {
            let (tid, entries, thread) = &mut streams[index];
            let until = next.peek().map_or(Nanos(u64::MAX), |Reverse((time, _))| *time);
            while let Some(entry) = entries.next_if(|entry| entry.time <= until) {
                self.step(*tid, thread, &entry);
                steps += 1;
                if steps % WEIGHED_EVERY == 1 && self.size() > self.room {
                    return self.withhold(TOO_LARGE);
                }
            }
            // The earliest of the others is next, and this thread takes its place in the heap.
            turn = match entries.peek().map(|entry| Reverse((entry.time, index))) {
                Some(later) => next.peek_mut().map(|mut first| std::mem::replace(&mut *first, later)),
                None => next.pop(),
            };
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
}
