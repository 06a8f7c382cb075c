//! Measures what `record --pid`, with its default settings, costs a web service that `wrk` loads as hard as it can.
//!
//! Windows with and without fjbpf take turns on one warm JVM, which runs `bench/Shop.java`. Each window with it is compared with the
//! mean of the two around it. One such ratio varies by more than the goal allows, so the result is the mean of many, with its 95% interval.
//!
//! In "spare" the service has one CPU, and `wrk` and fjbpf have another. In "full" all three share all the
//! CPUs, so fjbpf's own time counts against the service.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::process::{Process, cpu_seconds, field, on_cpu};
use super::recorder::Recorder;
use super::series::Series;
use super::setup::{Bench, printed};
use crate::install;

const CONNECTIONS: &str = "16";
const WARM_UP_SECONDS: u32 = 25;
/// fjbpf reads each method and each piece of compiled code once, mostly in this time.
const SETTLE_SECONDS: u32 = 3;
const WINDOW_SECONDS: u32 = 2;

/// Requests a second, and the 99th percentile of their time in seconds.
fn load(cpu: Option<usize>, port: u16, seconds: u32) -> Result<[f64; 2]> {
    let mut wrk = on_cpu(cpu, Command::new("wrk"));
    wrk.args([
        "--latency",
        "-t1",
        "-c",
        CONNECTIONS,
        "-d",
        &seconds.to_string(),
        &format!("http://127.0.0.1:{port}/"),
    ]);
    let said = printed(&mut wrk)?;
    ensure!(!said.contains("Non-2xx"), "the service fails: {said}");
    let p99 =
        said.lines().find_map(|line| line.trim().strip_prefix("99%")).context("wrk gave no latency")?.trim();
    let in_unit = |(unit, seconds): (&str, f64)| Some(p99.strip_suffix(unit)?.parse::<f64>().ok()? * seconds);
    let p99 = [("us", 1e-6), ("ms", 1e-3), ("s", 1.0)].into_iter().find_map(in_unit);
    Ok([field(&said, "Requests/sec:"), p99].map(|figure| figure.unwrap_or(f64::NAN)))
}

pub fn run(bench: &Bench) -> Result<()> {
    if bench.jdk < 17 {
        println!("service: missing, since it needs JDK 17");
        return Ok(());
    }
    install::programs(&[("wrk", "wrk")])?;
    for (name, [own_cpu, other_cpu]) in [("spare", [Some(0), Some(1)]), ("full", [None; 2])] {
        if !bench.wants(name) {
            continue;
        }
        let (directory, file) = (tempfile::tempdir()?, bench.file("service.data"));
        let mut java = on_cpu(own_cpu, bench.java(&["-Xms1g", "-Xmx1g", "-XX:+AlwaysPreTouch", "Shop"]));
        let mut jvm =
            Process::start(java.arg(directory.path()).stdout(Stdio::piped()).stderr(Stdio::null()))?;
        let port = BufReader::new(jvm.0.stdout.take().context("no pipe")?)
            .lines()
            .next()
            .context("the service did not start")??;
        let window = |seconds| load(other_cpu, port.parse()?, seconds);
        window(WARM_UP_SECONDS)?;
        let [mut requests, mut throughput, mut p99, mut noise, mut own] = <[Series; 5]>::default();
        let mut before = window(WINDOW_SECONDS)?;
        for _ in 0..bench.rounds(50) {
            let recorder = Recorder::start(bench, other_cpu, &["--pid", &jvm.0.id().to_string()], &file)?;
            window(SETTLE_SECONDS)?;
            let (start, used) = (Instant::now(), cpu_seconds(recorder.pid())?);
            let with = window(WINDOW_SECONDS)?;
            own.push(100.0 * (cpu_seconds(recorder.pid())? - used) / start.elapsed().as_secs_f64());
            recorder.stop()?;
            let after = window(WINDOW_SECONDS)?;
            let without = [0, 1].map(|figure| f64::midpoint(before[figure], after[figure]));
            requests.push(without[0]);
            throughput.push(with[0] / without[0]);
            p99.push(with[1] / without[1]);
            noise.push(after[0] / before[0]);
            before = after;
        }
        println!(
            "service, {name}: {requests:.0} requests a second; one window over the last without fjbpf {noise}"
        );
        let [throughput, p99] = [throughput, p99].map(|ratios| ratios.mean_with_interval());
        println!(
            "service, {name}: throughput {throughput}, goal 0.98; p99 {p99}, goal 1.02; fjbpf {own:.1}% of a CPU"
        );
    }
    Ok(())
}
