//! Holds a line that the user is typing.

use fjbpf_model::text::{duration, parse_time};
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
            Self::Range => ("Time range", "Such as 2-5, 1.5s-, -500ms or 1m-2m. Nothing means all of it."),
        }
    }
}

/// Either end may be left out.
pub fn range(text: &str, length: Nanos) -> Result<(Nanos, Option<Nanos>), String> {
    let text: String = text.split_whitespace().collect();
    let (from, to) = text.split_once('-').unwrap_or((&text, ""));
    let time = |text: &str| (!text.is_empty()).then(|| parse_time(text).map(Nanos::from)).transpose();
    let malformed = |_| "Give two times with a dash between them, such as 2-5 or 500ms-2s.";
    match (time(from).map_err(malformed)?.unwrap_or_default(), time(to).map_err(malformed)?) {
        (from, Some(to)) if to <= from => Err("The start must be before the end.".into()),
        (from, _) if from >= length.max(Nanos(1)) => {
            Err(format!("The recording is only {} long.", duration(length)))
        }
        range => Ok(range),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_may_lack_either_end_and_must_lie_in_the_recording() {
        let read = |text| {
            range(text, Nanos::millis(9000))
                .map(|(from, to)| (from.0 / 1_000_000, to.map(|to| to.0 / 1_000_000)))
        };
        assert_eq!(
            ["", "2 - 5 s", "-500ms", "1.5"].map(read),
            [(0, None), (2000, Some(5000)), (0, Some(500)), (1500, None)].map(Ok)
        );
        assert!(["5-2", "9-", "soon", "1-2-3"].map(read).iter().all(Result::is_err));
    }
}
