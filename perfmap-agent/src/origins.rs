//! Gives out origins: the ids of stacks that submit tasks. For a new one it fires the `fjbpf:submit` probe, where the kernel takes the stack.
//!
//! Beyond a budget, a task gets the last id that its thread gave to its kind at the same depth of stack. Which submissions get a
//! stack of their own is left to chance, so callers that look alike in this way still get their shares of the tasks.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use fjbpf_common::agent::ORIGINS;

use crate::executors::now;

const SECOND: u64 = 1_000_000_000;
/// Stacks a second in the whole JVM: for any submission, and besides for those whose place has had none for a second.
const RATES: [u64; 2] = [500, 250];
/// fjbpf keeps a stack for longer than this.
const USED_FOR: u64 = 10 * SECOND;
const MAX_PLACES: usize = 1024;

/// The hooks' two tables. Their pages are allocated when first touched.
static TABLES: [AtomicU64; 2 * ORIGINS] = [const { AtomicU64::new(0) }; 2 * ORIGINS];

#[derive(Default)]
pub struct Origins {
    last_id: AtomicU32,
    /// For each rate, the time by which all the stacks so far have been earned.
    earned_at: [AtomicU64; 2],
    /// An id from before this means nothing to the present profiler.
    began: AtomicU64,
}

/// By the kind of task and the depth of stack: an id, and when it was given.
type Places = HashMap<(u32, usize), (u32, u64)>;

thread_local!(static PLACES: RefCell<Places> = RefCell::default());

impl Origins {
    pub fn begin(&self) {
        self.began.store(now(), Relaxed);
    }

    pub fn tables(&self) -> u64 {
        TABLES.as_ptr() as u64
    }

    /// The id of a stack that stands for this thread's. `None` if there is none, and no budget for one.
    pub fn of_this_stack(&self, kind: u32) -> Option<u32> {
        let time = now();
        let place = (kind, &raw const time as usize);
        let find = |places: &RefCell<Places>| {
            let mut places = places.borrow_mut();
            let is_usable = |given: u64| given >= self.began.load(Relaxed) && time - given < USED_FOR;
            let last = places.get(&place).copied().filter(|(_, given)| is_usable(*given));
            if !self.spend(0, time)
                && (last.is_some_and(|(_, given)| time - given < SECOND) || !self.spend(1, time))
            {
                return last.map(|(id, _)| id);
            }
            let id = self.last_id.fetch_add(1, Relaxed).wrapping_add(1);
            fire(id);
            if places.len() >= MAX_PLACES {
                places.clear();
            }
            places.insert(place, (id, time));
            Some(id)
        };
        PLACES.try_with(find).ok()?
    }

    /// A second's worth can be saved up.
    fn spend(&self, budget: usize, time: u64) -> bool {
        let next = |earned: u64| {
            (earned <= time).then(|| earned.max(time.saturating_sub(SECOND)) + SECOND / RATES[budget])
        };
        self.earned_at[budget].fetch_update(Relaxed, Relaxed, next).is_ok()
    }
}

#[inline(never)]
#[allow(unsafe_code, reason = "the macro is a nop in inline assembly, and a note that describes it")]
fn fire(origin: u32) {
    probe::probe!(fjbpf, submit, origin);
}
