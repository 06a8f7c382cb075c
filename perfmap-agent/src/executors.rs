//! Times the tasks in executors' queues, and counts those that are rejected.
//!
//! A task cannot be wrapped, since the program could tell. So its time of submission is kept here, under its identity hash. Where one
//! object is queued many times, its submissions are taken to leave in order.

use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use fjbpf_common::agent::{ExecutorCounts, MAX_EXECUTORS, Shared, wait_bucket};
use rustc_hash::FxHashMap;
use rustix::time::{ClockId, clock_gettime};

use crate::lock;
use crate::submissions::{Submission, Submissions};

/// Executors are spread over so many locks.
const SHARDS: usize = 64;
/// In all executors together. It takes about 4 MB.
const MAX_QUEUED: usize = 100_000;

pub struct Executors {
    shared: &'static Shared,
    /// By the executor's identity hash.
    shards: [Mutex<FxHashMap<u32, Executor>>; SHARDS],
    /// The entries of the shared table that no executor has now.
    free: Mutex<Vec<usize>>,
    queued: AtomicUsize,
    /// The heartbeat at the last search for executors to forget.
    swept_at: Mutex<Option<u64>>,
}

struct Executor {
    entry: usize,
    queue: Submissions,
    /// The heartbeat at its last use.
    used_at: u64,
}

/// In nanoseconds.
pub fn now() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec.cast_unsigned() * 1_000_000_000 + time.tv_nsec.cast_unsigned()
}

impl Executors {
    pub fn new(shared: &'static Shared) -> Self {
        let (free, queued, swept_at) = Default::default();
        Self { shared, shards: std::array::from_fn(|_| Mutex::default()), free, queued, swept_at }
    }

    /// When the hooks go in or come off.
    pub fn forget_all(&self) {
        self.forget(|_| true);
    }

    fn forget(&self, is_done: impl Fn(&Executor) -> bool) {
        for shard in &self.shards {
            for (_, executor) in lock(shard).extract_if(|_, executor| is_done(executor)) {
                self.queued.fetch_sub(executor.queue.len(), Relaxed);
                lock(&self.free).push(executor.entry);
            }
        }
    }

    /// An executor that has been shut down is never heard of again, and tasks may be left in its queue. So when room runs out, those
    /// are forgotten that have not been used for a while. By then the profiler has read their counts.
    fn make_room(&self) {
        let beat = self.shared.header.heartbeat.load(Acquire);
        if lock(&self.swept_at).replace(beat) != Some(beat) {
            self.forget(|executor| {
                beat.wrapping_sub(executor.used_at) >= if executor.queue.len() == 0 { 4 } else { 40 }
            });
        }
    }

    fn new_entry(&self) -> Option<usize> {
        let used = &self.shared.header.executors_used;
        let next = |used: u32| ((used as usize) < MAX_EXECUTORS).then_some(used + 1);
        lock(&self.free)
            .pop()
            .or_else(|| used.fetch_update(Release, Relaxed, next).ok().map(|entry| entry as usize))
    }

    /// `None` if there is no room for another executor.
    fn with<T>(&self, key: u32, change: impl FnOnce(&mut Executor, &ExecutorCounts) -> T) -> Option<T> {
        let mut shard = lock(&self.shards[key as usize % SHARDS]);
        if !shard.contains_key(&key) {
            let Some(entry) = self.new_entry() else {
                drop(shard);
                self.shared.header.lost.fetch_add(1, Relaxed);
                self.make_room();
                return None;
            };
            self.shared.executors[entry].worker.store(0, Relaxed);
            self.shared.executors[entry].key.store(key, Release);
            shard.insert(key, Executor { entry, queue: Submissions::default(), used_at: 0 });
        }
        let executor = shard.get_mut(&key)?;
        executor.used_at = self.shared.header.heartbeat.load(Relaxed);
        Some(change(executor, &self.shared.executors[executor.entry]))
    }

