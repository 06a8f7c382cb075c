//! Samples a JVM's unmounted virtual threads at intervals, and turns what it finds into time.
//!
//! Two readings share the time between them. The heap cannot be read during a pause, but no thread moves in one either, so
//! there the reading before it is the one that holds. The first also stands for the time that it took to get it.
//!
//! Where the threads are too many for a reading to have them all, its error would count for as long as a pause lasts.
//! So then the last few readings share any long gap, by turns.

use std::collections::VecDeque;
use std::sync::Arc;

use fjbpf_common::frameworks::Meaning;
use fjbpf_hotspot::{Census, HeapError, HotSpot, MethodTable, UnmountedState};
use fjbpf_model::units::Nanos;
use fjbpf_unwind::{RawFrame, Waiting};
use rustc_hash::FxHashMap;

use super::{Lacking, Reading};
use crate::capture::raw_event::UnmountedWait;
use crate::symbols::UserStack;

/// The least time between two readings. Unless the threads are few, the budget makes it longer.
const EVERY: Nanos = Nanos::millis(5);
/// Readings are summed by stack, and reported this often.
const REPORT_EVERY: Nanos = Nanos::millis(100);
/// How many readings share a gap, and for how long each stands in turn.
const SHARED_BY: usize = 24;
const TURN: Nanos = Nanos::millis(50);
/// Cached code and methods are dropped when no stack has held them for this long.
const CACHED_FOR: Nanos = Nanos::millis(30_000);

/// A lock's own method is within this many frames of the park.
const CALLS_INTO_A_LOCK: usize = 10;

type Stacks = FxHashMap<(UnmountedState, Vec<RawFrame>), f64>;

pub struct Waits {
    census: Census,
    have_begun: bool,
    has_looked_for_layout: bool,
    /// Why it was not found. That is reported once the JVM has a virtual thread.
    lack_of_layout: Option<HeapError>,
    has_reported_untracked: bool,
    /// The number of threads at each stack, at the last readings. The newest comes first.
    held: VecDeque<Stacks>,
    /// When that one was made.
    read_at: Nanos,
    /// How many threads each of its stacks stands for, on average.
    weight: f64,
    /// How many have been made since the last report.
    readings: u32,
    /// The nanoseconds at each stack from `start` to `end`, which have not been reported.
    sums: Stacks,
    start: Nanos,
    end: Nanos,
    /// Resolves the ids in both.
    methods: Arc<MethodTable>,
    tidied_at: Nanos,
}

impl Waits {
    pub fn new(seed: u64, now: Nanos) -> Self {
        let (have_begun, has_looked_for_layout, has_reported_untracked, held, sums, methods) =
            Default::default();
        let (census, [start, end, read_at, tidied_at]) = (Census::with_seed(seed), [now; 4]);
        Self {
            census,
            have_begun,
            has_looked_for_layout,
            lack_of_layout: None,
            has_reported_untracked,
            held,
            read_at,
            weight: 1.0,
            readings: 0,
            sums,
            start,
            end,
            methods,
            tidied_at,
        }
    }

    pub fn have_begun(&self) -> bool {
        self.have_begun
    }

    /// Begins if the JVM has made a virtual thread.
    pub fn look_for_virtual_threads(&mut self, jvm: &HotSpot, now: Nanos, out: &mut Vec<Reading>) {
        if !self.have_begun {
            self.have_begun = jvm.has_virtual_threads();
            self.forget(now);
        }
        let lack = self.lack_of_layout.take_if(|_| self.have_begun);
        out.extend(lack.map(|error| Reading::Shortfall(Lacking::FrozenFrames, error)));
    }

    /// Finds out how the kernel can copy a running virtual thread's frames. That is done before there is any, so that the
    /// first is whole too. The JVM must have started.
    pub fn look_for_frozen_layout(&mut self, jvm: &mut HotSpot, out: &mut Vec<Reading>) {
        if self.has_looked_for_layout || !jvm.may_have_virtual_threads() {
            return;
        }
        match fjbpf_unwind::frozen_layout(jvm) {
            Ok(layout) => out.push(Reading::FrozenLayout(layout)),
            Err(unknown @ HeapError::Unknown(_)) => self.lack_of_layout = Some(unknown),
            Err(_) => return,
        }
        self.has_looked_for_layout = true;
    }

