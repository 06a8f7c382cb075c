//! `fjbpf record`.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::capture_args::{CaptureArgs, TargetArgs};
use super::files::{DEFAULT_RECORDING, Output};
use super::live::Live;
use super::progress::Progress;
use super::{say, wrong_usage};
use crate::capture::Target;
use crate::event::Event;
use crate::recording::Writer;
use crate::text::{bytes, count};

#[derive(clap::Args)]
pub struct Args {
    /// An existing file is kept as FILE.old
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_RECORDING)]
    output: PathBuf,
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
    let recorded = output.publish(true).and_then(|()| {
        if !launching {
            say(format_args!("recording to {}; Ctrl-C stops it", args.output.display()));
        }
        record(&mut live, &mut writer, (!launching).then(Progress::default))
            .map_err(|error| output.failure(error))
    });
    match recorded {
        Ok((samples, lost)) => {
            let lost = if lost > 0 { format!(", and lost {}", count(lost)) } else { String::new() };
            let status = live.finish();
            say(format_args!(
                "wrote {} samples to {}{lost}; `fjbpf view` or `fjbpf report` reads it",
                count(samples),
                args.output.display()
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

/// Returns the numbers of samples written and lost.
fn record(
    live: &mut Live,
    writer: &mut Writer<impl Write>,
    progress: Option<Progress>,
) -> io::Result<(u64, u64)> {
    let (mut samples, mut lost, mut broken) = (0, 0, BTreeSet::new());
    let started = Instant::now();
    while let Some(events) = live.next(Duration::MAX) {
        if let Some(progress) = &progress {
            let (seconds, size) = (started.elapsed().as_secs(), bytes(writer.written()));
            progress
                .show(|| format!("{seconds} s, {} samples, {} lost, {size}", count(samples), count(lost)));
        }
        for event in &events {
            writer.write(event)?;
            match event {
                Event::Sample(_) => samples += 1,
                Event::Tick(tick) => lost += tick.samples_lost,
                Event::Warning(warning) => say(warning),
                Event::TaskLog(log) if log.broken && broken.insert(log.pid) => {
                    say(format_args!("pid {} lost task events, so it will have no task graph", log.pid))
                }
                _ => {}
            }
        }
    }
    Ok((samples, lost))
}
