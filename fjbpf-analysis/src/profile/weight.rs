//! Defines what stacks are weighed by: CPU time, blocked time, wall-clock time, or bytes that were allocated or are kept.

use std::cmp::Reverse;
use std::hash::Hash;
use std::ops::{AddAssign, Index, IndexMut};

use fjbpf_model::event::{HeldKind, StackId};
use fjbpf_model::units::Nanos;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::summary::Cost;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Measure {
    #[default]
    Cpu,
    /// Time blocked in a task, or asleep on a thread outside the pools.
    OffCpu,
    Alloc,
    /// All of a thread's time. Only what is neither of the first two is stored under this measure: joins, stops, idle
    /// workers, and waits for a CPU.
    Wall,
    /// The bytes of objects that have outlived a collection, at the end of the range.
    Live,
    /// The bytes from `malloc` and `mmap` that had not been freed by then.
    NativeMemory,
}

impl From<HeldKind> for Measure {
    fn from(kind: HeldKind) -> Self {
        match kind {
            HeldKind::Heap => Self::Live,
            HeldKind::Native => Self::NativeMemory,
        }
    }
}

impl Measure {
    pub const ALL: [Self; 6] =
        [Self::Cpu, Self::OffCpu, Self::Alloc, Self::Wall, Self::Live, Self::NativeMemory];

    pub fn is_in_bytes(self) -> bool {
        matches!(self, Self::Alloc | Self::Live | Self::NativeMemory)
    }

    /// The measures under which its weights are stored.
    pub fn parts(self) -> &'static [Self] {
        match self {
            Self::Cpu => &[Self::Cpu],
            Self::OffCpu => &[Self::OffCpu],
            Self::Alloc => &[Self::Alloc],
            Self::Live => &[Self::Live],
            Self::NativeMemory => &[Self::NativeMemory],
            Self::Wall => &[Self::Cpu, Self::OffCpu, Self::Wall],
        }
    }

    pub fn cost(self, own: u64, total: u64) -> Cost {
        match self {
            Self::Cpu | Self::OffCpu | Self::Wall => {
                Cost::Time { self_ns: Nanos(own), total_ns: Nanos(total) }
            }
            Self::Alloc | Self::Live | Self::NativeMemory => {
                Cost::Memory { self_bytes: own, total_bytes: total }
            }
        }
    }
}

/// One value for each [`Measure`].
#[derive(Default)]
pub struct ByMeasure<T>([T; Measure::ALL.len()]);

impl<T> ByMeasure<T> {
    pub fn from_fn(make: impl FnMut(Measure) -> T) -> Self {
        Self(Measure::ALL.map(make))
    }

    /// The values of a measure's [parts](Measure::parts).
    pub fn parts(&self, measure: Measure) -> impl Iterator<Item = &T> {
        measure.parts().iter().map(|part| &self[*part])
    }

    pub fn map<U>(&self, change: impl FnMut(&T) -> U) -> ByMeasure<U> {
        ByMeasure(self.0.each_ref().map(change))
    }
}

impl<T> Index<Measure> for ByMeasure<T> {
    type Output = T;

    fn index(&self, measure: Measure) -> &T {
        &self.0[measure as usize]
    }
}

impl<T> IndexMut<Measure> for ByMeasure<T> {
    fn index_mut(&mut self, measure: Measure) -> &mut T {
        &mut self.0[measure as usize]
    }
}

#[derive(Clone, Copy, Default)]
pub struct Weight {
    /// The number of sleeps, of objects, or of samples at the rate that was asked for.
    pub count: u64,
    /// Nanoseconds or bytes.
    pub amount: u64,
    pub cycles: u64,
}

impl AddAssign for Weight {
    fn add_assign(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.amount = self.amount.saturating_add(other.amount);
        self.cycles = self.cycles.saturating_add(other.cycles);
    }
}

/// Sums the stacks that have one key, and keeps the heaviest as their example. The heaviest sums come first.
pub fn group<K: Hash + Ord>(
    stacks: impl Iterator<Item = (K, StackId, Weight)>,
) -> impl Iterator<Item = (K, StackId, Weight)> {
    let mut groups: FxHashMap<K, (Weight, (u64, u32))> = FxHashMap::default();
    for (key, stack, weight) in stacks {
        let (sum, heaviest) = groups.entry(key).or_default();
        *sum += weight;
        *heaviest = (*heaviest).max((weight.amount, stack.0));
    }
    let mut groups: Vec<_> =
        groups.into_iter().map(|(key, (sum, (_, stack)))| (key, StackId(stack), sum)).collect();
    groups.sort_by(|a, b| (Reverse(a.2.amount), &a.0).cmp(&(Reverse(b.2.amount), &b.0)));
    groups.into_iter()
}

/// Counts come from a file, which may hold anything, so they saturate.
pub fn add(count: &mut u64, more: u64) {
    *count = count.saturating_add(more);
}
