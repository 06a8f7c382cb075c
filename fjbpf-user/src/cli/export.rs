//! Runs `fjbpf export`.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::ops::ControlFlow;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use fjbpf_analysis::analysis::Analysis;
use fjbpf_analysis::profile::{Measure, Profile, Query};
use fjbpf_model::event::Event;
use fjbpf_model::units::Nanos;
use fjbpf_report::export::format::Format;
use fjbpf_report::export::sums::Sums;
use fjbpf_report::export::{Follower, firefox, flame, folded, html, jfr, perfetto, png, pprof, table, tasks};

use super::files::{self, DEFAULT_RECORDING, Output};
use super::input::Recording;
use super::reading_args::ReadingArgs;
use super::{say, wrong_usage};

const ROWS: u16 = 30;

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
    /// For png, csv and xml [default: methods]
    #[arg(long)]
    table: Option<table::List>,
    /// Rows to draw in a png [default: 30]
    #[arg(short = 'n', long, value_parser = clap::value_parser!(u16).range(1..=500))]
    rows: Option<u16>,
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
    let format = args
        .format
        .or_else(|| Format::implied_by(&args.output))
        .unwrap_or_else(|| wrong_usage("the output's name does not tell the format; give one with -f"));
    refuse_what_does_not_fit(args, format);
    files::refuse_to_replace(&args.file, &args.output, "-o");
    let (mut output, file) = Output::create(&args.output)?;
    let mut out = BufWriter::new(file);
    let (measure, list) = (args.reading.measure(), args.table.unwrap_or_default());
    let load =
        || args.reading.load(&args.file).inspect(|it| it.profile.warnings(measure).iter().for_each(say));
    let detail = folded::Detail { lines: args.lines, tiers: args.tiers };
    let written = match format {
        Format::Folded => folded::write(&load()?.profile, measure, detail, &mut out),
        Format::Svg => {
            let profile = load()?.profile;
            ensure_stacks(&profile, measure)?;
            flame::write(&profile, measure, detail, &mut out)
        }
        Format::Html => page(args, &mut out)?,
        Format::Png => {
            let analysis = load()?;
            let (summary, rows) = (analysis.summary(measure), args.rows.unwrap_or(ROWS).into());
            png::write(&list.section().table(&summary), rows, &summary, analysis.profile.query(), &mut out)
        }
        Format::Csv => table::write_csv(&load()?.summary(measure), list, &mut out),
        Format::Xml => table::write_xml(&load()?.summary(measure), list, &mut out),
        Format::Pprof => {
            let mut sums = Sums::default();
            let (analysis, began) = gather(args, &mut sums)?;
            pprof::write(&sums, &analysis.profile, &analysis.summary(measure), began, &mut out)
        }
        Format::Firefox => {
            let mut samples = firefox::Samples::new(measure, detail);
            let (Analysis { profile, .. }, began) = gather(args, &mut samples)?;
            ensure_stacks(&profile, measure)?;
            samples.write(&profile, began, &mut out)
        }
        Format::Perfetto => timeline(args, &mut out)?,
        Format::Jfr => flight_recording(args, &mut out)?,
        Format::Tasks => executions(args, &mut out)?,
    };
    written.and_then(|()| out.flush()).map_err(|error| output.failure(error))?;
    output.publish()?;
    if output.file.is_some() && io::stderr().is_terminal() {
        say(format_args!("wrote {}", output.path.display()));
    }
    Ok(ExitCode::SUCCESS)
}

fn refuse_what_does_not_fit(args: &Args, format: Format) {
    use Format::*;
    let (measure, query) = (args.reading.measure(), args.reading.query());
    let weighing = &[Folded, Svg, Html, Png, Csv, Xml, Pprof, Firefox][..];
    for (flag, is_given, formats) in [
        ("--table", args.table.is_some(), &[Png, Csv, Xml][..]),
        ("--rows", args.rows.is_some(), &[Png]),
        ("--lines", args.lines, &[Folded, Svg, Pprof, Firefox]),
        ("--tiers", args.tiers, &[Folded, Svg]),
        ("--off-cpu", measure == Measure::OffCpu, weighing),
        ("--wall", measure == Measure::Wall, weighing),
        ("--alloc", measure == Measure::Alloc, weighing),
        ("--live", measure == Measure::Live, weighing),
        ("--native-memory", measure == Measure::NativeMemory, weighing),
    ] {
        if is_given && !formats.contains(&format) {
            let names: Vec<_> = formats.iter().map(|format| format.name()).collect();
            wrong_usage(&format!(
                "{flag} does not apply to the format {}; it is for {}",
                format.name(),
                names.join(", ")
            ));
        }
    }
    if format == Tasks && (query.splits_tasks() || args.reading.has_range()) {
        wrong_usage(
            "the format tasks takes only the filters --pid and --task; its rows have the thread and the times",
        );
    }
    if format.is_binary() && is_terminal(&args.output) {
        wrong_usage(&format!(
            "the format {} is binary, and would garble the terminal; name a file with -o, or use a pipe",
            format.name()
        ));
    }
}

fn is_terminal(output: &Path) -> bool {
    if output == "-" {
        return io::stdout().is_terminal();
    }
    output.metadata().is_ok_and(|found| found.file_type().is_char_device())
        && File::options()
            .write(true)
            .custom_flags(libc::O_NOCTTY)
            .open(output)
            .is_ok_and(|it| it.is_terminal())
}

