//! Maps a run's own time to the time of day, and back.

mod moment;

use std::fmt;

use jiff::civil::{Date, DateTime};
use jiff::tz::{Offset, TimeZone};
use jiff::{Timestamp, ToSpan};
use moment::ClockTime;
pub use moment::Moment;
use serde::{Serialize, Serializer};

use crate::event::Begin;
use crate::units::Nanos;

/// The wall clock is followed when it has moved by this much against the run's own.
const LEAST_STEP: i128 = 1_000_000;
/// Only a forged recording is longer.
const MOST_DAYS: usize = 4000;

/// How many seconds this machine's time zone is ahead of UTC at this time since the Unix epoch.
pub fn local_offset(time: Nanos) -> i32 {
    TimeZone::system().to_offset(timestamp(time.0.into())).seconds()
}

fn timestamp(since_epoch: i128) -> Timestamp {
    Timestamp::from_nanosecond(since_epoch).unwrap_or(Timestamp::MAX)
}

/// A date and a time, in the zone of the machine that recorded. It is written as `2026-03-01T10:03:20.125+01:00`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TimeOfDay {
    local: DateTime,
    zone: Offset,
}

impl TimeOfDay {
    /// As `10:03:20.125`.
    pub fn time(self) -> String {
        format!("{:.3}", self.local.time())
    }

    pub fn date(self) -> String {
        self.local.date().to_string()
    }

    /// As `+01:00`.
    pub fn zone(self) -> String {
        let minutes = self.zone.seconds().abs() / 60;
        format!("{}{:02}:{:02}", if self.zone.is_negative() { '-' } else { '+' }, minutes / 60, minutes % 60)
    }
}

impl fmt::Display for TimeOfDay {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}T{}{}", self.date(), self.time(), self.zone())
    }
}

impl Serialize for TimeOfDay {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

/// What the wall clock showed during a run. It can jump: when it is set, and at a gap between two files.
#[derive(Clone, Default)]
pub struct WallClock {
    /// The run's start, on the monotonic clock.
    start: Option<Nanos>,
    stretches: Vec<Stretch>,
}

/// A part of the run in which the two clocks keep step.
#[derive(Clone, Copy)]
struct Stretch {
    /// From the run's start.
    from: Nanos,
    /// Added to a time from the run's start, this gives the time since the Unix epoch.
    ahead: i128,
    zone: Offset,
}

/// The part of a run that the user has asked for, as times from its start.
pub struct Chosen {
    pub from: Nanos,
    pub to: Option<Nanos>,
    /// Set if a time of day lay outside the run, so that less is read than was asked for.
    pub remark: Option<String>,
}

impl WallClock {
    pub fn note(&mut self, begin: &Begin) {
        let from = begin.time - *self.start.get_or_insert(begin.session.start);
        let ahead = i128::from(begin.wall_clock.0) - i128::from(from.0);
        let zone = Offset::from_seconds(begin.utc_offset).unwrap_or(Offset::UTC);
        if self
            .stretches
            .last()
            .is_none_or(|last| (last.ahead - ahead).abs() >= LEAST_STEP || last.zone != zone)
        {
            self.stretches.push(Stretch { from, ahead, zone });
        }
    }

    fn stretch(&self, has_begun: impl Fn(&Stretch) -> bool) -> Option<usize> {
        self.stretches.iter().rposition(has_begun).or((!self.stretches.is_empty()).then_some(0))
    }

    fn since_epoch(&self, offset: Nanos) -> Option<(i128, Offset)> {
        let stretch = self.stretches[self.stretch(|it| it.from <= offset)?];
        Some((stretch.ahead + i128::from(offset.0), stretch.zone))
    }

    /// `offset` is from the run's start.
    pub fn at(&self, offset: Nanos) -> Option<TimeOfDay> {
        let (time, zone) = self.since_epoch(offset)?;
        Some(TimeOfDay { local: zone.to_datetime(timestamp(time)), zone })
    }

