//! Lays files end to end. A time when nothing was recorded would dilute every rate, and the clock starts again at a boot.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::event::{Event, Pool, PoolTakes, Queues, Session, Thread};
use crate::text::duration;
use crate::units::{Nanos, Pid};

/// The wall clock may be stepped by this much without passing for a gap.
const LEAST_GAP: Nanos = Nanos::millis(1000);

#[derive(Default)]
pub struct Joiner {
    /// Unknown until the file's first chunk.
    shift: Option<i64>,
    session: Option<Session>,
    /// The end of all the files so far, after their times were shifted.
    end: Nanos,
    /// How far the wall clock was ahead of that.
    wall_clock: i64,
    gaps: Vec<Nanos>,
    mixes_rates: bool,
    pools: FxHashMap<Pid, Pools>,
}

/// Each run of `serve` numbers a JVM's pools as it finds them, so one number may stand for two pools.
#[derive(Default)]
struct Pools {
    /// What each number stood for last, and the number that it is given.
    latest: FxHashMap<u32, (String, u32)>,
    by_name: FxHashMap<String, u32>,
    given: FxHashSet<u32>,
    highest: u32,
}

impl Pools {
    fn number(&mut self, pool: &Pool) -> u32 {
        if let Some((_, number)) = self.latest.get(&pool.id).filter(|(name, _)| *name == pool.name) {
            return *number;
        }
        // Pools of one run may share a name, so that counts only where the number has changed hands.
        let namesake = self.by_name.get(&pool.name).filter(|_| self.latest.contains_key(&pool.id));
        let unused = if self.given.contains(&pool.id) { self.highest.saturating_add(1) } else { pool.id };
        let number = namesake.copied().unwrap_or(unused);
        self.highest = self.highest.max(number);
        self.given.insert(number);
        self.by_name.insert(pool.name.clone(), number);
        self.latest.insert(pool.id, (pool.name.clone(), number));
        number
    }
}

fn ahead(time: Nanos, of: Nanos) -> i64 {
    time.0.wrapping_sub(of.0).cast_signed()
}

impl Joiner {
    pub fn next_file(&mut self) {
        self.shift = None;
    }

    pub fn join(&mut self, mut event: Event) -> Event {
        if let (Event::Begin(begin), None) = (&event, self.shift) {
            match self.session {
                None => (self.session, self.end) = (Some(begin.session), begin.time),
                Some(first) => {
                    self.mixes_rates |=
                        (first.frequency, first.counter) != (begin.session.frequency, begin.session.counter);
                    let gap = begin.wall_clock - Nanos(self.end.0.saturating_add_signed(self.wall_clock));
                    self.gaps.extend((gap > LEAST_GAP).then_some(gap));
                }
            }
            self.shift = Some(ahead(self.end, begin.time));
        }
        if let Some(shift) = self.shift.filter(|shift| *shift != 0) {
            event.shift(shift);
        }
        match &mut event {
            Event::Thread(Thread { pid, pool: Some(pool), .. }) => {
                pool.id = self.pools.entry(*pid).or_default().number(pool)
            }
            Event::Queues(Queues { pid, pool, .. }) | Event::PoolTakes(PoolTakes { pid, pool, .. }) => {
                let known = self.pools.get(pid).and_then(|pools| pools.latest.get(pool));
                *pool = known.map_or(*pool, |(_, number)| *number);
            }
            Event::Begin(begin) => self.wall_clock = ahead(begin.wall_clock, begin.time),
            Event::Tick(tick) => self.end = self.end.max(tick.time),
            _ => {}
        }
        event
    }

    pub fn warnings(&self) -> impl Iterator<Item = Event> {
        let gaps = (!self.gaps.is_empty()).then(|| {
            let (count, total) = (self.gaps.len(), duration(self.gaps.iter().copied().sum()));
            format!("nothing was recorded for {total}, in {count} of the gaps between the files; times and offsets leave that out")
        });
        let rates =
            "the files were not all sampled alike; times are right, but counts of samples are not comparable";
        gaps.into_iter().chain(self.mixes_rates.then(|| rates.into())).map(Event::Warning)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::events;

    #[test]
    fn pools_stay_apart_when_a_later_run_numbers_them_otherwise() {
        let mut pools = Pools::default();
        let numbers = [(1, "a"), (2, "b"), (3, "b"), (1, "b"), (2, "c"), (3, "a"), (4, "d"), (1, "b")]
            .map(|(id, name)| pools.number(&Pool { id, name: name.into(), parallelism: None }));
        assert_eq!(numbers, [1, 2, 3, 3, 4, 1, 5, 3]);
    }

    #[test]
    fn files_from_before_and_after_a_boot_follow_each_other_and_the_gap_is_told() {
        let (mut joiner, mut joined) = (Joiner::default(), Vec::new());
        for (uptime, wall_clock) in [(900_000, 5000), (901_000, 6000), (20_000, 67_000)] {
            joiner.next_file();
            for mut event in events(&[("M.main", 7)]) {
                event.shift(Nanos::millis(uptime).0.cast_signed());
                if let Event::Begin(begin) = &mut event {
                    begin.wall_clock = Nanos::millis(wall_clock);
                }
                joined.push(joiner.join(event));
            }
        }
        let (mut start, mut ends, mut samples) = (None, Vec::new(), 0);
        for event in &joined {
            match event {
                Event::Begin(begin) => start = start.or(Some(begin.session.start)),
                Event::Tick(tick) => ends.push(tick.time - start.unwrap()),
                Event::Sample(_) => samples += 1,
                Event::StateInterval(interval) => {
                    assert!(interval.start - start.unwrap() >= ends.last().copied().unwrap_or_default())
                }
                _ => {}
            }
        }
        assert_eq!((ends, samples), ([1000, 2000, 3000].map(Nanos::millis).into(), 21));
        let warnings: Vec<_> = joiner.warnings().collect();
        assert!(
            matches!(&warnings[..], [Event::Warning(gap)] if gap.contains("for 60.0 s, in 1 of")),
            "{warnings:?}"
        );
    }
}
