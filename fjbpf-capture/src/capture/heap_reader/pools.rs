//! Reads a JVM's pools at intervals, and works out what has happened in each since it was last read.

use std::collections::VecDeque;

use fjbpf_hotspot::{Heap, HeapError, HotSpot, PoolReading, Queue};
use fjbpf_model::event::Queues;
use fjbpf_model::units::{Nanos, Pid};
use rustc_hash::FxHashMap;

use super::Reading;
use super::names::Names;

/// How often the pools are read: usually, and when nothing has happened in them for [`QUIET_AFTER`].
const EVERY: (Nanos, Nanos) = (Nanos::millis(20), Nanos::millis(200));
const QUIET_AFTER: Nanos = Nanos::millis(2000);
/// A pool in which nothing happens is reported this often, so that any second of a run shows that it was read.
const REPEAT_EMPTY: Nanos = Nanos::millis(400);
/// The most pools in one reading.
const POOLS: usize = 32;
/// A pool is reached through a worker, which may just have ended.
const WORKERS_TRIED: usize = 3;
const MAX_MARKS: usize = 1024;

#[derive(Default)]
pub struct Pools {
    /// By their keys. One that has no worker is forgotten, since it cannot be reached.
    known: FxHashMap<String, Pool>,
    /// When any had a task queued or taken.
    active_at: Nanos,
}

#[derive(Default)]
struct Pool {
    tried_at: Nanos,
    last: Option<Last>,
    /// The takes that have been counted and not reported.
    takes_owed: u64,
    told_at: Nanos,
    /// By the queue's place in the pool.
    submissions: FxHashMap<u32, Submissions>,
}

#[derive(Clone, Copy)]
struct Last {
    time: Nanos,
    takes: u64,
    parallelism: u32,
    was_empty: bool,
}

/// A submission queue is first in, first out. So each reading marks its newest task, which has waited since then for as
/// long as the queue's base has not passed it.
struct Submissions {
    base: i32,
    /// Oldest first: the queue's top at a reading, and the time.
    marks: VecDeque<(i32, Nanos)>,
}

impl Pools {
    /// Returns how soon to read again.
    pub fn read(
        &mut self,
        jvm: &HotSpot,
        names: &Names,
        now: Nanos,
        is_last: bool,
        out: &mut Vec<Reading>,
    ) -> Result<Nanos, HeapError> {
        let mut workers = FxHashMap::<&str, (Vec<u64>, bool)>::default();
        for (worker, key, is_young) in names.workers() {
            let (threads, are_all_young) = workers.entry(key).or_insert((Vec::new(), true));
            threads.push(worker);
            *are_all_young &= is_young;
        }
        self.known.retain(|key, _| workers.contains_key(key.as_str()));
        let mut chosen: Vec<_> = workers.into_iter().collect();
        chosen.sort_by_key(|(key, _)| self.known.get(*key).map(|pool| pool.tried_at));
        chosen.truncate(POOLS);
        let read_each = |heap: &Heap| {
            Ok(chosen.iter().map(|(key, (threads, _))| through_any(heap, threads, key)).collect())
        };
        let readings: Vec<Result<_, _>> = jvm.read_heap(read_each)?;

        if let Some(Err(error)) = readings.first().filter(|_| readings.iter().all(Result::is_err)) {
            return Err(error.clone());
        }
        for ((key, (_, are_all_young)), reading) in chosen.iter().zip(readings) {
            let pool = self.known.entry((*key).into()).or_default();
            pool.tried_at = now;
            match reading {
                Ok(reading) => {
                    if pool.add(key, &reading, *are_all_young, now, is_last, out) {
                        self.active_at = now;
                    }
                }
                Err(unknown @ HeapError::Unknown(_)) => return Err(unknown),
                // A collection has begun, or its workers have ended, as the next reading of the names will find.
                Err(_) => {}
            }
        }
        Ok(if now - self.active_at < QUIET_AFTER { EVERY.0 } else { EVERY.1 })
    }
}

fn through_any(heap: &Heap, workers: &[u64], key: &str) -> Result<PoolReading, HeapError> {
    let mut tries = workers.iter().take(WORKERS_TRIED).map(|worker| heap.pool(*worker, key));
    tries
        .find(|result| !matches!(result, Err(HeapError::Torn(_))))
        .unwrap_or(Err(HeapError::Torn("a worker")))
}

impl Pool {
    /// Returns whether anything has happened in the pool. `has_only_young_workers` tells that all which its living
    /// workers have counted belongs to this run.
    fn add(
        &mut self,
        key: &str,
        reading: &PoolReading,
        has_only_young_workers: bool,
        time: Nanos,
        is_last: bool,
        out: &mut Vec<Reading>,
    ) -> bool {
        let (mut queued, mut submitted, mut waited, mut taken) = (0_u32, 0_u32, Nanos(0), 0);
        for queue in &reading.queues {
            if queue.index % 2 == 1 {
                queued = queued.saturating_add(queue.depth);
                continue;
            }
            let fresh = || Submissions { base: queue.base, marks: VecDeque::new() };
            let (more, age) = self.submissions.entry(queue.index).or_insert_with(fresh).follow(queue, time);
            (submitted, waited, taken) =
                (submitted.saturating_add(queue.depth), waited.max(age), taken + more);
        }
        let (parallelism, is_empty) = (reading.parallelism, queued == 0 && submitted == 0);
        let first_takes = if has_only_young_workers { reading.takes_of_ended } else { reading.takes };
        let last = self.last.unwrap_or(Last { time, takes: first_takes, parallelism: 0, was_empty: true });
        self.last =
            Some(Last { time, takes: last.takes.max(reading.takes), parallelism, was_empty: is_empty });
        self.takes_owed = self.takes_owed.saturating_add(reading.takes.saturating_sub(last.takes));

        let is_active = !is_empty || !last.was_empty || taken > 0 || self.takes_owed > 0;
        if is_active || is_last || parallelism != last.parallelism || time - self.told_at >= REPEAT_EMPTY {
            self.told_at = time;
            let (covers, parallelism, taken) = (time - last.time, Some(parallelism), Some(taken));
            let queues =
                Queues { time, pid: Pid(0), pool: 0, queued, submitted, waited, covers, parallelism, taken };
            out.push(Reading::Queues(key.into(), queues));
            out.push(Reading::Takes(key.into(), time, std::mem::take(&mut self.takes_owed)));
        }
        is_active
    }
}

impl Submissions {
    /// Returns how many tasks have been taken since the last reading, and the age of the oldest mark that is left.
    fn follow(&mut self, Queue { base, depth, .. }: &Queue, now: Nanos) -> (u64, Nanos) {
        let taken = base.wrapping_sub(std::mem::replace(&mut self.base, *base)).max(0).cast_unsigned();
        while self.marks.pop_front_if(|(top, _)| *depth == 0 || top.wrapping_sub(*base) <= 0).is_some() {}
        let top = base.wrapping_add_unsigned(*depth);
        if *depth > 0
            && self.marks.len() < MAX_MARKS
            && self.marks.back().is_none_or(|(newest, _)| *newest != top)
        {
            self.marks.push_back((top, now));
        }
        (taken.into(), self.marks.front().map_or(Nanos(0), |(_, marked)| now - *marked))
    }
}
