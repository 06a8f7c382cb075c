//! Drives a JVM that runs `bench/Driver.java`, and the commands that it obeys.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};

use super::process::{Process, on_cpu};
use super::setup::{Bench, printed};

pub struct Jvm {
    process: Process,
    commands: ChildStdin,
    answers: BufReader<ChildStdout>,
    log: PathBuf,
    jcmd: PathBuf,
}

impl Jvm {
    /// The heap is fixed and touched at once, so that it adds to neither time nor memory later. The programs' unit
    /// of work is compiled by itself: inlined, its speed differs by up to a sixth from one compilation to the next.
    pub fn start(bench: &Bench, cpu: Option<usize>) -> Result<Self> {
        Self::start_with(bench, cpu, &[])
    }

    pub fn start_with(bench: &Bench, cpu: Option<usize>, options: &[&str]) -> Result<Self> {
        let log = bench.file("jvm.log");
        let usual = [
            "-Xms256m",
            "-Xmx256m",
            "-XX:+AlwaysPreTouch",
            "-XX:CompileCommand=quiet",
            "-XX:CompileCommand=dontinline,Programs::work",
        ];
        let mut java = on_cpu(cpu, bench.java(&[&usual, options, &["Driver"]].concat()));
        let mut process =
            Process::start(java.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(File::create(&log)?))?;
        let commands = process.0.stdin.take().context("no pipe")?;
        let answers = BufReader::new(process.0.stdout.take().context("no pipe")?);
        Ok(Self { process, commands, answers, log, jcmd: bench.tool("jcmd") })
    }

    pub fn pid(&self) -> u32 {
        self.process.0.id()
    }

    /// Does not wait for the answer.
    pub fn tell(&mut self, command: &str) -> Result<()> {
        Ok(writeln!(self.commands, "{command}")?)
    }

    pub fn answer(&mut self) -> Result<String> {
        let mut lines = Vec::new();
        for line in (&mut self.answers).lines() {
            match line? {
                line if line == "." => return Ok(lines.join("\n")),
                line => lines.push(line),
            }
        }
        bail!("the JVM ended: {}\n{}", lines.join("\n"), fs::read_to_string(&self.log)?)
    }

    pub fn ask(&mut self, command: &str) -> Result<String> {
        self.tell(command)?;
        self.answer()
    }

    pub fn number(&mut self, command: &str) -> Result<f64> {
        let answer = self.ask(command)?;
        let last = answer.lines().last().unwrap_or_default();
        last.parse().with_context(|| format!("the JVM answered `{command}` with `{answer}`"))
    }

    /// Runs a program for so long, and gives the nanoseconds that passed for each task.
    pub fn run(&mut self, program: &str, millis: u64) -> Result<f64> {
        self.number(&format!("run {program} {millis}"))
    }

    /// Through its Java API, which loads the library at the first command.
    pub fn async_profiler(&mut self, command: &str) -> Result<String> {
        self.ask(&format!("async-profiler {command}"))
    }

    pub fn start_jfr(&self, options: &[&str]) -> Result<()> {
        let said = printed(self.jcmd().args(["JFR.start", "name=bench"]).args(options))?;
        ensure!(said.contains("Started recording"), "JFR did not start: {said}");
        Ok(())
    }

    pub fn stop_jfr(&self, bench: &Bench) -> Result<PathBuf> {
        let file = bench.file("peer.jfr");
        let _ = fs::remove_file(&file);
        printed(self.jcmd().args(["JFR.stop", "name=bench"]).arg(format!("filename={}", file.display())))?;
        Ok(file)
    }

    fn jcmd(&self) -> Command {
        let mut command = Command::new(&self.jcmd);
        command.arg(self.pid().to_string());
        command
    }
}

impl Drop for Jvm {
    fn drop(&mut self) {
        // An orderly exit removes the JVM's temporary files, but not the agent's map.
        if kill_process(Pid::from_child(&self.process.0), Signal::TERM).is_ok() {
            let _ = self.process.0.wait();
        }
        let _ = fs::remove_file(format!("/tmp/perf-{}.map", self.pid()));
    }
}
