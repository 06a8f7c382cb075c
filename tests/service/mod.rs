//! What the owner of a service asks: where its threads' time goes, and what they wait for.

mod executors;
mod locks;
mod origins;
mod screen;
mod servers;
mod single_waits;
mod wall_clock;

use serde_json::Value;

use crate::support::recording::Recording;

fn report(recording: &Recording, flags: &[&str]) -> Value {
    serde_json::from_str(&recording.text(&[&["--json"], flags].concat())).unwrap()
}

/// The rows of the table with this title, without its heading.
fn rows<'a>(text: &'a str, title: &str) -> Vec<&'a str> {
    text.lines().skip_while(|line| *line != title).skip(2).take_while(|line| !line.is_empty()).collect()
}
