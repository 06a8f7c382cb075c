//! Finds a JVM's executors through their threads, and reads their queues at intervals.
//!
//! An executor's address changes, so it is known by its workers. Each new thread is looked at once.

use fjbpf_hotspot::{Heap, HeapError, HotSpot, TaskCount};
use fjbpf_model::event::{Executor, ExecutorLoad, QueueLoad};
use fjbpf_model::text::without_packages;
use fjbpf_model::units::{Nanos, Pid, unique_id};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Reading;
use super::names::{Listed, Names};
use crate::kernel::thread_cpu;

/// How often a queue is read while tasks pass through it, and for how long after the last.
const EVERY: Nanos = Nanos::millis(15);
const QUIET_AFTER: Nanos = Nanos::millis(2000);
/// How often every executor is read, with its count of tasks, and reported.
const REPORT_EVERY: Nanos = Nanos::millis(250);
/// The most threads that one reading looks at, and the most executors that it reads.
const NEW_THREADS: usize = 128;
const EXECUTORS: usize = 32;
/// The most of a CPU that the readings of one queue take. A long queue of timers is dear, and would leave nothing for the others.
const SHARE_OF_EACH: f64 = 0.003;
/// This much of a reading is not counted against that, so that ordinary queues are read whenever the budget allows.
const CHEAP: Nanos = Nanos(200_000);
/// An executor is reached through a worker, which may just have ended.
const WORKERS_TRIED: usize = 3;
const MOST_DORMANT: usize = 256;

/// A thread's `JavaThread` and its inner tid. Either alone may be used again.
type ThreadKey = (u64, u32);

pub struct Executors {
    known: Vec<Known>,
    looked_at: FxHashSet<ThreadKey>,
    /// The last counts of executors that have no worker left, and may get new ones.
    dormant: FxHashMap<Executor, TaskCount>,
    /// How far the JVM's monotonic clock is ahead of the host's.
    clock_offset: i64,
    /// When a collection last got in the way of a reading.
    paused_at: Nanos,
}

struct Known {
    executor: Executor,
    instance: u32,
    /// Never empty.
    workers: Vec<ThreadKey>,
    /// All that its living workers have counted belongs to this run.
    is_young: bool,
    count: Option<TaskCount>,
    /// The last count of one with its name and class, whose workers had all ended.
    earlier: Option<TaskCount>,
    /// Its count is a place in a ring, which is too small to be followed.
    has_lost_count: bool,
    /// What has not been reported is from `reported_at` to `read_at`.
    reported_at: Nanos,
    read_at: Option<Nanos>,
    executed: Option<u64>,
    queue: Option<QueueLoad>,
    tried_at: Nanos,
    /// The CPU time that it takes to read the queue's depth.
    depth_cost: Nanos,
    active_at: Nanos,
}

/// A new thread, with its executor's address and class if it has one.
type Found<'a> = (Listed<'a>, Option<(u64, String)>);

impl Executors {
    pub fn new(clock_offset: i64) -> Self {
        Self {
            known: Vec::new(),
            looked_at: FxHashSet::default(),
            dormant: FxHashMap::default(),
            clock_offset,
            paused_at: Nanos(0),
        }
    }

    /// Brings the executors' workers up to date. It is called after each reading of the names.
    pub fn follow_threads(
        &mut self,
        jvm: &HotSpot,
        names: &Names,
        out: &mut Vec<Reading>,
    ) -> Result<(), HeapError> {
        self.looked_at.retain(|thread| names.is_living(*thread));
        for known in &mut self.known {
            known.workers.retain(|thread| self.looked_at.contains(thread));
        }
        for mut ended in self.known.extract_if(.., |known| known.workers.is_empty()) {
            ended.report(out);
            if self.dormant.len() >= MOST_DORMANT {
                self.dormant.clear();
            }
            self.dormant.extend(ended.count.or(ended.earlier).map(|count| (ended.executor, count)));
        }
        let new: Vec<_> =
            names.threads().filter(|it| !self.looked_at.contains(&it.key)).take(NEW_THREADS).collect();
        if new.is_empty() {
            return Ok(());
        }
        let (mut found, mut places) = jvm.read_heap(|heap| self.look_at(heap, &new))?;
        // Some libraries add to a worker's name while it runs a task.
        found.sort_by_key(|(thread, _)| thread.name.len());
        for (thread, executor) in found {
            self.looked_at.insert(thread.key);
            let Some((address, class)) = executor else { continue };
            let place = *places.entry(address).or_insert_with(|| {
                let executor = Executor { name: executor_name(thread.name, &class), class };
                self.known.push(Known::new(self.dormant.remove(&executor), executor));
                self.known.len() - 1
            });
            let known = &mut self.known[place];
            known.workers.push(thread.key);
            known.is_young &= thread.is_young;
            out.push(Reading::Worker(thread.key.1, known.executor.clone()));
        }
        Ok(())
    }

