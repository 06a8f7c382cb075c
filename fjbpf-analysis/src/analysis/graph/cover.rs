//! Measures how much of an axis some intervals cover together, in bounded memory.

/// Beyond this many with gaps between them, the earliest is kept only as a length.
const MAX_INTERVALS: usize = 64;

#[derive(Clone, Default)]
pub struct Cover {
    /// In order, with a gap between each two, and all above `floor`.
    intervals: Vec<(u64, u64)>,
    floor: u64,
    below_floor: u64,
}

impl Cover {
    pub fn add(&mut self, start: u64, end: u64) {
        self.below_floor = self.below_floor.max(end.min(self.floor).saturating_sub(start));
        let (mut start, mut end) = (start.max(self.floor), end);
        if start >= end {
            return;
        }
        let first = self.intervals.partition_point(|(_, its_end)| *its_end < start);
        let last = self.intervals.partition_point(|(its_start, _)| *its_start <= end);
        for (its_start, its_end) in &self.intervals[first..last] {
            start = start.min(*its_start);
            end = end.max(*its_end);
        }
        self.intervals.splice(first..last, [(start, end)]);
        if self.intervals.len() > MAX_INTERVALS {
            let (start, end) = self.intervals.remove(0);
            self.floor = end;
            self.below_floor += end - start;
        }
    }

    pub fn length(&self) -> u64 {
        self.below_floor + self.intervals.iter().map(|(start, end)| end - start).sum::<u64>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlaps_count_once_however_many_intervals_there_are() {
        let mut cover = Cover::default();
        for (start, end) in [(10, 20), (40, 50), (15, 45), (0, 5)] {
            cover.add(start, end);
        }
        assert_eq!(cover.length(), 45);
        for step in 10..1000 {
            cover.add(10 * step, 10 * step + 3);
        }
        assert_eq!((cover.length(), cover.intervals.len()), (45 + 990 * 3, MAX_INTERVALS));
        cover.add(0, 20_000);
        assert_eq!(cover.length(), 20_000);
    }
}
