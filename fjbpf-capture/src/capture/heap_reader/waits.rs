//! Samples a JVM's unmounted virtual threads at intervals, and turns what it finds into time.

use std::sync::Arc;

use fjbpf_common::frameworks::Meaning;
use fjbpf_hotspot::{Census, HeapError, HotSpot, MethodTable, UnmountedState};
use fjbpf_model::units::Nanos;
use fjbpf_unwind::{RawFrame, Waiting};

use super::wait_times::WaitTimes;
use super::{Lacking, Reading};
use crate::capture::raw_event::UnmountedWait;
use crate::symbols::UserStack;

/// The least time between two readings. Unless the threads are few, the budget makes it longer.
const EVERY: Nanos = Nanos::millis(5);
/// Readings are summed by stack, and reported this often.
const REPORT_EVERY: Nanos = Nanos::millis(100);
/// Cached code and methods are dropped when no stack has held them for this long.
const CACHED_FOR: Nanos = Nanos::millis(30_000);

/// A lock's own method is within this many frames of the park.
const CALLS_INTO_A_LOCK: usize = 10;

pub struct Waits {
    census: Census,
    have_begun: bool,
    has_looked_for_layout: bool,
    /// Why it was not found. That is reported once the JVM has a virtual thread.
    lack_of_layout: Option<HeapError>,
    has_reported_untracked: bool,
    times: WaitTimes<(UnmountedState, Vec<RawFrame>)>,
    /// How many threads each stack of the last reading stands for, on average.
    weight: f64,
    /// How many have been made since the last report.
    readings: u32,
    /// Resolves the ids in the stacks.
    methods: Arc<MethodTable>,
    tidied_at: Nanos,
}

impl Waits {
    pub fn new(seed: u64, now: Nanos) -> Self {
        let (have_begun, has_looked_for_layout, has_reported_untracked, methods) = Default::default();
        Self {
            census: Census::with_seed(seed),
            have_begun,
            has_looked_for_layout,
            lack_of_layout: None,
            has_reported_untracked,
            times: WaitTimes::since(now),
            weight: 1.0,
            readings: 0,
            methods,
            tidied_at: now,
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
        self.times.newest().is_some()
    }

    /// Of the last reading.
    pub fn age(&self, now: Nanos) -> Nanos {
        now - self.times.read_at
    }

    /// Whether the last reading found a thread that waits for a monitor, or in a method with one of these meanings.
    pub fn has_waiter_in(&self, meanings: Meaning) -> bool {
        let takes_lock = |frame: &RawFrame| matches!(frame, RawFrame::Java { method, .. } if self.methods[*method].meaning.intersects(meanings));
        let mut stacks = self.times.newest().into_iter().flat_map(|it| it.keys());
        stacks.any(|(state, frames)| match state {
            UnmountedState::Blocked => true,
            UnmountedState::Waiting => frames.iter().take(CALLS_INTO_A_LOCK).any(takes_lock),
            UnmountedState::Runnable => false,
        })
    }

    /// Nothing is known of the time up to now.
    pub fn forget(&mut self, now: Nanos) {
        self.times = WaitTimes::since(now);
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
            Ok(_) => self.times.extend_half_way_to(now),
            Err(HeapError::Collecting) => self.times.extend_to(now),
            Err(_) => {}
        }
        if is_last || has_new_table || now - self.times.start >= REPORT_EVERY {
            self.report(out);
        }
        let Waiting { stacks, weight, torn, lacks_root_set, .. } = found?;
        if has_new_table {
            self.times.forget_readings();
        }
        self.times.add(stacks, weight > 1.0, now);
        (self.weight, self.readings) = (weight, self.readings + 1);
        self.methods = jvm.methods().clone();
        if is_last {
            self.report(out);
        }
        out.extend((torn > 0).then_some(Reading::Torn(torn)));
        if lacks_root_set && !std::mem::replace(&mut self.has_reported_untracked, true) {
            out.push(Reading::Shortfall(Lacking::UntrackedWaits, HeapError::Torn("the JDK's list of them")));
        }
        Ok(EVERY)
    }

    fn report(&mut self, out: &mut Vec<Reading>) {
        let ((start, end), sums) = self.times.take();
        let grain = (end - start).scaled(self.weight / f64::from(std::mem::take(&mut self.readings).max(1)));
        for ((state, frames), time) in sums {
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
