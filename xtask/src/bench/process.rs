//! Provides a child that does not outlive its benchmark, and what `/proc` says of a process.

use std::fs;
use std::process::{Child, Command, ExitStatus};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};

pub struct Process(pub Child);

impl Process {
    pub fn start(command: &mut Command) -> Result<Self> {
        Ok(Self(command.spawn().with_context(|| format!("cannot start {command:?}"))?))
    }

    pub fn end_with(&mut self, signal: Signal) -> Result<ExitStatus> {
        kill_process(Pid::from_child(&self.0), signal)?;
        Ok(self.0.wait()?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The command, kept to one CPU if one is given.
pub fn on_cpu(cpu: Option<usize>, command: Command) -> Command {
    let Some(cpu) = cpu else { return command };
    let mut pinned = Command::new("taskset");
    pinned.args(["-c", &cpu.to_string()]).arg(command.get_program()).args(command.get_args());
    pinned
}

/// Of the threads that it has now.
pub fn cpu_seconds(pid: u32) -> Result<f64> {
    cpu_seconds_of(pid, |_| true)
}

/// Of those that have such a name.
pub fn cpu_seconds_of(pid: u32, is_wanted: fn(&str) -> bool) -> Result<f64> {
    let first = |text: String| text.split(' ').next()?.parse::<f64>().ok();
    let threads = fs::read_dir(format!("/proc/{pid}/task"))?.flatten();
    let threads = threads
        .filter(|it| fs::read_to_string(it.path().join("comm")).is_ok_and(|name| is_wanted(name.trim_end())));
    Ok(threads.filter_map(|it| first(fs::read_to_string(it.path().join("schedstat")).ok()?)).sum::<f64>()
        / 1e9)
}

/// The first number after `key` at the start of a line.
pub fn field(text: &str, key: &str) -> Option<f64> {
    text.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse().ok())
}

pub fn resident_bytes(pid: u32) -> Result<f64> {
    let rollup = fs::read_to_string(format!("/proc/{pid}/smaps_rollup"))?;
    Ok(1024.0 * field(&rollup, "Rss:").context("the process has no memory")?)
}