    /// The reverse, with the zone that held then. It is negative before the run. A time in a gap is the gap's end.
    fn offset_of(&self, since_epoch: i128) -> Option<(i128, Offset)> {
        let place = self.stretch(|it| it.ahead + i128::from(it.from.0) <= since_epoch)?;
        let end = self.stretches.get(place + 1).map_or(i128::MAX, |next| next.from.0.into());
        Some(((since_epoch - self.stretches[place].ahead).min(end), self.stretches[place].zone))
    }

    /// Each time from the run's start that `time` could mean, on the days of the run and the two next to them.
    fn readings(&self, time: &ClockTime, [first, last]: [TimeOfDay; 2]) -> Vec<i128> {
        let (first, last) =
            (first.local.date().saturating_sub(1.day()), last.local.date().saturating_add(1.day()));
        let dates: Vec<_> = match (time.year, time.month_and_day) {
            (_, None) => first.series(1.day()).take_while(|day| *day <= last).take(MOST_DAYS).collect(),
            (year, Some((month, day))) => {
                let years = year.unwrap_or(first.year())..=year.unwrap_or(last.year());
                years.filter_map(|year| Date::new(year, month, day).ok()).collect()
            }
        };
        let mut zones: Vec<_> = self.stretches.iter().map(|it| time.zone.unwrap_or(it.zone)).collect();
        zones.sort();
        zones.dedup();
        let reading = |date: Date, zone: Offset| {
            let (offset, held) =
                self.offset_of(zone.to_timestamp(date.to_datetime(time.time)).ok()?.as_nanosecond())?;
            (time.zone.is_some() || held == zone).then_some(offset)
        };
        dates.into_iter().flat_map(|date| zones.iter().filter_map(move |zone| reading(date, *zone))).collect()
    }

    /// The time from the run's start that the user means. It may lie outside the run.
    fn find(&self, moment: &Moment, length: Nanos) -> Result<i128, String> {
        let time = match moment {
            Moment::Offset(offset) => return Ok(offset.0.into()),
            Moment::Clock(time) => time,
        };
        let ends = self.at(Nanos(0)).zip(self.at(length)).ok_or("the recording has no times of day")?;
        let distance = |offset: &i128| (offset - (*offset).clamp(0, length.0.into())).abs();
        let readings = self.readings(time, ends.into());
        if readings.iter().filter(|it| distance(it) == 0).count() > 1 {
            return Err(format!(
                "{moment} comes more than once; {}, so give the date too",
                self.extent(length)
            ));
        }
        readings
            .into_iter()
            .min_by_key(distance)
            .ok_or_else(|| format!("there is no {moment}; {}", self.extent(length)))
    }

    fn extent(&self, length: Nanos) -> String {
        let [first, last] =
            [Nanos(0), length].map(|end| self.at(end).map(|it| it.to_string()).unwrap_or_default());
        format!("the recording is from {first} to {last}")
    }