    pub fn has_reading(&self) -> bool {
        !self.held.is_empty()
    }

    /// Of the last reading.
    pub fn age(&self, now: Nanos) -> Nanos {
        now - self.read_at
    }

    /// Whether the last reading found a thread that waits for a monitor, or in a method with one of these meanings.
    pub fn has_waiter_in(&self, meanings: Meaning) -> bool {
        let takes_lock = |frame: &RawFrame| matches!(frame, RawFrame::Java { method, .. } if self.methods[*method].meaning.intersects(meanings));
        let mut stacks = self.held.front().into_iter().flat_map(Stacks::keys);
        stacks.any(|(state, frames)| match state {
            UnmountedState::Blocked => true,
            UnmountedState::Waiting => frames.iter().take(CALLS_INTO_A_LOCK).any(takes_lock),
            UnmountedState::Runnable => false,
        })
    }

    /// Nothing is known of the time up to now.
    pub fn forget(&mut self, now: Nanos) {
        (self.held, self.sums, self.start, self.end) = (VecDeque::new(), Stacks::default(), now, now);
    }

    /// Returns how soon to read again.
    pub fn read(
        &mut self,
        jvm: &mut HotSpot,
        now: Nanos,
        is_last: bool,
        out: &mut Vec<Reading>,
    ) -> Result<Nanos, HeapError> {
        if now - self.tidied_at > CACHED_FOR {
            jvm.forget_unused(std::mem::replace(&mut self.tidied_at, now));
        }
        let found = fjbpf_unwind::waiting(jvm, &mut self.census, now);
        let has_new_table = self.methods.id != jvm.methods().id;
        match found {
            Ok(_) => self.extend_to(self.end + (now - self.end).scaled(0.5)),
            Err(HeapError::Collecting) => self.extend_to(now),
            Err(_) => {}
        }
        if is_last || has_new_table || now - self.start >= REPORT_EVERY {
            self.report(out);
        }
        let Waiting { stacks, weight, torn, lacks_root_set, .. } = found?;
        self.held.truncate(if weight == 1.0 || has_new_table { 0 } else { SHARED_BY - 1 });
        self.held.push_front(stacks);
        (self.weight, self.readings) = (weight, self.readings + 1);
        (self.read_at, self.methods) = (now, jvm.methods().clone());
        self.extend_to(now);
        if is_last {
            self.report(out);
        }
        out.extend((torn > 0).then_some(Reading::Torn(torn)));
        if lacks_root_set && !std::mem::replace(&mut self.has_reported_untracked, true) {
            out.push(Reading::Shortfall(Lacking::UntrackedWaits, HeapError::Torn("the JDK's list of them")));
        }
        Ok(EVERY)
    }

    fn extend_to(&mut self, now: Nanos) {
        while self.end < now && self.has_reading() {
            let turn = ((self.end - self.read_at).0 / TURN.0) as usize;
            let time = if self.held.len() == 1 { now - self.end } else { TURN.min(now - self.end) };
            self.end += time;
            for (stack, threads) in &self.held[turn % self.held.len()] {
                match self.sums.get_mut(stack) {
                    Some(sum) => *sum += threads * time.0 as f64,
                    None => drop(self.sums.insert(stack.clone(), threads * time.0 as f64)),
                }
            }
        }
    }

    fn report(&mut self, out: &mut Vec<Reading>) {
        let (start, end) = (std::mem::replace(&mut self.start, self.end), self.end);
        let grain = (end - start).scaled(self.weight / f64::from(std::mem::take(&mut self.readings).max(1)));
        for ((state, frames), time) in self.sums.drain() {
            let stack = UserStack { frames, methods: Some(self.methods.clone()), ..UserStack::default() };
            out.push(Reading::Wait(UnmountedWait {
                start,
                end,
                state,
                stack,
                time: Nanos(time as u64),
                grain,
            }));
        }
    }
}
