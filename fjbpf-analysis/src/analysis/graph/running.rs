//! Tracks what is under way: each thread's stack of executions, and the roots that they descend from.

use fjbpf_model::event::ThreadSums;
use fjbpf_model::units::{Nanos, Tid};
use rustc_hash::FxHashMap;

use super::clock::Clock;
use super::identity::Finish;
use super::path::{Kind, Path};
use super::sums::RootSums;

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

pub struct Frame {
    pub execution: Execution,
    pub key: u32,
    pub root: u64,
    /// The task was taken back or called directly, so whatever is below it on the stack goes on from its end.
    pub is_serial: bool,
    /// It has been completed by a call of its own.
    pub is_completed: bool,
    pub strand: Strand,
}

#[derive(Default)]
pub struct Strand {
    pub path: Path,
    /// Open calls into the pool.
    pub pauses: u32,
}

#[derive(Default)]
pub struct Thread {
    pub clock: Clock,
    /// What runs outside any task does no work, but passes dependencies on.
    pub outside: Strand,
    pub frames: Vec<Frame>,
    /// The execution that has just thrown. The pool passes its exception on before anything else happens.
    pub thrown: Option<Box<(u32, Finish)>>,
    pub spent: ThreadSums,
    /// Time with no task on its stack, until the next entry tells whose it was.
    pub unclaimed: u64,
}

impl Thread {
    pub fn strand(&mut self) -> &mut Strand {
        self.frames.last_mut().map_or(&mut self.outside, |frame| &mut frame.strand)
    }

    /// What the thread does next follows `path`. The `nodes` on its end are given only if the executions are wanted.
    pub fn depend(&mut self, path: &Path, nodes: impl IntoIterator<Item = u64>) {
        self.strand().path.merge(path);
        if let Some(Frame { execution, .. }) = self.frames.last_mut() {
            execution.joined.extend(nodes.into_iter().filter(|node| ![0, execution.id].contains(node)));
        }
    }

    pub fn here(&self) -> Finish {
        let strand = self.frames.last().map_or(&self.outside, |frame| &frame.strand);
        Finish { node: self.node(), parent: 0, path: strand.path.clone() }
    }

    pub fn node(&self) -> u64 {
        self.frames.last().map_or(0, |frame| frame.execution.id)
    }
}

/// A task that was started from outside the pools, with all that descends from it.
pub struct Root {
    pub kind: Option<Kind>,
    pub start: Path,
    pub longest: Path,
    pub work: u64,
    /// How many of this root's tasks are queued or running.
    pub live: u64,
    pub began_in_window: bool,
}

impl Root {
    pub fn add_to(&self, roots: &mut FxHashMap<Kind, RootSums>) {
        let kind = self.kind.filter(|_| self.began_in_window || self.work > 0);
        if let Some(sums) = kind.map(|kind| roots.entry(kind).or_default()) {
            sums.count += 1;
            sums.work = sums.work.saturating_add(self.work);
            sums.span.add(self.start.run.length, self.longest.run.length);
            sums.forked_span.add(self.start.forked.length, self.longest.forked.length);
        }
    }
}