    /// `length` is the run's. An offset is taken as it is, and a time of day must leave something of the run.
    pub fn choose(
        &self,
        from: Option<&Moment>,
        to: Option<&Moment>,
        length: Nanos,
    ) -> Result<Chosen, String> {
        let (mut offsets, mut remark, end) = ([None; 2], None, i128::from(length.0));
        for (side, moment) in [from, to].into_iter().enumerate() {
            let Some(moment) = moment else { continue };
            let offset = self.find(moment, length)?;
            if moment.is_time_of_day() && (if side == 0 { offset >= end } else { offset <= 0 }) {
                return Err(format!(
                    "{moment} is too {}, since {}; if it is in another time zone, add that, as in 10:03:20Z or 10:03:20+02:00",
                    ["late", "early"][side],
                    self.extent(length),
                ));
            }
            if moment.is_time_of_day() && !(0..=end).contains(&offset) {
                remark = Some(format!("{}, which leaves {moment} outside it", self.extent(length)));
            }
            offsets[side] = Some(Nanos(offset.clamp(0, u64::MAX.into()) as u64));
        }
        let [from, to] = offsets;
        if to.is_some() && from >= to {
            return Err("the start must be before the end, with some of the recording between them".into());
        }
        Ok(Chosen { from: from.unwrap_or_default(), to, remark })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Event;
    use crate::testing::events;

    /// Each chunk has its seconds from the run's start, and what the clock then showed.
    fn clock(chunks: &[(u64, &str)]) -> WallClock {
        let (Event::Begin(begin), mut clock) = (events(&[]).remove(0), WallClock::default()) else {
            panic!()
        };
        for (seconds, shown) in chunks {
            let wall_clock = Nanos(shown.parse::<Timestamp>().unwrap().as_nanosecond() as u64);
            let utc_offset = 3600 * shown[19..22].parse::<i32>().unwrap();
            clock.note(&Begin { time: Nanos::millis(1000 * seconds), wall_clock, utc_offset, ..begin });
        }
        clock
    }

    /// In milliseconds.
    fn from(clock: &WallClock, text: &str, seconds: u64) -> Result<u64, String> {
        Ok(clock.choose(Some(&text.parse()?), None, Nanos::millis(1000 * seconds))?.from.0 / 1_000_000)
    }

    #[test]
    fn a_time_is_taken_as_logs_print_it() {
        let clock = clock(&[(0, "2026-03-01T22:03:00+01:00")]);
        for text in [
            "22:03:20.250",
            " [2026-03-01 22:03:20,250] ",
            "2026-03-01T22:03:20.250000001",
            "2026-03-01T21:03:20.250Z",
            "2026-03-01 21:03:20.250 UTC",
            "[2026-03-01T23:03:20.250+0200]",
            "2026-03-02T02:33:20.250+05:30",
            "16:03:20.25-05:00",
            "01-Mar-2026 22:03:20.250",
            "01 Mar 2026 22:03:20,250",
            "2026/03/01 22:03:20.250",
            "20.25s",
        ] {
            assert_eq!(from(&clock, text, 90), Ok(20_250), "{text}");
        }
        for text in
            ["[01/Mar/2026:21:04:00 +0000]", "Mar  1 22:04:00", "Mar 01, 2026 10:04:00\u{202f}PM", "22:04"]
        {
            assert_eq!(from(&clock, text, 90), Ok(60_000), "{text}");
        }
        assert_eq!(clock.at(Nanos::millis(20_250)).unwrap().to_string(), "2026-03-01T22:03:20.250+01:00");
    }

    #[test]
    fn a_time_that_is_unclear_or_outside_the_run_is_explained() {
        let clock = clock(&[(0, "2026-03-01T22:03:00+01:00")]);
        for (text, seconds, words) in [
            ("23:03:20", 90, "too late, since the recording is from 2026-03-01T22:03:00.000+01:00 to"),
            ("22:03:20", 90_000, "comes more than once"),
            ("22:03:20 CET", 90, "as +01:00"),
            ("2026-03-01", 90, "in quotes"),
            ("2026-02-30 10:00:00", 90, "there is no"),
            ("25:00:00", 90, "give a time"),
        ] {
            let outcome = from(&clock, text, seconds);
            assert!(outcome.as_ref().is_err_and(|it| it.contains(words)), "{text}: {outcome:?}");
        }
        let early = clock.choose(Some(&"21:03:20".parse().unwrap()), None, Nanos::millis(90_000)).unwrap();
        assert!(early.from == Nanos(0) && early.remark.is_some());
    }

    #[test]
    fn times_follow_the_clock_over_midnight_a_gap_and_a_change_of_zone() {
        let clock = clock(&[
            (0, "2026-03-28T23:59:30+01:00"),
            (60, "2026-03-29T01:59:50+01:00"),
            (70, "2026-03-29T03:00:00+02:00"),
        ]);
        let found =
            ["23:59:40", "00:00:10", "01:00:00", "01:59:55", "03:00:05"].map(|it| from(&clock, it, 80));
        assert_eq!(found, [10_000, 40_000, 60_000, 65_000, 75_000].map(Ok));
        assert_eq!(clock.at(Nanos::millis(75_000)).unwrap().time(), "03:00:05.000");
    }
}
