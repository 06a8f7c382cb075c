//! Adds up each task type: its samples, its counts, its waits and its allocations.

use fjbpf_model::event::Counts;
use fjbpf_model::units::Nanos;
use rustc_hash::FxHashMap;

use crate::profile::attribution::Attribution;
use crate::profile::catalog::TaskIndex;
use crate::profile::observed::Sampled;
use crate::profile::timeline::Timeline;
use crate::profile::weight::Weight;

#[derive(Default)]
pub struct Tasks(FxHashMap<TaskIndex, TaskTotals>);

#[derive(Default)]
pub struct TaskTotals {
    pub weight: Weight,
    /// The part of the CPU time that was spent while tasks were being counted.
    pub counted_cpu: Nanos,
    /// The part of that in tasks that began before the hooks were in, and so were not counted.
    pub early_cpu: Nanos,
    /// The part of the CPU time that may be that of another type with the same `compute()`.
    pub guessed_cpu: Nanos,
    /// A sample shows the program calling its `compute()`.
    pub is_called_directly: bool,
    pub counts: Option<Counts>,
    pub blocked: Nanos,
    pub allocated: u64,
    pub waited_for_heap: Nanos,
    pub trend: Timeline<Nanos>,
}

impl Tasks {
    pub fn of(&mut self, task: TaskIndex) -> &mut TaskTotals {
        self.0.entry(task).or_default()
    }

    pub fn each(&self) -> impl Iterator<Item = (TaskIndex, &TaskTotals)> {
        self.0.iter().map(|(task, totals)| (*task, totals))
    }

    pub fn add_sample(&mut self, sampled: &Sampled) {
        let Attribution { owner, is_direct, is_guess, .. } = sampled.attribution;
        let Some(task) = owner.task().map(|task| self.of(task)) else { return };
        let is_counted = sampled.process.hooked;
        let is_unlabelled = sampled.situation.slots == [None; 2] && !sampled.session.without_ebpf;
        task.weight += sampled.weight;
        *task.trend.at(sampled.time) += sampled.sample.cpu;
        task.counted_cpu += sampled.cpu_if(is_counted);
        task.early_cpu += sampled.cpu_if(is_counted && is_unlabelled && !is_direct);
        task.guessed_cpu += sampled.cpu_if(is_guess);
        task.is_called_directly |= is_direct;
    }

    pub fn add_counts(&mut self, task: TaskIndex, more: Counts) {
        let counts = self.of(task).counts.get_or_insert_default();
        *counts = counts.combine(more, u64::saturating_add);
    }
}
