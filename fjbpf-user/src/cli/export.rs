//! `fjbpf export`.

use std::io::{self, BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;

use super::files::{self, DEFAULT_RECORDING, Output};
use super::reading_args::ReadingArgs;
use super::wrong_usage;
use crate::analysis::Analysis;
use crate::event::Event;
use crate::export::{folded, tasks};

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// One line for each stack, as flame graph tools read
    Folded,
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
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    if identity(&args.file).is_some() && identity(&args.file) == identity(&args.output) {
        wrong_usage("the output would replace the recording; choose another file with -o");
    }
    let (mut output, file) = Output::create(&args.output)?;
    let mut out = BufWriter::new(file);
    let written = match format {
        Format::Folded => {
            let profile = files::load(&args.file)?.0.profile;
            let detail = folded::Detail { lines: args.lines, tiers: args.tiers };
            folded::write(&profile, args.reading.measure(&profile)?, detail, &mut out)
        }
        Format::Tasks => executions(&args.file, &mut out)?,
    };
    written.and_then(|()| out.flush()).map_err(|error| output.failure(error))?;
    output.publish(false).map(|()| ExitCode::SUCCESS)
}

/// Rows are written as the recording is read, so memory does not grow with their number.
fn executions(file: &Path, out: &mut dyn Write) -> Result<io::Result<()>> {
    let mut analysis = Analysis::default();
    analysis.keeps_executions = true;
    let (mut rows, mut written) = (tasks::Rows::new(out), Ok(()));
    let truncated = files::read(file, |event| {
        let is_log = matches!(event, Event::TaskLog(_));
        written.is_ok().then(|| analysis.apply(event));
        if let Some(session) = analysis.profile.session().filter(|_| is_log && written.is_ok()) {
            written = analysis
                .take_executions(false, |pid, name, execution| rows.write(pid, name, execution, session));
        }
    })?;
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
