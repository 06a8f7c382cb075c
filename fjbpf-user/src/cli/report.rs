//! `fjbpf report`.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::files::{self, DEFAULT_RECORDING};
use crate::profile::summary::Summary;
use crate::report;
use crate::text::printable;

#[derive(clap::Args)]
pub struct Args {
    #[arg(default_value = DEFAULT_RECORDING)]
    file: PathBuf,
    /// Print every figure, as JSON
    #[arg(long)]
    json: bool,
    /// Rows to show of each table
    #[arg(short = 'n', long, default_value_t = 20, conflicts_with = "json")]
    rows: usize,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let (profile, truncated) = files::load(&args.file)?;
    let summary = Summary { truncated, ..profile.summary() };
    let mut out = BufWriter::new(io::stdout().lock());
    if args.json {
        serde_json::to_writer_pretty(&mut out, &summary).map_err(io::Error::from)?;
        writeln!(out)?;
    } else {
        report::write(&summary, args.rows, &mut out)?;
        summary.warnings.iter().try_for_each(|warning| writeln!(out, "\nNote: {}", printable(warning)))?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
