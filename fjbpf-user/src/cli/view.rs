//! Runs `fjbpf view`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use fjbpf_analysis::profile::Showing;
use fjbpf_report::report;
use fjbpf_report::report::sections::Section;

use super::files::DEFAULT_RECORDING;
use super::frames_args::FramesArgs;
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
    frames: FramesArgs,
    #[command(flatten)]
    reading: ReadingArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let (recording, measure) = (Recording::open(&args.file)?.rereadable()?, args.reading.measure());
    let analysis = args.reading.load_from(&recording)?;
    let (warnings, frames) = (analysis.warnings(), args.frames.frames());
    if io::stdout().is_terminal() {
        let showing =
            Showing { measure, frames, with_idle: analysis.profile.query().with_idle, folds_pool: false };
        tui::recorded(analysis, showing, &|filter, watcher| Ok(recording.analyse(filter, watcher)?.0))?;
    } else {
        report::write(&analysis.summary_of(measure, frames), Section::all(), ROWS, &mut io::stdout().lock())?;
    }
    warnings.iter().for_each(say);
    Ok(ExitCode::SUCCESS)
}
