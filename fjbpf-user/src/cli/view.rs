//! Runs `fjbpf view`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use fjbpf_report::report;
use fjbpf_report::report::sections::Section;

use super::files::DEFAULT_RECORDING;
use super::input::Recording;
use super::reading_args::ReadingArgs;
use super::say;
use crate::tui;

const ROWS: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    #[arg(default_value = DEFAULT_RECORDING)]
    file: PathBuf,
    #[command(flatten)]
    reading: ReadingArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let (recording, measure) = (Recording::open(&args.file)?.rereadable()?, args.reading.measure());
    let analysis = args.reading.load_from(&recording)?;
    let warnings = analysis.warnings();
    if io::stdout().is_terminal() {
        tui::recorded(analysis, measure, &|filter, watcher| Ok(recording.analyse(filter, watcher)?.0))?;
    } else {
        report::write(&analysis.summary(measure), Section::all(), ROWS, &mut io::stdout().lock())?;
    }
    warnings.iter().for_each(say);
    Ok(ExitCode::SUCCESS)
}
