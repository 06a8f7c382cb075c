//! Keeps how a JVM's memory has gone over time, and its collections.

use std::collections::{BTreeMap, VecDeque};

use fjbpf_model::event::{Collected, Footprint, Reach, collects_young_only};
use fjbpf_model::units::Nanos;

use crate::profile::summary::{Collection, GcCause, Keeper, Memory, MemoryParts, MemoryTimeline};
use crate::profile::timeline::{Merge, Steps, Timeline};

/// The last so many are listed one by one.
const MOST_COLLECTIONS: usize = 1000;
/// A JVM has a few dozen.
const MOST_CAUSES: usize = 256;
/// Parts of the names of G1's pauses for marking, in one JDK or another, each with how many of those two cycles have.
const MARKING: [(&str, u64); 3] = [("Remark", 2), ("G1Concurrent", 4), ("CGC_", 4)];

#[derive(Default)]
pub struct MemoryTotals {
    last: Option<Footprint>,
    most_resident: u64,
    footprints: Timeline<Last>,
    floors: Timeline<Floor>,
    reachable: Timeline<Floor>,
    /// The first and the last.
    reaches: Option<[Reach; 2]>,
    /// When a survey last found no untouched queue.
    queues_moved_at: Option<Nanos>,
    marking_pauses: u64,
    old_collected_at: Option<Nanos>,
    collections: VecDeque<Collection>,
    /// By collector and cause.
    causes: BTreeMap<(Option<String>, Option<String>), GcCause>,
}

#[derive(Clone, Default)]
struct Last(Option<(u64, MemoryParts<Option<u64>>)>);

impl Merge for Last {
    fn merge(&mut self, later: &Self) {
        self.0 = later.0.or(self.0);
    }
}

/// The least of a step's readings.
#[derive(Clone, Default)]
struct Floor(Option<u64>);

impl Merge for Floor {
    fn merge(&mut self, later: &Self) {
        self.0 = self.0.into_iter().chain(later.0).min();
    }
}

fn parts(it: &Footprint) -> MemoryParts<Option<u64>> {
    let named = [it.heap, it.metaspace, it.code, it.stacks, it.direct_buffers, Some(it.files)];
    MemoryParts {
        heap_bytes: it.heap,
        metaspace_bytes: it.metaspace,
        code_bytes: it.code,
        stack_bytes: it.stacks,
        direct_buffer_bytes: it.direct_buffers,
        file_bytes: Some(it.files),
        // With the heap in it, the rest would say nothing.
        other_bytes: it.heap.map(|_| named.into_iter().flatten().fold(it.resident, u64::saturating_sub)),
    }
}

impl MemoryTotals {
    pub fn add_footprint(&mut self, time: Nanos, footprint: Footprint) {
        self.most_resident = self.most_resident.max(footprint.resident);
        *self.footprints.at(time) = Last(Some((footprint.resident, parts(&footprint))));
        self.last = Some(footprint);
    }

    pub fn add_reach(&mut self, time: Nanos, reach: Reach) {
        self.reachable.at(time).merge(&Floor(Some(reach.bytes)));
        if reach.untouched_queue.is_none() || self.reaches.is_none() {
            self.queues_moved_at = Some(time);
        }
        let first = self.reaches.take().map_or_else(|| reach.clone(), |[first, _]| first);
        self.reaches = Some([first, reach]);
    }

    fn keepers(&self) -> Option<Vec<Keeper>> {
        let [first, last] = self.reaches.as_ref()?;
        let keeper = |(field, bytes): &(String, u64)| Keeper {
            bytes: *bytes,
            field: field.clone(),
            first_bytes: first.keepers.iter().find(|it| it.0 == *field).map(|it| it.1),
        };
        Some(last.keepers.iter().map(keeper).collect())
    }

    /// G1's marking frees little. What it finds goes in later collections, so it takes a second cycle to be sure of the first.
    pub fn add_operation(&mut self, time: Nanos, name: &str) {
        if let Some((_, in_two_cycles)) = MARKING.iter().find(|(part, _)| name.contains(part)) {
            self.marking_pauses += 1;
            self.old_collected_at =
                self.old_collected_at.max((self.marking_pauses >= *in_two_cycles).then_some(time));
        }
    }

    pub fn add_collection(&mut self, time: Nanos, Collected { collector, cause, heap_after, .. }: Collected) {
        self.floors.at(time).merge(&Floor(heap_after));
        let frees_old =
            collector.as_deref().is_some_and(|it| !collects_young_only(it) && it != "G1 Concurrent GC");
        self.old_collected_at = self.old_collected_at.max(frees_old.then_some(time));
        let key = Some((collector.clone(), cause.clone()))
            .filter(|key| self.causes.len() < MOST_CAUSES || self.causes.contains_key(key));
        let new = |(collector, cause): &(_, _)| GcCause {
            count: 0,
            collector: Option::clone(collector),
            cause: Option::clone(cause),
            heap_after_bytes: None,
        };
        let sum = self.causes.entry(key.unwrap_or_default()).or_insert_with_key(new);
        (sum.count, sum.heap_after_bytes) = (sum.count + 1, heap_after);
        if self.collections.len() == MOST_COLLECTIONS {
            self.collections.pop_front();
        }
        self.collections.push_back(Collection {
            end_ns: time,
            collector,
            cause,
            heap_after_bytes: heap_after,
        });
    }

    /// `None` for a recording that has none of this.
    pub fn row(&self, steps: Steps) -> Option<Memory> {
        let (last, footprints) = (self.last?, self.footprints.in_steps(steps));
        let series = |part: fn(&MemoryParts<Option<u64>>) -> Option<u64>| {
            footprints.iter().map(|it| part(&it.0?.1)).collect()
        };
        let mut causes: Vec<_> = self.causes.values().cloned().collect();
        causes.sort_by_key(|it| std::cmp::Reverse(it.count));
        Some(Memory {
            resident_bytes: last.resident,
            most_resident_bytes: self.most_resident,
            limit_bytes: last.limits.cgroup,
            parts: parts(&last),
            heap_limit_bytes: last.limits.heap,
            heap_after_gc_bytes: self.collections.iter().rev().find_map(|it| it.heap_after_bytes),
            keepers: self.keepers(),
            doubtful_growth: None,
            gc_causes: causes,
            collections: self.collections.iter().cloned().collect(),
            timeline: MemoryTimeline {
                resident_bytes: footprints.iter().map(|it| Some(it.0?.0)).collect(),
                heap_after_gc_bytes: self.floors.in_steps(steps).iter().map(|it| it.0).collect(),
                reachable_bytes: self.reachable.in_steps(steps).iter().map(|it| it.0).collect(),
                parts: MemoryParts {
                    heap_bytes: series(|it| it.heap_bytes),
                    metaspace_bytes: series(|it| it.metaspace_bytes),
                    code_bytes: series(|it| it.code_bytes),
                    stack_bytes: series(|it| it.stack_bytes),
                    direct_buffer_bytes: series(|it| it.direct_buffer_bytes),
                    file_bytes: series(|it| it.file_bytes),
                    other_bytes: series(|it| it.other_bytes),
                },
            },
            limits: last.limits,
            untouched_queue: self
                .reaches
                .as_ref()
                .and_then(|[_, last]| last.untouched_queue.clone())
                .zip(self.queues_moved_at),
            old_collected_at: self.old_collected_at,
            age: last.age,
        })
    }
}
