//! Joins what one thread did into slices that do not overlap, as a track needs them.

use crate::profile::{Doing, TaskIndex};
use crate::units::Nanos;

/// Each worker has a track for each of these that it needs.
#[derive(Clone, Copy, PartialEq)]
pub enum Lane {
    States,
    /// Thinned spells of different states cover the same time.
    Thinned(Doing),
    Tasks,
}

#[derive(Clone, Copy)]
pub struct Slice {
    pub start: Nanos,
    pub end: Nanos,
    pub doing: Doing,
    pub task: Option<TaskIndex>,
    /// How much of it was spent so.
    pub time: Nanos,
}

impl Lane {
    /// Extends `open` by `next`, or else replaces it and returns it, now complete.
    pub fn add(self, open: &mut Slice, next: Slice) -> Option<Slice> {
        let continues = match self {
            Self::States => next.start <= open.end,
            Self::Thinned(_) => next.start < open.end,
            // Samples come a little unevenly.
            Self::Tasks => next.start <= open.end + next.time.scaled(0.5),
        };
        let end = next.end.max(open.end);
        if continues && (next.doing, next.task) == (open.doing, open.task) {
            (open.end, open.time) = (end, open.time + next.time);
            return None;
        }
        Some(std::mem::replace(open, Slice { start: next.start.max(open.end), end, ..next }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn joined(lane: Lane, parts: &[(u64, u64, Doing)]) -> Vec<[u64; 3]> {
        let mut slices = parts.iter().map(|&(start, end, doing)| Slice {
            start: Nanos(start),
            end: Nanos(end),
            doing,
            task: None,
            time: Nanos(4),
        });
        let mut open = slices.next().unwrap();
        let done: Vec<_> = slices.filter_map(|next| lane.add(&mut open, next)).collect();
        done.iter().chain([&open]).map(|it| [it.start.0, it.end.0, it.time.0]).collect()
    }

    #[test]
    fn parts_of_a_spell_join_and_no_slices_overlap() {
        use Doing::{Idle, OnCpu};
        let spells = [(0, 4, Idle), (4, 8, Idle), (7, 11, OnCpu), (12, 16, OnCpu)];
        assert_eq!(joined(Lane::States, &spells), [[0, 8, 8], [8, 11, 4], [12, 16, 4]]);
        let sums = [(0, 250, Idle), (0, 250, Idle), (250, 500, Idle)];
        assert_eq!(joined(Lane::Thinned(Idle), &sums), [[0, 250, 8], [250, 500, 4]]);
    }
}
