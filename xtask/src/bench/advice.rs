//! Measures what each piece of advice gains. A healthy twin in `tests/java/Incidents.java` is its sick one with the advice applied.
//!
//! The twins take turns, unprofiled, for two seconds each. The gain is in the program's own figure: work done, its time, or threads.
//! A program that gets nothing done has no ratio.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};

use super::process::{Process, field};
use super::series::Series;
use super::setup::{Bench, printed};
use crate::shell::workspace;

#[path = "../../../tests/support/incident.rs"]
mod incident;

const RUN: Duration = Duration::from_secs(2);

pub fn run(bench: &Bench) -> Result<()> {
    let classes = tempfile::tempdir()?;
    let sources = ["Incidents", "Stage"].map(|class| workspace().join(format!("tests/java/{class}.java")));
    printed(Command::new(bench.tool_of(8, "javac")).arg("-d").arg(classes.path()).args(sources))?;
    for it in incident::all().filter(|it| bench.wants(it.program)) {
        let Some(figure) = it.gain else { continue };
        let [mut sick, mut healthy] = <[Series; 2]>::default();
        for _ in 0..bench.rounds(3) {
            for (series, health) in [(&mut sick, "sick"), (&mut healthy, "healthy")] {
                let mut java = Command::new(bench.tool_of(it.jdk, "java"));
                java.args(&it.flags).arg("-cp").arg(classes.path()).args([
                    "Incidents",
                    it.program,
                    health,
                    "1",
                ]);
                series.push(measure(&mut java, figure)?);
            }
        }
        let gain = if figure == "per_second" { healthy.over(&sick) } else { sick.over(&healthy) };
        println!(
            "{:<20} {:<20} {figure} {sick:.1} becomes {healthy:.1}; ratio {gain:.1}",
            it.kinds[0], it.program
        );
    }
    Ok(())
}

fn measure(java: &mut Command, figure: &str) -> Result<f64> {
    let mut jvm = Process::start(java.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
    let (mut output, mut said) = (BufReader::new(jvm.0.stdout.take().context("no pipe")?), String::new());
    output.read_line(&mut said)?;
    std::thread::sleep(RUN);
    jvm.0.stdin = None;
    output.read_to_string(&mut said)?;
    field(&said, &format!("{figure}=")).with_context(|| format!("no {figure} in {said}"))
}
