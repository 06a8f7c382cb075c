//! Measures what `--exact` makes of tens of millions of tiny tasks: the time to record them, the file, and the time to report it.
//!
//! Each round launches `bench/Tiny.java` unprofiled, with the task log, and without it. Times are of whole commands.

use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};

use super::series::Series;
use super::setup::{Bench, printed};

/// This makes 30 million tasks.
const NUMBER: &str = "35";

#[derive(Default)]
struct Measured {
    recording: Series,
    megabytes: Series,
    bytes_a_task: Series,
    reporting: Series,
}

fn seconds(command: &mut Command) -> Result<f64> {
    let start = Instant::now();
    printed(command).map(|_| start.elapsed().as_secs_f64())
}

pub fn run(bench: &Bench) -> Result<()> {
    let (file, mut unprofiled) = (bench.file("tiny.data"), Series::default());
    let mut ways = [&["--exact"][..], &["--exact", "--no-task-log"]].map(|it| (it, Measured::default()));
    for _ in 0..bench.rounds(3) {
        let mut java = bench.java(&["Tiny", NUMBER]);
        unprofiled.push(seconds(&mut java)?);
        for (flags, it) in &mut ways {
            let mut record = Command::new(&bench.fjbpf);
            record.arg("record").args(*flags).arg("-o").arg(&file);
            it.recording.push(seconds(record.arg("--").arg(java.get_program()).args(java.get_args()))?);
            it.reporting.push(seconds(Command::new(&bench.fjbpf).arg("report").arg(&file))?);
            let tasks = bench.report(&file)?["jvms"][0]["graph"]["executions"].as_f64();
            let bytes = file.metadata()?.len() as f64;
            it.megabytes.push(bytes / 1e6);
            it.bytes_a_task.push(bytes / tasks.context("the report has no task graph")?);
            std::fs::remove_file(&file)?;
        }
    }
    println!("tiny tasks on JDK {}, as median (min to max)", bench.jdk);
    println!("unprofiled: {unprofiled:.2} s");
    for (flags, it) in ways {
        let flags = flags.join(" ");
        println!(
            "{flags}: record {:.1} s; {:.1} MB; {:.2} bytes a task, goal 6",
            it.recording, it.megabytes, it.bytes_a_task
        );
        println!(
            "{flags}: report {:.2} s; over the unprofiled run {:.2}, goal 2",
            it.reporting,
            it.reporting.over(&unprofiled)
        );
    }
    Ok(())
}
