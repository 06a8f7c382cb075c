//! Measures what each piece of advice gains. A healthy twin in `tests/java/Incidents.java` is its sick one with the advice applied.
//! Where the advice is about what is outside the program, the healthy one is run in two settings.
//!
//! The twins take turns, unprofiled, for two seconds each. The gain is in the program's own figure: work done, its time, or threads.
//! A program that gets nothing done has no ratio.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use quota::Quota;
use rustix::process::{Pid, Signal, kill_process};

use super::process::{Process, field};
use super::series::Series;
use super::setup::{Bench, printed};
use crate::shell::workspace;

#[path = "../../../tests/support/incident.rs"]
mod incident;
#[path = "../../../tests/support/quota.rs"]
mod quota;

const RUN: Duration = Duration::from_secs(2);

/// What is done to a JVM from outside.
#[derive(Clone, Copy)]
enum Setting {
    Options(&'static [&'static str]),
    Quota { cpus: f64 },
    ThreadDumps { every: Duration },
}

const TWO_GC_THREADS: [&str; 6] = [
    "-XX:+UseParallelGC",
    "-XX:ParallelGCThreads=2",
    "-XX:-UseDynamicNumberOfGCThreads",
    "-Xms512m",
    "-Xmn300m",
    "-XX:+AlwaysPreTouch",
];

/// Advice that changes no code: the kind, a healthy program with its options, and its setting before and after.
const OUTSIDE: [(&str, &str, &[&str], [Setting; 2]); 3] = [
    ("oversubscribed", "busyNeighbours", &[], [Setting::Quota { cpus: 1.2 }, Setting::Quota { cpus: 2.0 }]),
    (
        "slow_safepoint",
        "pollsThreads",
        &["-XX:-DisplayVMOutput"],
        [
            Setting::ThreadDumps { every: Duration::from_millis(50) },
            Setting::ThreadDumps { every: Duration::from_secs(1) },
        ],
    ),
    (
        "gc_imbalance",
        "wideArray",
        &TWO_GC_THREADS,
        [
            Setting::Options(&["-XX:ParGCArrayScanChunk=100000000"]),
            Setting::Options(&["-XX:ParGCArrayScanChunk=1024"]),
        ],
    ),
];

pub fn run(bench: &Bench) -> Result<()> {
    let classes = tempfile::tempdir()?;
    let sources = ["Incidents", "Stage"].map(|class| workspace().join(format!("tests/java/{class}.java")));
    printed(Command::new(bench.tool_of(8, "javac")).arg("-d").arg(classes.path()).args(sources))?;
    let compare = |kind: &str, program: &str, jdk, flags: &[&str], figure, twins: [(&str, Setting); 2]| {
        let mut figures = <[Series; 2]>::default();
        for _ in 0..bench.rounds(3) {
            for (series, (health, setting)) in figures.iter_mut().zip(twins) {
                let mut java = Command::new(bench.tool_of(jdk, "java"));
                java.arg("-XX:+UnlockDiagnosticVMOptions").args(flags);
                if let Setting::Options(options) = setting {
                    java.args(options);
                }
                java.arg("-cp").arg(classes.path()).args(["Incidents", program, health, "1"]);
                series.push(measure(&mut java, setting, figure)?);
            }
        }
        let [before, after] = figures;
        let gain = if figure == "per_second" { after.over(&before) } else { before.over(&after) };
        println!("{kind:<20} {program:<20} {figure} {before:.1} becomes {after:.1}; ratio {gain:.1}");
        anyhow::Ok(())
    };
    for it in incident::all().filter(|it| bench.wants(it.program)) {
        let Some(figure) = it.gain else { continue };
        let twins = ["sick", "healthy"].map(|health| (health, Setting::Options(&[])));
        compare(it.kinds[0], it.program, it.jdk, &it.flags, figure, twins)?;
    }
    for (kind, program, flags, settings) in OUTSIDE.into_iter().filter(|it| bench.wants(it.1)) {
        compare(kind, program, 25, flags, "per_second", settings.map(|setting| ("healthy", setting)))?;
    }
    Ok(())
}

fn measure(java: &mut Command, setting: Setting, figure: &str) -> Result<f64> {
    // It can be removed only once the JVM has gone.
    let quota = match setting {
        Setting::Quota { cpus } => Some(Quota::of(cpus).context("cannot make a cgroup with a CPU quota")?),
        _ => None,
    };
    let mut jvm = Process::start(java.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
    quota.iter().try_for_each(|it| it.hold(jvm.0.id()))?;
    let (mut output, mut said) = (BufReader::new(jvm.0.stdout.take().context("no pipe")?), String::new());
    output.read_line(&mut said)?;
    match setting {
        Setting::ThreadDumps { every } => {
            for _ in 0..RUN.as_millis() / every.as_millis() {
                kill_process(Pid::from_child(&jvm.0), Signal::QUIT)?;
                std::thread::sleep(every);
            }
        }
        _ => std::thread::sleep(RUN),
    }
    jvm.0.stdin = None;
    output.read_to_string(&mut said)?;
    field(&said, &format!("{figure}=")).with_context(|| format!("no {figure} in {said}"))
}