/// An analysis that passes on what it takes in.
struct Following<'a> {
    analysis: Analysis,
    follower: &'a mut dyn Follower,
    /// When the range that is read began, since the Unix epoch.
    began: Option<Nanos>,
    written: io::Result<()>,
}

impl<'a> Following<'a> {
    fn new(query: Query, follower: &'a mut dyn Follower) -> Self {
        let mut analysis = Analysis::new(query);
        analysis.profile.keep_trace();
        Self { analysis, follower, began: None, written: Ok(()) }
    }

    /// The first reading has told of any damage.
    fn read_again(mut self, recording: &Recording) -> Result<Self> {
        recording.read(&mut |_| ControlFlow::Continue(()), |event| self.apply(event))?;
        self.finish();
        Ok(self)
    }

    fn finish(&mut self) {
        if self.written.is_ok() {
            self.analysis.profile.finish_trace();
            self.pass_on();
        }
    }

    fn pass_on(&mut self) {
        let profile = &mut self.analysis.profile;
        let traced = profile.take_trace();
        self.written = traced.into_iter().try_for_each(|it| self.follower.take(profile, it));
    }

    fn apply(&mut self, event: Event) {
        if let (Event::Begin(begin), None) = (&event, self.began) {
            let start = begin.wall_clock - (begin.time - begin.session.start);
            self.follower
                .begin(*self.began.insert(start + self.analysis.profile.query().from), begin.utc_offset);
        }
        // No follower shows the task graph, which is the costliest part to work out.
        if self.written.is_ok() && !matches!(event, Event::TaskLog(_)) {
            self.analysis.apply(event);
            self.pass_on();
        }
    }
}

fn follow<'a>(args: &Args, follower: &'a mut dyn Follower) -> Result<Following<'a>> {
    let recording = args.reading.open(&args.file)?;
    let mut following = Following::new(args.reading.query_for(&recording)?, follower);
    if recording.read_in_the_open(|event| following.apply(event))? {
        following.analysis.mark_truncated();
    }
    following.finish();
    if following.written.is_ok() {
        args.reading.check(&args.file, &following.analysis)?;
        following.analysis.profile.warnings(args.reading.measure()).iter().for_each(say);
    }
    Ok(following)
}

/// For a follower that writes only at the end. Also gives when the profile began, since the Unix epoch.
fn gather(args: &Args, follower: &mut dyn Follower) -> Result<(Analysis, Nanos)> {
    let Following { analysis, began, written, .. } = follow(args, follower)?;
    Ok(written.map(|()| (analysis, began.unwrap_or_default()))?)
}

fn flight_recording(args: &Args, out: &mut dyn Write) -> Result<io::Result<()>> {
    let mut recording = jfr::Recording::new(out);
    let Following { analysis, written, .. } = follow(args, &mut recording)?;
    Ok(written.and_then(|()| recording.finish(&analysis.profile)))
}

fn page(args: &Args, out: &mut dyn Write) -> Result<io::Result<()>> {
    let (recording, measure) = (Recording::open(&args.file)?.rereadable()?, args.reading.measure());
    let first = args.reading.load_from(&recording)?;
    first.profile.warnings(measure).iter().for_each(say);
    let mut page = html::Page::new(&first, measure);
    drop(first);
    let Following { analysis, .. } = Following::new(page.query.clone(), &mut page).read_again(&recording)?;
    Ok(page.write(&analysis.profile, out))
}

/// One reading finds the threads, and a second writes what they did, so memory does not grow with the run.
fn timeline(args: &Args, out: &mut dyn Write) -> Result<io::Result<()>> {
    let recording = Recording::open(&args.file)?.rereadable()?;
    let (summary, query) = args
        .reading
        .load_from(&recording)
        .map(|it| (it.summary(Measure::Cpu), it.profile.query().clone()))?;
    ensure!(
        summary.pools.iter().any(|pool| !pool.workers.is_empty())
            || summary.threads.iter().any(|it| !it.members.is_empty()),
        "there are no Java threads to draw; record a JVM with sudo, or filter less"
    );
    let mut timeline = match perfetto::Timeline::start(&summary, &query, out) {
        Ok(timeline) => timeline,
        Err(error) => return Ok(Err(error)),
    };
    let Following { analysis, written, .. } = Following::new(query, &mut timeline).read_again(&recording)?;
    Ok(written.and_then(|()| timeline.finish(&analysis.profile)))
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
    let mut analysis = Analysis::new(args.reading.query());
    analysis.keeps_executions = true;
    let (mut rows, mut written) = (tasks::Rows::new(out), Ok(()));
    let truncated = Recording::open(&args.file)?.read_in_the_open(|event| {
        let is_log = matches!(event, Event::TaskLog(_));
        written.is_ok().then(|| analysis.apply(event));
        if let Some(session) = analysis.profile.session().filter(|_| is_log && written.is_ok()) {
            written = analysis
                .take_executions(false, |pid, name, execution| rows.write(pid, name, execution, session));
        }
    })?;
    args.reading.check(&args.file, &analysis)?;
    ensure!(
        analysis.has_task_log(),
        "this recording has no task log; record again with --exact, and without --no-task-log"
    );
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
