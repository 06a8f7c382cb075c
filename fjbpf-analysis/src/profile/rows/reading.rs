//! Gathers all that rows are made from.

use fjbpf_common::names::OTHER_TYPES;
use fjbpf_model::units::Nanos;

use crate::profile::aggregators::Totals;
use crate::profile::aggregators::threads::ThreadTotals;
use crate::profile::catalog::{Catalog, ProcessIndex, TaskIndex, ThreadIndex};
use crate::profile::classifier::Classifier;
use crate::profile::query::Query;
use crate::profile::timeline::Steps;

/// A figure with more than this share of estimate in it is called one.
pub const MOST_ESTIMATED: f64 = 0.05;

#[derive(Clone, Copy)]
pub struct Reading<'a> {
    pub catalog: &'a Catalog,
    pub classifier: &'a Classifier,
    pub totals: &'a Totals,
    pub query: &'a Query,
    pub steps: Steps,
    /// How long after the run's start the totals begin.
    pub beginning: Nanos,
}

impl<'a> Reading<'a> {
    pub fn threads_of(self, process: ProcessIndex) -> impl Iterator<Item = (ThreadIndex, &'a ThreadTotals)> {
        self.totals.threads.of_process(self.catalog, process)
    }

    pub fn task_name(self, task: Option<TaskIndex>) -> Option<String> {
        task.map(|task| self.catalog.task_name(task).into())
    }

    /// For how much of the profile a JVM was alive.
    pub fn elapsed(self, process: ProcessIndex) -> Option<Nanos> {
        let read = self.totals.jvms.get(process).and_then(|jvm| jvm.life);
        let lives = self.threads_of(process).filter_map(|(_, spent)| spent.life).chain(read);
        let (first, last) = lives.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
        Some((last - first).min(self.steps.duration))
    }

    /// The processes whose agent had no room to tell all task types apart.
    pub fn with_too_many_types(self) -> impl Iterator<Item = ProcessIndex> {
        let others =
            self.catalog.tasks().filter(|(.., name)| *name == OTHER_TYPES).map(|(_, process, _)| process);
        others.filter(move |process| self.query.keeps_process(self.catalog.process(*process).pid))
    }
}