    /// Also gives, by their addresses, the places of the known executors that the new threads may work for.
    fn look_at<'a>(
        &self,
        heap: &Heap,
        new: &[Listed<'a>],
    ) -> Result<(Vec<Found<'a>>, FxHashMap<u64, usize>), HeapError> {
        let found: Vec<_> =
            new.iter().filter_map(|it| Some((*it, heap.executor_of(it.key.0).ok()?))).collect();
        let classes: FxHashSet<_> =
            found.iter().filter_map(|(_, executor)| Some(&executor.as_ref()?.1)).collect();
        let candidates =
            self.known.iter().enumerate().filter(|(_, known)| classes.contains(&known.executor.class));
        let place = |(place, known): (usize, &Known)| {
            let (address, _) = known.workers.iter().find_map(|worker| heap.executor_of(worker.0).ok()?)?;
            Some((address, place))
        };
        let places = candidates.filter_map(place).collect();
        Ok((found, places))
    }

    pub fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    /// Returns how soon to read again.
    pub fn read(
        &mut self,
        jvm: &HotSpot,
        now: Nanos,
        is_last: bool,
        out: &mut Vec<Reading>,
    ) -> Result<Nanos, HeapError> {
        let is_to_report =
            |known: &Known| is_last || known.read_at.is_none() || now - known.reported_at >= REPORT_EVERY;
        let is_active = |known: &Known| now - known.active_at < QUIET_AFTER;
        let is_due = |it: &Known| is_last || !it.rests(now) && (is_to_report(it) || is_active(it));
        let mut due: Vec<_> = self.known.iter_mut().filter(|it| is_due(it)).collect();
        due.sort_by_key(|known| known.tried_at);
        let has_more = due.len() > EXECUTORS;
        due.truncate(if is_last { usize::MAX } else { EXECUTORS });
        let nano_time = now.0.cast_signed().wrapping_add(self.clock_offset);
        let read = |heap: &Heap, known: &Known| {
            let (mut workers, before) = (known.workers.iter().take(WORKERS_TRIED), thread_cpu());
            let load = workers.find_map(|it| heap.executor_load(it.0, nano_time, is_to_report(known)).ok());
            (load, thread_cpu() - before)
        };
        let loads = jvm.read_heap(|heap| Ok(due.iter().map(|known| read(heap, known)).collect::<Vec<_>>()));
        if matches!(loads, Err(HeapError::Collecting)) {
            self.paused_at = now;
        }
        for (known, (load, cost)) in due.into_iter().zip(loads?) {
            known.tried_at = now;
            // A collection has begun, or its workers have ended, as the next reading of the names will find.
            let Some(load) = load else { continue };
            let is_to_report = is_to_report(known);
            // A reading for a report counts the tasks too.
            known.depth_cost = if is_to_report { known.depth_cost.min(cost) } else { cost };
            known.add(&load, self.paused_at, now);
            if is_to_report {
                known.report(out);
            }
        }
        Ok(if has_more || self.known.iter().any(is_active) { EVERY } else { REPORT_EVERY })
    }
}

/// A worker's last number is its own, so `pool-1-thread-7` gives `pool-1-thread`, and `db-7-io` gives `db-*-io`.
fn executor_name(worker: &str, class: &str) -> String {
    let is_digit = |it: char| it.is_ascii_digit();
    let (numbered, rest) = worker.split_at(worker.trim_end_matches(|it| !is_digit(it)).len());
    let stem = numbered.trim_end_matches(is_digit);
    let name = match (numbered, rest) {
        ("", _) => rest.into(),
        (_, "") => stem.trim_end_matches(['-', '_', '#', '.', ' ']).to_owned(),
        _ => format!("{stem}*{rest}"),
    };
    if name.is_empty() { without_packages(class).into() } else { name }
}

impl Known {
    fn new(earlier: Option<TaskCount>, executor: Executor) -> Self {
        let (workers, count, reported_at, read_at, executed, queue, tried_at, active_at) = Default::default();
        Self {
            executor,
            instance: unique_id() as u32,
            workers,
            is_young: true,
            earlier,
            has_lost_count: false,
            count,
            reported_at,
            read_at,
            executed,
            queue,
            tried_at,
            depth_cost: Nanos(0),
            active_at,
        }
    }

    fn rests(&self, now: Nanos) -> bool {
        now - self.tried_at < (self.depth_cost - CHEAP).scaled(1.0 / SHARE_OF_EACH)
    }

