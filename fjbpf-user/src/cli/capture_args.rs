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
    /// Like --alloc, and follow which of the sampled objects stay alive
    #[arg(long, conflicts_with = "no_attach")]
    live: bool,
    /// Sample malloc and mmap, and follow what is not freed; this needs no agent
    #[arg(long)]
    native_memory: bool,
    /// Keep who submitted each task, and show that stack under the task's; this loads the agent
    #[arg(long, conflicts_with = "no_attach")]
    origins: bool,
    /// Log every task and dependency, for sizes, work and span; this loads the agent
    #[arg(long, conflicts_with = "no_attach")]
    exact: bool,
    /// Count calls of these methods, as 'com.acme.**' (* stops at a dot); this loads the agent
    #[arg(long, value_name = "GLOB", conflicts_with = "no_attach", value_parser = glob)]
    count: Vec<String>,
    /// Time each call of these methods, and keep those that take longer than TIME, as com.acme.Api.handle=50ms
    /// [default: the longest]; this loads the agent
    #[arg(long, value_name = "GLOB[=TIME]", conflicts_with = "no_attach", value_parser = traced)]
    trace: Vec<(String, Option<Duration>)>,
    /// Use eBPF even on a kernel that is known to freeze under it
    #[arg(long)]
    force_ebpf: bool,
}

impl CaptureArgs {
    pub fn plan(&self, target: Target) -> Plan {
        let line = |(glob, time): &(String, Option<Duration>)| {
            format!("{glob}={}", time.map(|it| it.as_nanos().to_string()).unwrap_or_default())
        };
        let globs: Vec<_> = self.count.iter().cloned().chain(self.trace.iter().map(line)).collect();
        if globs.iter().map(|glob| glob.len() + 1).sum::<usize>() > MAX_GLOBS {
            super::wrong_usage(&format!(
                "the globs of --count and --trace exceed {MAX_GLOBS} bytes; use fewer and wider ones"
            ));
        }
        let asked = [
            (self.alloc || self.live, extra::ALLOCATIONS),
            (self.live, extra::LIVE),
            (!self.trace.is_empty(), extra::TIMES),
            (self.origins, extra::ORIGINS),
            (self.exact, extra::EXACT),
            (!self.count.is_empty(), extra::CALLS),
        ];
        let extras = Extras {
            flags: asked.iter().filter(|(is_asked, _)| *is_asked).map(|(_, flag)| flag).sum(),
            globs,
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
            native_memory: self.native_memory,
            agent: crate::AGENT,
        }
    }
}

fn counters() -> impl TypedValueParser<Value = Counter> {
    PossibleValuesParser::new(Counter::ALL.map(Counter::name))
        .try_map(|name| Counter::ALL.into_iter().find(|it| it.name() == name).ok_or("no such event"))
}

fn glob(text: &str) -> Result<String, &'static str> {
    let is_sound = !text.is_empty() && !text.contains(|c: char| c.is_whitespace() || "/(=".contains(c));
    is_sound
        .then(|| text.into())
        .ok_or("give a method's name with dots and no arguments, such as 'com.acme.**' or com.acme.Main.run")
}

fn traced(text: &str) -> Result<(String, Option<Duration>), &'static str> {
    let Some((methods, time)) = text.split_once('=') else { return Ok((glob(text.trim())?, None)) };
    let time = time.replace(char::is_whitespace, "");
    // Other tools take a bare number for milliseconds or nanoseconds, and fjbpf's other flags for seconds.
    let has_unit = time == "0" || time.ends_with(char::is_alphabetic);
    let time = fjbpf_model::text::parse_time(&time).ok().filter(|it| has_unit && it.as_secs() < 1 << 32);
    Ok((
        glob(methods.trim())?,
        Some(time.ok_or("give a time with its unit after the =, such as 50ms, 200us or 2s")?),
    ))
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

    #[test]
    fn a_traced_method_may_have_a_time_which_needs_its_unit() {
        let micros = ["A.b", "A.b=50ms", " A.b = 1.5 s", "A.b=200µs", "A.b=0"].map(|text| {
            let (glob, time) = traced(text).unwrap();
            assert_eq!(glob, "A.b");
            time.map(|it| it.as_micros())
        });
        assert_eq!(micros, [None, Some(50_000), Some(1_500_000), Some(200), Some(0)]);
        assert!(
            ["A.b=50", "A.b=", "=5ms", "A.b=-1ms", "A.b=1ms=2ms", "A.b()=1ms"]
                .iter()
                .all(|text| traced(text).is_err())
        );
    }
}
