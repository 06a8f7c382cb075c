//! Runs `fjbpf diff`.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow, bail, ensure};
use fjbpf_analysis::analysis::diff::{Per, diff};
use fjbpf_analysis::profile::summary::Summary;
use fjbpf_analysis::profile::{Measure, Pattern, Profile};
use fjbpf_report::export::flame;
use fjbpf_report::report;

use super::files::{self, Output};
use super::reading_args::{ReadingArgs, glob};
use super::say;

#[derive(clap::Args)]
pub struct Args {
    before: PathBuf,
    after: PathBuf,
    /// Print every figure, as JSON
    #[arg(long)]
    json: bool,
    /// Rows to show of each table
    #[arg(short = 'n', long, default_value_t = 10, conflicts_with = "json")]
    rows: usize,
    /// Compare for each execution of this task type, or of this executor's tasks, in place of each second
    #[arg(long, value_name = "TASK", value_parser = glob)]
    per: Option<String>,
    /// Also write a differential flame graph
    #[arg(long, value_name = "OUT")]
    svg: Option<PathBuf>,
    /// Exit with 1 if the total, a task type or a method rose, beyond noise, by more than this share of BEFORE's total
    #[arg(long, value_name = "PCT", value_parser = percentage)]
    fail_above: Option<f64>,
    #[command(flatten)]
    reading: ReadingArgs,
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let figure = text.strip_suffix('%').unwrap_or(text).parse::<f64>().ok();
    figure.filter(|it| it.is_finite() && *it >= 0.0).ok_or("give a percentage, such as 5")
}

/// A gate with a typing error in it would pass for ever.
fn ensure_gate_checks_something(runs: [&Profile; 2], measure: Measure) -> Result<()> {
    let [before, after] = runs.map(Profile::unmatched_globs);
    if let Some(it) = before.iter().find(|it| it.flag != "--exclude" && after.contains(it)) {
        bail!(
            "--fail-above has nothing to check, as {} '{}' matches nothing in either run; correct it",
            it.flag,
            it.glob
        );
    }
    // Code that never blocks or allocates is good news, but CPU time is always there.
    ensure!(
        measure != Measure::Cpu || runs.iter().any(|run| run.weights(measure).next().is_some()),
        "--fail-above has nothing to check, as neither run has a sample to compare; filter less, or record for longer"
    );
    Ok(())
}

fn per(args: &Args, task: &str, runs: [&Summary; 2]) -> Result<Per> {
    Per::new(task, runs).map_err(|side| {
        let shown = [&args.before, &args.after][side].display();
        match runs[side].tasks.iter().any(|it| it.runs().is_none() && Pattern::Glob(task.into()).finds(&it.name)) {
            true => anyhow!("{shown} has no count of '{task}', which --per needs; record again with --attach"),
            false => anyhow!(
                "--per '{task}' matches no task type or executor that ran in {shown}; `fjbpf report` lists them"
            ),
        }
    })
}

pub fn run(args: &Args) -> Result<ExitCode> {
    for svg in args.svg.iter() {
        for input in [&args.before, &args.after] {
            files::refuse_to_replace(input, svg, "--svg");
        }
    }
    let before = args.reading.load(&args.before)?;
    let after = args.reading.load(&args.after)?;
    let measure = args.reading.measure();
    if args.fail_above.is_some() {
        ensure_gate_checks_something([&before.profile, &after.profile], measure)?;
    }
    let summaries = [&before, &after].map(|run| run.summary(measure));
    let per = args.per.as_deref().map(|task| per(args, task, summaries.each_ref())).transpose()?;
    let changes = diff(&summaries[0], &summaries[1], per);
    if let Some(path) = &args.svg {
        super::export::ensure_stacks(&after.profile, measure)?;
        let [rate_before, rate_after] = summaries
            .each_ref()
            .map(|it| f64::from(it.frequency.filter(|_| measure == Measure::Cpu).unwrap_or(1)));
        let (mut output, file) = Output::create(path)?;
        let mut out = BufWriter::new(file);
        let drawn = flame::write_difference(
            [&before.profile, &after.profile],
            &changes,
            rate_after / rate_before / changes.scale,
            &mut out,
        );
        drawn.and_then(|()| out.flush()).map_err(|error| output.failure(error))?;
        output.publish()?;
    }
    let regression = args.fail_above.and_then(|percent| changes.regression(percent));
    let mut out = BufWriter::new(io::stdout().lock());
    let printed = if args.json {
        serde_json::to_writer_pretty(&mut out, &changes).map_err(io::Error::from).and_then(|()| writeln!(out))
    } else {
        report::diff::write(&changes, args.rows, &mut out)
    };
    let printed = printed.and_then(|()| out.flush());
    // A reader that has seen enough must not turn a failed check into a pass.
    if let Some((name, rise)) = regression {
        say(format_args!("{name} rose by {rise:.1}% of the earlier total, which is above --fail-above"));
        return Ok(ExitCode::FAILURE);
    }
    Ok(printed.map(|()| ExitCode::SUCCESS)?)
}
