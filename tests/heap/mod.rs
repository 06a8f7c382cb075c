//! What is read from the Java heap, with no agent, while the collector keeps moving it.

mod limits;
mod pools;
mod running;
mod waits;

use serde_json::Value;

use crate::support::program::Program;
use crate::support::recording::{Recording, list};
use crate::support::{collectors, jdk};

const OBSERVING: [&str; 1] = ["--no-attach"];

fn ready(version: u32, collector: &str, words: &[&str]) -> Program {
    Program::ready(&mut jdk::java(version, &collectors::with(collector, words)))
}

fn observe(workload: &Program, seconds: &str) -> Recording {
    Recording::of_pid(workload.pid(), seconds, &OBSERVING)
}

fn virtual_waits(report: &Value) -> impl Iterator<Item = &Value> {
    list(&report["blocking"]).iter().filter(|row| row["virtual"] == true)
}

/// The method of a row's place.
fn method(row: &Value) -> &str {
    row["place"].as_str().map_or("", |place| place.split(':').next().unwrap())
}
