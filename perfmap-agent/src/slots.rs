//! Hands out slots, which live as long as their thread, and counters, which stay with their slot.

use std::cell::OnceCell;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, Release};

use fjbpf_common::agent::{Counter, MAX_SLOTS, Shared};

use crate::lock;

pub struct Slots {
    shared: &'static Shared,
    /// The last one given back is the next one used, so that few slots and counters are ever touched.
    free: Mutex<Vec<u16>>,
    adding_counter: Mutex<()>,
}

/// Gives its slot back when the thread ends.
struct Held(&'static Slots, u16);

thread_local!(static HELD: OnceCell<Held> = const { OnceCell::new() });

impl Slots {
    pub fn new(shared: &'static Shared) -> Self {
        Self {
            shared,
            free: Mutex::new((0..MAX_SLOTS as u16).rev().collect()),
            adding_counter: Mutex::default(),
        }
    }

    pub fn current(&'static self) -> Option<u16> {
        let find = |held: &OnceCell<Held>| match held.get() {
            Some(held) => Some(held.1),
            None => self.claim().map(|index| held.get_or_init(|| Held(self, index)).1),
        };
        HELD.try_with(find).ok()?
    }

    fn claim(&self) -> Option<u16> {
        let Some(index) = lock(&self.free).pop() else {
            self.shared.header.lost.fetch_add(1, Relaxed);
            return None;
        };
        let (slot, tid) =
            (&self.shared.slots[usize::from(index)], rustix::thread::gettid().as_raw_pid() as u32);
        slot.task_types.store(0, Relaxed);
        slot.origin.store(0, Relaxed);
        slot.tid.store(tid, Relaxed);
        self.shared.slot_index[tid as usize % self.shared.slot_index.len()].store(index, Relaxed);
        Some(index)
    }

    pub fn new_counter(&self, task_type: u32) -> Option<&'static Counter> {
        let header = &self.shared.header;
        let _one_at_a_time = lock(&self.adding_counter);
        let Some(counter) = self.shared.counters.get(header.counters_used.load(Relaxed) as usize) else {
            header.lost.fetch_add(1, Relaxed);
            return None;
        };
        counter.task_type.store(task_type, Relaxed);
        header.counters_used.fetch_add(1, Release);
        Some(counter)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let Self(slots, index) = *self;
        slots.shared.slots[usize::from(index)].tid.store(0, Relaxed);
        lock(&slots.free).push(index);
    }
}
