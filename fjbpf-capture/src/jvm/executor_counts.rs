//! Reads what an agent's hooks have counted in executors.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use fjbpf_common::agent::{ExecutorCounts, Shared, wait_in_bucket};
use fjbpf_model::event::{Executor, ExecutorTasks};
use fjbpf_model::units::{Nanos, Pid};

/// What has been reported of each entry of the agent's table.
#[derive(Default)]
pub struct ExecutorReader(Vec<Reported>);

#[derive(Default)]
struct Reported {
    /// The identity hash of the executor that has the entry, and its name once a worker has told that.
    key: Option<u32>,
    executor: Option<Executor>,
    /// Rejected, untimed and waited.
    sums: [u64; 3],
    waits: Vec<u32>,
}

impl Reported {
    /// Returns what the sums and each bucket have risen by.
    fn catch_up(&mut self, counts: &ExecutorCounts) -> ([u64; 3], Vec<(Nanos, u64)>) {
        let sums = [&counts.rejected, &counts.untimed, &counts.waited].map(|sum| sum.load(Relaxed));
        let before = std::mem::replace(&mut self.sums, sums);
        if sums == before {
            return Default::default();
        }
        self.waits.resize(counts.waits.len(), 0);
        let rises = counts.waits.iter().zip(&mut self.waits).map(|(count, last)| {
            let count = count.load(Relaxed);
            count.wrapping_sub(std::mem::replace(last, count))
        });
        let waits = rises
            .enumerate()
            .filter(|(_, more)| *more > 0)
            .map(|(bucket, more)| (Nanos(wait_in_bucket(bucket)), more.into()));
        ([0, 1, 2].map(|index| sums[index].saturating_sub(before[index])), waits.collect())
    }
}

impl ExecutorReader {
    fn entries<'a>(
        &'a mut self,
        shared: &'a Shared,
    ) -> impl Iterator<Item = (&'a ExecutorCounts, &'a mut Reported)> {
        let used = shared.executors.len().min(shared.header.executors_used.load(Acquire) as usize);
        self.0.resize_with(used.max(self.0.len()), Reported::default);
        shared.executors.iter().zip(&mut self.0)
    }

    /// Leaves out all that has been counted so far.
    pub fn skip(&mut self, shared: &Shared) {
        self.entries(shared).for_each(|(counts, reported)| drop(reported.catch_up(counts)));
    }

    /// The events have no pid and no times yet. `executor_of` tells from a thread's Java id what it works for. Until it can, the
    /// counts are held back.
    pub fn read(
        &mut self,
        shared: &Shared,
        executor_of: impl Fn(u64) -> Option<Executor>,
    ) -> Vec<ExecutorTasks> {
        let read = |(counts, reported): (&ExecutorCounts, &mut Reported)| {
            let key = counts.key.load(Acquire);
            if reported.key.replace(key).is_some_and(|earlier| earlier != key)
                && reported.executor.take().is_none()
            {
                // What it holds is of an executor that came and went unseen.
                reported.catch_up(counts);
            }
            let executor = reported.executor.take().or_else(|| executor_of(counts.worker.load(Relaxed)))?;
            reported.executor = Some(executor.clone());
            let (sums @ [rejected, untimed, waited], waits) = reported.catch_up(counts);
            let (pid, start, end) = (Pid(0), Nanos(0), Nanos(0));
            (sums != [0; 3]).then_some(ExecutorTasks {
                pid,
                start,
                end,
                executor,
                rejected,
                untimed,
                waited: Nanos(waited),
                waits,
            })
        };
        self.entries(shared).filter_map(read).collect()
    }
}
