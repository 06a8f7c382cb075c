//! Finds who waits for whom, among the threads that the collector has seen asleep for long and a few virtual ones.

use std::sync::Arc;

use fjbpf_hotspot::{HeapError, HotSpot, Party, Presence, UnmountedState, WaitFor};
use fjbpf_model::units::Nanos;
use fjbpf_unwind::{Located, RawFrame};
use rustc_hash::FxHashMap;

use super::Reading;
use super::names::Names;
use crate::capture::raw_event::JavaStack;
use crate::symbols::UserStack;

const EVERY: Nanos = Nanos::millis(400);
/// It takes this many looks to tell any hang. They may overdraw the budget, which a JVM's first readings can use up for seconds.
const URGENT_LOOKS: u32 = 4;

pub struct Standstill {
    wait_for: WaitFor,
    /// The inner tids of the platform threads to start from.
    pub sleepers: Vec<u32>,
    /// Where each unmounted thread was at the last look, by its id, and at how many looks in a row.
    unmounted: FxHashMap<u64, (Vec<RawFrame>, u32)>,
    has_reported_any: bool,
    looks: u32,
}

impl Standstill {
    pub fn new(seed: u64) -> Self {
        let (sleepers, unmounted) = Default::default();
        Self { wait_for: WaitFor::with_seed(seed), sleepers, unmounted, has_reported_any: false, looks: 0 }
    }

    /// When the last thread has woken, one more look reports that.
    pub fn has_work(&self) -> bool {
        !self.sleepers.is_empty() || self.has_reported_any
    }

    pub fn is_urgent(&self) -> bool {
        self.looks < URGENT_LOOKS
    }

    /// Returns how soon to look again.
    pub fn read(
        &mut self,
        jvm: &mut HotSpot,
        names: &Names,
        with_virtual: bool,
        now: Nanos,
        out: &mut Vec<Reading>,
    ) -> Result<Nanos, HeapError> {
        let platform: Vec<_> = self.sleepers.iter().filter_map(|it| names.java_thread(*it)).collect();
        self.looks = self.looks.saturating_add(1);
        let ids = with_virtual.then(|| self.longest_at_each_place());
        let parties = jvm.read_heap(|heap| self.wait_for.look(heap, &platform, ids.as_deref()))?;
        let (before, parties) =
            (std::mem::take(&mut self.unmounted), fjbpf_unwind::parties(jvm, parties, now));
        let with_stack = |Party { id, presence, awaits }| {
            let presence = match presence {
                Presence::Unmounted(Located { frames, unmounted }) => {
                    if unmounted != Some(UnmountedState::Runnable) {
                        let looks =
                            before.get(&id).filter(|(was, _)| *was == frames).map_or(0, |(_, looks)| *looks);
                        self.unmounted.insert(id, (frames.clone(), looks + 1));
                    }
                    let user =
                        UserStack { frames, methods: Some(jvm.methods().clone()), ..UserStack::default() };
                    Presence::Unmounted(Arc::new(JavaStack { user, unmounted }))
                }
                Presence::On(inner_tid) => Presence::On(inner_tid),
                Presence::Ended(name) => Presence::Ended(name),
                Presence::Moving => Presence::Moving,
            };
            Party { id, presence, awaits }
        };
        let parties: Vec<_> = parties.into_iter().map(with_stack).collect();
        self.has_reported_any = !parties.is_empty();
        out.push(Reading::Standstill(now, parties));
        Ok(EVERY)
    }

    /// The ids of the unmounted threads that are worth another look. Those that have stayed for longest come first.
    fn longest_at_each_place(&self) -> Vec<u64> {
        let mut all: Vec<_> = self.unmounted.iter().collect();
        all.sort_by_key(|(id, (_, looks))| (std::cmp::Reverse(*looks), **id));
        let is_first = |(at, (_, (frames, _))): &(usize, &(&u64, &(Vec<RawFrame>, u32)))| {
            all[..*at].iter().all(|(_, (other, _))| other != frames)
        };
        all.iter().enumerate().filter(is_first).map(|(_, (id, _))| **id).collect()
    }
}
