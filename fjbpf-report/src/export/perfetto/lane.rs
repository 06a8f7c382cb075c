//! Joins what one thread did into slices that do not overlap, as a track needs them.

use fjbpf_analysis::profile::{SiteIndex, TaskIndex, WorkerState};
use fjbpf_model::units::Nanos;

/// Each thread has a track for each of these that it needs.
#[derive(Clone, Copy, PartialEq)]
pub enum Lane {
    States,
    /// Aggregated intervals of different states cover the same time.
    Aggregated(WorkerState),
    Tasks,
}

#[derive(Clone, Copy)]
pub struct Slice {
    pub start: Nanos,
    pub end: Nanos,
    pub worker_state: WorkerState,
    pub task: Option<TaskIndex>,
    /// For a wait.
    pub site: Option<SiteIndex>,
    /// How much of it was spent so.
    pub time: Nanos,
}

impl Lane {
    /// Extends `open` by `next`, or else replaces it and returns it, now complete.
    pub fn add(self, open: &mut Slice, next: Slice) -> Option<Slice> {
        let continues = match self {
            Self::States => next.start <= open.end,
            Self::Aggregated(_) => next.start < open.end,
            // Samples come a little unevenly.
            Self::Tasks => next.start <= open.end + next.time.scaled(0.5),
        };
        let end = next.end.max(open.end);
        if continues && (next.worker_state, next.task, next.site) == (open.worker_state, open.task, open.site)
        {
            open.end = end;
            open.time += next.time;
            return None;
        }
        Some(std::mem::replace(open, Slice { start: next.start.max(open.end), end, ..next }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn joined(lane: Lane, parts: &[(u64, u64, WorkerState)]) -> Vec<[u64; 3]> {
        let mut slices = parts.iter().map(|&(start, end, worker_state)| Slice {
            start: Nanos(start),
            end: Nanos(end),
            worker_state,
            task: None,
            site: None,
            time: Nanos(4),
        });
        let mut open = slices.next().unwrap();
        let done: Vec<_> = slices.filter_map(|next| lane.add(&mut open, next)).collect();
        done.iter().chain([&open]).map(|it| [it.start.0, it.end.0, it.time.0]).collect()
    }

    #[test]
    fn parts_of_an_interval_join_and_no_slices_overlap() {
        use WorkerState::{Idle, OnCpu};
        let intervals = [(0, 4, Idle), (4, 8, Idle), (7, 11, OnCpu), (12, 16, OnCpu)];
        assert_eq!(joined(Lane::States, &intervals), [[0, 8, 8], [8, 11, 4], [12, 16, 4]]);
        let sums = [(0, 250, Idle), (0, 250, Idle), (250, 500, Idle)];
        assert_eq!(joined(Lane::Aggregated(Idle), &sums), [[0, 250, 8], [250, 500, 4]]);
    }
}
