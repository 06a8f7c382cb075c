//! `fjbpf export`.

use std::io::{BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::ValueEnum;

use super::files::{self, DEFAULT_RECORDING, Output};
use super::reading_args::ReadingArgs;
use super::wrong_usage;
use crate::export::folded;

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// One line for each stack, as flame graph tools read
    Folded,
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
    let (profile, _) = files::load(&args.file)?;
    let measure = args.reading.measure(&profile)?;
    let (mut output, file) = Output::create(&args.output)?;
    let mut out = BufWriter::new(file);
    let written = match format {
        Format::Folded => folded::write(
            &profile,
            measure,
            folded::Detail { lines: args.lines, tiers: args.tiers },
            &mut out,
        ),
    };
    written.and_then(|()| out.flush()).map_err(|error| output.failure(error))?;
    output.publish(false).map(|()| ExitCode::SUCCESS)
}
