//! This JVMTI agent writes `/tmp/perf-PID.map` and, while fjbpf holds its lease, counts fork/join tasks.
//!
//! It lives inside someone's production JVM, and can never be unloaded. So it only logs facts, never
//! lets a panic or an exception out, and never waits long for a profiler that may be dead.

mod agent;
mod allocation_pace;
mod allocations;
mod call_clock;
mod classfile;
mod exact_sites;
mod executor_classes;
mod executor_sites;
mod executors;
mod followed;
mod helping;
mod hook_classes;
mod hooks;
mod jvm;
mod lease;
mod long_calls;
mod map_file;
mod memory;
mod method_ids;
mod notes;
mod origin_sites;
mod origins;
mod perf_map;
mod pool_check;
mod pool_classes;
mod program_classes;
mod program_sites;
mod queues;
mod sites;
mod slots;
mod slow_calls;
mod steals;
mod submissions;
mod task_log;
mod task_types;
mod virtual_threads;
mod wishes;

/// Takes a lock even after a panic: every table here is sound between any two of its statements.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
