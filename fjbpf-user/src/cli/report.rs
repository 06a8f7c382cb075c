//! `fjbpf report`.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::files::DEFAULT_RECORDING;
use super::reading_args::ReadingArgs;
use crate::profile::summary::Summary;
use crate::report::{self, tables};
use crate::text::printable;

const ROWS: usize = 10;
const TREE: usize = 40;
const TREE_ALONE: usize = 200;

#[derive(clap::Args)]
pub struct Args {
    #[arg(default_value = DEFAULT_RECORDING)]
    file: PathBuf,
    /// Print every figure, as JSON
    #[arg(long)]
    json: bool,
    /// Show the call tree alone, and more of it; with --json, add all of it
    #[arg(long)]
    tree: bool,
    /// Rows to show of each table [default: 10, 40 of the call tree, or 200 with --tree]
    #[arg(short = 'n', long, conflicts_with = "json")]
    rows: Option<usize>,
    #[command(flatten)]
    reading: ReadingArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let (analysis, measure) = (args.reading.load(&args.file)?, args.reading.measure());
    let call_tree = (args.tree || !args.json).then(|| analysis.profile.call_tree(measure));
    let call_tree = call_tree.map(|calls| if args.tree { calls } else { tables::abridge(calls) });
    let summary = Summary { call_tree, ..analysis.summary(measure) };
    analysis.fault().filter(|_| args.json).into_iter().for_each(super::say);
    let mut out = BufWriter::new(io::stdout().lock());
    if args.json {
        serde_json::to_writer_pretty(&mut out, &summary).map_err(io::Error::from)?;
        writeln!(out)?;
    } else {
        let (others, calls) = if args.tree { (&[][..], TREE_ALONE) } else { (&tables::REPORT[..], TREE) };
        report::write(&summary, others, args.rows.unwrap_or(ROWS), &mut out)?;
        let tree = tables::call_tree(
            summary.call_tree.as_deref().unwrap_or_default(),
            &summary,
            args.rows.unwrap_or(calls),
        );
        report::write_table(&tree, usize::MAX, &mut out)?;
        summary.warnings.iter().try_for_each(|warning| writeln!(out, "\nNote: {}", printable(warning)))?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
