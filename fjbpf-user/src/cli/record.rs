//! Runs `fjbpf record`.

use std::io::{self, IsTerminal, Write};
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
use super::{say, wrong_usage};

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
        let modeller = Modeller::new(!args.no_task_log);
        record(&mut live, modeller, &mut writer, messages, (!launching).then(Progress::default))
            .map_err(|error| output.failure(error))
    });
    match recorded {
        Ok((samples, lost)) => {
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

/// Returns the numbers of samples written and lost.
fn record(
    live: &mut Live,
    mut modeller: Modeller,
    writer: &mut Writer<impl Write>,
    mut messages: Messages,
    progress: Option<Progress>,
) -> io::Result<(u64, u64)> {
    let (mut samples, mut lost) = (0, 0);
    let started = Instant::now();
    while let Some(events) = live.next(Duration::MAX) {
        messages.take(live, &events);
        if let Some(progress) = &progress {
            let (seconds, size) = (started.elapsed().as_secs(), bytes(writer.written()));
            progress
                .show(|| format!("{seconds} s, {} samples, {} lost, {size}", count(samples), count(lost)));
        }
        let pass = |event| {
            if matches!(event, Event::TaskLog(_)) && live.is_far_behind() {
                modeller.give_up();
            }
            modeller.pass(event)
        };
        for event in events.into_iter().flat_map(pass) {
            writer.write(&event)?;
            match event {
                Event::Sample(_) => samples += 1,
                Event::Tick(tick) => lost += tick.samples_lost,
                _ => {}
            }
        }
    }
    Ok((samples, lost))
}
