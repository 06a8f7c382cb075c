//! Keeps a process's threads: their three kinds of id, their names and their pools.

use std::sync::Arc;

use fjbpf_common::kernel::Identity;
use fjbpf_hotspot::PlatformThread;
use fjbpf_model::event::{Executor, Thread};
use fjbpf_model::units::{Nanos, Pid, Tid};
use rustc_hash::FxHashMap;

use super::ledger::Ledger;
use super::pools::{PoolKeys, Pools, looks_like_worker};
use super::progress::States;
use crate::jvm::Note;
use crate::kernel;
use crate::process::{Handle, Listed};

/// Counts may still name a thread for this long after it has exited.
const KEPT_AFTER_EXIT: Nanos = Nanos::millis(2000);
/// Exits are only reported for JVMs. Other threads are forgotten when they have been idle for this long.
const KEPT_IDLE: Nanos = Nanos::millis(60_000);
/// Far more than the threads that the scheduler follows.
const MAX_NOTES: usize = 128 << 10;

pub struct Threads {
    pid: Pid,
    known: FxHashMap<Tid, Known>,
    /// The agent knows a thread by the tid that it has for itself.
    by_inner: FxHashMap<u32, Tid>,
    inner_by_java_id: FxHashMap<u64, u32>,
    /// What is known of threads that the kernel has not shown yet.
    pending: FxHashMap<u32, (Description, Nanos)>,
    pub pools: Pools,
    /// A name or a stack has shown a new worker, since this was last taken.
    pub has_new_worker: bool,
    /// The kernel has shown a thread that the JVM has not described, since this was last taken.
    pub has_unnamed: bool,
}

/// What the JVM says of a thread, in its heap or through its agent.
pub struct Description {
    java_id: u64,
    name: String,
    /// With the pool's parallelism.
    pool: Option<(PoolKeys, u32)>,
}

impl Description {
    /// Keeps what the other source has said of the thread's pool.
    fn add_keys(&mut self, earlier: PoolKeys) {
        if let Some((keys, _)) = &mut self.pool {
            *keys = PoolKeys {
                agent_id: keys.agent_id.or(earlier.agent_id),
                in_heap: keys.in_heap.take().or(earlier.in_heap),
            };
        }
    }
}

impl From<Note> for Description {
    fn from(Note { java_id, name, pool, .. }: Note) -> Self {
        let pool =
            pool.map(|(id, parallelism)| (PoolKeys { agent_id: Some(id), in_heap: None }, parallelism));
        Self { java_id, name, pool }
    }
}

impl From<PlatformThread> for Description {
    fn from(PlatformThread { java_id, name, pool, .. }: PlatformThread) -> Self {
        let pool = pool.map(|pool| (PoolKeys { agent_id: None, in_heap: Some(pool.key) }, pool.parallelism));
        Self { java_id, name, pool }
    }
}

pub struct Known {
    pub thread: Arc<Thread>,
    pub ledger: Ledger,
    /// The thread has been seen running a task.
    pub helps: bool,
    /// The thread has been seen asleep in Java code.
    pub sleeps_in_java: bool,
    pub states: States,
    /// Without eBPF: what its slot in the agent held at the last two readings.
    slots: [u32; 2],
    /// The first and the latest. A native thread can attach to the JVM again, as the main one does to end it.
    java_ids: Option<[u64; 2]>,
    pool_keys: PoolKeys,
    seen: Nanos,
}

impl Threads {
    pub fn new(pid: Pid) -> Self {
        let (known, by_inner, inner_by_java_id, pending, pools) = Default::default();
        Self {
            pid,
            known,
            by_inner,
            inner_by_java_id,
            pending,
            pools,
            has_new_worker: false,
            has_unnamed: false,
        }
    }

    /// For a report that has the thread's present name.
    pub fn see(&mut self, who: &Identity, now: Nanos) -> &mut Known {
        self.note(who, true, now)
    }

    /// For one that may have an earlier name, such as that of the thread's creator.
    pub fn find(&mut self, who: &Identity, now: Nanos) -> &mut Known {
        self.note(who, false, now)
    }

