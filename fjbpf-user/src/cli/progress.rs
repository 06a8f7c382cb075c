//! Shows one line on a terminal's standard error that tells how far a long job has got.

use std::cell::Cell;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use fjbpf_model::text::{clip, printable};

/// A job that is over by then shows none.
const PATIENCE: Duration = Duration::from_millis(500);
const EVERY: Duration = Duration::from_millis(200);
const ERASE: &str = "\r\x1b[K";

static IS_SHOWN: AtomicBool = AtomicBool::new(false);

pub struct Progress {
    /// `None` if there is no terminal that can erase a line.
    due: Cell<Option<Instant>>,
}

impl Default for Progress {
    fn default() -> Self {
        let can_erase =
            io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        Self { due: Cell::new(can_erase.then(|| Instant::now() + PATIENCE)) }
    }
}

impl Progress {
    pub fn show(&self, text: impl FnOnce() -> String) {
        // A job in the background must not write over the shell's prompt.
        let is_in_front = || {
            rustix::termios::tcgetpgrp(io::stderr()).ok().is_none_or(|it| it == rustix::process::getpgrp())
        };
        if self.due.get().is_some_and(|due| Instant::now() >= due) {
            self.due.set(Some(Instant::now() + EVERY));
            if is_in_front() {
                let columns =
                    rustix::termios::tcgetwinsize(io::stderr()).map_or(0, |size| usize::from(size.ws_col));
                let line = format!("fjbpf: {}", printable(&text()));
                let _ = write!(io::stderr(), "{ERASE}{}", clip(&line, columns.checked_sub(1).unwrap_or(79)));
                IS_SHOWN.store(true, Ordering::Relaxed);
            }
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        erase();
    }
}

/// Makes way for a message.
pub fn erase() {
    if IS_SHOWN.swap(false, Ordering::Relaxed) {
        let _ = io::stderr().write_all(ERASE.as_bytes());
    }
}
