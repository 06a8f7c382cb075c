//! `fjbpf export`.

use std::io::{self, BufWriter, Write};

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;

use super::files::{self, DEFAULT_RECORDING, Output};
use super::reading_args::ReadingArgs;
use super::wrong_usage;
use crate::analysis::Analysis;
use crate::event::Event;
use crate::export::{flame, folded, table, tasks};
use crate::profile::{Measure, Profile};
use crate::units::Nanos;

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// One line for each stack, as flame graph tools read
    Folded,
    /// A flame graph
    Svg,
    /// The hot spots, or another table
    Csv,
    /// The same
    Xml,
    /// A CSV row for each execution of a task, from a recording made with --exact
    Tasks,
}

#[derive(clap::Args)]
pub struct Args {
    #[arg(default_value = DEFAULT_RECORDING)]
    file: PathBuf,
    /// May be left out if OUT's extension names it
    #[arg(short, long)]
    format: Option<Format>,
    /// A file, or - for standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// For csv and xml [default: methods]
    #[arg(long)]
    table: Option<table::List>,
    /// Add its source line to each frame
    #[arg(long)]
    lines: bool,
    /// Mark frames: _[0] interpreted, _[j] compiled, _[i] inlined, _[k] kernel
    #[arg(long)]
    tiers: bool,
    #[command(flatten)]
    reading: ReadingArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let implied = || Format::from_str(args.output.extension()?.to_str()?, true).ok();
    let format = args
        .format
        .or_else(implied)
        .unwrap_or_else(|| wrong_usage("the output's name does not tell the format; give one with -f"));
    if args.table.is_some() && !matches!(format, Format::Csv | Format::Xml) {
        wrong_usage("--table is for the formats csv and xml");
    }
    files::refuse_to_replace(&args.file, &args.output, "-o");
    let (mut output, file) = Output::create(&args.output)?;
    let mut out = BufWriter::new(file);
    let (load, measure, list) =
        (|| args.reading.load(&args.file), args.reading.measure(), args.table.unwrap_or_default());
    let detail = folded::Detail { lines: args.lines, tiers: args.tiers };
    let written = match format {
        Format::Folded => folded::write(&load()?.profile, measure, detail, &mut out),
        Format::Svg => {
            let profile = load()?.profile;
            ensure_stacks(&profile, measure)?;
            flame::write(&profile, measure, detail, &mut out)
        }
        Format::Csv => table::write_csv(&load()?.summary(measure), list, &mut out),
        Format::Xml => table::write_xml(&load()?.summary(measure), list, &mut out),
        Format::Tasks => executions(args, &mut out)?,
    };
    written.and_then(|()| out.flush()).map_err(|error| output.failure(error))?;
    output.publish(false).map(|()| ExitCode::SUCCESS)
}

pub fn ensure_stacks(profile: &Profile, measure: Measure) -> Result<()> {
    ensure!(
        profile.weights(measure).any(|(_, weight)| weight.amount > 0),
        "there are no stacks to draw; record for longer, or filter less"
    );
    Ok(())
}

/// Rows are written as the recording is read, so memory does not grow with their number.
fn executions(args: &Args, out: &mut dyn Write) -> Result<io::Result<()>> {
    let filter = args.reading.filter();
    if filter.splits_tasks() || filter.from > Nanos(0) || filter.to.is_some() {
        wrong_usage(
            "the format tasks takes only the filters --pid and --task; its rows have the thread and the times",
        );
    }
    let mut analysis = Analysis::new(filter);
    analysis.keeps_executions = true;
    let (mut rows, mut written) = (tasks::Rows::new(out), Ok(()));
    let truncated = files::read(&args.file, |event| {
        let is_log = matches!(event, Event::TaskLog(_));
        written.is_ok().then(|| analysis.apply(event));
        if let Some(session) = analysis.profile.session().filter(|_| is_log && written.is_ok()) {
            written = analysis
                .take_executions(false, |pid, name, execution| rows.write(pid, name, execution, session));
        }
    })?;
    args.reading.check(&args.file, &analysis)?;
    ensure!(analysis.has_task_log(), "this recording has no task log; record again with --exact");
    if truncated {
        analysis.mark_truncated();
    }
    if let Some(fault) = analysis.fault() {
        bail!(fault);
    }
    let session = analysis.profile.session();
    let write = |pid, name: &str, execution: &_| {
        session.map_or(Ok(()), |session| rows.write(pid, name, execution, session))
    };
    Ok(written.and_then(|()| analysis.take_executions(true, write)).and_then(|()| rows.finish()))
}
