//! Finds the thread that holds a lock.
//!
//! ```text
//!   a monitor's owner    a JavaThread, or an address on its stack    up to JDK 23
//!                        a thread's id                               from JDK 24 on
//!                        "anonymous"                                 it was locked before it had a monitor, so ask each thread
//!   a synchronizer's     its exclusiveOwnerThread, or the threads that count a hold of it for reading
//!   an initialiser's     the class's _init_thread
//! ```

use fjbpf_common::frameworks::FIRST_JDK_WITH_UNPINNED_MONITORS;

use super::continuations::frozen_lock_stack;
use super::locks::{INITIALISING_THREAD, Lock, MONITORS_OBJECT, OWNABLE};
use super::objects::Object;
use super::threads::THREAD;
use super::{Census, Heap, HeapError, Result};
use crate::Memory;

pub(super) const OWNER: &str = "ObjectMonitor::_owner";
pub(super) const RUNNING_ID: &str = "JavaThread::_monitor_owner_id";
pub(super) const EXCLUSIVE_OWNER: &str = "exclusiveOwnerThread";
pub(super) const FIRST_READER: &str = "firstReader";
const ANONYMOUS: u64 = 1;
/// Either marks a monitor that is being freed.
const DEFLATING: [u64; 2] = [2, u64::MAX];
const LOCK_STACK_LEN: u64 = 8;
/// So many of the last holders are asked first.
const REMEMBERED: usize = 16;
/// The most platform threads, and about the most virtual ones, that one search asks.
const ASKED: (usize, usize) = (1024, 256);
/// A thread's table of locals is at most two thirds full.
const MAX_PROBES: u64 = 16;

#[expect(clippy::large_enum_variant, reason = "there is one at a time")]
pub(super) enum Holder<'a> {
    /// The lock is free, and a waiter is yet to take it.
    Nobody,
    NotFound,
    Platform(u64),
    /// A `java.lang.Thread` of either kind.
    Thread(Object<'a>),
}

/// What is kept from one search to the next.
pub(super) struct Search {
    pub census: Census,
    /// The addresses of platform threads and the ids of virtual ones, the latest first.
    recent: (Vec<u64>, Vec<u64>),
    /// The last monitors whose owners had to be searched for, by their addresses and their objects' handles, with those threads.
    anonymous: Vec<([u64; 2], u64)>,
    /// Where in the list of threads the next search begins.
    turn: usize,
}

impl Search {
    pub fn with_seed(seed: u64) -> Self {
        Self { census: Census::with_seed(seed), recent: Default::default(), anonymous: Vec::new(), turn: 0 }
    }

