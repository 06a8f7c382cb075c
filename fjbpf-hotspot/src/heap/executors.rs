//! Finds the executor that a platform thread works for, and reads how many tasks wait in it and how many it has run.

use std::collections::VecDeque;

use fjbpf_common::frameworks::{Counted, ExecutorKind};

use super::classes::CONTAINERS;
use super::objects::Object;
use super::{Heap, HeapError, Result};
use crate::dotted;

/// A thread's factory may wrap the worker in objects of its own. So many are looked at.
const MOST_WRAPPERS: usize = 12;
const MOST_WORKERS: u64 = 1 << 16;
pub const THREAD_PER_TASK: &str = "java/util/concurrent/ThreadPerTaskExecutor";
/// Every executor is among the JDK's containers of threads. So many of those are looked at.
const MOST_CONTAINERS: usize = 64;
const NO_WORKER: HeapError = HeapError::Torn("an executor's worker");

#[derive(Debug, PartialEq)]
pub struct ExecutorLoad {
    /// The tasks that are due and wait for a thread. `None` for a kind of queue that fjbpf does not know.
    pub queued: Option<u64>,
    pub executed: Option<TaskCount>,
}

/// A count of an executor's tasks, since it was made.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TaskCount {
    pub all: u64,
    /// The part of those by workers that have ended.
    pub by_ended: u64,
    /// Set if it is a place in a ring of this size.
    pub wraps_at: Option<u64>,
}

#[derive(Default)]
pub struct ThreadPerTaskExecutors {
    /// What each calls its threads, and how many of them are alive.
    pub found: Vec<(Option<String>, u64)>,
    /// The JVM has too many executors for all to be looked at.
    pub is_cut: bool,
}

impl<'a> Heap<'a> {
    /// The executor's address, which tells it from others during this reading, and its class.
    pub fn executor_of(&'a self, java_thread: u64) -> Result<Option<(u64, String)>> {
        self.steady(|| Ok(self.executor(java_thread)?.map(|(it, _)| (it.address, dotted(&it.class.name)))))
    }

    /// `nano_time` is the JVM's `System.nanoTime()`. A count that takes a read of every worker is made only if `is_thorough`.
    pub fn executor_load(&'a self, worker: u64, nano_time: i64, is_thorough: bool) -> Result<ExecutorLoad> {
        self.retry(|| {
            let (executor, kind) = self.executor(worker)?.ok_or(NO_WORKER)?;
            let queue = || executor.any(kind.queue)?.ok_or(HeapError::Torn("an executor's queue"));
            let queued = if_known(queue().and_then(|queue| self.queue_depth(&queue, nano_time)))?;
            let executed = match kind.counted {
                Counted::ByQueue => if_known(queue().and_then(|queue| self.taken_from(&queue)))?,
                Counted::ByWorkers if is_thorough => if_known(self.completed_tasks(&executor))?,
                Counted::ByWorkers => None,
            };
            Ok(ExecutorLoad { queued, executed })
        })
    }

    /// The executors that start a thread for each task.
    pub fn thread_per_task_executors(&'a self) -> Result<ThreadPerTaskExecutors> {
        let Some(containers) = self.boot_class(CONTAINERS)? else {
            return Ok(ThreadPerTaskExecutors::default());
        };
        let Some(registry) = self.set(&self.statics(containers)?, "CONTAINER_REGISTRY")? else {
            return Ok(ThreadPerTaskExecutors::default());
        };
        let (mut found, members) = (Vec::new(), registry.first_members(MOST_CONTAINERS + 1)?);
        for member in &members {
            let weak = self.follow(member.reference)?.ok_or(HeapError::Torn("a container"))?;
            let container = weak.of_class("java/lang/ref/Reference")?.any("referent")?;
            let Some(executor) = container.filter(|it| it.class.name == THREAD_PER_TASK) else { continue };
            let factory =
                executor.optional("factory", "java/lang/ThreadBuilders$BaseThreadFactory").unwrap_or(None);
            let name = factory
                .map(|factory| factory.any("name"))
                .transpose()?
                .flatten()
                .map(Object::text)
                .transpose()?;
            found.push((name, self.size_of_set(&executor, "threads")?));
        }
        Ok(ThreadPerTaskExecutors { found, is_cut: members.len() > MOST_CONTAINERS })
    }

    fn executor(&'a self, java_thread: u64) -> Result<Option<(Object<'a>, &'static ExecutorKind)>> {
        let thread = self.living_thread(java_thread)?;
        // From JDK 19 on, a thread's task is in an object of its own.
        let holder = if thread.class.has("holder") { thread.any("holder")? } else { None };
        let mut to_look_at: VecDeque<_> = holder.into_iter().chain([thread]).collect();
        for _ in 0..MOST_WRAPPERS {
            let Some(object) = to_look_at.pop_front() else { break };
            if let Some(kind) =
                ExecutorKind::of_worker(&object.class.name).filter(|kind| object.class.has(kind.executor))
            {
                return Ok(Some((object.any(kind.executor)?.ok_or(NO_WORKER)?, kind)));
            }
            to_look_at.extend(object.runnables()?);
        }
        Ok(None)
    }

    /// As `ThreadPoolExecutor.getCompletedTaskCount()` gives it.
    fn completed_tasks(&'a self, executor: &Object<'a>) -> Result<TaskCount> {
        const NODE: &str = "java/util/HashMap$Node";
        let by_ended = executor.number("completedTaskCount")?.cast_unsigned();
        let map = executor.object("workers", "java/util/HashSet")?.object("map", "java/util/HashMap")?;
        let (table, size) =
            (map.any("table")?.ok_or(NO_WORKER)?, map.number("size")?.cast_unsigned().min(MOST_WORKERS));
        let (mut all, mut workers) = (by_ended, 0);
        for (_, first) in table.references(0..table.len()?.min(2 * MOST_WORKERS))? {
            let mut next = self.follow(first)?;
            while let Some(node) = next.take().filter(|_| workers <= size) {
                let node = node.of_class(NODE)?;
                all = all.saturating_add(
                    node.any("key")?.ok_or(NO_WORKER)?.number("completedTasks")?.cast_unsigned(),
                );
                (workers, next) = (workers + 1, node.any("next")?);
            }
        }
        // A worker that ends adds its count to the executor's, and might have been counted twice.
        let again = self.object_at(executor.address)?.ok_or(NO_WORKER)?;
        if workers != size || again.number("completedTaskCount")?.cast_unsigned() != by_ended {
            return Err(HeapError::Torn("an executor whose workers stay"));
        }
        Ok(TaskCount { all, by_ended, wraps_at: None })
    }
}

/// A version of a library that lacks a field costs only that figure.
fn if_known<T>(result: Result<T>) -> Result<Option<T>> {
    if let Err(HeapError::Unknown(_)) = result { Ok(None) } else { result.map(Some) }
}
