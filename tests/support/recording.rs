//! Making a recording, and reading it back through fjbpf's commands.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::Command;

use fjbpf_model::event::Event;
use fjbpf_model::recording::Series;
use rustix::process::Signal;
use serde_json::Value;

use super::jdk::succeed;
use super::program::Program;
use super::{fjbpf, is_emulated, scratch};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Launched,
    Late,
}

pub struct Recording {
    pub path: PathBuf,
    _directory: tempfile::TempDir,
}

pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is not a number"))
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is not a list"))
}

/// The one row whose `key` is `value`.
pub fn row<'a>(rows: &'a Value, key: &str, value: &str) -> &'a Value {
    let found: Vec<_> = list(rows).iter().filter(|row| row[key] == value).collect();
    assert_eq!(
        found.len(),
        1,
        "{value} among {:?}",
        list(rows).iter().take(40).map(|row| &row[key]).collect::<Vec<_>>()
    );
    found[0]
}

pub fn figure(printed: &BTreeMap<String, String>, key: &str) -> u64 {
    printed.get(key).unwrap_or_else(|| panic!("no {key} in {printed:?}")).parse().unwrap()
}

#[track_caller]
pub fn assert_near(reported: u64, expected: u64, percent: f64, what: &str) {
    let off = 100.0 * reported.abs_diff(expected) as f64 / expected.max(1) as f64;
    println!("{what}: off by {off:.2}%, and may be by {percent}%");
    assert!(off <= percent, "{what}: {reported} reported, {expected} expected");
}

pub fn assert_rooted(report: &Value, percent: f64, what: &str) {
    let [rooted, java] = ["java_complete", "java"].map(|key| number(&report["samples"][key]));
    println!("{what}: {rooted} of {java} Java samples rooted");
    assert!(
        java >= 200 && 100.0 * rooted as f64 >= percent * java as f64,
        "{what}: {rooted} of {java} are rooted; {:?}",
        list(&report["methods"])
            .iter()
            .filter(|it| it["name"].as_str().unwrap().starts_with('['))
            .map(|it| format!("{} {}", it["name"], it["total_ns"]))
            .collect::<Vec<_>>()
    );
}

impl Recording {
    pub fn new() -> Self {
        let directory = scratch();
        Self { path: directory.path().join("fjbpf.data"), _directory: directory }
    }

    /// The directory of a `serve`.
    pub fn at(directory: tempfile::TempDir) -> Self {
        Self { path: directory.path().into(), _directory: directory }
    }

    /// A high rate keeps the noise of sampling well below the tests' tolerances.
    pub fn command(&self, flags: &[&str]) -> Command {
        let hertz = if is_emulated() { "199" } else { "1999" };
        let mut command = fjbpf(&["record", "-F", hertz, "-o", self.path.to_str().unwrap()]);
        command.args(flags);
        command
    }

    pub fn launching(&self, flags: &[&str], program: &Command) -> Command {
        let mut command = self.command(flags);
        command.arg("--").arg(program.get_program()).args(program.get_args());
        command.envs(program.get_envs().filter_map(|(name, value)| Some((name, value?))));
        program.get_current_dir().map(|directory| command.current_dir(directory));
        command
    }

    pub fn of_run(program: &Command) -> Self {
        let recording = Self::new();
        succeed(&mut recording.launching(&[], program));
        recording
    }

    pub fn of_pid(pid: u32, duration: &str, flags: &[&str]) -> Self {
        let recording = Self::new();
        succeed(recording.command(&["--pid", &pid.to_string(), "-d", duration]).args(flags));
        recording
    }

    /// Starts recording, and returns once any hooks are in.
    pub fn start(&self, pid: u32, flags: &[&str]) -> Program {
        let mut recorder = Program::start(self.command(&["--pid", &pid.to_string()]).args(flags));
        recorder.until("fjbpf: recording to");
        recorder
    }

    pub fn stop(mut recorder: Program) {
        recorder.signal(Signal::INT);
        assert_eq!(recorder.finish(), Some(0), "{:#?}", recorder.output);
    }

    /// Records a workload that is "ready" from then until it is "done", and returns what it printed.
    pub fn of_step(workload: &mut Program, pid: u32) -> (Self, BTreeMap<String, String>) {
        let recording = Self::new();
        let printed = recording.step(workload, pid, &[]);
        (recording, printed)
    }

    pub fn step(&self, workload: &mut Program, pid: u32, flags: &[&str]) -> BTreeMap<String, String> {
        let recorder = self.start(pid, flags);
        let printed = workload.step("done");
        Self::stop(recorder);
        printed
    }

    pub fn of_workload(way: Way, java: Command) -> (Self, BTreeMap<String, String>) {
        Self::of_workload_with(way, &[], java)
    }

    pub fn of_workload_with(way: Way, flags: &[&str], mut java: Command) -> (Self, BTreeMap<String, String>) {
        java.arg(if way == Way::Late { "late" } else { "launched" });
        let recording = Self::new();
        let mut workload =
            Program::ready(&mut if way == Way::Late { java } else { recording.launching(flags, &java) });
        let pid = workload.pid();
        let printed =
            if way == Way::Late { recording.step(&mut workload, pid, flags) } else { workload.step("done") };
        workload.finish_unharmed();
        (recording, printed)
    }

    pub fn text(&self, flags: &[&str]) -> String {
        succeed(fjbpf(&["report"]).args(flags).arg(&self.path))
    }

    pub fn report(&self) -> Value {
        serde_json::from_str(&self.text(&["--json"])).unwrap()
    }

    /// Each stack, root first, with its number of samples.
    pub fn stacks(&self, flags: &[&str]) -> Vec<(Vec<String>, u64)> {
        let folded = succeed(fjbpf(&["export", "-f", "folded", "-o", "-"]).args(flags).arg(&self.path));
        let lines = folded.lines().map(|line| line.rsplit_once(' ').unwrap());
        lines
            .map(|(stack, samples)| (stack.split(';').map(String::from).collect(), samples.parse().unwrap()))
            .collect()
    }

    /// Of the samples whose stacks hold `among`, at least 50, the share whose stacks also hold `wanted`.
    pub fn share(&self, flags: &[&str], among: &str, wanted: &str) -> f64 {
        let stacks: Vec<_> =
            self.stacks(flags).into_iter().map(|(stack, samples)| (stack.join(";"), samples)).collect();
        let count = |parts: &[&str]| {
            stacks
                .iter()
                .filter(|(stack, _)| parts.iter().all(|part| stack.contains(part)))
                .map(|it| it.1)
                .sum::<u64>()
        };
        assert!(count(&[among]) >= 50, "too few samples in {among}: {:#?}", &stacks[..stacks.len().min(30)]);
        count(&[among, wanted]) as f64 / count(&[among]) as f64
    }
}

impl Drop for Recording {
    /// Agents leave their maps for `perf`.
    fn drop(&mut self) {
        let mut jvms = BTreeSet::new();
        let note = |event| match event {
            Event::Process(process) if process.jvm_version.is_some() => drop(jvms.insert(process.pid)),
            _ => {}
        };
        if let Ok(series) = Series::open(&self.path) {
            let _ = series.read(&mut |_| ControlFlow::Continue(()), note);
        } else if let Ok(file) = File::open(&self.path) {
            let _ = fjbpf_model::recording::read(file, note);
        }
        for pid in jvms.into_iter().filter(|pid| !Path::new(&format!("/proc/{pid}")).exists()) {
            let _ = std::fs::remove_file(format!("/tmp/perf-{pid}.map"));
        }
    }
}
