//! Runs `fjbpf report`.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use fjbpf_analysis::analysis::FindingKind;
use fjbpf_analysis::profile::Frames;
use fjbpf_analysis::profile::summary::Summary;
use fjbpf_model::text::printable;
use fjbpf_report::report::sections::Section;
use fjbpf_report::report::{self, tables};

use super::files::DEFAULT_RECORDING;
use super::frames_args::FramesArgs;
use super::reading_args::ReadingArgs;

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
    /// Rows to show of each table, trifles too [default: 10, 40 of the call tree, or 200 with --tree]
    #[arg(short = 'n', long, conflicts_with = "json")]
    rows: Option<usize>,
    /// Exit with 1 if there is a finding of one of these kinds, or of `any`
    #[arg(long, value_name = "KIND[,KIND]", value_parser = kinds, conflicts_with_all = ["include", "exclude", "task", "thread"])]
    fail_on: Vec<Vec<&'static str>>,
    #[command(flatten)]
    frames: FramesArgs,
    #[command(flatten)]
    reading: ReadingArgs,
}

pub fn kinds(list: &str) -> Result<Vec<&'static str>, String> {
    let mut kinds = Vec::new();
    for given in list.split(',').map(str::trim) {
        let name = given.to_lowercase().replace('-', "_");
        let before = kinds.len();
        kinds.extend(FindingKind::keys().filter(|kind| name == "any" || *kind == name));
        if kinds.len() == before {
            let all: Vec<_> = FindingKind::keys().collect();
            return Err(format!(
                "there is no finding '{}'; give any, or some of {}",
                printable(given),
                all.join(", ")
            ));
        }
    }
    Ok(kinds)
}

/// A recording that cannot have findings must not pass for one that has none.
fn check_findings(summary: &Summary, fail_on: &[&str]) -> Result<()> {
    let findings = summary
        .findings
        .as_ref()
        .context("--fail-on has nothing to judge, as no JVM was recorded; record one with --pid")?;
    match findings.iter().find(|it| fail_on.contains(&it.kind)) {
        Some(it) => bail!("pid {} has the finding {}: {}", it.pid, it.kind, printable(&it.subject)),
        None => Ok(()),
    }
}

pub fn run(args: &Args, is_verbose: bool) -> Result<ExitCode> {
    let (analysis, measure) = (args.reading.load(&args.file)?, args.reading.measure());
    let frames = if args.json || args.tree { Frames::All } else { args.frames.frames() };
    let call_tree = match (args.json, args.tree) {
        (true, _) => args.tree.then(|| analysis.profile.call_tree(measure)),
        (false, true) => Some(analysis.profile.folded_call_tree(measure, frames)),
        (false, false) => Some(tables::abridge(analysis.profile.folded_call_tree(measure, frames))),
    };
    let summary = Summary { call_tree, ..analysis.summary_of(measure, frames) };
    if args.json
        && let Some(fault) = analysis.fault()
    {
        super::say(fault);
    }
    let mut out = BufWriter::new(io::stdout().lock());
    if args.json {
        serde_json::to_writer_pretty(&mut out, &summary).map_err(io::Error::from)?;
        writeln!(out)?;
    } else {
        let calls = if args.tree { TREE_ALONE } else { TREE };
        match args.rows {
            None if !args.tree => report::write_briefly(&summary, ROWS, &mut out)?,
            rows => report::write(
                &summary,
                Section::all().filter(|_| !args.tree),
                rows.unwrap_or(ROWS),
                &mut out,
            )?,
        }
        let tree = tables::call_tree(
            summary.call_tree.as_deref().unwrap_or_default(),
            &summary,
            args.rows.unwrap_or(calls),
        );
        report::write_table(&tree, usize::MAX, &mut out)?;
        if is_verbose {
            report::write_table(&tables::losses::by_reason(&summary), usize::MAX, &mut out)?;
        }
        summary.warnings.iter().try_for_each(|warning| writeln!(out, "\nNote: {}", printable(warning)))?;
    }
    out.flush()?;
    if !args.fail_on.is_empty() {
        check_findings(&summary, &args.fail_on.concat())?;
    }
    Ok(ExitCode::SUCCESS)
}
