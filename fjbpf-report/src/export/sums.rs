//! Adds up the weights of stacks, kept apart by thread and task type, for the formats that label them.

use std::io;

use fjbpf_analysis::profile::trace::Traced;
use fjbpf_analysis::profile::{Measure, Profile, TaskIndex, ThreadIndex, Weight};
use fjbpf_common::agent::{ALLOCATION_PERIOD, LIVE_PERIOD};
use fjbpf_common::kernel::NATIVE_PERIOD;
use fjbpf_model::event::StackId;
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::Follower;

pub type Key = (ThreadIndex, Option<TaskIndex>, StackId);

#[derive(Default)]
pub struct Sums([IndexMap<Key, Weight, FxBuildHasher>; Measure::ALL.len()]);

impl Sums {
    pub fn add(&mut self, traced: Traced) {
        if let Traced::Stack { measure, thread, stack, origin, weight, .. } = traced {
            let task = origin.owner.task();
            *self.0[measure as usize].entry((thread, task, stack)).or_default() += weight;
        }
    }

    /// Roughly, in bytes.
    pub fn size(&self) -> usize {
        self.0.iter().map(IndexMap::len).sum::<usize>() * 2 * size_of::<(Key, Weight)>()
    }

    pub fn of(&self, measure: Measure) -> impl Iterator<Item = (Key, Weight)> {
        measure.parts().iter().flat_map(|part| &self.0[*part as usize]).map(|(key, weight)| (*key, *weight))
    }
}

impl Follower for Sums {
    fn take(&mut self, _: &Profile, traced: Traced) -> io::Result<()> {
        self.add(traced);
        Ok(())
    }
}

/// The name and the unit of what a measure counts, and of its amount, as pprof's tools know them.
pub fn value_types(measure: Measure) -> [(&'static str, &'static str); 2] {
    match measure {
        Measure::Cpu => [("samples", "count"), ("cpu", "nanoseconds")],
        Measure::OffCpu => [("sleeps", "count"), ("off_cpu", "nanoseconds")],
        Measure::Wall => [("events", "count"), ("wall", "nanoseconds")],
        Measure::Alloc => [("alloc_objects", "count"), ("alloc_space", "bytes")],
        Measure::Live => [("inuse_objects", "count"), ("inuse_space", "bytes")],
        Measure::NativeMemory => [("native_inuse_objects", "count"), ("native_inuse_space", "bytes")],
    }
}

/// The amount between two samples.
pub fn period(profile: &Profile, measure: Measure) -> i64 {
    match measure {
        Measure::Cpu => {
            profile.session().and_then(|it| 1_000_000_000_i64.checked_div(it.frequency.into())).unwrap_or(0)
        }
        // Sleeps are summed, and not sampled.
        Measure::OffCpu | Measure::Wall => 1,
        Measure::Alloc | Measure::Live if profile.has(Measure::Live) => LIVE_PERIOD.into(),
        Measure::Alloc | Measure::Live => ALLOCATION_PERIOD.into(),
        Measure::NativeMemory => signed(NATIVE_PERIOD),
    }
}

pub fn signed(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}
