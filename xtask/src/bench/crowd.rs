//! Offers the samples of a machine with 128 cores on this one.
//!
//! `bench/Crowd.java` keeps all CPUs busy, and they are sampled so often that together they offer 128 times 499
//! samples a second. It has 5,000 threads that each wake once a second, and 128 workers that steal. The budgets for
//! sleeps are by CPU, so there are fewer of their stacks than such a machine would send, and fjbpf competes with the
//! workers for the CPUs. Its CPU time is that of the whole recording.

use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

use super::process::{Process, cpu_seconds};
use super::recorder::Recorder;
use super::series::Series;
use super::setup::{Bench, printed};
use crate::shell;

const SAMPLES_A_SECOND: usize = 128 * 499;
const SECONDS: &str = "15";

pub fn run(bench: &Bench) -> Result<()> {
    if bench.wants("live") {
        live(bench)?;
    }
    if bench.wants("replay") {
        replay(bench)?;
    }
    Ok(())
}

/// The method is in `capture/collector/replay.rs`.
fn replay(bench: &Bench) -> Result<()> {
    let mut test = crate::tests_as_root();
    test.args(["--release", "--lib", "replay_a_large_machine"]);
    shell::run(Command::new(test.get_program()).args(test.get_args()).arg("--no-run"))?;
    test.args(["--quiet", "--", "--ignored", "--nocapture"]);
    for _ in 0..bench.rounds(3) {
        let jvm = Process::start(bench.java(&["Crowd", "3600"]).stderr(Stdio::null()))?;
        std::thread::sleep(Duration::from_secs(4));
        let pid = jvm.0.id().to_string();
        // Only the real binary can load the agent.
        Recorder::start(bench, None, &["--pid", &pid], &bench.file("crowd.data"))?.stop()?;
        let output = printed(test.env("FJBPF_REPLAY_PID", pid))?;
        for line in output.lines().filter(|line| line.starts_with("replay:")) {
            println!("{line}");
        }
    }
    Ok(())
}

fn live(bench: &Bench) -> Result<()> {
    let (file, hertz) =
        (bench.file("crowd.data"), SAMPLES_A_SECOND / std::thread::available_parallelism()?.get());
    let [mut lowest, mut lost, mut error, mut cores] = <[Series; 4]>::default();
    for _ in 0..bench.rounds(3) {
        let (java, mut record) = (bench.java(&["Crowd", SECONDS]), Command::new(&bench.fjbpf));
        record.args(["record", "-F", &hertz.to_string(), "-o"]).arg(&file).arg("--");
        record.arg(java.get_program()).args(java.get_args()).stdout(Stdio::piped()).stderr(Stdio::null());
        let (mut child, mut own) = (record.spawn()?, 0.0_f64);
        while child.try_wait()?.is_none() {
            // Its threads take their times along when they end.
            own = own.max(cpu_seconds(child.id()).unwrap_or(0.0));
            std::thread::sleep(Duration::from_millis(100));
        }
        let truth: f64 = String::from_utf8(child.wait_with_output()?.stdout)?.trim().parse()?;
        let report = bench.report(&file)?;
        let number = |value: &Value| value.as_f64().context("the report lacks a figure");
        let cpu = |name: &str| {
            let mut tasks = report["tasks"].as_array().into_iter().flatten();
            number(
                &tasks.find(|task| task["type"] == name).context("the report lacks a task type")?["cpu_ns"],
            )
        };
        let (deep, taken) = (cpu("Crowd$Deep")?, number(&report["samples"]["taken"])?);
        error.push(100.0 * (deep / (deep + cpu("Crowd$Shallow")?) - truth));
        lowest.push(number(&report["lowest_frequency"])?);
        lost.push(100.0 * number(&report["samples"]["lost"])? / taken);
        cores.push(own * 1e9 / number(&report["duration_ns"])?);
    }
    println!("crowd: {hertz} Hz asked, lowered to {lowest:.0}; lost {lost:.2}% of samples");
    println!("crowd: the deep tasks' share is off by {error:.2} points");
    println!("crowd: fjbpf took {cores:.2} cores");
    Ok(())
}
