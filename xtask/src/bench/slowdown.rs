//! Measures how much longer the programs of `bench/Programs.java` take, on all CPUs, than in a [twin
//! JVM](super::twins).
//!
//! Each program has JVMs of its own. They are first compared untouched, which shows the noise. Then each round
//! attaches fjbpf at its usual rate, and measures again after it has detached. The rounds with `--origins` and `--exact` come
//! last. A task's size is the time that passed for each, times the CPUs, and so includes the pool's share.
//! Empty tasks are also counted by async-profiler's instrumentation and JFR's method timing, in new JVMs.

use anyhow::{Result, ensure};

use super::series::Series;
use super::setup::Bench;
use super::twins::{Pairs, Twins};

const WARM_UP_MS: u64 = 800;
const ROUNDS: u16 = 3;

/// What a program's tasks are like, which decides its goals.
#[derive(Clone, Copy, PartialEq)]
enum Tasks {
    Empty,
    Tiny,
    FromOneMicro,
    FromTenMicros,
    Virtual,
    InExecutor,
}

const PROGRAMS: [(&str, Tasks); 11] = [
    ("empty", Tasks::Empty),
    ("steal-storm", Tasks::Tiny),
    ("recursive", Tasks::FromOneMicro),
    ("unforking", Tasks::FromOneMicro),
    ("reusing", Tasks::FromTenMicros),
    ("imbalanced", Tasks::FromTenMicros),
    ("coarse", Tasks::FromTenMicros),
    ("streams", Tasks::FromTenMicros),
    ("futures", Tasks::FromTenMicros),
    ("virtual", Tasks::Virtual),
    ("executor", Tasks::InExecutor),
];

#[derive(Default)]
struct Measured {
    before: Pairs,
    attached: Pairs,
    detached: Pairs,
    origins: Pairs,
    exact: Pairs,
}

pub fn run(bench: &Bench) -> Result<()> {
    let cpus = std::thread::available_parallelism()?.get() as f64;
    println!("slowdown on JDK {}: time over that of a JVM never profiled, as median (min to max)", bench.jdk);
    let (mut attached, mut exact, mut detached) = (Vec::new(), Vec::new(), Vec::new());
    for (program, tasks) in PROGRAMS.into_iter().filter(|(program, _)| bench.wants(program)) {
        if tasks == Tasks::Virtual && bench.jdk < 21 {
            println!("{program:<12} missing: it needs JDK 21");
            continue;
        }
        let it = measure(bench, program, tasks)?;
        let size = it.attached.untouched.with(&it.attached.untouched, |nanos, _| nanos * cpus);
        let goal = match tasks {
            Tasks::Empty => ", goal 1.3",
            Tasks::Virtual => ", goal 1.05",
            _ => "",
        };
        println!("{program:<12} ns a {:<6} {size:.0}", if program == "streams" { "stream" } else { "task" });
        println!("{program:<12} before      {}", it.before.ratio());
        println!("{program:<12} attached    {}{goal}", it.attached.ratio());
        println!("{program:<12} detached    {}", it.detached.ratio());
        println!("{program:<12} --origins   {}", it.origins.ratio());
        detached.push(it.detached.ratio());
        if matches!(tasks, Tasks::FromOneMicro | Tasks::FromTenMicros) {
            attached.push(it.attached.ratio());
        }
        if tasks == Tasks::FromTenMicros {
            println!("{program:<12} --exact     {}", it.exact.ratio());
            exact.push(it.exact.ratio());
        }
        if tasks == Tasks::Empty {
            let added = it.exact.profiled.with(&it.exact.untouched, |with, without| (with - without) * cpus);
            println!("{program:<12} --exact     {}: adds {added:.0} ns a task, goal 150", it.exact.ratio());
        }
    }
    if bench.wants("peers") {
        println!("empty        counted by async-profiler {:.1}", counted_by_async_profiler(bench)?);
        println!("empty        counted by JFR {:.1}", counted_by_jfr(bench)?);
        println!("virtual      beside an idle async-profiler {}", beside_idle_agent(bench)?);
    }
    for (name, ratios, goal) in [
        ("attached, tasks of 1 µs and up", attached, 1.02),
        ("--exact, tasks of 10 µs and up", exact, 1.03),
        ("detached", detached, 1.0),
    ] {
        let mean = Series::geometric_mean(&ratios);
        println!("geometric mean of {} programs, {name}: {mean}, goal {goal:.2}", ratios.len());
    }
    Ok(())
}

fn measure(bench: &Bench, program: &str, tasks: Tasks) -> Result<Measured> {
    let (file, exact_file) = (bench.file(&format!("{program}.data")), bench.file("exact.data"));
    let (mut twins, mut it) = (Twins::start(bench, program, WARM_UP_MS)?, Measured::default());
    for _ in 0..bench.rounds(ROUNDS).div_ceil(2) {
        let nanos = twins.window()?;
        twins.compare(nanos, &mut it.before)?;
    }
    for _ in 0..bench.rounds(ROUNDS) {
        twins.recorded(&["--attach"], &file, &mut it.attached)?;
        let nanos = twins.settled_window()?;
        twins.compare(nanos, &mut it.detached)?;
    }
    let report = bench.report(&file)?;
    let counted =
        report["tasks"].as_array().into_iter().flatten().any(|task| task["count"].as_u64() > Some(0));
    ensure!(counted, "fjbpf counted no task of {program}, so its hooks were not measured");
    for _ in 0..bench.rounds(ROUNDS) {
        twins.recorded(&["--origins"], &exact_file, &mut it.origins)?;
    }
    if matches!(tasks, Tasks::Empty | Tasks::FromTenMicros) {
        for _ in 0..bench.rounds(ROUNDS) {
            twins.recorded(&["--exact"], &exact_file, &mut it.exact)?;
        }
    }
    Ok(it)
}

/// A peer that counts in one JVM costs its twin nothing, so it stays on.
fn while_counting(bench: &Bench, twins: &mut Twins) -> Result<Series> {
    let mut pairs = Pairs::default();
    for _ in 0..2 {
        twins.settled_window()?;
    }
    for _ in 0..bench.rounds(ROUNDS) {
        let nanos = twins.window()?;
        twins.compare(nanos, &mut pairs)?;
    }
    Ok(pairs.ratio())
}

fn counted_by_async_profiler(bench: &Bench) -> Result<Series> {
    let mut twins = Twins::start(bench, "empty", WARM_UP_MS)?;
    // It counts every call, and takes a stack at one in so many.
    twins.profiled.async_profiler("start,event=Programs$Tree.compute,interval=1000000")?;
    while_counting(bench, &mut twins)
}

/// What the JVM charges virtual threads for any JVMTI agent, however idle.
fn beside_idle_agent(bench: &Bench) -> Result<Series> {
    if bench.jdk < 21 {
        return Ok(Series::default());
    }
    let mut twins = Twins::start(bench, "virtual", WARM_UP_MS)?;
    twins.profiled.async_profiler("version")?;
    while_counting(bench, &mut twins)
}

fn counted_by_jfr(bench: &Bench) -> Result<Series> {
    if bench.jdk < 25 {
        return Ok(Series::default());
    }
    let mut twins = Twins::start(bench, "empty", WARM_UP_MS)?;
    twins.profiled.start_jfr(&[
        "settings=none",
        "+jdk.MethodTiming#enabled=true",
        "+jdk.MethodTiming#filter=Programs$Tree::compute",
    ])?;
    while_counting(bench, &mut twins)
}