    fn note(&mut self, who: &Identity, renames: bool, now: Nanos) -> &mut Known {
        let (tid, birth) = (Tid(who.tid), kernel::birth(who.thread_start));
        // Nearly every report is on a thread that the JVM has described, to which it can add nothing.
        let is_described = |known: &Known| known.java_ids.is_some() && known.thread.birth == birth;
        if !self.known.get(&tid).is_some_and(is_described) {
            return self.add(Listed { tid, inner_tid: who.inner_tid, birth, comm: comm(who) }, renames, now);
        }
        let known = self.known.get_mut(&tid).expect("it was just found");
        known.seen = known.seen.max(now);
        known
    }

    pub fn get(&mut self, tid: Tid) -> Option<&mut Known> {
        self.known.get_mut(&tid)
    }

    /// What is known of that thread by now, unless it has been forgotten.
    pub fn latest(&self, thread: &Arc<Thread>) -> Arc<Thread> {
        self.known
            .get(&thread.tid)
            .map(|it| &it.thread)
            .filter(|it| it.birth == thread.birth)
            .unwrap_or(thread)
            .clone()
    }

    pub fn by_inner(&self, inner_tid: u32) -> Option<Tid> {
        self.by_inner.get(&inner_tid).copied()
    }

    pub fn all(&mut self) -> impl Iterator<Item = &mut Known> {
        self.known.values_mut()
    }

    /// For those that run tasks. `read` takes an inner tid.
    pub fn read_slots(&mut self, read: impl Fn(u32) -> u32) {
        for (inner_tid, tid) in &self.by_inner {
            if let Some(known) = self.known.get_mut(tid).filter(|it| it.helps || it.thread.pool.is_some()) {
                known.slots = [known.slots[1], read(*inner_tid)];
            }
        }
    }

    /// Looks up the threads that the kernel has not shown yet.
    pub fn list(&mut self, process: &Handle, now: Nanos) {
        for tid in process.tids() {
            if self.known.get(&tid).is_none_or(|known| known.ledger.is_closed())
                && let Some(listed) = process.thread(tid)
            {
                self.add(listed, true, now);
            }
        }
    }

    fn add(&mut self, listed: Listed, renames: bool, now: Nanos) -> &mut Known {
        let Listed { tid, inner_tid, birth, comm } = listed;
        // A late report on an earlier thread with this tid must not push the present one out.
        let is_new = self.known.get(&tid).is_none_or(|known| known.thread.birth < birth);
        if is_new {
            let thread = Arc::new(Thread {
                pid: self.pid,
                tid,
                birth,
                name: String::new(),
                pool: None,
                executor: None,
            });
            self.known.insert(
                tid,
                Known {
                    thread,
                    ledger: Ledger::default(),
                    helps: false,
                    sleeps_in_java: false,
                    states: States::default(),
                    slots: [0; 2],
                    java_ids: None,
                    pool_keys: PoolKeys::default(),
                    seen: now,
                },
            );
        }
        // An exiting thread has lost its inner tid, and that sample may be the first report of it to be read.
        if inner_tid != 0 && (is_new || !self.by_inner.contains_key(&inner_tid)) {
            self.by_inner.insert(inner_tid, tid);
            if let Some((note, _)) = self.pending.remove(&inner_tid) {
                self.describe(inner_tid, note, now);
            }
        }
        let known = self.known.get_mut(&tid).expect("it was just added");
        known.seen = known.seen.max(now);
        // A new thread has its creator's name until it runs, and by then the JVM has listed it.
        self.has_unnamed |= known.java_ids.is_none() && (is_new || renames && known.thread.name != comm);
        let looks_like_worker = renames && looks_like_worker(&comm);
        if known.java_ids.is_none()
            && (renames || is_new)
            && (known.thread.name != comm || known.thread.pool.is_none() && looks_like_worker)
        {
            let pool = looks_like_worker.then(|| self.pools.guess(&comm));
            self.has_new_worker |= looks_like_worker;
            known.thread = Arc::new(Thread { name: comm, pool, ..(*known.thread).clone() });
        }
        known
    }

    /// A stack has shown this thread to be a worker.
    pub fn mark_worker(&mut self, tid: Tid) {
        if let Some(known) = self.known.get_mut(&tid).filter(|known| known.java_ids.is_none()) {
            let pool = Some(self.pools.guess(&known.thread.name));
            self.has_new_worker = true;
            known.thread = Arc::new(Thread { pool, ..(*known.thread).clone() });
        }
    }

