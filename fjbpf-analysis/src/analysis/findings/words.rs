//! Puts a finding's figures and places into words.

use fjbpf_model::text::{count, without_packages};
use fjbpf_model::units::Nanos;

pub fn share(part: Nanos, whole: Nanos) -> f64 {
    part.0 as f64 / whole.0.max(1) as f64
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

/// One of 2, 5, 10, 20, 50 and so on.
pub fn roughly(factor: f64) -> u64 {
    let steps = (0..12).flat_map(|power| [2, 5, 10].map(|digit| digit * 10_u64.pow(power)));
    steps
        .min_by(|a, b| (*a as f64 / factor).ln().abs().total_cmp(&(*b as f64 / factor).ln().abs()))
        .unwrap_or(2)
}

/// As `at Main.run:42`.
pub fn at(place: Option<&str>) -> String {
    place.map_or("in the JDK's own code".into(), |place| format!("at {place}"))
}

/// The same, with the JDK's method that was called there: `at Main.run:42, in FutureTask.get`.
pub fn at_call(place: Option<&str>, call: Option<&str>) -> String {
    match (place, call.map(without_packages)) {
        (Some(place), Some(call)) => format!("at {place}, in {call}"),
        (None, Some(call)) => format!("in {call}"),
        _ => at(place),
    }
}

/// As `1 thread` or `2,000 threads`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// As `a Mutex` or `an Account`.
pub fn one(class: &str) -> String {
    let starts_with_vowel = class.starts_with(|letter: char| "aeio".contains(letter.to_ascii_lowercase()));
    format!("{} {class}", if starts_with_vowel { "an" } else { "a" })
}
