//! A process's threads: their three kinds of id, their names, their pools and their scheduler times.

use std::sync::Arc;

use fjbpf_common::kernel::{Identity, state};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::event::{Pool, Thread, ThreadTimes};
use crate::jvm::Note;
use crate::kernel;
use crate::process::{Handle, Listed};
use crate::units::{Nanos, Pid, Tid};

/// Counts may still name a thread for this long after it has exited.
const KEPT_AFTER_EXIT: Nanos = Nanos::millis(2000);
/// Exits are only reported for JVMs. Other threads are forgotten when they have been idle for this long.
const KEPT_IDLE: Nanos = Nanos::millis(60_000);
const DEFAULT_PREFIX: &str = "ForkJoinPool";

pub struct Threads {
    pid: Pid,
    /// By the tid that the thread has for itself.
    known: FxHashMap<u32, Known>,
    inner_by_java_id: FxHashMap<u64, u32>,
    /// Notes on threads that the kernel has not shown yet.
    pending: FxHashMap<u32, (Note, Nanos)>,
    pools: Pools,
}

struct Known {
    thread: Arc<Thread>,
    /// The first and the latest. A native thread can attach to the JVM again, as the main one does to end it.
    java_ids: Option<[u64; 2]>,
    seen: Nanos,
    exited: bool,
    /// Its state when `/proc` listed it, which lasts for as long as the scheduler reports nothing.
    unscheduled_state: Option<usize>,
    reported: [Nanos; 3],
}

#[derive(Default)]
struct Pools {
    by_agent_id: FxHashMap<u32, Pool>,
    /// Those known only from their workers' names.
    guessed: FxHashMap<String, u32>,
    count: u32,
}

impl Threads {
    pub fn new(pid: Pid) -> Self {
        let (known, inner_by_java_id, pending, pools) = Default::default();
        Self { pid, known, inner_by_java_id, pending, pools }
    }

    pub fn see(&mut self, who: &Identity, now: Nanos) -> Arc<Thread> {
        // In its last moments a thread has given up its number.
        if who.inner_tid == 0
            && let Some(known) = self.known.values().find(|known| known.thread.tid == Tid(who.tid))
        {
            return known.thread.clone();
        }
        let comm = comm(who);
        self.add(
            Listed {
                tid: Tid(who.tid),
                inner_tid: who.inner_tid,
                birth: kernel::birth(who.thread_start),
                comm,
                running: false,
            },
            now,
        )
        .thread
        .clone()
    }

    /// Finds threads that may sleep through the whole run, and notes the state that each is in.
    pub fn list_all(&mut self, process: &Handle, now: Nanos) {
        self.look_up(process, process.tids(), now);
    }

    /// The same, for those not known yet.
    pub fn list(&mut self, process: &Handle, now: Nanos) {
        let known: FxHashSet<_> =
            self.known.values().filter(|it| !it.exited).map(|it| it.thread.tid).collect();
        self.look_up(process, process.tids().into_iter().filter(|tid| !known.contains(tid)), now);
    }

    fn look_up(&mut self, process: &Handle, tids: impl IntoIterator<Item = Tid>, now: Nanos) {
        for listed in tids.into_iter().filter_map(|tid| process.thread(tid)) {
            let state = if listed.running { state::ON_CPU } else { state::SLEEPING };
            self.add(listed, now).unscheduled_state = Some(state as usize);
        }
    }

    pub fn knows(&self, who: &Identity) -> bool {
        self.known
            .get(&who.inner_tid)
            .is_some_and(|known| known.thread.birth == kernel::birth(who.thread_start))
    }

    fn add(&mut self, listed: Listed, now: Nanos) -> &mut Known {
        let Listed { tid, inner_tid, birth, comm, .. } = listed;
        if self.known.get(&inner_tid).is_none_or(|known| known.thread.birth != birth) {
            let thread = Arc::new(Thread { pid: self.pid, tid, birth, name: comm.clone(), pool: None });
            let known = Known {
                thread,
                java_ids: None,
                seen: now,
                exited: false,
                unscheduled_state: None,
                reported: Default::default(),
            };
            self.known.insert(inner_tid, known);
            if let Some((note, _)) = self.pending.remove(&inner_tid) {
                self.describe(inner_tid, note, now);
            }
        }
        let known = self.known.get_mut(&inner_tid).expect("it was just added");
        known.seen = now;
        if known.java_ids.is_none()
            && (known.thread.name != comm || known.thread.pool.is_none() && comm.starts_with(DEFAULT_PREFIX))
        {
            let pool = comm.starts_with(DEFAULT_PREFIX).then(|| self.pools.guess(&comm));
            known.thread = Arc::new(Thread { name: comm, pool, ..(*known.thread).clone() });
        }
        known
    }

    /// A stack has shown this thread to be a worker.
    pub fn mark_worker(&mut self, inner_tid: u32) -> Option<Arc<Thread>> {
        let known = self.known.get_mut(&inner_tid)?;
        known.thread =
            Arc::new(Thread { pool: Some(self.pools.guess(&known.thread.name)), ..(*known.thread).clone() });
        Some(known.thread.clone())
    }

    /// Returns whether the thread is known.
    pub fn describe(&mut self, inner_tid: u32, note: Note, now: Nanos) -> bool {
        self.inner_by_java_id.insert(note.java_id, inner_tid);
        let Some(known) = self.known.get_mut(&inner_tid).filter(|known| !known.exited) else {
            self.pending.insert(inner_tid, (note, now));
            return false;
        };
        let pool = note.pool.map(|(id, parallelism)| self.pools.described(id, parallelism, &note.name));
        let first = known.java_ids.map_or(note.java_id, |[first, _]| first);
        known.java_ids = Some([first, note.java_id]);
        if first == note.java_id {
            known.thread = Arc::new(Thread { name: note.name, pool, ..(*known.thread).clone() });
        }
        true
    }

