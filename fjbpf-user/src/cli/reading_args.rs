//! Defines the flags that choose what to read from a recording.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use fjbpf_analysis::analysis::Analysis;
use fjbpf_analysis::profile::{Measure, Pattern, Query, Term, Unmatched};
use fjbpf_model::text;
use fjbpf_model::time_of_day::Moment;
use fjbpf_model::units::Nanos;

use super::input::{Preview, Recording};
use super::{pids, say, wrong_usage};

#[derive(clap::Args)]
#[command(next_help_heading = "Reading")]
pub struct ReadingArgs {
    /// Weigh stacks by the time that they were blocked, in place of CPU time
    #[arg(long, group = "measure")]
    off_cpu: bool,
    /// Weigh stacks by all of their threads' time: running, runnable and blocked
    #[arg(long, group = "measure")]
    wall: bool,
    /// Also show the waits for work or for a connection
    #[arg(long)]
    idle: bool,
    /// Weigh stacks by the bytes that they allocated
    #[arg(long, group = "measure")]
    alloc: bool,
    /// Weigh stacks by the bytes of their objects that are still alive
    #[arg(long, group = "measure")]
    live: bool,
    /// Weigh stacks by the bytes from malloc and mmap that they have not freed
    #[arg(long, group = "measure")]
    native_memory: bool,
    /// Put the stack that submitted each task under the task's own
    #[arg(long)]
    origins: bool,
    /// Keep only stacks with a matching frame (* stops at a dot, ** does not)
    #[arg(long, value_name = "GLOB", value_parser = glob)]
    include: Vec<String>,
    /// Drop stacks with a matching frame, even if they are included
    #[arg(long, value_name = "GLOB", value_parser = glob)]
    exclude: Vec<String>,
    /// Keep only these task types
    #[arg(long, value_name = "GLOB", value_parser = glob)]
    task: Vec<String>,
    /// Keep only these threads, by name or tid
    #[arg(long, value_name = "GLOB", value_parser = glob)]
    thread: Vec<String>,
    /// Keep only these processes
    #[arg(short, long, value_name = "PID[,PID]")]
    pid: Vec<String>,
    /// Start this long after the recording did (10, 10s, 2m, 500ms), or at a time from a log (10:03:20)
    #[arg(long, value_name = "TIME")]
    from: Option<Moment>,
    /// Stop this long after the recording started, or at this time
    #[arg(long, value_name = "TIME")]
    to: Option<Moment>,
    /// Predict the span and the speed-up if this task type were FACTOR times as fast; it needs a recording with --exact
    #[arg(long, value_name = "TASK=FACTOR", value_parser = faster_task, conflicts_with_all = ["include", "exclude", "task", "thread"])]
    what_if: Vec<(String, f64)>,
}

fn faster_task(text: &str) -> Result<(String, f64), &'static str> {
    const USAGE: &str =
        "give a task type and a factor above zero, such as 'com.acme.Merge=2' or '**.Merge=1.5'";
    let (task, factor) = text.rsplit_once('=').ok_or(USAGE)?;
    let factor = factor
        .trim()
        .trim_end_matches(['x', 'X'])
        .parse()
        .ok()
        .filter(|it: &f64| *it > 0.0 && it.is_finite());
    Ok((glob(task).map_err(|_| USAGE)?, factor.ok_or(USAGE)?))
}

pub fn glob(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|glob| !glob.is_empty()).ok_or("give a glob, such as '**.HashMap.*'")
}

impl ReadingArgs {
    pub fn measure(&self) -> Measure {
        match self {
            Self { off_cpu: true, .. } => Measure::OffCpu,
            Self { wall: true, .. } => Measure::Wall,
            Self { alloc: true, .. } => Measure::Alloc,
            Self { live: true, .. } => Measure::Live,
            Self { native_memory: true, .. } => Measure::NativeMemory,
            _ => Measure::Cpu,
        }
    }

    pub fn has_range(&self) -> bool {
        self.query().has_range() || self.names_time_of_day()
    }

    /// Without the times of day, which only a recording can place.
    pub fn query(&self) -> Query {
        let [from, to] = [&self.from, &self.to].map(|end| end.as_ref().and_then(Moment::offset));
        if to == Some(Nanos(0)) {
            wrong_usage("--to must be above zero; give a time, such as 10, 10s, 2m or 500ms");
        } else if to.is_some() && from >= to {
            wrong_usage("--from must be before --to");
        }
        let (threads, from) = (self.thread.clone(), from.unwrap_or_default());
        let query = Query {
            threads,
            from,
            to,
            with_idle: self.idle,
            without_origins: !self.origins,
            what_if: self
                .what_if
                .iter()
                .map(|(task, factor)| (Pattern::Glob(task.clone()), *factor))
                .collect(),
            ..Query::default()
        };
        query
            .and(Term::With(Pattern::globs(&self.include)))
            .and(Term::Without(Pattern::globs(&self.exclude)))
            .and(Term::Tasks(Pattern::globs(&self.task)))
            .and(Term::Processes(pids::numbers(&self.pid)))
    }

    fn names_threads(&self) -> bool {
        self.thread.iter().any(|glob| glob.parse::<u32>().is_err())
    }

