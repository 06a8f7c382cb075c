//! The numbered files of `serve --dir`, and how they are read as one recording.

use std::io;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use crate::event::{Event, Session};
use crate::text::duration;
use crate::units::Nanos;

/// The wall clock may be stepped by this much without passing for a gap.
const LEAST_GAP: Nanos = Nanos::millis(1000);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Part {
    pub number: u64,
    pub name: String,
    pub len: u64,
}

impl Part {
    /// As `fjbpf-000012-20260301T093000Z.data`. The number orders them, since the clock can be set back.
    pub fn new(number: u64, wall_clock: Nanos) -> Self {
        let time = humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_nanos(wall_clock.0));
        Self {
            number,
            name: format!("fjbpf-{number:06}-{}.data", time.to_string().replace(['-', ':'], "")),
            len: 0,
        }
    }

    /// The oldest first. No other file is taken for one.
    pub fn all_in(directory: &Path) -> io::Result<Vec<Self>> {
        let part = |entry: std::fs::DirEntry| {
            let (name, found) = (entry.file_name().into_string().ok()?, entry.metadata().ok()?);
            let (number, time) = name.strip_prefix("fjbpf-")?.strip_suffix("Z.data")?.split_once('-')?;
            let is_time = time.replace(|c: char| c.is_ascii_digit(), "0") == "00000000T000000";
            let number = number.parse().ok().filter(|_| is_time && found.is_file())?;
            Some(Self { number, name, len: found.len() })
        };
        let mut parts: Vec<_> = directory.read_dir()?.flatten().filter_map(part).collect();
        parts.sort();
        Ok(parts)
    }
}

/// Lays files end to end. A time when nothing was recorded would dilute every rate, and the clock starts again at a boot.
#[derive(Default)]
pub struct Joiner {
    /// Unknown until the file's first stretch.
    shift: Option<i64>,
    session: Option<Session>,
    /// Of all so far, after shifting.
    end: Nanos,
    /// How far the wall clock was ahead of that.
    wall_clock: i64,
    gaps: Vec<Nanos>,
    mixes_rates: bool,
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
        self.shift.filter(|shift| *shift != 0).into_iter().for_each(|shift| event.shift(shift));
        match &event {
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
    use crate::profile::testing::events;
    use crate::profile::{Measure, Profile};

    #[test]
    fn only_files_with_the_whole_pattern_are_parts() {
        let (directory, late) = (tempfile::tempdir().unwrap(), Part::new(1_000_000, Nanos(0)));
        let early = Part::new(999_999, Nanos::millis(1_772_357_400_000));
        assert_eq!(early.name, "fjbpf-999999-20260301T093000Z.data");
        for name in [&late.name, &early.name, "fjbpf.data", "fjbpf-snapshot-1.data", "fjbpf-1-keepZ.data"] {
            std::fs::write(directory.path().join(name), "").unwrap();
        }
        std::os::unix::fs::symlink("fjbpf.data", directory.path().join(Part::new(3, Nanos(0)).name)).unwrap();
        assert_eq!(Part::all_in(directory.path()).unwrap(), [early, late]);
    }

    #[test]
    fn files_from_before_and_after_a_boot_follow_each_other_and_the_gap_is_told() {
        let (mut joiner, mut profile) = (Joiner::default(), Profile::default());
        for (uptime, wall_clock) in [(900_000, 5000), (901_000, 6000), (20_000, 67_000)] {
            joiner.next_file();
            for mut event in events(&[("M.main", 7)]) {
                event.shift(Nanos::millis(uptime).0.cast_signed());
                if let Event::Begin(begin) = &mut event {
                    begin.wall_clock = Nanos::millis(wall_clock);
                }
                profile.apply(joiner.join(event));
            }
        }
        joiner.warnings().for_each(|event| profile.apply(event));
        let summary = profile.summary(Measure::Cpu);
        assert_eq!((summary.duration_ns, summary.samples.total), (Nanos::millis(3000), 21));
        assert_eq!(summary.pools[0].workers[0].observed_ns, Some(Nanos::millis(3000)));
        assert!(
            matches!(&summary.warnings[..], [gap] if gap.contains("for 60.0 s, in 1 of")),
            "{:?}",
            summary.warnings
        );
    }
}
