//! Defines the flags that `top`, `record`, `serve` and `demo` share.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use fjbpf_capture::capture::{Attach, Plan, Target};
use fjbpf_capture::jvm::Extras;
use fjbpf_common::agent::{MAX_GLOBS, extra};
use fjbpf_model::event::Counter;

#[derive(clap::Args)]
#[group(multiple = false)]
#[command(next_help_heading = "Target (every process, if none is given)")]
pub struct TargetArgs {
    /// Pids, or JVMs by main class or jar name
    #[arg(short, long, value_name = "PID[,PID]")]
    pid: Vec<String>,
    /// A cgroup, with all below it
    #[arg(long, value_name = "PATH")]
    cgroup: Option<PathBuf>,
    /// A command to launch, with every JVM that it starts
    #[arg(last = true)]
    command: Vec<OsString>,
}

impl TargetArgs {
    pub fn resolve(self) -> Result<Target> {
        if let Some((program, arguments)) = self.command.split_first() {
            let mut command = Command::new(program);
            command.args(arguments);
            return Ok(Target::Command(command.into()));
        }
        match self.cgroup {
            Some(path) => Target::cgroup(&path),
            None if self.pid.is_empty() => Ok(Target::Everything),
            None => Target::processes(&super::pids::words(&self.pid)),
        }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Capture")]
pub struct CaptureArgs {
    /// Stop after this long: 10, 10s, 2m, 500ms
    #[arg(short, long, value_parser = duration)]
    duration: Option<Duration>,
    /// Samples a second on each busy CPU
    #[arg(short = 'F', long, value_name = "HZ", default_value_t = 499, value_parser = clap::value_parser!(u32).range(1..=50_000))]
    frequency: u32,
    /// What makes the sampler tick; cycles are read from a hardware counter either way, if there is one
    /// [default: cpu-clock]
    #[arg(short, long, value_parser = counters())]
    event: Option<Counter>,
    /// Load the agent into every JVM that has room, to count and time tasks [default for a command, and with
    /// --pid once the JVM has fork/join workers]
    #[arg(long, conflicts_with = "no_attach")]
    attach: bool,
    /// Like --attach, even where a JVM seems to have no room for the agent; that can kill it
    #[arg(long, conflicts_with = "no_attach")]
    force_attach: bool,
    /// Change no JVM: only observe
    #[arg(long)]
    pub no_attach: bool,
    /// Sample allocations too, on JDK 11 and later; this loads the agent
    #[arg(long, conflicts_with = "no_attach")]
    alloc: bool,
    /// Keep who submitted each task, and show that stack under the task's; this loads the agent
    #[arg(long, conflicts_with = "no_attach")]
    origins: bool,
    /// Log every task and dependency, for sizes, work and span; this loads the agent
    #[arg(long, conflicts_with = "no_attach")]
    exact: bool,
    /// Count calls of these methods, as 'com.acme.**' (* stops at a dot); this loads the agent
    #[arg(long, value_name = "GLOB", conflicts_with = "no_attach", value_parser = glob)]
    count: Vec<String>,
    /// Use eBPF even on a kernel that is known to freeze under it
    #[arg(long)]
    force_ebpf: bool,
}

impl CaptureArgs {
    pub fn plan(&self, target: Target) -> Plan {
        if self.count.iter().map(|glob| glob.len() + 1).sum::<usize>() > MAX_GLOBS {
            super::wrong_usage(&format!(
                "the globs of --count exceed {MAX_GLOBS} bytes; use fewer and wider ones"
            ));
        }
        let asked = [
            (self.alloc, extra::ALLOCATIONS),
            (self.origins, extra::ORIGINS),
            (self.exact, extra::EXACT),
            (!self.count.is_empty(), extra::CALLS),
        ];
        let extras = Extras {
            flags: asked.iter().filter(|(is_asked, _)| *is_asked).map(|(_, flag)| flag).sum(),
            globs: self.count.clone(),
        };
        let attach = match target {
            _ if self.attach || self.force_attach || extras.flags != 0 => Attach::All,
            Target::Command(_) if !self.no_attach => Attach::All,
            Target::Processes(_) if !self.no_attach => Attach::WithWorkers,
            _ => Attach::None,
        };
        Plan {
            target,
            duration: self.duration,
            frequency: self.frequency,
            counter: self.event,
            attach,
            force_attach: self.force_attach,
            force_ebpf: self.force_ebpf,
            extras,
            agent: crate::AGENT,
        }
    }
}

fn counters() -> impl TypedValueParser<Value = Counter> {
    PossibleValuesParser::new(Counter::ALL.map(Counter::name))
        .try_map(|name| Counter::ALL.into_iter().find(|it| it.name() == name).ok_or("no such event"))
}

fn glob(text: &str) -> Result<String, &'static str> {
    let is_sound = !text.is_empty() && !text.contains(|c: char| c.is_whitespace() || "/(".contains(c));
    is_sound
        .then(|| text.into())
        .ok_or("give a method's name with dots and no arguments, such as 'com.acme.**' or com.acme.Main.run")
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    fjbpf_model::text::parse_time(text)
        .ok()
        .filter(|duration| !duration.is_zero())
        .ok_or("give a time above zero, such as 10, 10s, 2m or 500ms")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_take_a_unit_or_mean_seconds() {
        let millis = ["10", "1.5s", "2m", "500ms"].map(|text| duration(text).unwrap().as_millis());
        assert_eq!(millis, [10_000, 1500, 120_000, 500]);
        assert!(["0", "-1", "ten", "", "inf", "NaN", "5d"].iter().all(|text| duration(text).is_err()));
    }
}
