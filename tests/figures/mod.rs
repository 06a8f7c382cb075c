//! Figures that could be wrong with no sign of it. Each must be right, or be missing with the reason.

mod counts;
mod reading;
mod sampler;
mod speedup;
mod waits;

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::Value;

use crate::support::jdk;
use crate::support::recording::{Recording, list};

/// Records a command to its end. Gives the `key=value` lines that it printed too.
fn record(flags: &[&str], command: &Command) -> (Recording, Value, BTreeMap<String, String>) {
    let recording = Recording::new();
    let printed = jdk::succeed(&mut recording.launching(flags, command));
    let pairs = printed.lines().filter_map(|line| line.split_once('='));
    let report = recording.report();
    (recording, report, pairs.map(|(key, value)| (key.into(), value.into())).collect())
}

fn report(recording: &Recording, flags: &[&str]) -> Value {
    serde_json::from_str(&recording.text(&[flags, &["--json"]].concat())).unwrap()
}

fn warns(report: &Value, words: &str) -> bool {
    list(&report["warnings"]).iter().any(|warning| warning.as_str().unwrap().contains(words))
}

/// The first line of a text that has these words.
#[track_caller]
fn line_with<'a>(text: &'a str, words: &str) -> &'a str {
    text.lines().find(|line| line.contains(words)).unwrap_or_else(|| panic!("no {words:?} in {text}"))
}
