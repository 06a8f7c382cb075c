//! Runs `fjbpf record`.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use fjbpf_analysis::analysis::Modeller;
use fjbpf_capture::capture::Target;
use fjbpf_model::event::Event;
use fjbpf_model::recording::Writer;
use fjbpf_model::text::{bytes, count};

use super::capture_args::{CaptureArgs, TargetArgs};
use super::files::{DEFAULT_RECORDING, Output};
use super::live::Live;
use super::messages::Messages;
use super::progress::Progress;
use super::{say, task_graphs, wrong_usage};

#[derive(clap::Args)]
pub struct Args {
    /// An existing file is kept as FILE.old; if another run is still writing it, this one goes to FILE.2
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_RECORDING)]
    output: PathBuf,
    /// With --exact, keep the task model's results and not each task: no `export -f tasks`, no --what-if, and no graph for a time range
    #[arg(long, requires = "exact")]
    no_task_log: bool,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    capture: CaptureArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let plan = args.capture.plan(args.target.resolve()?);
    // A launched command's streams are its own, so nothing is said until it is done.
    let launching = matches!(plan.target, Target::Command(_));
    if args.output == *"-" && (launching || io::stdout().is_terminal()) {
        wrong_usage(
            "a recording cannot share standard output with a terminal or a command; name a file with -o",
        );
    }
    plan.target.check_rights()?;
    let (mut output, file) = Output::create(&args.output)?;
    let mut writer = Writer::new(file).map_err(|error| output.failure(error))?;
    let mut live = Live::start(plan)?;
    let recorded = output.publish_recording().and_then(|()| {
        let opening = format!(
            "recording to {}{}; Ctrl-C stops it",
            output.path.display(),
            renamed(&output, &args.output)
        );
        let messages = if launching { Messages::default() } else { Messages::opening_with(opening) };
        let modeller = args.no_task_log.then(|| Modeller::new(false));
        record(&mut live, modeller, &mut writer, messages, (!launching).then(Progress::default))
            .map_err(|error| output.failure(error))
    });
    match recorded {
        Ok(Recorded { samples, lost, has_task_log }) => {
            if let Some(file) = output.file.as_ref().filter(|_| has_task_log) {
                add_task_graphs(file, &mut live);
            }
            let lost = if lost > 0 { format!(", and lost {}", count(lost)) } else { String::new() };
            let status = live.finish();
            say(format_args!(
                "wrote {} samples to {}{}{lost}; `fjbpf view` or `fjbpf report` reads it",
                count(samples),
                output.path.display(),
                renamed(&output, &args.output)
            ));
            Ok(status)
        }
        // Said now, because the command may run on for hours.
        Err(error) => {
            say(format_args!("{error:#}"));
            live.finish();
            Ok(ExitCode::FAILURE)
        }
    }
}

fn renamed(output: &Output, wanted: &Path) -> String {
    if output.path == wanted { String::new() } else { format!(" (another run has {})", wanted.display()) }
}

fn add_task_graphs(file: &File, live: &mut Live) {
    let progress = Progress::default();
    let added = task_graphs::append(file, &mut |share| {
        progress.show(|| format!("working out the task graph: {:.0}%; Ctrl-C skips that", share * 100.0));
        if live.take_signals() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    if let Err(error) = added {
        say(format_args!("the task graph is left for each report to work out, since {error:#}"));
    }
}

#[derive(Default)]
struct Recorded {
    samples: u64,
    lost: u64,
    has_task_log: bool,
}

/// With a `modeller`, its results are written in place of the task log.
fn record(
    live: &mut Live,
    mut modeller: Option<Modeller>,
    writer: &mut Writer<impl Write>,
    mut messages: Messages,
    progress: Option<Progress>,
) -> io::Result<Recorded> {
    let mut recorded = Recorded::default();
    let started = Instant::now();
    while let Some(events) = live.next(Duration::MAX) {
        messages.take(live, &events);
        if let Some(progress) = &progress {
            let (seconds, size) = (started.elapsed().as_secs(), bytes(writer.written()));
            let [samples, lost] = [recorded.samples, recorded.lost].map(count);
            progress.show(|| format!("{seconds} s, {samples} samples, {lost} lost, {size}"));
        }
        for event in events {
            if let Some(modeller) = &mut modeller {
                modeller.apply(&event);
                match event {
                    Event::TaskLog(_) => continue,
                    Event::End => modeller.results().try_for_each(|graph| writer.write(&graph))?,
                    _ => {}
                }
            }
            writer.write(&event)?;
            match event {
                Event::Sample(_) => recorded.samples += 1,
                Event::Tick(tick) => recorded.lost += tick.samples_lost,
                Event::TaskLog(_) => recorded.has_task_log = true,
                _ => {}
            }
        }
    }
    Ok(recorded)
}
