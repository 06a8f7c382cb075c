//! A capture together with what ends it: signals, and the exit of a launched command.

use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitCode};
use std::time::Duration;

use anyhow::Result;
use rustix::process::Signal;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use signal_hook::low_level::siginfo::{Cause, Origin};

use super::say;
use crate::capture::{Capture, Plan};
use crate::event::Event;
use crate::units::Pid;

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
        let signals = SignalsInfo::<WithOrigin>::new([SIGINT, SIGTERM, SIGHUP])?;
        let (capture, child) = Capture::start(plan)?;
        Ok(Self { capture, signals, child, signalled: false })
    }

    /// Ends the capture, waits for a launched command, and gives its status as a shell would.
    pub fn finish(self) -> ExitCode {
        let Self { capture, mut signals, child, signalled } = self;
        drop(capture);
        let Some(mut child) = child else { return ExitCode::SUCCESS };
        if !signalled && matches!(child.try_wait(), Ok(None)) {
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
        let running =
            self.child.as_mut().and_then(|child| matches!(child.try_wait(), Ok(None)).then_some(&*child));
        let signals: Vec<_> = self.signals.pending().collect();
        signals.iter().for_each(|signal| running.into_iter().for_each(|child| pass_on(signal, child)));
        self.signalled |= !signals.is_empty();
        if running.is_none() && self.child.is_some() || !signals.is_empty() {
            self.capture.stop();
        }
        self.capture.next(patience.min(if self.child.is_some() { CHILD_POLL } else { SIGNAL_POLL }))
    }

    pub fn attach(&mut self, pid: Pid) {
        self.capture.attach(pid);
    }
}

/// The child must not have been reaped, or its pid could be another's.
fn pass_on(origin: &Origin, child: &Child) {
    // Ctrl-C has already reached the whole foreground group.
    let from_keyboard = origin.signal == SIGINT && origin.cause == Cause::Kernel;
    if let Some(signal) = Signal::from_named_raw(origin.signal).filter(|_| !from_keyboard) {
        let _ = rustix::process::kill_process(rustix::process::Pid::from_child(child), signal);
    }
}
