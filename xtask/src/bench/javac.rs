//! Measures fjbpf's own CPU time for a sample of a warm javac, at the default settings.
//!
//! A constant stack at a high rate flatters caches and hides wake-ups, and this has neither. One JVM compiles the same sources over and
//! over, until its own code is compiled. Each round then records it, and takes the time of each of fjbpf's threads from the kernel, once
//! fjbpf has settled. The samples of that time are counted in the recording.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};

use super::jvm::Jvm;
use super::process::{cpu_seconds, cpu_seconds_of};
use super::recorder::Recorder;
use super::series::Series;
use super::setup::{Bench, printed};

const WARM_UP_MS: u64 = 30_000;
const SETTLE_MS: u64 = 4_000;
const WINDOW_MS: u64 = 8_000;
const PARTS: [&str; 5] = ["all", "walking", "naming", "the heap", "all, in % of javac's CPU"];

/// The directory that holds JDK 8's `java/util`, and the classes that it is compiled against.
pub fn sources(bench: &Bench) -> Result<[PathBuf; 2]> {
    let directory = bench.file("javac");
    let old = bench.tool("java").ancestors().nth(3).context("no directory of tools")?.join("jdk-8");
    fs::create_dir_all(&directory)?;
    printed(
        Command::new(bench.tool("jar"))
            .current_dir(&directory)
            .arg("xf")
            .arg(old.join("src.zip"))
            .arg("java/util"),
    )?;
    Ok([directory, old.join("jre/lib/rt.jar")])
}

pub fn run(bench: &Bench) -> Result<()> {
    let [sources, runtime] = sources(bench)?;
    let options = [format!("-Dsources={}", sources.display()), format!("-Druntime={}", runtime.display())];
    let mut jvm = Jvm::start_with(bench, None, &[&options[0], &options[1], "-Xms1g", "-Xmx1g"])?;
    jvm.run("Javac", WARM_UP_MS)?;
    let (file, mut parts) = (bench.file("warm-javac.data"), <[Series; 5]>::default());
    for _ in 0..bench.rounds(3) {
        let (recorder, target) =
            (Recorder::start(bench, None, &["--pid", &jvm.pid().to_string()], &file)?, jvm.pid());
        let started = Instant::now();
        let times = || -> Result<[f64; 5]> {
            let of = |is_wanted| cpu_seconds_of(recorder.pid(), is_wanted);
            Ok([
                of(|_| true)?,
                of(|name| name == "fjbpf-collect")?,
                of(|name| name == "fjbpf-encode")?,
                of(|name| name == "fjbpf-heap")?,
                cpu_seconds(target)?,
            ])
        };
        jvm.run("Javac", SETTLE_MS)?;
        let (before, from) = (times()?, started.elapsed());
        jvm.run("Javac", WINDOW_MS)?;
        let after = times()?;
        recorder.stop()?;
        let folded = bench.folded(&file, &["--from", &format!("{}ms", from.as_millis())])?;
        let samples: f64 = super::setup::stacks(&folded).map(|(_, samples)| samples).sum();
        let spent = |part: usize| after[part] - before[part];
        (0..4).for_each(|part| parts[part].push(spent(part) * 1e6 / samples));
        parts[4].push(100.0 * spent(0) / spent(4));
    }
    println!("javac on JDK {}: fjbpf's own µs a sample, as median (min to max)", bench.jdk);
    PARTS.iter().zip(parts).for_each(|(name, series)| println!("{name:<26} {series:.1}"));
    Ok(())
}
