//! Measures how soon a profiler first shows the hot method, and how much memory it adds to the JVM.
//!
//! Each round starts a new JVM for each profiler and one for none, and warms it up on tasks that fill all CPUs.
//! fjbpf is timed from the start of `top --pid` in a pseudo-terminal until the method is on the screen.
//! async-profiler is timed from its loading until its output, read every 20 ms, has the method. It is called from
//! within the JVM, so its time includes no attach. Memory is the growth of the JVM's RSS, whose heap is touched
//! in advance, over the next seconds, less that of the JVM with no profiler. All run with their usual settings.

use std::time::Instant;

use anyhow::{Result, ensure};

use super::jvm::Jvm;
use super::process::resident_bytes;
use super::series::Series;
use super::setup::Bench;
use super::terminal;

const PROGRAM: &str = "recursive";
const WARM_UP_MS: u64 = 1_000;
const RUN_MS: u64 = 3_000;

/// The second, where the first was inlined before any profiler came.
fn has_hot_method(text: &str) -> bool {
    text.contains("Programs.work") || text.contains("Programs$Tree.compute")
}

#[derive(Default)]
struct Measured {
    first_seconds: Series,
    grown_mb: Series,
}

/// Profiles the program for a while, and gives the JVM's RSS before it stops.
type Profiler = fn(&Bench, &mut Jvm, &mut Series) -> Result<f64>;

pub fn run(bench: &Bench) -> Result<()> {
    let profilers: [Profiler; 4] = [none, fjbpf, async_profiler, jfr];
    let mut all = <[Measured; 4]>::default();
    for _ in 0..bench.rounds(3) {
        for (profiler, measured) in profilers.iter().zip(&mut all) {
            let mut jvm = Jvm::start(bench, None)?;
            jvm.run(PROGRAM, WARM_UP_MS)?;
            let before = resident_bytes(jvm.pid())?;
            let after = profiler(bench, &mut jvm, &mut measured.first_seconds)?;
            measured.grown_mb.push((after - before) / 1e6);
        }
    }
    let [none, ours, peer, jfr] = all;
    let added = |it: &Measured| it.grown_mb.with(&none.grown_mb, |with, without| with - without);
    println!("footprint on JDK {}, as median (min to max)", bench.jdk);
    println!("first result, fjbpf top       {:.2} s, goal 0.7", ours.first_seconds);
    println!("first result, async-profiler  {:.2} s", peer.first_seconds);
    println!("first result, fjbpf / async-profiler {:.1}", ours.first_seconds.over(&peer.first_seconds));
    println!("added to the JVM, fjbpf           {:.1} MB, goal 10", added(&ours));
    println!("added to the JVM, async-profiler  {:.1} MB", added(&peer));
    println!("added to the JVM, JFR             {:.1} MB", added(&jfr));
    println!("added to the JVM, fjbpf / async-profiler {:.2}", added(&ours).over(&added(&peer)));
    Ok(())
}

fn none(_: &Bench, jvm: &mut Jvm, _: &mut Series) -> Result<f64> {
    jvm.run(PROGRAM, RUN_MS)?;
    resident_bytes(jvm.pid())
}

fn fjbpf(bench: &Bench, jvm: &mut Jvm, first_seconds: &mut Series) -> Result<f64> {
    jvm.tell(&format!("run {PROGRAM} {}", RUN_MS))?;
    let start = Instant::now();
    let top = terminal::open(bench, &["top", "--pid", &jvm.pid().to_string()]);
    top.wait_until("the figures", has_hot_method);
    first_seconds.push(start.elapsed().as_secs_f64());
    jvm.answer()?;
    let resident = resident_bytes(jvm.pid())?;
    terminal::quit(top)?;
    Ok(resident)
}

fn async_profiler(bench: &Bench, jvm: &mut Jvm, first_seconds: &mut Series) -> Result<f64> {
    let start = Instant::now();
    jvm.async_profiler("start,event=cpu")?;
    while !has_hot_method(&jvm.async_profiler("collapsed")?) {
        ensure!(start.elapsed().as_secs() < 20, "async-profiler did not find the hot method");
        jvm.run(PROGRAM, 20)?;
    }
    first_seconds.push(start.elapsed().as_secs_f64());
    none(bench, jvm, first_seconds)
}

fn jfr(bench: &Bench, jvm: &mut Jvm, first_seconds: &mut Series) -> Result<f64> {
    jvm.start_jfr(&[])?;
    none(bench, jvm, first_seconds)
}
