//! Writes results, so that a failure loses nothing that was there before.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, anyhow, ensure};
use fjbpf_capture::process::Caller;
use tempfile::TempPath;

use super::wrong_usage;

pub const DEFAULT_RECORDING: &str = "fjbpf.data";

pub fn refuse_to_replace(recording: &Path, output: &Path, flag: &str) {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    if identity(recording).is_some() && identity(recording) == identity(output) {
        wrong_usage(&format!("the output would replace the recording; choose another file with {flag}"));
    }
}

/// Saves under a name that is not taken, in the current directory.
pub fn save_snapshot(fill: &mut dyn FnMut(&mut dyn Write) -> io::Result<()>) -> Result<PathBuf> {
    let mut names = (1_u32..).map(|number| PathBuf::from(format!("fjbpf-snapshot-{number}.data")));
    let path =
        names.find(|path| path.symlink_metadata().is_err()).context("there are too many snapshots here")?;
    let mut output = Output::new(path);
    let saved = output.open().and_then(|mut file| fill(&mut file)).and_then(|()| {
        output
            .draft
            .take()
            .map_or(Ok(()), |draft| draft.persist_noclobber(&output.path).map_err(|it| it.error))
    });
    saved.map_err(|error| {
        anyhow!(
            "cannot write {}: {error}; run fjbpf in a directory with room that you can write to",
            output.path.display()
        )
    })?;
    Ok(output.path)
}

/// A file that is written under another name until it is published, or else a device or standard output.
pub struct Output {
    pub path: PathBuf,
    /// For reading too. A device or standard output has none.
    pub file: Option<File>,
    draft: Option<TempPath>,
    created: SystemTime,
}

impl Output {
    fn new(path: PathBuf) -> Self {
        Self { path, file: None, draft: None, created: SystemTime::now() }
    }

    /// The file has mode 0600, and belongs to sudo's caller.
    pub fn create(path: &Path) -> Result<(Self, Box<dyn Write>)> {
        let mut output = Self::new(path.to_owned());
        if path == "-" {
            return Ok((output, Box::new(io::stdout())));
        }
        let file = output.open().map_err(|error| output.failure(error))?;
        Ok((output, Box::new(file)))
    }

    fn open(&mut self) -> io::Result<File> {
        if fs::metadata(&self.path).is_ok_and(|found| !found.is_file())
            || self.path.starts_with("/dev/stdout")
        {
            return File::options().write(true).open(&self.path);
        }
        let directory = self.path.parent().filter(|parent| *parent != "").unwrap_or(Path::new("."));
        // The library's errors name the draft, which would mean nothing to the user.
        let draft = tempfile::Builder::new()
            .prefix(".fjbpf-")
            .tempfile_in(directory)
            .map_err(|error| error.kind())?;
        Caller::give(&draft);
        let (file, draft) = draft.into_parts();
        // The lock tells other runs that it is being written. Some file systems have none.
        let _ = file.try_lock();
        self.draft = Some(draft);
        self.file = Some(file.try_clone()?);
        Ok(file)
    }

    /// Gives the file its name, in place of any other that is not being written.
    pub fn publish(&mut self) -> Result<()> {
        let Some(draft) = self.draft.take() else { return Ok(()) };
        ensure!(
            !File::open(&self.path).is_ok_and(|existing| is_being_written(&existing)),
            "another fjbpf is recording to {}; choose another file with -o",
            self.path.display()
        );
        draft.persist(&self.path).map_err(|error| self.failure(error.error))
    }

    /// Gives a recording its name, and the one that had it becomes `NAME.old`. If that one's run overlaps this one, it
    /// keeps its name, and this one takes the first free one of `NAME.2`, `NAME.3` and so on.
    pub fn publish_recording(&mut self) -> Result<()> {
        let Some(mut draft) = self.draft.take() else { return Ok(()) };
        self.set_last_recording_aside()?;
        let wanted = self.path.clone();
        for number in 2_u32.. {
            match draft.persist_noclobber(&self.path) {
                Ok(()) => break,
                Err(taken) if taken.error.kind() == io::ErrorKind::AlreadyExists => draft = taken.path,
                Err(failed) => return Err(self.failure(failed.error)),
            }
            self.path = wanted.with_added_extension(number.to_string());
        }
        Ok(())
    }

    fn set_last_recording_aside(&self) -> Result<()> {
        let old = self.path.with_added_extension("old");
        // They stay locked until this returns, so that of two runs which start together only one moves the file.
        let files = [&self.path, &old].map(|path| open_regular_file(path));
        if files.iter().flatten().any(is_being_written) {
            return Ok(());
        }
        let Ok(last) = self.path.symlink_metadata() else { return Ok(()) };
        // A file that was written or given this name since this run began is an overlapping run's.
        let changed =
            UNIX_EPOCH + Duration::new(last.ctime().max(0).cast_unsigned(), last.ctime_nsec() as u32);
        let is_another =
            |file: &File| file.metadata().is_ok_and(|it| last.is_file() && it.ino() != last.ino());
        if (self.created..SystemTime::now()).contains(&changed) || files[0].as_ref().is_some_and(is_another) {
            return Ok(());
        }
        fs::rename(&self.path, &old).map_err(|error| {
            anyhow!(
                "cannot keep the last recording as {}: {error}; choose another file with -o",
                old.display()
            )
        })
    }

    pub fn failure(&self, error: io::Error) -> anyhow::Error {
        match error.kind() {
            io::ErrorKind::BrokenPipe => error.into(),
            io::ErrorKind::StorageFull => anyhow!(
                "cannot write {}: {error}; free some space, or choose another place with -o",
                self.path.display()
            ),
            _ => anyhow!("cannot write {}: {error}; choose a writable file with -o", self.path.display()),
        }
    }
}

/// Opening a FIFO would wait.
fn open_regular_file(path: &Path) -> Option<File> {
    path.is_file().then(|| File::open(path).ok()).flatten()
}

/// If it is not, the file is locked until it is closed.
fn is_being_written(file: &File) -> bool {
    matches!(file.try_lock(), Err(TryLockError::WouldBlock))
}
