//! Runs `fjbpf record`, from when it says that it records until it has ended.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{ChildStderr, Command, Stdio};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;

use super::process::{Process, on_cpu};
use super::setup::Bench;

pub struct Recorder {
    process: Process,
    messages: BufReader<ChildStderr>,
    said: String,
}

impl Recorder {
    pub fn start(bench: &Bench, cpu: Option<usize>, flags: &[&str], file: &Path) -> Result<Self> {
        let _ = std::fs::remove_file(file);
        let mut record = on_cpu(cpu, Command::new(&bench.fjbpf));
        record.arg("record").args(flags).arg("-o").arg(file);
        let mut process = Process::start(record.stdin(Stdio::null()).stderr(Stdio::piped()))?;
        let (mut messages, mut said) =
            (BufReader::new(process.0.stderr.take().context("no pipe")?), String::new());
        while !said.contains("recording to") {
            ensure!(messages.read_line(&mut said)? > 0, "fjbpf did not start: {said}");
        }
        Ok(Self { process, messages, said })
    }

    pub fn pid(&self) -> u32 {
        self.process.0.id()
    }

    /// Passes on any warning or loss, since the figures may then mean less.
    pub fn stop(mut self) -> Result<()> {
        let status = self.process.end_with(Signal::TERM)?;
        self.messages.read_to_string(&mut self.said)?;
        ensure!(status.success(), "fjbpf failed: {}", self.said);
        let is_usual = |line: &str| {
            line.contains("recording to")
                || line.contains("is recompiling")
                || line.contains("it has no fork/join workers")
                || line.contains("wrote") && !line.contains("lost")
        };
        for line in self.said.lines().filter(|line| !is_usual(line)) {
            eprintln!("{line}");
        }
        Ok(())
    }
}
