//! Defines what the model adds up. None of it grows with the number of tasks.

use fjbpf_model::event::{GraphCounts, ThreadSums};
use fjbpf_model::units::Tid;
use hdrhistogram::Histogram;
use rustc_hash::FxHashMap;

use super::cover::Cover;
use super::path::{Kind, Path};
use super::shape::Shape;

/// Deeper tasks count at this depth.
pub const MAX_DEPTH: usize = 63;

#[derive(Default)]
pub struct Sums {
    /// By [`Kind`].
    pub types: Vec<TypeSums>,
    pub depths: Vec<Sizes>,
    pub roots: FxHashMap<Kind, RootSums>,
    pub threads: FxHashMap<Tid, ThreadSums>,
    pub shape: Shape,
    pub counts: GraphCounts,
    /// The time for which some task was running.
    pub busy: u64,
    /// The longest path when the sums began.
    pub origin: Path,
}

#[derive(Clone, Default)]
pub struct TypeSums {
    /// With that of the executions that are still running.
    pub cpu: u64,
    /// Executions that began in the window: by the pool, and by a call.
    pub executed: u64,
    pub direct: u64,
    /// The executions that began before the time range and reach into it.
    pub carried_over: u64,
    pub threw: u64,
    pub sizes: Sizes,
}

/// The own CPU times of executions.
#[derive(Clone, Default)]
pub struct Sizes {
    pub total: u64,
    pub max: u64,
    pub histogram: Option<Histogram<u64>>,
}

impl Sizes {
    pub fn add(&mut self, nanos: u64) {
        self.total = self.total.saturating_add(nanos);
        self.max = self.max.max(nanos);
        let histogram =
            self.histogram.get_or_insert_with(|| Histogram::new(2).expect("two digits are allowed"));
        let _ = histogram.record(nanos);
    }
}

#[derive(Clone, Default)]
pub struct RootSums {
    pub count: u64,
    pub work: u64,
    /// Where along the whole graph's span they lie.
    pub span: Cover,
    pub forked_span: Cover,
}

pub fn grown<T: Default>(table: &mut Vec<T>, index: usize) -> &mut T {
    if index >= table.len() {
        table.resize_with(index + 1, T::default);
    }
    &mut table[index]
}
