//! Holds a line that the user is typing.

use fjbpf_model::text::duration;
use fjbpf_model::time_of_day::{Moment, WallClock};
use fjbpf_model::units::Nanos;

#[derive(Clone, Copy, PartialEq)]
pub enum Question {
    Find,
    Filter,
    Range,
}

pub struct Prompt {
    pub question: Question,
    pub text: String,
}

impl Question {
    /// The question's label, and how to answer it.
    pub fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Find => ("Find", "Part of a name, or a glob such as **.HashMap.*"),
            Self::Filter => ("Filter", "Keeps the stacks with such a frame. Start with ! to drop them."),
            Self::Range => {
                ("Time range", "Such as 2-5, 1.5s-, -500ms or 10:03:20-10:03:25. Nothing means all of it.")
            }
        }
    }
}

/// Either end may be left out. A date or a zone has dashes of its own, so then the word `to` goes between the two.
pub fn range(text: &str, length: Nanos, clock: &WallClock) -> Result<(Nanos, Option<Nanos>), String> {
    let is_one_time =
        text.parse::<Moment>().is_ok() && text.split_once('-').is_none_or(|(start, _)| !start.contains(':'));
    let by_dash = || text.split_once('-').filter(|_| !is_one_time);
    let (from, to) = text.split_once("to").or_else(by_dash).unwrap_or((text, ""));
    let moment = |text: &str| {
        let text = if text.contains(':') { text.into() } else { text.replace(' ', "") };
        let malformed = |_| "Give two times with a dash between them, such as 2-5 or 10:03:20-10:03:25.";
        (!text.is_empty()).then(|| text.parse::<Moment>().map_err(malformed)).transpose()
    };
    let chosen = clock.choose(moment(from)?.as_ref(), moment(to)?.as_ref(), length);
    match chosen.map(|it| (it.from, it.to)).map_err(|problem| format!("No such range: {problem}."))? {
        (from, _) if from >= length.max(Nanos(1)) => {
            Err(format!("The recording is only {} long.", duration(length)))
        }
        range => Ok(range),
    }
}

#[cfg(test)]
mod tests {
    use fjbpf_model::event::Event;
    use fjbpf_model::testing::events;

    use super::*;

    #[test]
    fn a_range_may_lack_either_end_and_must_lie_in_the_recording() {
        let mut clock = WallClock::default();
        let Event::Begin(begin) = events(&[]).remove(0) else { panic!() };
        clock.note(&begin);
        let read = |text| {
            range(text, Nanos::millis(9000), &clock)
                .map(|(from, to)| (from.0 / 1_000_000, to.map(|to| to.0 / 1_000_000)))
        };
        assert_eq!(
            ["", "2 - 5 s", "-500ms", "1.5"].map(read),
            [(0, None), (2000, Some(5000)), (0, Some(500)), (1500, None)].map(Ok)
        );
        for text in ["00:00:02-00:00:05", "1970-01-01 00:00:02 to 1969-12-31T23:00:05-01:00", "00:00:02 - 5s"]
        {
            assert_eq!(read(text), Ok((2000, Some(5000))), "{text}");
        }
        assert_eq!(read("1970-01-01 00:00:02"), Ok((2000, None)));
        assert!(["5-2", "9-", "soon", "1-2-3"].map(read).iter().all(Result::is_err));
    }
}
