//! Writes results, so that a failure loses nothing that was there before.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use tempfile::TempPath;

use super::wrong_usage;
use crate::process::Caller;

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
    let mut output = Output { path, draft: None };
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
    path: PathBuf,
    draft: Option<TempPath>,
}

impl Output {
    /// The file has mode 0600, and belongs to sudo's caller.
    pub fn create(path: &Path) -> Result<(Self, Box<dyn Write>)> {
        let mut output = Self { path: path.to_owned(), draft: None };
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
        self.draft = Some(draft);
        Ok(file)
    }

    /// Gives the file its name. With `keep_old`, a file that had it becomes `NAME.old`.
    pub fn publish(&mut self, keep_old: bool) -> Result<()> {
        let Some(draft) = self.draft.take() else { return Ok(()) };
        if keep_old && self.path.exists() {
            let old = self.path.with_added_extension("old");
            fs::rename(&self.path, &old).map_err(|error| {
                anyhow!(
                    "cannot keep the last recording as {}: {error}; choose another file with -o",
                    old.display()
                )
            })?;
        }
        draft.persist(&self.path).map_err(|error| self.failure(error.error))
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
