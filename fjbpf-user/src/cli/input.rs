//! Opens and reads a recording, and says what is wrong with it.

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
use crate::recording::{self, Condition};
use crate::tui::Watcher;

/// It stays open, so a later recording under its name does not take its place.
pub struct Recording {
    pub path: PathBuf,
    file: File,
}

impl Recording {
    pub fn open(path: &Path) -> Result<Self> {
        let shown = path.display();
        let file = File::open(path).map_err(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => {
                anyhow!("cannot read {shown}: {error}; read it as the user who recorded it")
            }
            _ => anyhow!("cannot read {shown}: {error}; name a recording, or make one with `fjbpf record`"),
        })?;
        ensure!(!path.is_dir(), "cannot read {shown}: it is a directory; name a recording");
        Ok(Self { path: path.to_owned(), file })
    }

    /// A pipe is copied first.
    pub fn rereadable(mut self) -> Result<Self> {
        if self.file.rewind().is_err() {
            let copied =
                tempfile::tempfile().and_then(|mut copy| io::copy(&mut self.file, &mut copy).map(|_| copy));
            self.file = copied.context("cannot copy the recording from its pipe; save it to a file first")?;
        }
        Ok(self)
    }

    pub fn read(&self, watcher: Watcher, deliver: impl FnMut(Event)) -> Result<Condition> {
        // A pipe has no start to go back to, and no length.
        let _ = (&self.file).rewind();
        let length = self.file.metadata().map_or(0, |it| it.len());
        recording::read(Watched { file: &self.file, done: 0, length, watcher }, deliver)
            .with_context(|| format!("cannot read {}", self.path.display()))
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

struct Watched<'a> {
    file: &'a File,
    done: u64,
    length: u64,
    watcher: Watcher<'a>,
}

impl Read for Watched<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.length > 0 && (self.watcher)((self.done as f64 / self.length as f64).min(1.0)).is_break() {
            return Err(io::Error::other("the reading was called off"));
        }
        self.file.read(buffer).inspect(|len| self.done += *len as u64)
    }
}