    fn names_time_of_day(&self) -> bool {
        self.from.iter().chain(&self.to).any(Moment::is_time_of_day)
    }

    fn needs_preview(&self) -> bool {
        self.names_threads() || self.names_time_of_day()
    }

    /// With what only the recording can tell. It is from [`Self::open`], or else rereadable.
    pub fn query_for(&self, recording: &Recording) -> Result<Query> {
        if !self.needs_preview() {
            return Ok(self.query());
        }
        let Preview { last_names, clock, length } = recording.preview()?;
        let chosen = clock.choose(self.from.as_ref(), self.to.as_ref(), length);
        let chosen = chosen
            .map_err(|problem| anyhow!("cannot read that part of {}: {problem}", recording.path.display()))?;
        chosen.remark.iter().for_each(say);
        Ok(Query { last_names, from: chosen.from, to: chosen.to, ..self.query() })
    }

    pub fn open(&self, path: &Path) -> Result<Recording> {
        // Wrong usage is reported before a missing file.
        self.query();
        let recording = Recording::open(path)?;
        if self.needs_preview() { recording.rereadable() } else { Ok(recording) }
    }

    pub fn load(&self, path: &Path) -> Result<Analysis> {
        self.load_from(&self.open(path)?)
    }

    pub fn load_from(&self, recording: &Recording) -> Result<Analysis> {
        let query = self.query_for(recording)?;
        let analysis = recording.in_the_open(|watcher| recording.analyse(query, watcher))?;
        self.check(&recording.path, &analysis).map(|()| analysis)
    }

    /// An empty result that the flags are to blame for is explained.
    pub fn check(&self, path: &Path, analysis @ Analysis { profile, .. }: &Analysis) -> Result<()> {
        let shown = path.display();
        ensure!(
            !self.alloc || profile.has(Measure::Alloc),
            "{shown} has no allocations; record again with --alloc, on JDK 11 or later"
        );
        ensure!(
            !self.live || profile.has(Measure::Live),
            "{shown} has no live objects; record again with --live, on JDK 11 or later"
        );
        ensure!(
            !self.native_memory || profile.has(Measure::NativeMemory),
            "{shown} has no native memory; record again with --native-memory"
        );
        ensure!(
            !self.origins || profile.has_origins(),
            "{shown} has no origins; record again with --origins"
        );
        ensure!(
            !(self.off_cpu || self.wall) || profile.has(Measure::OffCpu),
            "{shown} has no blocked time, as it was recorded without eBPF; record again with sudo"
        );
        ensure!(
            self.from.is_none() || profile.duration() > Nanos(0),
            "{shown} is only {} long; give an earlier --from",
            text::duration(profile.whole_duration()),
        );
        if !self.what_if.is_empty() {
            ensure!(
                analysis.has_task_log(),
                "{shown} has no task log, which --what-if needs; record again with --exact, and without --no-task-log"
            );
            let types = analysis.outline(Measure::Cpu).tasks;
            for (task, _) in &self.what_if {
                let pattern = Pattern::Glob(task.clone());
                let matches = types.iter().any(|it| it.sizes.is_some() && pattern.finds(&it.name));
                ensure!(
                    matches,
                    "--what-if '{task}' matches no task type that was measured in {shown}; `fjbpf report` lists them"
                );
            }
        }
        if let Some(pid) = profile.query().pids().find(|pid| !profile.has_process(*pid)) {
            anyhow::bail!("{shown} has no process {pid}; `fjbpf report` lists those that it has");
        }
        for Unmatched { flag, glob, subject } in profile.unmatched_globs() {
            say(format_args!("{flag} '{glob}' matches no {subject} in {shown}"));
        }
        if profile.has_dropped_all(self.measure()) {
            say(
                "no stack matches the filters; a glob covers the whole name, as in '**.HashMap.*' or 'ForkJoinPool**'",
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use clap::{Args, Command, FromArgMatches};
    use fjbpf_capture::process::path_through;
    use fjbpf_model::event::{Event, Thread};
    use fjbpf_model::recording::Writer;
    use fjbpf_model::testing::events;

    use super::*;

    #[test]
    fn a_thread_goes_by_its_last_name_also_in_a_pipe() {
        let mut events = events(&[("M.main", 5)]);
        let thread = events.iter().find_map(|it| if let Event::Thread(it) = it { Some(it) } else { None });
        let renamed = Event::Thread(Thread { name: "mixer".into(), ..thread.unwrap().clone() });
        events.insert(events.len() - 3, renamed);
        let mut bytes = Vec::new();
        let mut writer = Writer::new(&mut bytes).unwrap();
        for event in events.iter().chain([&Event::End]) {
            writer.write(event).unwrap();
        }

        let samples = |thread: &str| {
            let (pipe, mut end) = std::io::pipe().unwrap();
            end.write_all(&bytes).unwrap();
            drop(end);
            let flags =
                ReadingArgs::augment_args(Command::new("")).get_matches_from(["", "--thread", thread]);
            let analysis = ReadingArgs::from_arg_matches(&flags).unwrap().load(&path_through(&pipe));
            analysis.unwrap().summary(Measure::Cpu).samples.total
        };
        assert_eq!(["mix*", "render-41", "41"].map(samples), [5, 0, 5]);
    }
}
