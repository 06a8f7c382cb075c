//! Defines what the task model finds in one JVM's task log. `docs/task-model.md` defines the terms.

use minicbor::{Decode, Encode};

use crate::units::{Birth, Nanos, Pid, Tid};

/// The results for a JVM's whole run. A recorder works them out as the log comes, and stores them at its end.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct TaskGraph {
    #[n(0)]
    pub pid: Pid,
    #[n(1)]
    pub birth: Birth,
    /// The recording has the log too.
    #[n(2)]
    pub has_log: bool,
    /// Or else why they cannot be trusted.
    #[n(3)]
    pub results: Result<GraphResults, String>,
}

/// Task types go by the agent's numbers for them. Each pair is of the span and of the forked span.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct GraphResults {
    #[n(0)]
    pub types: Vec<TypeResults>,
    /// By depth.
    #[n(1)]
    pub depths: Vec<Option<OwnTimes>>,
    #[n(2)]
    pub roots: Vec<RootResults>,
    #[n(3)]
    pub threads: Vec<(Tid, ThreadSums)>,
    #[n(4)]
    pub counts: GraphCounts,
    #[n(5)]
    pub spans: [Nanos; 2],
    /// What each type has of those.
    #[n(6)]
    pub critical: [Vec<(u16, Nanos)>; 2],
    /// The tasks that were queued along the forked span.
    #[n(7)]
    pub hops: u64,
    #[n(8)]
    pub shape: SpanShape,
    /// The time for which some task was running.
    #[n(9)]
    pub busy: Nanos,
    /// The executions that were still under way.
    #[n(10)]
    pub unfinished: usize,
    #[n(11)]
    pub guesses: u64,
    #[n(12)]
    pub hook_cost: Nanos,
    /// From each time after the run's start until the next: the most that were begun and not ended, and that were queued.
    #[n(13)]
    pub most: Vec<(Nanos, [u64; 2])>,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct TypeResults {
    #[n(0)]
    pub kind: u16,
    /// With that of the executions that are still running.
    #[n(1)]
    pub cpu: Nanos,
    /// The executions that were begun: by the pool, and by a call.
    #[n(2)]
    pub executed: u64,
    #[n(3)]
    pub direct: u64,
    /// Those that began before a time range and reach into it.
    #[n(4)]
    pub carried_over: u64,
    #[n(5)]
    pub threw: u64,
    /// Of those that have ended, if any has.
    #[n(6)]
    pub sizes: Option<OwnTimes>,
    #[n(7)]
    pub has_unfinished: bool,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct OwnTimes {
    #[n(0)]
    pub count: u64,
    #[n(1)]
    pub total: Nanos,
    /// The 50th, 90th, 99th and 100th.
    #[n(2)]
    pub percentiles: [Nanos; 4],
    /// For each doubling: the time that it stays below, and its executions.
    #[n(3)]
    pub histogram: Vec<(Nanos, u64)>,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct RootResults {
    #[n(0)]
    pub kind: u16,
    #[n(1)]
    pub count: u64,
    #[n(2)]
    pub work: Nanos,
    #[n(3)]
    pub spans: [Nanos; 2],
}

/// A thread's nanoseconds of CPU time outside its tasks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub struct ThreadSums {
    /// In calls that tasks or outside code made to the pool.
    #[n(0)]
    pub in_calls: u64,
    /// From one task to the next. For a worker that is the pool's time too.
    #[n(1)]
    pub between: u64,
    /// In the program's code outside any task. For a worker that is a task from before the hooks.
    #[n(2)]
    pub uncharted: u64,
    #[n(3)]
    pub hooks: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub struct GraphCounts {
    #[n(0)]
    pub forks: u64,
    #[n(1)]
    pub submissions: u64,
    #[n(2)]
    pub joins: u64,
    #[n(3)]
    pub unforks: u64,
    #[n(4)]
    pub reuses: u64,
    #[n(5)]
    pub cancelled: u64,
}

/// The work that could be done in each step along the forked span, given as many cores as it could use.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct SpanShape {
    #[n(0)]
    pub step: Nanos,
    #[n(1)]
    pub works: Vec<Nanos>,
}

impl SpanShape {
    /// In nanoseconds. Each step takes as long as its work does on that many cores, but no less than its own length.
    pub fn time_on(&self, cores: u32) -> f64 {
        self.works
            .iter()
            .map(|work| (work.0 as f64 / f64::from(cores)).max(self.step.min(*work).0 as f64))
            .sum()
    }
}
