//! Adds events up. Each aggregator keeps the running totals of one subject, and knows nothing of the others.

pub mod blocking;
pub mod calls;
pub mod executors;
pub mod gc;
pub mod groups;
pub mod held;
pub mod jvms;
pub mod laggards;
pub mod locks;
pub mod memory;
pub mod places;
pub mod pools;
pub mod quality;
pub mod recompiling;
pub mod serial;
pub mod standing;
pub mod tasks;
pub mod threads;
pub mod waits;
pub mod weights;

use fjbpf_model::units::Nanos;
use rustc_hash::FxHashMap;

use super::catalog::{Catalog, ProcessIndex, ThreadIndex};
use super::classifier::Sleep;
use super::observed::{Blocked, Sampled, Span};

/// All that a reset clears.
#[derive(Default)]
pub struct Totals {
    pub quality: quality::Quality,
    pub weights: weights::Weights,
    pub blocking: blocking::Blocking,
    pub waits: waits::Waits,
    pub locks: locks::Locks,
    pub groups: groups::Groups,
    pub tasks: tasks::Tasks,
    pub threads: threads::Threads,
    pub pools: pools::Pools,
    pub executors: executors::Executors,
    pub jvms: jvms::Jvms,
    pub places: places::Places,
    pub standing: standing::Standing,
    pub laggards: laggards::Laggards,
    pub held: held::Held,
    pub timed: calls::TimedCalls,
    /// The number of calls of each method that `--count` names.
    pub calls: FxHashMap<String, u64>,
}

impl Totals {
    /// For every sample of a JVM. These divide times that the kernel gave for the whole thread, so no query may pick among them.
    pub fn add_any_sample(&mut self, sampled: &Sampled) {
        self.jvms.add_any_sample(sampled);
        self.threads.add_any_sample(sampled);
        self.places.add_sample(sampled);
        self.standing.add_sample(sampled);
        self.laggards.add_sample(sampled);
    }

    /// For every sleep of a platform thread.
    pub fn add_any_sleep(&mut self, thread: ThreadIndex, sleep: &Sleep, span: Span) {
        self.groups.note_java_thread(thread);
        self.places.add_sleep(thread, sleep, span);
        self.standing.add_sleep(thread, sleep, span);
    }

    /// For a sample that the query keeps.
    pub fn add_sample(&mut self, sampled: &Sampled) {
        self.quality.add_sample(sampled);
        self.threads.add_sample(sampled);
        self.tasks.add_sample(sampled);
        self.groups.add_sample(sampled);
    }

    /// `subject` is what the wait is on. Returns whether it is a further part of the thread's last.
    pub fn add_blocked(&mut self, blocked: &Blocked, subject: Option<String>) -> bool {
        self.blocking.add(blocked);
        self.groups.add_blocked(blocked);
        self.places.add_blocked(blocked);
        if let Some(task) = blocked.origin.owner.task() {
            self.tasks.of(task).blocked += blocked.span.time;
            self.threads.of(blocked.thread).tasks.entry(task).or_default();
            self.pools.add_blocked(blocked);
        }
        self.waits.add(blocked, subject)
    }

    /// No platform thread and no pool has spent this time.
    pub fn add_virtual_wait(&mut self, blocked: &Blocked, grain: Nanos) {
        self.blocking.add_sampled(blocked, grain);
        self.groups.add_blocked(blocked);
        self.places.add_blocked(blocked);
        if let Some(task) = blocked.origin.owner.task() {
            self.tasks.of(task).blocked += blocked.span.time;
        }
    }

    /// What a JVM has spent so far.
    pub fn sums(&self, catalog: &Catalog, process: ProcessIndex) -> recompiling::Sums {
        let mut sums = recompiling::Sums::default();
        if let Some(jvm) = self.jvms.get(process) {
            sums.paused = jvm.paused;
            sums.throttled = jvm.limit.and_then(|limit| limit.throttled_ns).unwrap_or_default();
        }
        for (thread, spent) in self.threads.of_process(catalog, process) {
            let Some((_, pool)) = catalog.pool_of(thread) else { continue };
            let load = sums.pools.entry(pool).or_default();
            load.scheduling += spent.scheduling;
            load.work += spent.tasks.values().copied().sum::<Nanos>();
            load.scanning += spent.scanning().unwrap_or_default();
            load.on_cpu += if catalog.has_ebpf() { spent.on_cpu() } else { spent.all_sampled };
            load.runnable += spent.runnable();
        }
        sums
    }
}
