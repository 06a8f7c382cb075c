//! The flags that choose what to read from a recording.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::capture_args::duration;
use super::input::Recording;
use super::{say, wrong_usage};
use crate::analysis::Analysis;
use crate::profile::{Filter, LastNames, Measure};
use crate::text;
use crate::units::{Nanos, Pid};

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
    #[arg(long, value_name = "GLOB")]
    include: Vec<String>,
    /// Drop stacks with a matching frame, even if they are included
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Keep only these task types
    #[arg(long, value_name = "GLOB")]
    task: Vec<String>,
    /// Keep only these threads, by name or tid
    #[arg(long, value_name = "GLOB")]
    thread: Vec<String>,
    /// Keep only these processes
    #[arg(short, long, value_name = "PID[,PID]", value_delimiter = ',')]
    pid: Vec<u32>,
    /// Start this long after the recording did: 10, 10s, 2m, 500ms
    #[arg(long, value_name = "TIME", value_parser = text::parse_time)]
    from: Option<Duration>,
    /// Stop this long after the recording started
    #[arg(long, value_name = "TIME", value_parser = duration)]
    to: Option<Duration>,
}

impl ReadingArgs {
    pub fn measure(&self) -> Measure {
        match self {
            Self { off_cpu: true, .. } => Measure::OffCpu,
            Self { alloc: true, .. } => Measure::Alloc,
            _ => Measure::Cpu,
        }
    }

    pub fn filter(&self) -> Filter {
        if self.to.is_some() && self.from >= self.to {
            wrong_usage("--from must be before --to");
        }
        Filter {
            include: self.include.clone(),
            exclude: self.exclude.clone(),
            tasks: self.task.clone(),
            threads: self.thread.clone(),
            last_names: LastNames::default(),
            pids: self.pid.iter().copied().map(Pid).collect(),
            from: self.from.unwrap_or_default().into(),
            to: self.to.map(Nanos::from),
        }
    }

    fn names_threads(&self) -> bool {
        self.thread.iter().any(|glob| glob.parse::<u32>().is_err())
    }

    /// With what only the recording can tell. It is from [`Self::open`], or else rereadable.
    pub fn filter_for(&self, recording: &Recording) -> Result<Filter> {
        let mut filter = self.filter();
        if self.names_threads() {
            filter.last_names = recording.last_names()?;
        }
        Ok(filter)
    }

    pub fn open(&self, path: &Path) -> Result<Recording> {
        // Wrong usage is reported before a missing file.
        self.filter();
        let recording = Recording::open(path)?;
        if self.names_threads() { recording.rereadable() } else { Ok(recording) }
    }

    pub fn load(&self, path: &Path) -> Result<Analysis> {
        self.load_from(&self.open(path)?)
    }

    pub fn load_from(&self, recording: &Recording) -> Result<Analysis> {
        let filter = self.filter_for(recording)?;
        let analysis = recording.in_the_open(|watcher| recording.analyse(filter, watcher))?;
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
        if let Some(pid) = self.pid.iter().find(|pid| !profile.has_process(Pid(**pid))) {
            anyhow::bail!("{shown} has no process {pid}; `fjbpf report` lists those that it has");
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

    use super::*;
    use crate::event::{Event, Thread};
    use crate::process::path_through;
    use crate::profile::testing::events;
    use crate::recording::Writer;

    #[test]
    fn a_thread_goes_by_its_last_name_also_in_a_pipe() {
        let mut events = events(&[("M.main", 5)]);
        let thread = events.iter().find_map(|it| if let Event::Thread(it) = it { Some(it) } else { None });
        let renamed = Event::Thread(Thread { name: "mixer".into(), ..thread.unwrap().clone() });
        events.insert(events.len() - 3, renamed);
        let mut bytes = Vec::new();
        let mut writer = Writer::new(&mut bytes).unwrap();
        events.iter().chain([&Event::End]).for_each(|event| writer.write(event).unwrap());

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
