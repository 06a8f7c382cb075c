//! Gives out origins: the ids of stacks that submit tasks. For a new one it fires the `fjbpf:submit` probe, where the kernel takes the stack.
//!
//! Beyond a budget, a task gets the last id that its thread gave to its kind at the same depth of stack. Which submissions get a
//! stack of their own is left to chance, so callers that look alike in this way still get their shares of the tasks.

use std::cell::RefCell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use fjbpf_common::agent::ORIGINS;
use rustc_hash::FxHashMap;

use crate::executors::now;

const SECOND: u64 = 1_000_000_000;
/// The whole JVM takes about this many stacks in each window, of submissions that are chosen by chance.
const WINDOW: u64 = SECOND / 4;
const IN_A_WINDOW: u32 = 125;
/// Besides, it takes so many a second at places that have had none for a second.
const FOR_NEW_PLACES: u64 = 250;
/// An older stack stands for no more tasks.
const USED_FOR: u64 = 10 * SECOND;
const MAX_PLACES: usize = 1024;

/// The hooks' two tables. Their pages are allocated when first touched.
static TABLES: [AtomicU64; 2 * ORIGINS] = [const { AtomicU64::new(0) }; 2 * ORIGINS];

#[derive(Default)]
pub struct Origins {
    last_id: AtomicU32,
    /// One submission in two to this power is chosen.
    halvings: AtomicU32,
    /// The number of the present window, and how many have been chosen in it.
    window: AtomicU64,
    chosen: AtomicU32,
    /// The time by which all the stacks for new places have been earned.
    earned_at: AtomicU64,
    /// An id from before this means nothing to the present profiler.
    began: AtomicU64,
}

/// By the kind of task and the depth of stack: an id, and when it was given.
type Places = FxHashMap<(u32, usize), (u32, u64)>;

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
            let is_new = last.is_none_or(|(_, given)| time - given >= SECOND);
            if !(self.chooses(time) || is_new && self.has_room_for_new_place(time)) {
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

    /// A budget that went to whoever came first would favour the submission that follows a pause.
    fn chooses(&self, time: u64) -> bool {
        let (window, last) = (time / WINDOW, self.window.load(Relaxed));
        if window > last && self.window.compare_exchange(last, window, Relaxed, Relaxed).is_ok() {
            let was_quiet = self.chosen.swap(0, Relaxed) < IN_A_WINDOW / 2;
            let quiet_windows = (window - last - 1 + u64::from(was_quiet)).min(64) as u32;
            self.halvings.store(self.halvings.load(Relaxed).saturating_sub(quiet_windows), Relaxed);
        }
        if fastrand::u32(..).leading_zeros() < self.halvings.load(Relaxed) {
            return false;
        }
        let chosen = self.chosen.fetch_add(1, Relaxed) + 1;
        if chosen >= IN_A_WINDOW && chosen.is_multiple_of(IN_A_WINDOW / 5) {
            self.halvings.fetch_add(1, Relaxed);
        }
        true
    }

    /// A second's worth can be saved up.
    fn has_room_for_new_place(&self, time: u64) -> bool {
        let next = |earned: u64| {
            (earned <= time).then(|| earned.max(time.saturating_sub(SECOND)) + SECOND / FOR_NEW_PLACES)
        };
        self.earned_at.fetch_update(Relaxed, Relaxed, next).is_ok()
    }
}

#[inline(never)]
#[allow(unsafe_code, reason = "the macro is a nop in inline assembly, and a note that describes it")]
fn fire(origin: u32) {
    probe::probe!(fjbpf, submit, origin);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_two_submissions_in_quick_succession_each_is_as_likely_to_be_chosen() {
        fastrand::seed(1);
        let (origins, mut chosen) = (Origins::default(), [0_u32; 2]);
        for request in 0..200_000 {
            for (turn, count) in (0..).zip(&mut chosen) {
                *count += u32::from(origins.chooses(request * SECOND / 10_000 + 1000 * turn));
            }
        }
        assert!(
            chosen[0].abs_diff(chosen[1]) < chosen[0] / 10
                && (4000..12_000).contains(&(chosen[0] + chosen[1])),
            "{chosen:?}"
        );
    }
}
