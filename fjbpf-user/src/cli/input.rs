//! Opens and reads a recording, or a directory of them, and says what is wrong with it.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

use super::progress::Progress;
use super::say;
use crate::analysis::Analysis;
use crate::event::Event;
use crate::profile::Filter;
use crate::recording::{self, Condition, Joiner, Part, Watcher};

const CALLED_OFF: &str = "the reading was called off";

pub struct Recording {
    pub path: PathBuf,
    content: Content,
}

enum Content {
    /// It stays open, so a later recording under its name does not take its place.
    File(File),
    /// As they were at first, so that each reading covers the same time. They may be too many to keep open.
    Parts(Vec<Part>),
}

fn unreadable(path: &Path, error: &io::Error) -> anyhow::Error {
    let remedy = match error.kind() {
        io::ErrorKind::PermissionDenied => "read it as the user who recorded it",
        _ => "name a recording, or make one with `fjbpf record`",
    };
    anyhow!("cannot read {}: {error}; {remedy}", path.display())
}

impl Recording {
    pub fn open(path: &Path) -> Result<Self> {
        let content = if path.is_dir() {
            Part::all_in(path).map(Content::Parts)
        } else {
            File::open(path).map(Content::File)
        };
        let content = content.map_err(|error| unreadable(path, &error))?;
        ensure!(
            !matches!(&content, Content::Parts(parts) if parts.is_empty()),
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
            Content::Parts(parts) => return self.read_parts(parts, watcher, deliver),
        };
        // A pipe has no start to go back to, and no length.
        let _ = file.rewind();
        let length = file.metadata().map_or(0, |it| it.len());
        recording::read(Watched { source: file, done: 0, length, watcher }, deliver)
            .with_context(|| format!("cannot read {}", self.path.display()))
    }

    /// A file that is unsound or gone costs only its own time, unless all are.
    fn read_parts(
        &self,
        parts: &[Part],
        watcher: Watcher,
        mut deliver: impl FnMut(Event),
    ) -> Result<Condition> {
        let (mut joiner, mut done, length) = (Joiner::default(), 0, parts.iter().map(|part| part.len).sum());
        let (mut worst, mut failures) = (Condition::Whole, Vec::new());
        for part in parts {
            let path = self.path.join(&part.name);
            joiner.next_file();
            let read = File::open(&path).map_err(|error| unreadable(&path, &error)).and_then(|file| {
                let source = Watched { source: file.take(part.len), done, length, watcher: &mut *watcher };
                recording::read(source, |event| deliver(joiner.join(event)))
                    .with_context(|| format!("cannot read {}", path.display()))
            });
            done += part.len;
            ensure!(watcher(done as f64 / length.max(1) as f64).is_continue(), CALLED_OFF);
            worst = worst.max(*read.as_ref().unwrap_or(&Condition::Cut));
            failures.extend(read.err());
        }
        if failures.len() == parts.len() {
            return Err(failures.remove(0));
        }
        let failures = failures.iter().map(|error| Event::Warning(format!("{error:#}")));
        failures.chain(joiner.warnings()).for_each(deliver);
        Ok(worst)
    }

    pub fn analyse(&self, filter: Filter, watcher: Watcher) -> Result<(Analysis, Condition)> {
        let mut analysis = Analysis::new(filter);
        let condition = self.read(watcher, |event| analysis.apply(event))?;
        if condition != Condition::Whole {
            analysis.mark_truncated();
        }
        Ok((analysis, condition))
    }

    /// Shows how far a long read has got, and then says if any of the file was missing.
    pub fn in_the_open<T>(&self, read: impl FnOnce(Watcher) -> Result<(T, Condition)>) -> Result<T> {
        let (shown, progress) = (self.path.display(), Progress::default());
        let (result, condition) = read(&mut |share| {
            progress.show(|| format!("reading {shown}: {:.0}%", share * 100.0));
            ControlFlow::Continue(())
        })?;
        drop(progress);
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
}

/// Returns whether any of the file was missing.
pub fn read(path: &Path, deliver: impl FnMut(Event)) -> Result<bool> {
    let recording = Recording::open(path)?;
    recording.in_the_open(|watcher| recording.read(watcher, deliver).map(|it| (it != Condition::Whole, it)))
}

struct Watched<'a, R> {
    source: R,
    done: u64,
    length: u64,
    watcher: Watcher<'a>,
}

impl<R: Read> Read for Watched<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.length > 0 && (self.watcher)((self.done as f64 / self.length as f64).min(1.0)).is_break() {
            return Err(io::Error::other(CALLED_OFF));
        }
        self.source.read(buffer).inspect(|len| self.done += *len as u64)
    }
}