    /// Two depths share the time between them. But nothing moves during a pause, so the first holds until one was last met.
    fn add(&mut self, load: &fjbpf_hotspot::ExecutorLoad, paused_at: Nanos, now: Nanos) {
        let since = self.read_at.replace(now).unwrap_or_else(|| {
            // Nothing is known yet of how busy it is.
            (self.reported_at, self.active_at) = (now, now);
            now
        });
        let new_share = (now - since.max(paused_at)).scaled(0.5);
        self.queue = load.queued.map(|depth| {
            let QueueLoad { waited, most, left } = self.queue.unwrap_or_default();
            QueueLoad {
                waited: waited
                    + (now - since - new_share).scaled(left as f64)
                    + new_share.scaled(depth as f64),
                most: most.max(depth),
                left: depth,
            }
        });
        let more = load.executed.map(|count| self.advance_to(count));
        self.executed = self
            .executed
            .into_iter()
            .chain(more)
            .reduce(u64::saturating_add)
            .filter(|_| !self.has_lost_count);
        if more > Some(0) || load.queued > Some(0) {
            self.active_at = now;
        }
    }

    /// Returns how many more tasks that is.
    fn advance_to(&mut self, count: TaskCount) -> u64 {
        // If it is the earlier one, the workers that have come and gone since have added to that count.
        let resumed = self.earlier.map(|earlier| earlier.all).filter(|all| *all <= count.by_ended);
        let first = if self.is_young { resumed.unwrap_or(count.by_ended) } else { count.all };
        let last = self.count.unwrap_or(TaskCount { all: first, ..count });
        let Some(size) = count.wraps_at else {
            self.count = Some(TaskCount { all: last.all.max(count.all), ..count });
            return count.all.saturating_sub(last.all);
        };
        self.count = Some(count);
        // A ring that grows starts again from its beginning.
        let start = if last.wraps_at == Some(size) { last.all.min(size) } else { 0 };
        let step = (count.all + size - start) % size.max(1);
        // Whole turns of the ring cannot be seen. Where there are any, the steps that are left soon have every size.
        self.has_lost_count |= step > size / 2;
        step
    }

    fn report(&mut self, out: &mut Vec<Reading>) {
        let Some(end) = self.read_at else { return };
        let (start, executor) = (std::mem::replace(&mut self.reported_at, end), self.executor.clone());
        out.push(Reading::Load(ExecutorLoad {
            pid: Pid(0),
            start,
            end,
            executor,
            executed: self.executed,
            queue: self.queue,
            threads: None,
            instance: Some(self.instance),
        }));
        self.executed = self.executed.map(|_| 0);
        self.queue = self.queue.map(|queue| QueueLoad { waited: Nanos(0), most: queue.left, ..queue });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn executed(earlier: Option<u64>, counts: &[(u64, u64)], wraps_at: Option<u64>) -> Option<u64> {
        let earlier = earlier.map(|all| TaskCount { all, by_ended: 0, wraps_at });
        let mut known = Known::new(earlier, Executor { name: String::new(), class: String::new() });
        for &(all, by_ended) in counts {
            let executed = Some(TaskCount { all, by_ended, wraps_at });
            known.add(&fjbpf_hotspot::ExecutorLoad { queued: None, executed }, Nanos(0), Nanos(0));
        }
        known.executed
    }

    #[test]
    fn a_count_goes_on_over_a_time_with_no_worker_and_is_missing_once_its_ring_may_have_turned() {
        assert_eq!(
            [Some(40), Some(900), None].map(|it| executed(it, &[(75, 70), (80, 70)], None)),
            [40, 10, 10].map(Some)
        );
        assert_eq!(executed(None, &[(30, 0), (60, 0), (10, 0)], Some(64)), Some(74));
        assert_eq!(executed(None, &[(30, 0), (20, 0), (25, 0)], Some(64)), None);
    }

    #[test]
    fn two_depths_share_the_time_between_them_but_for_a_pause() {
        let waited = |paused_at| {
            let mut known = Known::new(None, Executor { name: String::new(), class: String::new() });
            for (depth, time) in [(2, 100), (10, 200)] {
                let load = fjbpf_hotspot::ExecutorLoad { queued: Some(depth), executed: None };
                known.add(&load, Nanos(paused_at), Nanos(time));
            }
            known.queue.unwrap().waited.0
        };
        assert_eq!([0, 180].map(waited), [600, 280]);
    }

    #[test]
    fn an_executor_has_one_name_whichever_worker_is_seen_first() {
        let names =
            ["pool-1-thread-12", "db-3-io", "timer", "7"].map(|worker| executor_name(worker, "java.Pool"));
        assert_eq!(names, ["pool-1-thread", "db-*-io", "timer", "Pool"]);
    }
}
