//! Compares the speed-up that `--exact` predicts for a whole program with that of runs on one and two workers.

use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};

use super::series::Series;
use super::setup::{Bench, printed};

/// Each with the workers that it is recorded on. One is the harder case, but it never waits for a lock.
const PROGRAMS: [(&str, &str); 9] = [
    ("fib", "1"),
    ("sort", "1"),
    ("phases", "1"),
    ("serial-main", "1"),
    ("unfork", "1"),
    ("unfork", "2"),
    ("locked", "2"),
    ("half-locked", "2"),
    ("lightly-locked", "2"),
];

pub fn run(bench: &Bench) -> Result<()> {
    let recording = bench.file("speedup.data");
    for (program, recorded_on) in PROGRAMS {
        let on = |workers| bench.java(&["-Xms2g", "-Xmx2g", "Scaling", program, workers]);
        let java = on(recorded_on);
        printed(
            Command::new(&bench.fjbpf)
                .args(["record", "--exact", "-o"])
                .arg(&recording)
                .arg("--")
                .arg(java.get_program())
                .args(java.get_args()),
        )?;
        let report = bench.report(&recording)?;
        let bound = |point: usize, key: &str| {
            let curve = &report["jvms"][0]["graph"]["program_speedup"];
            curve[point][key].as_f64().context("the report has no prediction")
        };
        let (low, likely, high) = (bound(0, "low")?, bound(0, "likely")?, bound(0, "high")?);
        let time = |workers| {
            let start = Instant::now();
            printed(&mut on(workers)).map(|_| start.elapsed().as_secs_f64())
        };
        let pairs = (0..bench.rounds(7)).map(|_| Ok([time("1")?, time("2")?])).collect::<Result<Vec<_>>>()?;
        let ratios: Series = pairs.iter().map(|[one, two]| one / two).collect();
        // Noise only ever slows a run, and one on two cores is open to twice as much of it.
        let best = |side: usize| pairs.iter().map(|pair| pair[side]).fold(f64::MAX, f64::min);
        let measured = best(0) / best(1);
        println!(
            "{program:<14} on {recorded_on}: predicted {likely:.2} ({low:.2} to {high:.2}), measured {measured:.2}, by pairs {ratios:.2}: \
             off by {:.1}%; predicted for eight {:.2}",
            100.0 * (likely / measured - 1.0).abs(),
            bound(2, "likely")?,
        );
    }
    Ok(())
}
