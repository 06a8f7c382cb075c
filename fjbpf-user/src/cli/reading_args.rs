//! Defines the flags that choose what to read from a recording.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use fjbpf_analysis::analysis::Analysis;
use fjbpf_analysis::profile::{Measure, Pattern, Query, Term, Unmatched};
use fjbpf_model::text;
use fjbpf_model::units::Nanos;

use super::capture_args::duration;
use super::input::Recording;
use super::{pids, say, wrong_usage};

#[derive(clap::Args)]
#[command(next_help_heading = "Reading")]
pub struct ReadingArgs {
    /// Weigh stacks by the time that they were blocked, in place of CPU time
    #[arg(long, conflicts_with = "alloc")]
    off_cpu: bool,
    /// Weigh stacks by the bytes that they allocated
    #[arg(long)]
    alloc: bool,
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
    /// Start this long after the recording did: 10, 10s, 2m, 500ms
    #[arg(long, value_name = "TIME", value_parser = text::parse_time)]
    from: Option<Duration>,
    /// Stop this long after the recording started
    #[arg(long, value_name = "TIME", value_parser = duration)]
    to: Option<Duration>,
}

fn glob(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|glob| !glob.is_empty()).ok_or("give a glob, such as '**.HashMap.*'")
}

impl ReadingArgs {
    pub fn measure(&self) -> Measure {
        match self {
            Self { off_cpu: true, .. } => Measure::OffCpu,
            Self { alloc: true, .. } => Measure::Alloc,
            _ => Measure::Cpu,
        }
    }

    pub fn query(&self) -> Query {
        if self.to.is_some() && self.from >= self.to {
            wrong_usage("--from must be before --to");
        }
        let query = Query {
            threads: self.thread.clone(),
            from: self.from.unwrap_or_default().into(),
            to: self.to.map(Nanos::from),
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

    /// With what only the recording can tell. It is from [`Self::open`], or else rereadable.
    pub fn query_for(&self, recording: &Recording) -> Result<Query> {
        let mut query = self.query();
        if self.names_threads() {
            query.last_names = recording.last_names()?;
        }
        Ok(query)
    }

    pub fn open(&self, path: &Path) -> Result<Recording> {
        // Wrong usage is reported before a missing file.
        self.query();
        let recording = Recording::open(path)?;
        if self.names_threads() { recording.rereadable() } else { Ok(recording) }
    }

    pub fn load(&self, path: &Path) -> Result<Analysis> {
        self.load_from(&self.open(path)?)
    }

    pub fn load_from(&self, recording: &Recording) -> Result<Analysis> {
        self.analyse(recording, self.query_for(recording)?)
    }

    /// For comparing runs. Idle time would dwarf the real waits, and rises when the program gets faster.
    pub fn load_without_idle_waits(&self, path: &Path) -> Result<Analysis> {
        let recording = self.open(path)?;
        self.analyse(&recording, Query { drops_idle: true, ..self.query_for(&recording)? })
    }

    fn analyse(&self, recording: &Recording, query: Query) -> Result<Analysis> {
        let analysis = recording.in_the_open(|watcher| recording.analyse(query, watcher))?;
        self.check(&recording.path, &analysis).map(|()| analysis)
    }

    /// An empty result that the flags are to blame for is explained.
    pub fn check(&self, path: &Path, Analysis { profile, .. }: &Analysis) -> Result<()> {
        let shown = path.display();
        ensure!(
            !self.alloc || profile.has(Measure::Alloc),
            "{shown} has no allocations; record again with --alloc, on JDK 11 or later"
        );
        ensure!(
            !self.off_cpu || profile.has(Measure::OffCpu),
            "{shown} has no blocked time, as it was recorded without eBPF; record again with sudo"
        );
        ensure!(
            self.from.is_none() || profile.duration() > Nanos(0),
            "{shown} is only {} long; give an earlier --from",
            text::duration(profile.whole_duration()),
        );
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
