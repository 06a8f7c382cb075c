//! Measures what the heap reader costs fjbpf, from a few threads to a million.
//!
//! The reader has a thread of its own, so its CPU time is the kernel's account of that thread, from fjbpf's start.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::process::{Process, cpu_seconds_of, resident_bytes};
use super::recorder::Recorder;
use super::series::Series;
use super::setup::Bench;

const RECORDED_FOR: Duration = Duration::from_secs(10);
const CASES: [(&str, u32); 6] = [
    ("platform", 50),
    ("platform", 5000),
    ("virtual", 1),
    ("virtual", 50),
    ("virtual", 100_000),
    ("virtual", 1_000_000),
];

pub fn run(bench: &Bench) -> Result<()> {
    for (kind, threads) in CASES.into_iter().filter(|(kind, _)| bench.wants(kind)) {
        let mut java = bench.java(&["-Xmx6g", "Sleepers", kind, &threads.to_string()]);
        let mut jvm = Process::start(java.stdout(Stdio::piped()))?;
        BufReader::new(jvm.0.stdout.take().context("no pipe")?).read_line(&mut String::new())?;
        let [mut cpu, mut memory, mut found] = <[Series; 3]>::default();
        for _ in 0..bench.rounds(3) {
            let (file, pid) = (bench.file("heap.data"), jvm.0.id().to_string());
            let start = Instant::now();
            let recorder = Recorder::start(bench, None, &["--no-attach", "--pid", &pid], &file)?;
            std::thread::sleep(RECORDED_FOR);
            cpu.push(
                100.0 * cpu_seconds_of(recorder.pid(), |name| name == "fjbpf-heap")?
                    / start.elapsed().as_secs_f64(),
            );
            memory.push(resident_bytes(recorder.pid())? / 1e6);
            recorder.stop()?;
            let report = bench.report(&file)?;
            let rows = report["blocking"].as_array().into_iter().flatten();
            let in_sleep =
                rows.filter(|row| row["place"].as_str().is_some_and(|it| it.starts_with("Sleepers.descend")));
            let waited: f64 = in_sleep.filter_map(|row| row["time_ns"].as_f64()).sum();
            found.push(
                waited
                    / report["duration_ns"].as_f64().context("the report has no duration")?
                    / f64::from(threads),
            );
        }
        println!(
            "heap: {threads:>9} {kind:<8} reader {cpu:.2}% of a core, goal 2; fjbpf {memory:.0} MB; waits found {found:.3}"
        );
    }
    Ok(())
}
