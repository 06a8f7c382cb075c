//! Measures how long a large recording takes to report, and a key to be answered in its view.
//!
//! Three fork/join programs are recorded at 10 kHz, and so is javac on JDK 8's `java.util` packages, which gives
//! deep and varied stacks. Chunks stand alone, so each file's are repeated to make one and ten million samples. Those have no more distinct stacks than
//! the first. A key is timed from its press until the screen shows its effect.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};

use super::javac;
use super::jvm::Jvm;
use super::recorder::Recorder;
use super::series::Series;
use super::setup::{Bench, printed};
use super::terminal;

const HEADER: usize = 12;
const COMPILATIONS: usize = 3;
/// Each with what it brings to the screen.
const KEYS: [(&str, &str); 12] = [
    ("j", " 2 of "),
    ("s", "▾TOTAL"),
    ("v", "[lines]"),
    ("4", "[flame]"),
    ("z", " CPU ─"),
    ("fAttr\r", "with Attr"),
    ("j", "level 1 of"),
    ("\r", "› zoom"),
    ("v", "[inverted]"),
    ("1", "[lines]"),
    ("\r", "[callers and callees]"),
    ("\r", "[call tree]"),
];

fn record(bench: &Bench) -> Result<PathBuf> {
    let ([directory, runtime], file) = (javac::sources(bench)?, bench.file("javac.data"));
    let script = format!(
        r#"for _ in $(seq {COMPILATIONS}); do "$0" -source 8 -target 8 -XDignore.symbol.file -nowarn -bootclasspath "$1" \
           java/util/*.java java/util/concurrent/*.java java/util/stream/*.java || exit; done"#
    );
    let mut record = Command::new(&bench.fjbpf);
    record
        .current_dir(&directory)
        .args(["record", "-F", "10000", "-o"])
        .arg(&file)
        .args(["--", "sh", "-c", &script]);
    printed(record.arg(bench.tool("javac")).arg(runtime)).map(|_| file)
}

fn seconds_to_report(bench: &Bench, file: &Path) -> Result<Series> {
    let once = |_| {
        let start = Instant::now();
        printed(Command::new(&bench.fjbpf).arg("report").arg(file)).map(|_| start.elapsed().as_secs_f64())
    };
    (0..bench.rounds(3)).map(once).collect()
}

fn record_pool(bench: &Bench) -> Result<PathBuf> {
    let (mut jvm, file) = (Jvm::start(bench, None)?, bench.file("pool.data"));
    let recorder = Recorder::start(bench, None, &["-F", "10000", "--pid", &jvm.pid().to_string()], &file)?;
    ["recursive", "streams", "futures"]
        .into_iter()
        .try_for_each(|program| jvm.run(program, 2000).map(drop))?;
    recorder.stop().map(|()| file)
}

fn report(bench: &Bench, name: &str, file: &Path) -> Result<()> {
    let samples = bench.report(file)?["samples"]["taken"].as_u64().context("the report has no samples")?;
    let (bytes, repeated) = (fs::read(file)?, bench.file("repeated.data"));
    println!(
        "{name}: {samples} samples, {} distinct stacks, {} bytes",
        bench.folded(file, &[])?.lines().count(),
        bytes.len()
    );
    for wanted in [1_000_000_u64, 10_000_000].into_iter().filter(|_| bench.wants("report")) {
        let times = wanted.div_ceil(samples);
        fs::write(&repeated, [&bytes[..HEADER], &bytes[HEADER..].repeat(times as usize)].concat())?;
        println!("report on {} samples: {:.2} s", times * samples, seconds_to_report(bench, &repeated)?);
        fs::remove_file(&repeated)?;
    }
    Ok(())
}

pub fn run(bench: &Bench) -> Result<()> {
    report(bench, "fork/join", &record_pool(bench)?)?;
    let file = record(bench)?;
    report(bench, "javac", &file)?;
    let mut millis = vec![Series::default(); KEYS.len()];
    for _ in 0..bench.rounds(3) {
        let mut view = terminal::open(bench, &["view", &file.to_string_lossy()]);
        view.wait_until("the figures", |screen| screen.contains("[methods]"));
        for ((keys, effect), series) in KEYS.iter().zip(&mut millis) {
            let start = Instant::now();
            view.press(keys);
            view.wait_until("the figures", |screen| screen.contains(effect));
            series.push(start.elapsed().as_secs_f64() * 1e3);
        }
        terminal::quit(view)?;
    }
    for ((keys, effect), series) in KEYS.iter().zip(millis) {
        println!("view: {:<10} to {:<24} {series:.0} ms", keys.escape_default().to_string(), effect.trim());
    }
    Ok(())
}
