//! Reads a platform thread's `java.lang.Thread`: its whole name, what class of thread it is, and its pool.

use super::objects::Object;
use super::{Heap, HeapError, Result};
use crate::HotSpot;

pub(super) const THREAD: &str = "java/lang/Thread";
const WORKER: &str = "java/util/concurrent/ForkJoinWorkerThread";
const NO_THREAD: HeapError = HeapError::Torn("a thread");

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ThreadKind {
    /// A `ForkJoinWorkerThread` that runs the program's tasks.
    Worker,
    /// A worker that runs virtual threads.
    Carrier,
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PlatformThread {
    /// The tid that it has for itself.
    pub inner_tid: u32,
    /// As `Thread.getId()` gives it.
    pub java_id: u64,
    pub name: String,
    pub kind: ThreadKind,
    pub pool: Option<PoolMember>,
}

/// What a worker's pool says of itself.
#[derive(Clone, Debug, PartialEq)]
pub struct PoolMember {
    /// Tells the pool from the JVM's others: see [`pool_key`](super::pools::pool_key).
    pub key: String,
    pub parallelism: u32,
}

impl HotSpot {
    /// The kinds of those threads whose objects could be read, even in the middle of a collection.
    pub fn thread_kinds(&self) -> Option<Vec<ThreadKind>> {
        let heap = self.heap().ok()?;
        let kind_of = |thread| heap.thread_object(thread).ok().map(|object| kind(&object));
        Some(self.java_threads()?.into_iter().filter_map(kind_of).collect())
    }
}

impl<'a> Heap<'a> {
    /// `java_thread` is one of [`HotSpot::java_threads`].
    pub fn platform_thread(&'a self, java_thread: u64) -> Result<PlatformThread> {
        // Read twice, so that a string which has taken a moved name's place is never taken for the name.
        self.steady(|| {
            let thread = self.living_thread(java_thread)?;
            let member = |pool: Object| {
                Ok(PoolMember {
                    key: super::pools::pool_key(&pool)?,
                    parallelism: super::pools::parallelism(&pool)?,
                })
            };
            // The main thread and attached native ones run their own constructors, which give them their ids last.
            let java_id =
                Some(thread.number("tid")?.cast_unsigned()).filter(|id| *id != 0).ok_or(NO_THREAD)?;
            Ok(PlatformThread {
                inner_tid: self.jvm.inner_tid(java_thread).filter(|tid| *tid != 0).ok_or(NO_THREAD)?,
                java_id,
                name: thread.any("name")?.ok_or(NO_THREAD)?.text()?,
                kind: kind(&thread),
                pool: pool_of(&thread)?.map(member).transpose()?,
            })
        })
    }

    /// The memory of a thread that has ended may still hold its tid, and a handle that another thread has taken over.
    pub(super) fn living_thread(&'a self, java_thread: u64) -> Result<Object<'a>> {
        let thread = self.thread_object(java_thread)?;
        if thread.number("eetop")?.cast_unsigned() == java_thread { Ok(thread) } else { Err(NO_THREAD) }
    }

    /// The virtual thread that is mounted on it, or else the thread's own object.
    pub(super) fn running_thread(&'a self, java_thread: u64) -> Result<Object<'a>> {
        let handle = self.field(java_thread, "JavaThread::_vthread").ok();
        match handle.map(|handle| self.root(handle, true)).transpose()?.flatten() {
            Some(thread) => thread.of_class(THREAD),
            None => self.thread_object(java_thread),
        }
    }

    pub(super) fn thread_object(&'a self, java_thread: u64) -> Result<Object<'a>> {
        let fields = self.jvm.layout.threads.as_ref();
        let fields = fields.ok_or_else(|| HeapError::Unknown("its list of threads is unknown".into()))?;
        let held = fields.object.read(self, java_thread).ok_or(NO_THREAD)?;
        self.root(held, fields.object_is_handle)?.ok_or(NO_THREAD)?.of_class(THREAD)
    }
}

fn kind(thread: &Object) -> ThreadKind {
    if thread.class.is_a("jdk/internal/misc/CarrierThread") {
        ThreadKind::Carrier
    } else if thread.class.is_a(WORKER) {
        ThreadKind::Worker
    } else {
        ThreadKind::Other
    }
}

/// `None` unless the thread is a worker.
pub(super) fn pool_of<'a>(thread: &Object<'a>) -> Result<Option<Object<'a>>> {
    thread.class.is_a(WORKER).then(|| thread.object("pool", "java/util/concurrent/ForkJoinPool")).transpose()
}
