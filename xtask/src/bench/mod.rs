//! Defines the benchmarks' command line. Each benchmark compares runs that take turns, since machines are noisy.

mod advice;
mod aftermath;
mod answers;
mod crowd;
mod footprint;
mod heap;
mod javac;
mod jvm;
mod libraries;
mod modes;
mod process;
mod reading;
mod recorder;
mod room;
mod sample_cost;
mod series;
mod service;
mod setup;
mod slowdown;
mod speedup;
mod system_wide;
mod terminal;
mod tiny_tasks;
mod twins;

use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;
use setup::Bench;

use crate::{jdk, shell};

#[derive(clap::Args)]
pub struct Args {
    /// All, if none is given
    which: Option<Benchmark>,
    /// How many times each comparison is made, in place of the benchmark's own number
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: Option<u16>,
    /// The version of the JDK that is profiled [default: each for aftermath and room, and 25 for the others]
    #[arg(long, value_name = "N")]
    jdk: Option<u32>,
    /// Measure this binary, and build none
    #[arg(long, value_name = "PATH")]
    fjbpf: Option<PathBuf>,
    /// Only these programs or parts of the benchmark, as its output names them
    #[arg(long, value_name = "NAME[,NAME]", value_delimiter = ',', requires = "which")]
    only: Vec<String>,
    /// Everything is built and installed, in this directory
    #[arg(long, hide = true, requires = "fjbpf")]
    prepared: Option<PathBuf>,
    /// This is the first process of a new PID namespace
    #[arg(long, hide = true, requires = "prepared")]
    in_namespace: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Benchmark {
    /// What one sample costs the program, beside perf, async-profiler and JFR
    SampleCost,
    /// fjbpf's own CPU time for a sample of a warm javac
    Javac,
    /// Fork/join programs when profiled and afterwards, against never profiled
    Slowdown,
    /// The file and the report of 30 million tiny tasks under --exact
    TinyTasks,
    /// What the default settings cost a loaded web service
    Service,
    /// Speed before, during and after each way of profiling, for short tasks and for one that never returns
    Aftermath,
    /// What --live, --native-memory and --trace cost, beside async-profiler's modes for the same
    Modes,
    /// What attaching takes of Metaspace, heap, code cache, memory, threads and descriptors
    Room,
    /// The time to a first screen, and the memory added to a JVM and taken by fjbpf
    Footprint,
    /// The hottest methods beside async-profiler's, and the tasks of Scala, Clojure and Pekko
    Answers,
    /// The samples of 128 cores and 5,000 threads, and what the budget makes of them
    Crowd,
    /// The heap reader's CPU time and fjbpf's memory, with up to a million virtual threads
    Heap,
    /// The time to report a million samples, and to answer a key with many stacks
    Reading,
    /// The speed-up predicted from one worker, beside that measured on two
    Speedup,
    /// What following each finding's advice gains
    Advice,
    /// Ways to tell tasks apart
    Identity,
}

pub fn run(args: &Args) -> Result<()> {
    for benchmark in args.which.as_ref().map_or(Benchmark::value_variants(), std::slice::from_ref) {
        let usual: &[u32] =
            if matches!(benchmark, Benchmark::Aftermath | Benchmark::Room) { &jdk::VERSIONS } else { &[25] };
        for version in args.jdk.as_ref().map_or(usual, std::slice::from_ref) {
            run_one(*benchmark, &Bench::prepare(args, *version)?, args)?;
        }
    }
    Ok(())
}

fn run_one(benchmark: Benchmark, bench: &Bench, args: &Args) -> Result<()> {
    if !shell::is_root() {
        // Builds as the user, and measures as root.
        let mut again = shell::as_root(std::env::current_exe()?);
        again.arg("bench").args(benchmark.to_possible_value().map(|it| it.get_name().to_owned()));
        return shell::run(again.args(bench.flags()).args(args.only.iter().map(|it| format!("--only={it}"))));
    }
    match benchmark {
        Benchmark::SampleCost => sample_cost::run(bench)?,
        Benchmark::Javac => javac::run(bench)?,
        Benchmark::Slowdown => slowdown::run(bench)?,
        Benchmark::TinyTasks => tiny_tasks::run(bench)?,
        Benchmark::Service => service::run(bench)?,
        Benchmark::Aftermath => aftermath::run(bench)?,
        Benchmark::Modes => modes::run(bench)?,
        Benchmark::Room => room::run(bench)?,
        Benchmark::Footprint if args.in_namespace => system_wide::measure(bench)?,
        Benchmark::Footprint => {
            if bench.wants("jvm") {
                footprint::run(bench)?;
            }
            if bench.wants("system-wide") {
                system_wide::run(bench)?;
            }
        }
        Benchmark::Answers => {
            if bench.wants("methods") {
                answers::run(bench)?;
            }
            libraries::run(bench)?;
        }
        Benchmark::Crowd => crowd::run(bench)?,
        Benchmark::Heap => heap::run(bench)?,
        Benchmark::Reading => reading::run(bench)?,
        Benchmark::Speedup => speedup::run(bench)?,
        Benchmark::Advice => advice::run(bench)?,
        Benchmark::Identity => shell::run(&mut bench.java(&["-Xms2g", "-Xmx2g", "Identity"]))?,
    }
    Ok(())
}
