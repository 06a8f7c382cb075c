//! Parses a moment in a run: a time from its start, or a time of day as logs print it.

use std::fmt;
use std::str::FromStr;

use jiff::civil::Time;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::Offset;

use crate::text::parse_time;
use crate::units::Nanos;

/// Logback's and Log4j's, the GC log's, Tomcat's, an access log's, `java.util.logging`'s and syslog's.
const DATES: [&str; 9] = [
    "",
    "%Y-%m-%d ",
    "%Y-%m-%dT",
    "%Y/%m/%d ",
    "%d %b %Y ",
    "%d-%b-%Y ",
    "%d/%b/%Y:",
    "%b %d, %Y ",
    "%b %d ",
];
const TIMES: [&str; 3] = ["%H:%M:%S%.f", "%I:%M:%S %p", "%H:%M"];
/// A space also stands for none.
const ZONES: [&str; 3] = ["", " %:z", " %z"];
const UTC_NAMES: [&str; 3] = ["Z", "UTC", "GMT"];

#[derive(Clone, Debug)]
pub enum Moment {
    /// From the start of the run.
    Offset(Nanos),
    Clock(ClockTime),
}

/// A time of day, with as much of its date and zone as was given.
#[derive(Clone, Debug)]
pub struct ClockTime {
    text: String,
    pub(super) year: Option<i16>,
    pub(super) month_and_day: Option<(i8, i8)>,
    pub(super) time: Time,
    pub(super) zone: Option<Offset>,
}

impl Moment {
    pub fn is_time_of_day(&self) -> bool {
        matches!(self, Self::Clock(_))
    }

    pub fn offset(&self) -> Option<Nanos> {
        if let Self::Offset(offset) = self { Some(*offset) } else { None }
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Offset(offset) => out.write_str(&crate::text::duration(*offset)),
            Self::Clock(time) => out.write_str(&time.text),
        }
    }
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().trim_matches(['[', ']']).split_whitespace().collect::<Vec<_>>().join(" ");
        if let Ok(offset) = parse_time(&text) {
            return Ok(Self::Offset(offset.into()));
        }
        ClockTime::parse(&text).map(Self::Clock).ok_or_else(|| {
            let is_zone_name = |word: &str| word.len() > 2 && word.bytes().all(|it| it.is_ascii_uppercase());
            if text.contains(':') && text.split(' ').any(|word| is_zone_name(word) && !UTC_NAMES.contains(&word)) {
                "a zone's name can mean several; give the time as 10:03:20, with the zone as +01:00 if it needs one"
            } else if ClockTime::parse(&format!("{text} 00:00")).is_some() {
                "give a time after the date, and put the two in quotes"
            } else {
                "give a time from the start, such as 10s, 2m or 500ms, or a time of day, such as 10:03:20"
            }
        })
    }
}

impl ClockTime {
    fn parse(text: &str) -> Option<Self> {
        let in_utc = UTC_NAMES.into_iter().find_map(|name| text.strip_suffix(name));
        // A comma that no space follows starts a fraction of a second.
        let plain = in_utc.unwrap_or(text).trim_end().replace(',', ".").replace(". ", ", ");
        let mut formats = DATES.into_iter().flat_map(|date| {
            TIMES.into_iter().flat_map(move |time| ZONES.map(|zone| [date, time, zone].concat()))
        });
        let parts = formats.find_map(|format| BrokenDownTime::parse(format, &plain).ok())?;
        Some(Self {
            text: text.into(),
            year: parts.year(),
            month_and_day: parts.month().zip(parts.day()),
            time: parts.to_time().ok()?,
            zone: parts.offset().or(in_utc.map(|_| Offset::UTC)),
        })
    }
}