    pub fn submitted(&self, key: u32, task: u32, origin: u32) {
        let is_full = || self.queued.load(Relaxed) >= MAX_QUEUED;
        if is_full() {
            self.make_room();
        }
        let (is_full, time) = (is_full(), now());
        self.with(key, |executor, _| {
            // A policy may discard tasks unseen, and their entries would keep all later ones out.
            if is_full && executor.queue.len() >= MAX_QUEUED / 2 {
                self.queued.fetch_sub(std::mem::take(&mut executor.queue).len(), Relaxed);
            } else if is_full {
                return;
            }
            executor.queue.add(Submission { task, time, origin });
            self.queued.fetch_add(1, Relaxed);
        });
    }

    fn note_removed(&self, submission: Option<Submission>) -> Option<Submission> {
        submission.inspect(|_| _ = self.queued.fetch_sub(1, Relaxed))
    }

    /// The task will not be run. With `rejected_by`, which is a worker's id or 0, the executor has refused it.
    pub fn withdrawn(&self, key: u32, task: u32, rejected_by: Option<u64>) {
        self.with(key, |executor, counts| {
            let queue = &mut executor.queue;
            self.note_removed(if rejected_by.is_some() {
                queue.remove_last(task)
            } else {
                queue.remove_first(task)
            });
            if let Some(worker @ 1..) = rejected_by {
                counts.worker.store(worker, Relaxed);
            }
            counts.rejected.fetch_add(rejected_by.is_some().into(), Relaxed);
        });
    }

    /// Returns the task's origin. `late` is how long ago a timer was due.
    pub fn taken(&self, key: u32, task: u32, worker: u64, late: Option<u64>) -> Option<u32> {
        let time = now();
        self.with(key, |executor, counts| {
            let submission = self.note_removed(executor.queue.remove_first(task));
            counts.worker.store(worker, Relaxed);
            count_wait(counts, late.or(submission.map(|it| time.saturating_sub(it.time))));
            Some(submission?.origin)
        })?
    }

    /// A task was taken unseen. It is the oldest, if the queue keeps them in order.
    pub fn missed(&self, key: u32) {
        let time = now();
        self.with(key, |executor, counts| {
            count_wait(
                counts,
                self.note_removed(executor.queue.remove_oldest()).map(|it| time.saturating_sub(it.time)),
            );
        });
    }
}

fn count_wait(counts: &ExecutorCounts, wait: Option<u64>) {
    match wait {
        Some(wait) => {
            counts.waited.fetch_add(wait, Relaxed);
            counts.waits[wait_bucket(wait)].fetch_add(1, Relaxed);
        }
        None => _ = counts.untimed.fetch_add(1, Relaxed),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_object_that_is_queued_again_and_again_leaves_in_order() {
        let executors = Executors::new(crate::memory::create().unwrap());
        for origin in 1..=4 {
            executors.submitted(7, 99, origin);
        }
        executors.withdrawn(7, 99, Some(0));
        assert_eq!([(); 4].map(|()| executors.taken(7, 99, 1, None)), [Some(1), Some(2), Some(3), None]);
        let counts = &executors.shared.executors[0];
        assert_eq!([&counts.rejected, &counts.untimed].map(|count| count.load(Relaxed)), [1, 1]);
    }

    #[test]
    fn executors_that_were_shut_down_with_full_queues_make_room_for_others() {
        let executors = Executors::new(crate::memory::create().unwrap());
        for task in 0..2 * MAX_QUEUED as u32 {
            executors.submitted(task % 2000, task, 0);
        }
        assert_eq!(executors.queued.load(Relaxed), MAX_QUEUED);
        executors.shared.header.heartbeat.store(40, Relaxed);
        executors.submitted(5000, 1, 8);
        assert_eq!((executors.taken(5000, 1, 1, None), executors.queued.load(Relaxed)), (Some(8), 0));
    }
}