    pub fn holder<'a>(&mut self, heap: &'a Heap<'a>, lock: &Lock<'a>) -> Result<Holder<'a>> {
        match lock {
            Lock::Initialiser(class) => Ok(match heap.field(*class, INITIALISING_THREAD)? {
                0 => Holder::Nobody,
                thread => Holder::Platform(thread),
            }),
            Lock::Monitor(monitor, object) => self.of_monitor(heap, *monitor, object),
            Lock::Synchronizer(object, _) if object.class.is_a(OWNABLE) => self.of_synchronizer(heap, object),
            Lock::Synchronizer(..) => Ok(Holder::NotFound),
        }
    }

    fn of_monitor<'a>(
        &mut self,
        heap: &'a Heap<'a>,
        monitor: u64,
        object: &Object<'a>,
    ) -> Result<Holder<'a>> {
        let has_on_stack =
            |address: u64| move |thread| heap.jvm.stack_of(thread).is_some_and(|it| it.contains(&address));
        let found = match heap.field(monitor, OWNER)? {
            0 => return Ok(Holder::Nobody),
            owner if DEFLATING.contains(&owner) => return Ok(Holder::Nobody),
            ANONYMOUS => match heap.field(monitor, "ObjectMonitor::_stack_locker") {
                Ok(address @ 1..) => self.among_platform_threads(heap, has_on_stack(address)),
                _ => self.of_anonymous(heap, monitor, object)?,
            },
            id if heap.jvm.layout.feature_version >= FIRST_JDK_WITH_UNPINNED_MONITORS => {
                let unmounted =
                    if heap.jvm.has_virtual_threads() { self.census.find(heap, id)? } else { None };
                let runs_it = |thread| heap.field(thread, RUNNING_ID) == Ok(id);
                match unmounted.map(Holder::Thread).or_else(|| self.among_platform_threads(heap, runs_it)) {
                    None => {
                        self.among_virtual_threads(heap, |it| it.number("tid") == Ok(id.cast_signed()))?
                    }
                    found => found,
                }
            }
            thread if heap.living_thread(thread).is_ok() => Some(Holder::Platform(thread)),
            address => self.among_platform_threads(heap, has_on_stack(address)),
        };
        Ok(found.unwrap_or(Holder::NotFound))
    }

    fn of_anonymous<'a>(
        &mut self,
        heap: &'a Heap<'a>,
        monitor: u64,
        object: &Object<'a>,
    ) -> Result<Option<Holder<'a>>> {
        let is_it = |other: Result<Option<Object>>| matches!(other, Ok(Some(other)) if other.address == object.address);
        let (stack, first) = (heap.place("JavaThread::_lock_stack")?, heap.place("LockStack::_base[0]")?);
        // The top is an offset in the thread.
        let bytes_used = |thread: u64| {
            let top = heap.field(thread.wrapping_add(stack), "LockStack::_top").unwrap_or(0);
            top.saturating_sub(stack + first).min(8 * LOCK_STACK_LEN)
        };
        let holds_any = |thread| bytes_used(thread) > 0 && heap.living_thread(thread).is_ok();
        // A monitor is anonymous only until its first owner lets go. ZGC may leave that thread's own note of the object outdated.
        let key = [monitor, heap.field(monitor, MONITORS_OBJECT)?];
        if let Some((_, thread)) =
            self.anonymous.iter().find(|(known, thread)| *known == key && holds_any(*thread))
        {
            return Ok(Some(Holder::Platform(*thread)));
        }
        let has_locked = |thread: u64| {
            let len = bytes_used(thread);
            let locked = (len > 0).then(|| heap.words(thread.wrapping_add(stack + first), len)).flatten();
            locked.into_iter().flatten().any(|address| is_it(heap.object_on_stack(address)))
        };
        match self.among_platform_threads(heap, has_locked) {
            None => self.among_virtual_threads(heap, |thread| {
                frozen_lock_stack(thread).into_iter().flatten().any(|locked| is_it(heap.follow(locked)))
            }),
            found => {
                self.anonymous.truncate(REMEMBERED - 1);
                self.anonymous.insert(0, (key, self.recent.0[0]));
                Ok(found)
            }
        }
    }

    fn of_synchronizer<'a>(&mut self, heap: &'a Heap<'a>, lock: &Object<'a>) -> Result<Holder<'a>> {
        // The copy of it may be from before the waiters were looked at.
        let lock = heap.object_at(lock.address)?.ok_or(HeapError::Torn(OWNABLE))?.of_class(OWNABLE)?;
        if let Some(owner) = lock.optional(EXCLUSIVE_OWNER, THREAD)? {
            return Ok(Holder::Thread(owner));
        } else if !lock.class.has(FIRST_READER) {
            // A lock of the program's own making may name no owner, and give any meaning to its state.
            let is_the_jdks = lock.class.name.starts_with("java/");
            return Ok(if is_the_jdks { Holder::Nobody } else { Holder::NotFound });
        } else if lock.number("state")? == 0 {
            return Ok(Holder::Nobody);
        } else if let Some(reader) = lock.optional(FIRST_READER, THREAD)? {
            return Ok(Holder::Thread(reader));
        }
        let reads = |thread: &Object<'a>| matches!(read_count(heap, &lock, thread), Ok(Some(_)));
        let platform =
            self.among_platform_threads(heap, |it| heap.thread_object(it).is_ok_and(|it| reads(&it)));
        let found = if platform.is_some() { platform } else { self.among_virtual_threads(heap, reads)? };
        Ok(found.unwrap_or(Holder::NotFound))
    }

    fn among_platform_threads<'a>(&mut self, heap: &Heap, holds: impl Fn(u64) -> bool) -> Option<Holder<'a>> {
        let is_holder = |thread: &u64| holds(*thread) && heap.living_thread(*thread).is_ok();
        let found = self.recent.0.iter().copied().find(is_holder).or_else(|| {
            let all = heap.jvm.java_threads()?;
            self.turn = (self.turn + ASKED.0).checked_rem(all.len())?;
            all[self.turn..].iter().chain(&all[..self.turn]).copied().take(ASKED.0).find(is_holder)
        })?;
        remember(&mut self.recent.0, found);
        Some(Holder::Platform(found))
    }

    fn among_virtual_threads<'a>(
        &mut self,
        heap: &'a Heap<'a>,
        holds: impl Fn(&Object<'a>) -> bool,
    ) -> Result<Option<Holder<'a>>> {
        if !heap.jvm.has_virtual_threads() {
            return Ok(None);
        }
        let last = self.recent.1.first().map(|id| self.census.find(heap, *id)).transpose()?.flatten();
        let found = match last.filter(&holds) {
            None => self.census.draw(heap, ASKED.1)?.into_iter().map(|(thread, _)| thread).find(holds),
            found => found,
        };
        if let Some(thread) = &found {
            remember(&mut self.recent.1, thread.number("tid")?.cast_unsigned());
        }
        Ok(found.map(Holder::Thread))
    }
}

fn remember(recent: &mut Vec<u64>, thread: u64) {
    recent.retain(|it| *it != thread);
    recent.insert(0, thread);
    recent.truncate(REMEMBERED);
}

/// The object in which a thread counts its holds of a read-write lock for reading, if it has any. Its first reader needs none.
///
/// That is one of the thread's locals. No other's value is followed.
pub(super) fn read_count<'a>(
    heap: &'a Heap<'a>,
    lock: &Object<'a>,
    thread: &Object<'a>,
) -> Result<Option<Object<'a>>> {
    let Some(locals) = thread.optional("threadLocals", "java/lang/ThreadLocal$ThreadLocalMap")? else {
        return Ok(None);
    };
    let (key, table) = (
        lock.object("readHolds", "java/lang/ThreadLocal")?,
        locals.any("table")?.ok_or(HeapError::Torn("a table"))?,
    );
    let (hash, last) = (key.number("threadLocalHashCode")?.cast_unsigned(), table.len()?.saturating_sub(1));
    for index in (0..MAX_PROBES).map(|probe| hash.wrapping_add(probe) & last) {
        let Some((_, entry)) = table.references(index..index + 1)?.pop() else { break };
        let Some(entry) = heap.follow(entry)? else { break };
        let entry = entry.of_class("java/lang/ThreadLocal$ThreadLocalMap$Entry")?;
        if entry.any("referent")?.is_some_and(|it| it.address == key.address) {
            let counter = entry
                .optional("value", "java/util/concurrent/locks/ReentrantReadWriteLock$Sync$HoldCounter")?;
            return Ok(counter.filter(|it| it.number("count").is_ok_and(|count| count > 0)));
        }
    }
    Ok(None)
}
