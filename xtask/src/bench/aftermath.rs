//! Measures a program's speed before, during and after each way of profiling it, on every JDK.
//!
//! Each way and program has new [twin JVMs](super::twins), and each figure is the profiled one's time over its twin's.
//! "After" should be within the range of "before". The programs are tasks of a microsecond, tasks that are nearly all
//! stolen, and a task that never returns.

use anyhow::Result;

use super::series::Series;
use super::setup::Bench;
use super::twins::{Pairs, Twins};

const WARM_UP_MS: u64 = 800;
const ROUNDS: u16 = 5;
const PROGRAMS: [&str; 3] = ["recursive", "steal-storm", "LongCall"];
const MODES: [(&str, &[&str]); 8] = [
    ("observe", &["--no-attach"]),
    ("attach", &["--attach"]),
    ("exact", &["--exact"]),
    ("count", &["--count", "Programs$Tree.compute", "--count", "Programs.work", "--count", "LongCall.tick"]),
    ("alloc", &["--alloc"]),
    ("live", &["--live"]),
    ("native-memory", &["--no-attach", "--native-memory"]),
    ("trace", &["--trace", "Programs$Tree.compute", "--trace", "Programs.work", "--trace", "LongCall.tick"]),
];

pub fn run(bench: &Bench) -> Result<()> {
    println!(
        "aftermath on JDK {}: time over that of a JVM never profiled, as median (min to max)",
        bench.jdk
    );
    println!("{:<12} {:<13} {:<22} {:<22} after", "", "", "before", "during");
    let wants_any = |names: &[&str]| names.iter().any(|name| bench.wants(name));
    let chosen = |name: &str, all: &[&str]| bench.wants(name) || !wants_any(all);
    for program in PROGRAMS.into_iter().filter(|program| chosen(program, &PROGRAMS)) {
        for (mode, flags) in MODES.into_iter().filter(|(mode, _)| chosen(mode, &MODES.map(|it| it.0))) {
            if ["alloc", "live"].contains(&mode) && bench.jdk < 11 {
                println!("{program:<12} {mode:<13} missing: it needs JDK 11");
                continue;
            }
            let [before, during, after] = measure(bench, program, flags)?.map(|it| format!("{it:.2}"));
            println!("{program:<12} {mode:<13} {before:<22} {during:<22} {after}");
        }
    }
    Ok(())
}

fn measure(bench: &Bench, program: &str, flags: &[&str]) -> Result<[Series; 3]> {
    let mut twins = Twins::start(bench, program, WARM_UP_MS)?;
    let before = unprofiled(bench, &mut twins)?;
    let mut during = Pairs::default();
    twins.recorded(flags, &bench.file("aftermath.data"), &mut during)?;
    twins.settled_window()?;
    Ok([before, during.ratio(), unprofiled(bench, &mut twins)?])
}

fn unprofiled(bench: &Bench, twins: &mut Twins) -> Result<Series> {
    let mut pairs = Pairs::default();
    for _ in 0..bench.rounds(ROUNDS) {
        let nanos = twins.window()?;
        twins.compare(nanos, &mut pairs)?;
    }
    Ok(pairs.ratio())
}
