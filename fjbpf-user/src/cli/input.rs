//! Opens and reads a recording, or a directory of them, and says what is wrong with it.

use std::fs::File;
use std::io::{self, Seek};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fjbpf_analysis::analysis::Analysis;
use fjbpf_analysis::profile::{LastNames, Query};
use fjbpf_model::event::Event;
use fjbpf_model::recording::{self, Condition, KEPT, Part, Series, Watched, Watcher, unreadable};
use fjbpf_model::time_of_day::WallClock;
use fjbpf_model::units::Nanos;

use super::progress::Progress;
use super::say;

pub struct Recording {
    pub path: PathBuf,
    content: Content,
}

/// What must be known of the whole recording before a part of it can be chosen.
#[derive(Default)]
pub struct Preview {
    pub last_names: LastNames,
    pub clock: WallClock,
    pub length: Nanos,
}

enum Content {
    /// The file stays open, so a later recording under its name does not take its place.
    File(File),
    Series(Series),
}

impl Recording {
    pub fn open(path: &Path) -> Result<Self> {
        let content = if path.is_dir() {
            Series::open(path).map(Content::Series)
        } else {
            File::open(path).map(Content::File)
        };
        let content = content.map_err(|error| unreadable(path, &error))?;
        if let Ok([.., newest]) = Part::all_in(&path.join(KEPT)).as_deref() {
            let newest = path.join(KEPT).join(&newest.name);
            say(format_args!("recordings were also kept for findings; the newest is {}", newest.display()));
        }
        ensure!(
            !matches!(&content, Content::Series(series) if series.is_empty()),
            "cannot read {}: it is a directory with no files from `fjbpf serve --dir`; name a recording",
            path.display()
        );
        Ok(Self { path: path.to_owned(), content })
    }

    /// A pipe is copied first.
    pub fn rereadable(mut self) -> Result<Self> {
        if let Content::File(file) = &mut self.content
            && file.rewind().is_err()
        {
            let copied = tempfile::tempfile().and_then(|mut copy| io::copy(file, &mut copy).map(|_| copy));
            *file = copied.context("cannot copy the recording from its pipe; save it to a file first")?;
        }
        Ok(self)
    }

    pub fn read(&self, watcher: Watcher, deliver: impl FnMut(Event)) -> Result<Condition> {
        let mut file = match &self.content {
            Content::File(file) => file,
            Content::Series(series) => return series.read(watcher, deliver),
        };
        // A pipe has no start to go back to, and no length.
        let _ = file.rewind();
        let length = file.metadata().map_or(0, |it| it.len());
        recording::read(Watched { source: file, done: 0, length, watcher }, deliver)
            .with_context(|| format!("cannot read {}", self.path.display()))
    }

    pub fn analyse(&self, query: Query, watcher: Watcher) -> Result<(Analysis, Condition)> {
        let mut read = |skips_logs| {
            let mut analysis = Analysis::new(query.clone());
            analysis.skips_logs = skips_logs;
            let condition = self.read(watcher, |event| analysis.apply(event))?;
            if condition != Condition::Whole {
                analysis.mark_truncated();
            }
            Ok((analysis, condition))
        };
        let is_pipe = matches!(&self.content, Content::File(file) if { file }.stream_position().is_err());
        match read(!is_pipe) {
            Ok((analysis, _)) if analysis.lacks_results() => read(false),
            first => first,
        }
    }

    /// This takes a reading of its own.
    pub fn preview(&self) -> Result<Preview> {
        let (mut preview, mut start) = (Preview::default(), None);
        let note = |event| match event {
            Event::Thread(thread) => preview.last_names.note(thread),
            Event::Begin(begin) => {
                start.get_or_insert(begin.session.start);
                preview.clock.note(&begin);
            }
            Event::Tick(tick) => preview.length = preview.length.max(tick.time - start.unwrap_or(tick.time)),
            _ => {}
        };
        self.with_progress(|watcher| self.read(watcher, note)).map(|_| preview)
    }

    fn with_progress<T>(&self, read: impl FnOnce(Watcher) -> T) -> T {
        let progress = Progress::default();
        read(&mut |share| {
            progress.show(|| format!("reading {}: {:.0}%", self.path.display(), share * 100.0));
            ControlFlow::Continue(())
        })
    }

    /// Shows how far a long read has got, and then says if any of the file was missing.
    pub fn in_the_open<T>(&self, read: impl FnOnce(Watcher) -> Result<(T, Condition)>) -> Result<T> {
        let (shown, (result, condition)) = (self.path.display(), self.with_progress(read)?);
        match condition {
            Condition::Whole => {}
            Condition::Cut => {
                say(format_args!("{shown} is truncated, or still being written; this is what it holds"))
            }
            Condition::Damaged => say(format_args!(
                "{shown} is damaged, so it counts as truncated; this is what its sound parts hold"
            )),
        }
        Ok(result)
    }

    /// Returns whether any of the file was missing.
    pub fn read_in_the_open(&self, deliver: impl FnMut(Event)) -> Result<bool> {
        self.in_the_open(|watcher| self.read(watcher, deliver).map(|it| (it != Condition::Whole, it)))
    }
}