    pub fn by_java_id(&self, java_id: u64) -> Option<Arc<Thread>> {
        let known = self.known.get(self.inner_by_java_id.get(&java_id)?)?;
        known.has_java_id(java_id).then(|| known.thread.clone())
    }

    /// Takes a thread's totals so far, and returns what is new in them if it is a worker.
    pub fn schedule(
        &mut self,
        who: &Identity,
        totals: [Nanos; 3],
        exited: bool,
        now: Nanos,
    ) -> Option<(Arc<Thread>, ThreadTimes)> {
        if !self.knows(who) {
            self.see(who, now);
        }
        let known = self.known.get_mut(&who.inner_tid)?;
        (known.seen, known.exited, known.unscheduled_state) = (now, known.exited || exited, None);
        known.report(totals, now)
    }

    /// The same for the workers that have not changed state once in the `watched` time.
    pub fn unscheduled(&mut self, watched: Nanos, now: Nanos) -> Vec<(Arc<Thread>, ThreadTimes)> {
        let report = |known: &mut Known| {
            let mut totals = [Nanos(0); 3];
            totals[known.unscheduled_state?] = watched;
            known.seen = now;
            known.report(totals, now)
        };
        self.known.values_mut().filter_map(report).collect()
    }

    pub fn tidy(&mut self, now: Nanos) {
        self.known
            .retain(|_, known| now - known.seen < if known.exited { KEPT_AFTER_EXIT } else { KEPT_IDLE });
        self.pending.retain(|_, (_, since)| now - *since < KEPT_IDLE);
        let (known, pending) = (&self.known, &self.pending);
        self.inner_by_java_id.retain(|id, inner| {
            pending.contains_key(inner) || known.get(inner).is_some_and(|it| it.has_java_id(*id))
        });
    }
}

pub fn comm(who: &Identity) -> String {
    String::from_utf8_lossy(who.comm.split(|byte| *byte == 0).next().unwrap_or_default()).into_owned()
}

impl Known {
    fn has_java_id(&self, id: u64) -> bool {
        self.java_ids.is_some_and(|ids| ids.contains(&id))
    }

    fn report(&mut self, totals: [Nanos; 3], time: Nanos) -> Option<(Arc<Thread>, ThreadTimes)> {
        self.thread.pool.as_ref()?;
        let new: [Nanos; 3] = std::array::from_fn(|state| totals[state] - self.reported[state]);
        self.reported = std::array::from_fn(|state| self.reported[state] + new[state]);
        let [on_cpu, runnable, sleeping] = new;
        Some((self.thread.clone(), ThreadTimes { time, tid: self.thread.tid, on_cpu, runnable, sleeping }))
    }
}

impl Pools {
    fn guess(&mut self, worker: &str) -> Pool {
        let name = pool_name(worker);
        let id = *self.guessed.entry(name.clone()).or_insert_with(|| next(&mut self.count));
        Pool { id, name, parallelism: None }
    }

    fn described(&mut self, agent_id: u32, parallelism: u32, worker: &str) -> Pool {
        let pool = self.by_agent_id.entry(agent_id).or_insert_with(|| {
            let name = pool_name(worker);
            Pool {
                id: self.guessed.remove(&name).unwrap_or_else(|| next(&mut self.count)),
                name,
                parallelism: None,
            }
        });
        Pool { parallelism: Some(parallelism), ..pool.clone() }
    }
}

fn next(count: &mut u32) -> u32 {
    *count += 1;
    *count
}

/// A pool has no name of its own, so it takes what its workers' names share. The kernel cuts those short.
fn pool_name(worker: &str) -> String {
    if worker.starts_with("ForkJoinPool.co") {
        return "ForkJoinPool.commonPool".into();
    }
    let stem = match worker
        .strip_prefix("ForkJoinPool-")
        .filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    {
        Some(rest) => &worker[..worker.len() - rest.trim_start_matches(|c: char| c.is_ascii_digit()).len()],
        None => worker
            .trim_end_matches(|c: char| c.is_ascii_digit() || "-_#. ".contains(c))
            .trim_end_matches("-worker"),
    };
    if stem.is_empty() { DEFAULT_PREFIX.into() } else { stem.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_sampled_as_it_exits_keeps_its_name_and_pool() {
        let mut threads = Threads::new(Pid(1));
        let who = Identity { tid: 7, inner_tid: 7, ..bytemuck::zeroed() };
        let note = Note {
            java_id: 20,
            vm_thread: 0,
            inner_tid: Some(7),
            name: "render-1".into(),
            pool: Some((1, 4)),
        };
        threads.describe(7, note, Nanos(0));
        let running = threads.see(&who, Nanos(0));
        assert!(running.pool.is_some());
        assert_eq!(threads.see(&Identity { inner_tid: 0, ..who }, Nanos(1)), running);
    }

    #[test]
    fn a_pool_has_one_name_whether_its_workers_names_are_whole_or_cut() {
        for (worker, pool) in [
            ("ForkJoinPool-12-worker-3", "ForkJoinPool-12"),
            ("ForkJoinPool-12", "ForkJoinPool-12"),
            ("ForkJoinPool-1-", "ForkJoinPool-1"),
            ("ForkJoinPool.co", "ForkJoinPool.commonPool"),
            ("render-worker-7", "render"),
            ("7", "ForkJoinPool"),
        ] {
            assert_eq!(pool_name(worker), pool);
        }
    }
}