    /// Returns whether the thread is known.
    pub fn set_executor(&mut self, inner_tid: u32, executor: &Executor) -> bool {
        let Some(known) = self.by_inner.get(&inner_tid).and_then(|tid| self.known.get_mut(tid)) else {
            return false;
        };
        known.thread = Arc::new(Thread { executor: Some(executor.clone()), ..(*known.thread).clone() });
        true
    }

    /// Returns whether the thread is known.
    pub fn describe(&mut self, inner_tid: u32, mut note: Description, now: Nanos) -> bool {
        if self.inner_by_java_id.len() >= MAX_NOTES {
            self.pending.clear();
            self.forget_ids();
        }
        self.inner_by_java_id.insert(note.java_id, inner_tid);
        let known = self.by_inner.get(&inner_tid).and_then(|tid| self.known.get_mut(tid));
        let Some(known) = known.filter(|known| !known.ledger.is_closed()) else {
            if let Some((earlier, _)) =
                self.pending.remove(&inner_tid).filter(|(it, _)| it.java_id == note.java_id)
            {
                note.add_keys(earlier.pool.unwrap_or_default().0);
            }
            if self.pending.len() < MAX_NOTES {
                self.pending.insert(inner_tid, (note, now));
            }
            return false;
        };
        let first = known.java_ids.map_or(note.java_id, |[first, _]| first);
        known.java_ids = Some([first, note.java_id]);
        if first != note.java_id {
            return true;
        }
        note.add_keys(std::mem::take(&mut known.pool_keys));
        let pool = note.pool.map(|(keys, parallelism)| {
            known.pool_keys = keys;
            self.pools.described(&known.pool_keys, Some(parallelism), &note.name)
        });
        self.has_new_worker |= pool.is_some() && known.thread.pool.is_none();
        if (&known.thread.name, &known.thread.pool) != (&note.name, &pool) {
            known.thread = Arc::new(Thread { name: note.name, pool, ..(*known.thread).clone() });
        }
        true
    }

    pub fn by_java_id(&self, java_id: u64) -> Option<Arc<Thread>> {
        let known = self.known.get(self.by_inner.get(self.inner_by_java_id.get(&java_id)?)?)?;
        known.has_java_id(java_id).then(|| known.thread.clone())
    }

    pub fn tidy(&mut self, now: Nanos, process: Option<&Handle>) {
        let Self { known, by_inner, pending, pools, .. } = self;
        known.retain(|tid, known| {
            // Without the scheduler's events, this is the only sign of a thread that the agent may still name.
            let lives =
                |process: &Handle| process.thread(*tid).is_some_and(|it| it.birth == known.thread.birth);
            if now - known.seen >= KEPT_IDLE && known.java_ids.is_some() && process.is_some_and(lives) {
                known.seen = now;
            }
            now - known.seen < if known.ledger.is_closed() { KEPT_AFTER_EXIT } else { KEPT_IDLE }
        });
        by_inner.retain(|_, tid| known.contains_key(tid));
        pending.retain(|_, (_, since)| now - *since < KEPT_IDLE);
        pools.tidy(known.values().filter_map(|known| Some(known.thread.pool.as_ref()?.id)));
        self.forget_ids();
    }

    fn forget_ids(&mut self) {
        let Self { known, by_inner, pending, inner_by_java_id, .. } = self;
        inner_by_java_id.retain(|id, inner| {
            pending.get(inner).is_some_and(|(note, _)| note.java_id == *id)
                || by_inner.get(inner).is_some_and(|tid| known[tid].has_java_id(*id))
        });
    }
}

pub fn comm(who: &Identity) -> String {
    String::from_utf8_lossy(who.comm.split(|byte| *byte == 0).next().unwrap_or_default()).into_owned()
}

impl Known {
    /// What its slot held both before and after the samples that are being read, or else 0.
    pub fn steady_slot(&self) -> u32 {
        if self.slots[0] == self.slots[1] { self.slots[0] } else { 0 }
    }

    fn has_java_id(&self, id: u64) -> bool {
        self.java_ids.is_some_and(|ids| ids.contains(&id))
    }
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
        threads.describe(7, note.into(), Nanos(0));
        threads.see(&Identity { inner_tid: 0, ..who }, Nanos(1));
        let running = threads.see(&who, Nanos(0)).thread.clone();
        assert!(running.pool.is_some());
        assert_eq!(threads.see(&Identity { inner_tid: 0, ..who }, Nanos(1)).thread, running);
    }
}
