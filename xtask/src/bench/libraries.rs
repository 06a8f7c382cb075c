//! Runs fjbpf on other people's fork/join code: Scala's parallel collections, Clojure's reducers and Pekko's actors.
//!
//! The slowdown is measured against a [twin JVM](super::twins). One longer recording then gives the task table.

use anyhow::Result;
use serde_json::Value;

use super::recorder::Recorder;
use super::setup::Bench;
use super::twins::{Pairs, Twins};

const PROGRAMS: [(&str, &str); 3] =
    [("scala", "ScalaCollections"), ("clojure", "ClojureReducers"), ("pekko", "PekkoActors")];
const WARM_UP_MS: u64 = 2_500;
const RECORDING_MS: u64 = 3_000;

pub fn run(bench: &Bench) -> Result<()> {
    for (name, class) in PROGRAMS.into_iter().filter(|(name, _)| bench.wants(name)) {
        let file = bench.file(&format!("{name}.data"));
        let (mut twins, mut pairs) = (Twins::start(bench, class, WARM_UP_MS)?, Pairs::default());
        for _ in 0..bench.rounds(5) {
            twins.recorded(&["--attach"], &file, &mut pairs)?;
        }
        let recorder =
            Recorder::start(bench, None, &["--attach", "--pid", &twins.profiled.pid().to_string()], &file)?;
        twins.profiled.run(class, RECORDING_MS)?;
        recorder.stop()?;
        println!("{name}: slowdown {}; the recording is {}", pairs.ratio(), file.display());
        print_tasks(&bench.report(&file)?);
    }
    Ok(())
}

fn print_tasks(report: &Value) {
    let columns = ["cpu_ns", "count", "unforked", "stolen", "mean_ns"];
    println!("{}  type", columns.map(|key| format!("{key:>12}")).concat());
    for task in report["tasks"].as_array().into_iter().flatten() {
        let cell = |key| format!("{:>12}", task[key].as_u64().map_or("missing".into(), |it| it.to_string()));
        println!("{}  {}", columns.map(cell).concat(), task["type"].as_str().unwrap_or_default());
    }
    for finding in report["findings"].as_array().into_iter().flatten() {
        let [kind, subject] = ["kind", "subject"].map(|key| finding[key].as_str().unwrap_or_default());
        println!("finding: {kind}, {subject}");
    }
}
