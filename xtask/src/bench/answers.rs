//! Checks whether fjbpf and async-profiler find the same hot methods.
//!
//! Both sample one JVM that runs `bench/Mixed.java` at the same time, on `cpu-clock`. Both are loaded
//! before it warms up, so both see code with full inlining detail. Only samples inside the program count, each
//! for its innermost frame. A difference of two shares is given in standard deviations of that difference, were
//! both drawn from the same binomial distribution.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::jvm::Jvm;
use super::recorder::Recorder;
use super::setup::{Bench, stacks};

const PROGRAM: &str = "Mixed";
const HZ: u32 = 997;
/// Another prime, so that neither keeps catching the other at work.
const THEIR_HZ: u32 = 1_061;
const WARM_UP_MS: u64 = 4_000;
const WINDOW_MS: u64 = 2_000;
const SHOWN: usize = 10;

#[derive(Default)]
struct Leaves(BTreeMap<String, f64>);

impl Leaves {
    fn add(&mut self, folded: &str) {
        for (stack, samples) in
            stacks(folded).filter(|(stack, _)| stack.contains("Mixed.piece") && !is_signal(stack))
        {
            *self.0.entry(method(stack.rsplit(';').next().unwrap_or(stack))).or_default() += samples;
        }
    }

    fn total(&self) -> f64 {
        self.0.values().sum()
    }

    fn of(&self, name: &str) -> f64 {
        self.0.get(name).copied().unwrap_or_default()
    }

    fn hottest(&self) -> Vec<&String> {
        let mut names: Vec<_> = self.0.keys().collect();
        names.sort_by(|a, b| self.of(b).total_cmp(&self.of(a)));
        names.truncate(SHOWN);
        names
    }
}

/// async-profiler takes its samples in a signal's handler, which it cannot see itself.
fn is_signal(stack: &str) -> bool {
    ["signalHandler", "arch_do_signal_or_restart", "sigreturn"].iter().any(|frame| stack.contains(frame))
}

/// The two spell a lambda's class differently, and async-profiler gives a C++ template its return type.
fn method(frame: &str) -> String {
    let name = &frame[..frame.find('<').unwrap_or_default()];
    let frame = &frame[name.rfind(' ').map_or(0, |space| space + 1)..];
    match (frame.split_once("$$Lambda"), frame.rsplit_once('.')) {
        (Some((class, _)), Some((_, method))) => format!("{class}$$Lambda.{method}"),
        _ => frame.to_owned(),
    }
}

pub fn run(bench: &Bench) -> Result<()> {
    let (mut jvm, file) = (Jvm::start(bench, None)?, bench.file("answers.data"));
    jvm.async_profiler("version")?;
    let flags = ["--attach", "-e", "cpu-clock", "-F", &HZ.to_string(), "--pid", &jvm.pid().to_string()];
    let recorder = Recorder::start(bench, None, &flags, &file)?;
    let started = Instant::now();
    jvm.run(PROGRAM, WARM_UP_MS)?;
    let warm = started.elapsed();
    jvm.async_profiler(&format!("start,event=cpu-clock,interval={}", 1_000_000_000 / THEIR_HZ))?;
    jvm.run(PROGRAM, WINDOW_MS * u64::from(bench.rounds(5)))?;
    jvm.async_profiler("stop")?;
    recorder.stop()?;
    let (mut ours, mut theirs) = (Leaves::default(), Leaves::default());
    ours.add(&bench.folded(&file, &["--from", &format!("{}ms", warm.as_millis())])?);
    theirs.add(&jvm.async_profiler("collapsed,dot")?);
    let (n, m) = (ours.total(), theirs.total());
    ensure!(n > 0.0 && m > 0.0, "fjbpf has {n} samples in the program, and async-profiler {m}");
    println!("answers on JDK {}: {n} samples by fjbpf, {m} by async-profiler", bench.jdk);
    let mut names = ours.hottest();
    let only_theirs: Vec<_> = theirs.hottest().into_iter().filter(|name| !names.contains(name)).collect();
    println!(
        "{} of the {SHOWN} hottest methods are the same",
        names.len() - only_theirs.len().min(names.len())
    );
    names.extend(only_theirs);
    println!("  fjbpf  async-profiler  deviations  method");
    for name in names {
        let (p, q, both) =
            (ours.of(name) / n, theirs.of(name) / m, (ours.of(name) + theirs.of(name)) / (n + m));
        let deviations = (p - q) / (both * (1.0 - both) * (1.0 / n + 1.0 / m)).sqrt();
        println!("{:6.2}% {:14.2}% {deviations:+11.1}  {name}", 100.0 * p, 100.0 * q);
    }
    Ok(())
}
