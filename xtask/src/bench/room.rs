//! Measures what attaching takes of each kind of room that fjbpf checks beforehand, on every JDK.
//!
//! A warm JVM is recorded with `--exact --count`, which takes the most, while it runs tasks. Each figure is the growth
//! from before the attach to the end of that recording. A second JVM also has many threads that wake now and then,
//! and what its memory grows by beyond the first's is divided by them. The JVM's spaces are read by its own MXBeans,
//! and the rest from `/proc`. The heap is what is alive after a full collection.

use std::fs;

use anyhow::{Context, Result};

use super::jvm::Jvm;
use super::process::{field, resident_bytes};
use super::recorder::Recorder;
use super::series::Series;
use super::setup::Bench;

const PROGRAM: &str = "coarse";
const THREADS: u32 = 2000;
/// Each with the unit that it is shown in.
const KINDS: [(&str, f64); 9] = [
    ("memory, MB", 1e6),
    ("Metaspace, MB", 1e6),
    ("heap, MB", 1e6),
    ("code cache, MB", 1e6),
    ("address space, MB", 1e6),
    ("perf map, MB", 1e6),
    ("threads", 1.0),
    ("descriptors", 1.0),
    ("mappings", 1.0),
];

pub fn run(bench: &Bench) -> Result<()> {
    let (mut all, mut for_each_thread) = (<[Series; KINDS.len()]>::default(), Series::default());
    for _ in 0..bench.rounds(3) {
        let (few, many) = (growth(bench, 0)?, growth(bench, THREADS)?);
        for ((series, grown), (_, unit)) in all.iter_mut().zip(few).zip(KINDS) {
            series.push(grown / unit);
        }
        for_each_thread.push((many[0] - few[0]) / f64::from(THREADS) / 1e3);
    }
    println!("room taken on JDK {}, as median (min to max)", bench.jdk);
    for ((kind, _), series) in KINDS.into_iter().zip(all) {
        println!("{kind:<28} {series:.2}");
    }
    println!("{:<28} {for_each_thread:.1}", "memory for each thread, kB");
    Ok(())
}

fn growth(bench: &Bench, threads: u32) -> Result<[f64; KINDS.len()]> {
    let mut jvm = Jvm::start(bench, None)?;
    jvm.ask(&format!("threads {threads}"))?;
    // The first reading loads classes of its own.
    used(&mut jvm)?;
    jvm.run(PROGRAM, 1000)?;
    let before = used(&mut jvm)?;
    let flags = ["--pid", &jvm.pid().to_string(), "--exact", "--count", "Programs$Tree.compute"];
    let recorder = Recorder::start(bench, None, &flags, &bench.file("room.data"))?;
    jvm.run(PROGRAM, 2000)?;
    let after = used(&mut jvm)?;
    recorder.stop()?;
    Ok(std::array::from_fn(|kind| after[kind] - before[kind]))
}

fn used(jvm: &mut Jvm) -> Result<[f64; KINDS.len()]> {
    let pid = jvm.pid();
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    Ok([
        resident_bytes(pid)?,
        jvm.number("used Metaspace")?,
        jvm.number("used heap")?,
        jvm.number("used Code")?,
        1024.0 * field(&status, "VmSize:").context("the JVM has ended")?,
        fs::metadata(format!("/tmp/perf-{pid}.map")).map_or(0.0, |map| map.len() as f64),
        field(&status, "Threads:").context("the JVM has ended")?,
        fs::read_dir(format!("/proc/{pid}/fd"))?.count() as f64,
        fs::read_to_string(format!("/proc/{pid}/maps"))?.lines().count() as f64,
    ])
}
