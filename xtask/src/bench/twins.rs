//! Runs two warm JVMs that run the same program by turns, of which one is never profiled.
//!
//! Every window of the profiled JVM is compared with the mean of its twin's windows before and after. No profiler
//! runs during those, because fjbpf's probes and threads would slow the twin as well. After each attach and
//! detach the program runs untimed for a while, so that the JIT settles.

use std::path::Path;

use anyhow::Result;

use super::jvm::Jvm;
use super::recorder::Recorder;
use super::series::Series;
use super::setup::Bench;

const WINDOW_MS: u64 = 300;
const SETTLE_MS: u64 = 500;

pub struct Twins<'a> {
    bench: &'a Bench,
    program: &'a str,
    pub profiled: Jvm,
    untouched: Jvm,
    latest_ns: f64,
    was_attached: bool,
}

/// The nanoseconds that passed for each task, round by round.
#[derive(Default)]
pub struct Pairs {
    pub profiled: Series,
    pub untouched: Series,
}

impl Pairs {
    pub fn ratio(&self) -> Series {
        self.profiled.over(&self.untouched)
    }
}

impl<'a> Twins<'a> {
    pub fn start(bench: &'a Bench, program: &'a str, warm_up_ms: u64) -> Result<Self> {
        let (mut profiled, mut untouched) = (Jvm::start(bench, None)?, Jvm::start(bench, None)?);
        profiled.run(program, warm_up_ms)?;
        untouched.run(program, warm_up_ms)?;
        let latest_ns = untouched.run(program, WINDOW_MS)?;
        Ok(Self { bench, program, profiled, untouched, latest_ns, was_attached: false })
    }

    pub fn window(&mut self) -> Result<f64> {
        self.profiled.run(self.program, WINDOW_MS)
    }

    pub fn settled_window(&mut self) -> Result<f64> {
        self.profiled.run(self.program, SETTLE_MS)?;
        self.window()
    }

    pub fn recorded_window(&mut self, flags: &[&str], file: &Path) -> Result<f64> {
        let pid = self.profiled.pid().to_string();
        let recorder = Recorder::start(self.bench, None, &[&["--pid", &pid], flags].concat(), file)?;
        // The first attach loads the agent, and before JDK 25 throws all compiled code away.
        if !std::mem::replace(&mut self.was_attached, true) {
            self.profiled.run(self.program, if self.bench.jdk < 25 { 4 * SETTLE_MS } else { SETTLE_MS })?;
        }
        let nanos = self.settled_window()?;
        recorder.stop()?;
        Ok(nanos)
    }

    /// Pairs the profiled JVM's latest window with its twin's last and next.
    pub fn compare(&mut self, profiled_ns: f64, pairs: &mut Pairs) -> Result<()> {
        let next_ns = self.untouched.run(self.program, WINDOW_MS)?;
        pairs.profiled.push(profiled_ns);
        pairs.untouched.push(f64::midpoint(std::mem::replace(&mut self.latest_ns, next_ns), next_ns));
        Ok(())
    }

    pub fn recorded(&mut self, flags: &[&str], file: &Path, pairs: &mut Pairs) -> Result<()> {
        let nanos = self.recorded_window(flags, file)?;
        self.compare(nanos, pairs)
    }
}
