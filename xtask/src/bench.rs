//! Benchmarks. Each compares runs that take turns, since machines are noisy.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde_json::Value;

use crate::shell::{self, as_root, target_dir, workspace};

const ROUNDS: usize = 9;

#[derive(Clone, Copy, ValueEnum)]
pub enum Benchmark {
    /// The speed-up predicted from one worker, beside that measured on two
    Speedup,
    /// Ways to tell tasks apart
    Identity,
}

pub fn run(which: Option<Benchmark>) -> Result<()> {
    let classes = target_dir().join("bench");
    let sources = ["Scaling", "Identity"].map(|class| workspace().join(format!("bench/{class}.java")));
    shell::run(Command::new("javac").args(["-Xlint:all", "-Werror", "-d"]).arg(&classes).args(sources))?;
    for benchmark in which.as_ref().map_or(Benchmark::value_variants(), std::slice::from_ref) {
        match benchmark {
            Benchmark::Speedup => speedup(&classes)?,
            Benchmark::Identity => shell::run(&mut java(&classes, &["Identity"]))?,
        }
    }
    Ok(())
}

fn java(classes: &Path, words: &[&str]) -> Command {
    let mut command = Command::new("java");
    command.args(["-Xms2g", "-Xmx2g", "-cp"]).arg(classes).args(words);
    command
}

fn printed(command: &mut Command) -> Result<String> {
    let output = command.stdin(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

fn speedup(classes: &Path) -> Result<()> {
    let (fjbpf, recording) = (crate::release()?, classes.join("speedup.data"));
    for program in ["fib", "sort", "phases"] {
        let on = |workers| java(classes, &["Scaling", program, workers]);
        let one = on("1");
        printed(
            as_root(&fjbpf)
                .args(["record", "--exact", "-o"])
                .arg(&recording)
                .arg("--")
                .arg(one.get_program())
                .args(one.get_args()),
        )?;
        let report: Value =
            serde_json::from_str(&printed(Command::new(&fjbpf).args(["report", "--json"]).arg(&recording))?)?;
        let bound = |key: &str| {
            report["jvms"][0]["graph"]["speedup"][0][key].as_f64().context("the report has no prediction")
        };
        let (low, likely, high) = (bound("low")?, bound("likely")?, bound("high")?);
        let time = |workers| anyhow::Ok(printed(&mut on(workers))?.trim().parse::<f64>()?);
        let pairs = (0..ROUNDS).map(|_| Ok([time("1")?, time("2")?])).collect::<Result<Vec<_>>>()?;
        let mut ratios: Vec<_> = pairs.iter().map(|[one, two]| one / two).collect();
        ratios.sort_by(f64::total_cmp);
        // Noise only ever slows a run, and one on two cores is open to twice as much of it.
        let best = |side: usize| pairs.iter().map(|pair| pair[side]).fold(f64::MAX, f64::min);
        let measured = best(0) / best(1);
        println!(
            "{program:<7} predicted {likely:.2} ({low:.2} to {high:.2}), measured {measured:.2} (pairs {:.2} to {:.2}, median {:.2}): off by {:.1}%",
            ratios[0],
            ratios[ROUNDS - 1],
            ratios[ROUNDS / 2],
            100.0 * (likely / measured - 1.0).abs(),
        );
    }
    Ok(())
}
