//! The speed-up that `--exact` predicts from a run on one worker, beside that of runs on one and two by turns.

use std::process::Command;

use anyhow::{Context, Result};

use super::series::Series;
use super::setup::{Bench, printed};

pub fn run(bench: &Bench) -> Result<()> {
    let recording = bench.file("speedup.data");
    for program in ["fib", "sort", "phases"] {
        let on = |workers| bench.java(&["-Xms2g", "-Xmx2g", "Scaling", program, workers]);
        let one = on("1");
        printed(
            Command::new(&bench.fjbpf)
                .args(["record", "--exact", "-o"])
                .arg(&recording)
                .arg("--")
                .arg(one.get_program())
                .args(one.get_args()),
        )?;
        let report = bench.report(&recording)?;
        let bound = |key: &str| {
            report["jvms"][0]["graph"]["speedup"][0][key].as_f64().context("the report has no prediction")
        };
        let (low, likely, high) = (bound("low")?, bound("likely")?, bound("high")?);
        let time = |workers| anyhow::Ok(printed(&mut on(workers))?.trim().parse::<f64>()?);
        let pairs = (0..bench.rounds(9)).map(|_| Ok([time("1")?, time("2")?])).collect::<Result<Vec<_>>>()?;
        let ratios: Series = pairs.iter().map(|[one, two]| one / two).collect();
        // Noise only ever slows a run, and one on two cores is open to twice as much of it.
        let best = |side: usize| pairs.iter().map(|pair| pair[side]).fold(f64::MAX, f64::min);
        let measured = best(0) / best(1);
        println!(
            "{program:<7} predicted {likely:.2} ({low:.2} to {high:.2}), measured {measured:.2}, by pairs {ratios:.2}: off by {:.1}%",
            100.0 * (likely / measured - 1.0).abs(),
        );
    }
    Ok(())
}
