//! Reads a JVM's executors that start a thread for each task. They have no queue, and keep no count.

use std::collections::BTreeMap;

use fjbpf_hotspot::{HeapError, HotSpot, THREAD_PER_TASK, dotted};
use fjbpf_model::event::{Executor, ExecutorLoad, QueueLoad};
use fjbpf_model::units::{Nanos, Pid};

use super::{Lacking, Reading};

const EVERY: Nanos = Nanos::millis(200);
/// It stands for those whose threads have no name, or get it from a factory of the program's own.
const UNNAMED: &str = "thread per task";

#[derive(Default)]
pub struct ThreadPerTask {
    read_at: Nanos,
    has_reported_cut: bool,
}

impl ThreadPerTask {
    /// A reading that fails is left out.
    pub fn read(&mut self, jvm: &HotSpot, now: Nanos, out: &mut Vec<Reading>) {
        if !jvm.may_have_virtual_threads() || now - self.read_at < EVERY {
            return;
        }
        let Ok(executors) = jvm.read_heap(|heap| heap.thread_per_task_executors()) else { return };
        self.read_at = now;
        if executors.is_cut
            && !executors.found.is_empty()
            && !std::mem::replace(&mut self.has_reported_cut, true)
        {
            out.push(Reading::Shortfall(Lacking::ThreadPerTask, HeapError::Torn("an end to its executors")));
        }
        let mut alive = BTreeMap::<_, u64>::new();
        for (prefix, threads) in executors.found.into_iter().filter(|(_, threads)| *threads > 0) {
            let name = prefix.as_deref().unwrap_or_default().trim_end_matches(['-', '_', '#', '.', ' ']);
            let sum = alive.entry(if name.is_empty() { UNNAMED } else { name }.to_owned()).or_default();
            *sum = sum.saturating_add(threads);
        }
        out.extend(alive.into_iter().map(|(name, threads)| {
            let (executor, queue) =
                (Executor { name, class: dotted(THREAD_PER_TASK) }, Some(QueueLoad::default()));
            Reading::Load(ExecutorLoad {
                instance: None,
                pid: Pid(0),
                start: now,
                end: now,
                executor,
                executed: None,
                queue,
                threads: Some(threads),
            })
        }));
    }
}
