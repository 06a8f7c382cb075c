//! Runs `fjbpf top`.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use fjbpf_analysis::analysis::{Analysis, LIVE_LIMIT};
use fjbpf_analysis::profile::{Measure, Query, Showing};
use fjbpf_capture::capture::Attach;
use fjbpf_model::event::Event;
use fjbpf_model::units::{Nanos, Pid};
use fjbpf_report::report;
use fjbpf_report::report::sections::Section;

use super::capture_args::{CaptureArgs, TargetArgs};
use super::frames_args::FramesArgs;
use super::live::Live;
use super::messages::Messages;
use super::{files, say};
use crate::tui::{self, Page, Source, Start};

const BATCH_EVERY: Nanos = Nanos::millis(1000);

impl Source for Live {
    fn next(&mut self, patience: Duration) -> Option<Vec<Event>> {
        Live::next(self, patience)
    }

    fn attach(&mut self, pid: Pid) {
        Live::attach(self, pid);
    }
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    view: ViewArgs,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    capture: CaptureArgs,
}

#[derive(clap::Args)]
pub struct ViewArgs {
    /// Print plain tables every second, as is done when the output is not a terminal
    #[arg(short, long)]
    batch: bool,
    /// Rows of each plain table
    #[arg(short = 'n', long, default_value_t = 20)]
    rows: usize,
    /// Start with the time that stacks were blocked, in place of CPU time
    #[arg(long)]
    off_cpu: bool,
    /// Start with all of the threads' time: running, runnable and blocked
    #[arg(long, conflicts_with = "off_cpu")]
    wall: bool,
    /// Also show the waits for work or for a connection
    #[arg(long)]
    idle: bool,
    #[command(flatten)]
    frames: FramesArgs,
}

impl ViewArgs {
    pub fn showing(&self) -> Showing {
        let measure = match self {
            Self { off_cpu: true, .. } => Measure::OffCpu,
            Self { wall: true, .. } => Measure::Wall,
            _ => Measure::Cpu,
        };
        Showing { measure, with_idle: self.idle, frames: self.frames.frames(), folds_pool: false }
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let plan = args.capture.plan(args.target.resolve()?);
    let start = Start {
        page: Page::METHODS,
        showing: args.view.showing(),
        offer_attach: plan.attach == Attach::None && !args.capture.no_attach,
    };
    let mut live = Live::start(plan)?;
    let shown = show(&mut live, &args.view, start);
    let status = live.finish();
    shown.map(|()| status)
}

pub fn show(live: &mut Live, args: &ViewArgs, start: Start) -> Result<()> {
    if args.batch || !io::stdout().is_terminal() {
        return Ok(batch(live, args)?);
    }
    let ending = tui::live(live, start, files::save_snapshot)?;
    // The view is gone from the screen, so a run that ended by itself leaves its result there.
    if ending.ran_out {
        report::write(&ending.summary, Section::BRIEF, args.rows.min(10), &mut io::stdout().lock())?;
    }
    ending.summary.warnings.iter().for_each(say);
    Ok(())
}

/// Each printing covers the run so far.
fn batch(live: &mut Live, args: &ViewArgs) -> io::Result<()> {
    let Showing { measure, with_idle, frames, .. } = args.showing();
    let mut analysis = Analysis::new(Query { with_idle, ..Query::default() });
    let (mut messages, mut printed) = (Messages::default(), Nanos(0));
    while let Some(events) = live.next(Duration::MAX) {
        let ended = events.last() == Some(&Event::End);
        messages.take(live, &events);
        for event in events {
            analysis.apply_within(event, LIVE_LIMIT);
        }
        if ended || analysis.profile.whole_duration() - printed >= BATCH_EVERY {
            printed = analysis.profile.whole_duration();
            let mut text = Vec::new();
            report::write(&analysis.summary_of(measure, frames), Section::all(), args.rows, &mut text)?;
            writeln!(text)?;
            io::stdout().write_all(&text)?;
        }
    }
    analysis.fault().into_iter().for_each(say);
    Ok(())
}
