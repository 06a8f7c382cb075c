//! Runs a capture, and watches for what ends it: signals, and the exit of a launched command.

use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitCode};
use std::time::Duration;

use anyhow::Result;
use fjbpf_capture::capture::{Capture, Plan, Target};
use fjbpf_capture::process::signals::is_ignored;
use fjbpf_model::event::Event;
use fjbpf_model::units::Pid;
use rustix::process::Signal;
use signal_hook::consts::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2, SIGXFSZ};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use signal_hook::low_level::siginfo::{Cause, Origin};

use super::say;

/// These end the run, and go to a launched command too.
const ENDING: [i32; 3] = [SIGINT, SIGTERM, SIGHUP];
/// These are meant for a launched command alone, such as Ctrl-\ for a thread dump. With none, they end the run.
const FOR_COMMAND: [i32; 4] = [SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM];
const CHILD_POLL: Duration = Duration::from_millis(10);
const SIGNAL_POLL: Duration = Duration::from_millis(60);

pub struct Live {
    capture: Capture,
    signals: SignalsInfo<WithOrigin>,
    child: Option<Child>,
    /// The child has been told to end.
    signalled: bool,
}

impl Live {
    pub fn start(plan: Plan) -> Result<Self> {
        // Past `ulimit -f`, a write is to fail like any other. The signal would kill fjbpf, and orphan the command.
        let caught = ENDING.into_iter().chain(FOR_COMMAND).chain([SIGXFSZ]);
        // A stopped fjbpf could not take its probes off an allocator. A launched command stops with it, and then calls none.
        let must_go_on = plan.native_memory && !matches!(plan.target, Target::Command(_));
        let caught = caught.chain(must_go_on.then_some(SIGTSTP));
        // A handler would replace the ignoring, which the command could then not inherit.
        let signals = SignalsInfo::<WithOrigin>::new(caught.filter(|signal| !is_ignored(*signal)))?;
        let (capture, child) = Capture::start(plan)?;
        Ok(Self { capture, signals, child, signalled: false })
    }

    /// Ends the capture, waits for a launched command, and gives its status as a shell would.
    pub fn finish(self) -> ExitCode {
        let Self { capture, mut signals, child, signalled } = self;
        drop(capture);
        let Some(mut child) = child else { return ExitCode::SUCCESS };
        if !signalled && is_running(&mut child) {
            say(format_args!("profiling has ended; waiting for pid {} to exit, or for Ctrl-C", child.id()));
        }
        loop {
            match child.try_wait() {
                Ok(Some(status)) => {
                    return (status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u8)
                        .into();
                }
                Ok(None) => signals.pending().for_each(|signal| pass_on(&signal, &child)),
                Err(_) => return ExitCode::FAILURE,
            }
            std::thread::sleep(CHILD_POLL);
        }
    }

    /// For a command that is fjbpf's own.
    pub fn kill(mut self) {
        if let Some(child) = &mut self.child {
            let _ = child.kill();
            let _ = child.wait();
        }
    }

    /// What arrives within `patience`. `None` once the run is over.
    pub fn next(&mut self, patience: Duration) -> Option<Vec<Event>> {
        self.take_signals();
        if self.signalled || self.child.as_mut().is_some_and(|child| !is_running(child)) {
            self.capture.stop();
        }
        self.capture.next(patience.min(if self.child.is_some() { CHILD_POLL } else { SIGNAL_POLL }))
    }

    /// Passes on those that have come since the last call, and returns whether one of them ends the run.
    pub fn take_signals(&mut self) -> bool {
        let running = self.child.as_mut().and_then(|child| is_running(child).then_some(&*child));
        let signals: Vec<_> = self.signals.pending().collect();
        for signal in signals.iter() {
            running.into_iter().for_each(|child| pass_on(signal, child));
        }
        let ends = |it: &Origin| {
            ENDING.contains(&it.signal) || running.is_none() && FOR_COMMAND.contains(&it.signal)
        };
        let is_ended = signals.iter().any(ends);
        self.signalled |= is_ended;
        is_ended
    }

    pub fn is_settled(&self) -> bool {
        self.capture.is_settled()
    }

    pub fn attach(&mut self, pid: Pid) {
        self.capture.attach(pid);
    }
}

fn is_running(child: &mut Child) -> bool {
    matches!(child.try_wait(), Ok(None))
}

/// The child must not have been reaped, or its pid could be another's.
fn pass_on(origin: &Origin, child: &Child) {
    // Ctrl-C and Ctrl-\ have already reached the whole foreground group.
    let from_keyboard = [SIGINT, SIGQUIT].contains(&origin.signal) && origin.cause == Cause::Kernel;
    if let Some(signal) =
        Signal::from_named_raw(origin.signal).filter(|_| !from_keyboard && origin.signal != SIGXFSZ)
    {
        let _ = rustix::process::kill_process(rustix::process::Pid::from_child(child), signal);
    }
}
