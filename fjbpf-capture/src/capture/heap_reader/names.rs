//! Reads each of a JVM's platform threads when it is new, and again by turns, since a thread can be renamed.

use fjbpf_hotspot::{HeapError, HotSpot};
use fjbpf_model::units::Nanos;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Reading;

const EVERY: Nanos = Nanos::millis(250);
/// The most new threads that one reading takes, and how many of the others it reads again.
const NEW_THREADS: usize = 128;
const OLD_THREADS: usize = 8;

#[derive(Default)]
pub struct Names {
    /// By the address of the `JavaThread`.
    known: FxHashMap<u64, Known>,
    /// The threads whose objects could not be read at the last try. They go last, so that they hold no others up.
    unreadable: FxHashSet<u64>,
    /// When the first reading was made.
    began: Option<Nanos>,
}

struct Known {
    inner_tid: u32,
    name: String,
    /// The key of its pool.
    pool: Option<String>,
    read_at: Nanos,
    /// The thread had not been started at the first reading.
    is_young: bool,
}

/// A thread that has been read.
#[derive(Clone, Copy)]
pub struct Listed<'a> {
    /// The address of its `JavaThread`, and its inner tid.
    pub key: (u64, u32),
    pub name: &'a str,
    /// It was started after the first reading.
    pub is_young: bool,
}

impl Names {
    pub fn threads(&self) -> impl Iterator<Item = Listed<'_>> {
        self.known.iter().map(|(address, it)| Listed {
            key: (*address, it.inner_tid),
            name: &it.name,
            is_young: it.is_young,
        })
    }

    pub fn is_living(&self, (address, inner_tid): (u64, u32)) -> bool {
        self.known.get(&address).is_some_and(|known| known.inner_tid == inner_tid)
    }

    pub fn has_workers(&self) -> bool {
        self.known.values().any(|thread| thread.pool.is_some())
    }

    pub fn java_thread(&self, inner_tid: u32) -> Option<u64> {
        self.known.iter().find_map(|(address, known)| (known.inner_tid == inner_tid).then_some(*address))
    }

    /// Each worker's `JavaThread`, its pool's key, and whether it was started after the first reading.
    pub fn workers(&self) -> impl Iterator<Item = (u64, &str, bool)> {
        self.known
            .iter()
            .filter_map(|(thread, known)| Some((*thread, known.pool.as_deref()?, known.is_young)))
    }

    /// Returns how soon to read again.
    pub fn read(&mut self, jvm: &HotSpot, now: Nanos, out: &mut Vec<Reading>) -> Result<Nanos, HeapError> {
        let listed = jvm.java_threads().unwrap_or_default();
        self.drop_ended(jvm, &listed, out);
        let (mut new, mut old): (Vec<u64>, Vec<u64>) =
            listed.iter().partition(|thread| !self.known.contains_key(thread));
        new.sort_by_key(|thread| self.unreadable.contains(thread));
        old.sort_by_key(|thread| self.known[thread].read_at);
        let has_more = new.get(NEW_THREADS).is_some_and(|thread| !self.unreadable.contains(thread));
        let old =
            old.into_iter().filter(|thread| now - self.known[thread].read_at >= EVERY).take(OLD_THREADS);
        let chosen: Vec<_> = new.into_iter().take(NEW_THREADS).chain(old).collect();
        let read = jvm.read_heap(|heap| {
            Ok(chosen.iter().map(|it| (*it, heap.platform_thread(*it))).collect::<Vec<_>>())
        })?;

        let mut failure = None;
        self.unreadable.retain(|thread| listed.contains(thread));
        for (address, thread) in read {
            match thread {
                Ok(thread) => {
                    let is_young =
                        self.known.get(&address).map_or(self.began.is_some(), |known| known.is_young);
                    let pool = thread.pool.as_ref().map(|pool| pool.key.clone());
                    self.known.insert(
                        address,
                        Known {
                            inner_tid: thread.inner_tid,
                            name: thread.name.clone(),
                            pool,
                            read_at: now,
                            is_young,
                        },
                    );
                    self.unreadable.remove(&address);
                    out.push(Reading::Thread(address, thread));
                }
                Err(unknown @ HeapError::Unknown(_)) => return Err(unknown),
                Err(torn) => {
                    self.unreadable.insert(address);
                    failure = Some(torn);
                }
            }
        }
        if self.known.is_empty() {
            return Err(failure.unwrap_or(HeapError::Torn("a thread")));
        } else if has_more {
            return Ok(Nanos(0));
        }
        self.began.get_or_insert(now);
        Ok(EVERY)
    }

    /// A new thread often gets the address of one that has ended. The list is in order of age, so such threads come
    /// before the first that is as it was.
    fn drop_ended(&mut self, jvm: &HotSpot, listed: &[u64], out: &mut Vec<Reading>) {
        let mut living: FxHashSet<_> = listed.iter().copied().collect();
        for thread in listed {
            match self.known.get(thread) {
                Some(known) if jvm.inner_tid(*thread) == Some(known.inner_tid) => break,
                Some(_) => _ = living.remove(thread),
                None => {}
            }
        }
        let ended = self.known.extract_if(|thread, _| !living.contains(thread));
        out.extend(ended.map(|(_, known)| Reading::Ended(known.inner_tid)));
    }
}
