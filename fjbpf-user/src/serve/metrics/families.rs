//! Lists the names of the metrics, and what each means. One that ends in `_total` is a counter, and any other a gauge.

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Family {
    pub name: &'static str,
    pub help: &'static str,
}

impl Family {
    pub fn is_counter(&self) -> bool {
        self.name.ends_with("_total")
    }
}

macro_rules! families {
    ($($constant:ident $name:literal $help:literal)*) => {
        $(pub const $constant: &Family = &Family { name: concat!("fjbpf_", $name), help: $help };)*
        #[cfg(test)]
        const ALL: &[&Family] = &[$($constant),*];
    };
}

families! {
    TASKS "tasks_total" "Tasks that a pool executed. Exact."
    STOLEN "tasks_stolen_total" "Executed tasks that were taken from another worker's queue. Exact."
    FORKED "tasks_forked_total" "Calls of fork(). Exact."
    UNFORKED "tasks_unforked_total" "Successful calls of tryUnfork(). Exact."
    TASK_CPU "task_cpu_seconds_total" "CPU time as the innermost task. Estimated from samples."
    TASK_BLOCKED "task_blocked_seconds_total" "Time asleep as the innermost task, joins and GC aside."
    TASK_ALLOCATED "task_allocated_bytes_total" "Bytes allocated as the innermost task. Estimated from samples."

    STEALS "steals_total" "Tasks taken from a worker's queue by another thread. Exact."
    SUBMISSIONS "submissions_total" "Tasks that a worker took from a submission queue. Exact."
    POOL_OVERHEAD "pool_overhead_seconds_total" "Workers' CPU time in the pool's own code. Estimated from samples."
    WORKER_TIME "worker_seconds_total" "Time that a pool's workers spent in each state."
    WORKERS "pool_workers" "The most workers that were alive at once in the last second."
    PARALLELISM "pool_parallelism" "The number of workers that the pool aims to keep busy."
    QUEUED "pool_queued_tasks" "Mean depth of the queues in the last second. Estimated from readings."

    EXECUTED "executor_tasks_total" "Tasks that an executor has run, by its own count."
    REJECTED "executor_rejected_total" "Tasks that it has refused. Exact."
    QUEUE_TIME "executor_queue_seconds_total" "Time that tasks spent in its queue, summed over them. Estimated from readings."
    EXECUTOR_WORKERS "executor_workers" "The most workers that were alive at once in the last second."
    BUSY_WORKERS "executor_busy_workers" "The mean number of workers that had work in the last second."

    THREAD_TIME "thread_seconds_total" "Time that a group of threads spent in each state. Idle waits are in none."
    THREADS_STARTED "threads_started_total" "Threads of a group that were started."
    WAITS "wait_seconds_total" "Time that a JVM's threads waited, by what for. Idle waits are left out."
    LOCK_WAITS "lock_wait_seconds_total" "Time that threads waited for locks of one class, or for a class to be initialised."

    ATTACHED "jvms" "Running JVMs, by whether the agent's hooks are in place."
    JVM_CPU "jvm_cpu_seconds_total" "CPU time of the JVM's threads, by what they are for."
    COLLECTIONS "gc_collections_total" "Collections, as the JVM's MXBeans count them."
    GC_PAUSES "gc_pause_seconds_total" "Time for which the collector stopped the program."
    HEAP_USED "heap_used_bytes" "The part of the heap that is in use."
    HEAP_COMMITTED "heap_committed_bytes" "The part of the heap that has memory."
    HEAP_AFTER_GC "heap_after_gc_bytes" "What the last collection left in use."
    HEAP_LIMIT "heap_limit_bytes" "The most that the heap may have."
    RESIDENT "resident_bytes" "Resident memory, by what it is for."
    MEMORY_LIMIT "memory_limit_bytes" "The limit of the JVM's cgroup."
    LIVE "live_bytes" "Objects that were allocated since fjbpf came, and outlived the last collection. Estimated from samples."
    UNFREED "native_unfreed_bytes" "Blocks from malloc and mmap since fjbpf came that have not been freed. Estimated from samples."
    CALLS "traced_calls_total" "Calls of a traced method that have ended. Exact."
    CALL_TIME "traced_call_seconds_total" "The time that they took."
    SLOW_CALLS "slow_calls_total" "Those of them that were reported as slow."
    FINDING "finding_ratio" "A finding of the last interval, with an estimate of the share of time at stake; for a leak, the share of its limit."

    BUILD "build_info" "The version of fjbpf, and what it samples on."
    SAMPLES "samples_total" "Samples of all processes. One at a lowered rate counts as all that it stands for."
    SAMPLES_LOST "samples_lost_total" "Samples that fjbpf could not keep up with."
    EVENTS_LOST "events_lost_total" "Other events that fjbpf could not keep up with."
    FREQUENCY "sampling_hertz" "The lowest rate of sampling in the last second."
    SENT "otlp_profiles_sent_total" "Profiles that the collector accepted."
    DROPPED "otlp_profiles_dropped_total" "Profiles that the collector rejected, or that found the queue full."
    RETRIES "otlp_retries_total" "Requests that failed and were kept for another try."
    WAITING "otlp_queue_bytes" "Requests that wait to be sent, compressed."
    RECORDED "recordings_bytes" "The size of the recordings in the directory."
    KEPT "findings_kept_total" "Findings that a recording has been kept for."
    KEPT_BYTES "kept_recordings_bytes" "The size of the recordings that are kept for findings."
    UNRECORDED "recording_chunks_lost_total" "Chunks of about a second that could not be written to the directory."
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_lists_every_metric() {
        let manual =
            std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/serve.md")).unwrap();
        let absent =
            super::ALL.iter().map(|family| family.name).filter(|name| !manual.contains(&format!("`{name}`")));
        assert_eq!(absent.collect::<Vec<_>>(), [""; 0]);
    }
}
