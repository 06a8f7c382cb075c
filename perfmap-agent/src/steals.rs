//! Counts every take by thief and victim, and fires the `fjbpf:steal` probe for as many as a budget allows.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::time::{Duration, Instant};

use fjbpf_common::agent::Shared;

use crate::lock;

/// A probe costs over a microsecond, so each thread may fire this many in each window.
const BUDGET: u32 = 100;
const WINDOW: Duration = Duration::from_millis(100);
/// A thread that has met this many victims, most of them long gone, starts afresh.
const MAX_VICTIMS: usize = 512;

pub struct Steals {
    shared: &'static Shared,
    /// Pairs no longer counted in, oldest first, each with the heartbeat at that time.
    retired: Mutex<VecDeque<(usize, u64)>>,
}

struct Thief {
    steals: &'static Steals,
    pairs: BTreeMap<(u64, u64), usize>,
    window_start: Instant,
    fired: u32,
}

thread_local!(static THIEF: RefCell<Option<Thief>> = const { RefCell::new(None) });

impl Steals {
    pub fn new(shared: &'static Shared) -> Self {
        Self { shared, retired: Mutex::default() }
    }

    /// Victim 0 stands for the submission queues, and taking from those is no steal.
    pub fn count(&'static self, thief: u64, victim: u64, task_type: u32) {
        let count = |me: &RefCell<Option<Thief>>| {
            let mut me = me.borrow_mut();
            let me = me.get_or_insert_with(|| Thief {
                steals: self,
                pairs: BTreeMap::new(),
                window_start: Instant::now(),
                fired: 0,
            });
            // With no room for the pair, the take has been counted as lost.
            let Some(pair) = me.pair(thief, victim) else { return };
            let count = &self.shared.pairs[pair].count;
            count.store(count.load(Relaxed) + 1, Relaxed);
            if victim != 0 && me.may_fire() {
                fire(victim, task_type);
            }
        };
        // It fails only while the thread is exiting.
        let _ = THIEF.try_with(count);
    }

    fn new_pair(&self, thief: u64, victim: u64) -> Option<usize> {
        let header = &self.shared.header;
        let mut retired = lock(&self.retired);
        // Two beats on, a whole reading has begun and ended since the pair was retired.
        let was_read = |(_, beat): &mut (usize, u64)| header.heartbeat.load(Acquire).wrapping_sub(*beat) >= 2;
        let index =
            retired.pop_front_if(was_read).map_or(header.pairs_used.load(Relaxed) as usize, |old| old.0);
        let Some(pair) = self.shared.pairs.get(index) else {
            header.lost.fetch_add(1, Relaxed);
            return None;
        };
        pair.generation.fetch_add(1, SeqCst);
        // A reader that sees any of these must also see that the generation has changed.
        pair.count.store(0, Release);
        pair.thief.store(thief, Release);
        pair.victim.store(victim, Release);
        pair.generation.fetch_add(1, SeqCst);
        header.pairs_used.fetch_max(index as u32 + 1, Release);
        Some(index)
    }
}

impl Thief {
    fn pair(&mut self, thief: u64, victim: u64) -> Option<usize> {
        if let Some(&index) = self.pairs.get(&(thief, victim)) {
            return Some(index);
        }
        if self.pairs.len() >= MAX_VICTIMS {
            self.retire();
        }
        let index = self.steals.new_pair(thief, victim)?;
        self.pairs.insert((thief, victim), index);
        Some(index)
    }

    fn retire(&mut self) {
        let beat = self.steals.shared.header.heartbeat.load(SeqCst);
        lock(&self.steals.retired)
            .extend(std::mem::take(&mut self.pairs).into_values().map(|index| (index, beat)));
    }

    fn may_fire(&mut self) -> bool {
        if self.fired == BUDGET {
            let now = Instant::now();
            if now - self.window_start < WINDOW {
                return false;
            }
            self.window_start = now;
            self.fired = 0;
        }
        self.fired += 1;
        true
    }
}

impl Drop for Thief {
    fn drop(&mut self) {
        self.retire();
    }
}

#[inline(never)]
#[allow(unsafe_code, reason = "the macro is a nop in inline assembly, and a note that describes it")]
fn fire(victim: u64, task_type: u32) {
    probe::probe!(fjbpf, steal, victim, task_type);
}
