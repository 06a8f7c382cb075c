//! Writes the run as a series of recordings, and deletes the oldest to keep under a size and within the disk.

use std::collections::VecDeque;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use fjbpf_capture::process::{Caller, path_through};
use fjbpf_model::event::{Begin, Event};
use fjbpf_model::recording::{KEPT, Part, Writer};
use fjbpf_model::units::Nanos;
use rustix::fs::{Mode, OFlags};

use super::Say;

/// A file ends at this part of the cap or at this age, whichever comes first.
const FILES: u64 = 16;
const LONGEST: Nanos = Nanos::millis(3_600_000);
/// One part in this many is left to other programs, of the space that would be free without the recordings.
const LEFT_FREE: u64 = 10;
/// For a start on a disk whose free space cannot be told.
const LEAST_ROOM: u64 = 16 << 20;

#[derive(Clone, Copy, Default)]
pub struct Tally {
    /// Unknown while no file is open.
    pub bytes: Option<u64>,
    pub chunks_lost: u64,
}

pub struct Rotation {
    shown: PathBuf,
    /// Locked. All files are reached through it, so whoever owns the path cannot lead root elsewhere.
    directory: File,
    cap: u64,
    /// If not, a file goes on until an `End`.
    cuts_files: bool,
    /// What the disk allowed when the last file ended.
    room: Option<u64>,
    /// With the time that it starts at.
    open: Option<(Writer<Capped>, Nanos)>,
    chunks_lost: u64,
    is_failing: bool,
    say: Say,
}

impl Rotation {
    pub fn new(path: &Path, cap: u64, say: Say) -> Result<Self> {
        Self::in_directory(path, open_or_make(path, OFlags::empty()), cap, say)
    }

    /// Another, in a directory within this one's, whose files are never cut.
    pub fn for_kept(&self, cap: u64) -> Result<Self> {
        // This directory's owner could otherwise have root write anywhere.
        let directory = open_or_make(&path_through(&self.directory).join(KEPT), OFlags::NOFOLLOW);
        Ok(Self {
            cuts_files: false,
            ..Self::in_directory(&self.shown.join(KEPT), directory, cap, self.say)?
        })
    }

    fn in_directory(path: &Path, directory: io::Result<File>, cap: u64, say: Say) -> Result<Self> {
        let failure = |error| {
            anyhow!(
                "cannot keep recordings in {}: {error}; give --dir a directory that can be written to",
                path.display()
            )
        };
        let directory = directory.map_err(failure)?;
        if let Err(TryLockError::WouldBlock) = directory.try_lock() {
            bail!(
                "another fjbpf keeps its recordings in {}; stop it, or give --dir another directory",
                path.display()
            );
        }
        rustix::fs::access(path, rustix::fs::Access::WRITE_OK).map_err(|error| failure(error.into()))?;
        Ok(Self {
            shown: path.into(),
            directory,
            cap,
            cuts_files: true,
            room: None,
            open: None,
            chunks_lost: 0,
            is_failing: false,
            say,
        })
    }

    /// A chunk that cannot be written is counted, and the next one goes to a new file.
    pub fn take(&mut self, event: &Event) {
        match event {
            Event::Begin(begin) => self.begin(begin),
            Event::End => self.end_file(),
            _ => self.write(event),
        }
    }

    fn begin(&mut self, begin: &Begin) {
        match &self.open {
            Some((writer, start))
                if !self.cuts_files
                    || writer.written() < writer.out().room / FILES && begin.time - *start < LONGEST =>
            {
                self.write(&begin_at(begin, *start))
            }
            _ => self.end_file(),
        }
        if self.open.is_none() {
            match self.start_file(begin) {
                Ok(writer) => self.open = Some((writer, begin.time)),
                Err(error) => self.fail(&error),
            }
        }
    }

    fn write(&mut self, event: &Event) {
        let Some((writer, _)) = &mut self.open else { return };
        match writer.write(event) {
            Ok(()) => self.is_failing &= writer.written() == 0,
            Err(error) => self.fail(&error),
        }
    }

    fn end_file(&mut self) {
        self.write(&Event::End);
        self.room = self.open.take().map(|(writer, _)| writer.out().room).or(self.room);
    }

    fn start_file(&self, begin: &Begin) -> io::Result<Writer<Capped>> {
        let directory = path_through(&self.directory);
        let mut older = Older { parts: Part::all_in(&directory)?.into(), directory };
        let number = older.parts.back().map_or(1, |last| last.number.saturating_add(1));
        let part = Part::new(number, begin.wall_clock);
        let path = older.directory.join(&part.name);
        let file =
            older.making_room(|| File::options().write(true).create_new(true).mode(0o600).open(&path))?;
        Caller::give(&file);
        let kept = older.parts.iter().map(|part| part.len).sum::<u64>();
        let room = self.room.unwrap_or(kept.max(LEAST_ROOM).min(self.cap));
        let mut writer = Writer::new(Capped { older, part, file, cap: self.cap, room, writes: 0 })?;
        writer.write(&begin_at(begin, begin.time)).map(|()| writer)
    }

    fn fail(&mut self, error: &io::Error) {
        self.open = None;
        self.chunks_lost += 1;
        if !std::mem::replace(&mut self.is_failing, true) {
            let remedy = "recording resumes when it can, so free some space or raise the cap";
            (self.say)(format!("cannot keep recordings in {}: {error}; {remedy}", self.shown.display()));
        }
    }

    pub fn tally(&self) -> Tally {
        Tally {
            bytes: self.open.as_ref().map(|(writer, _)| writer.out().total()),
            chunks_lost: self.chunks_lost,
        }
    }

    pub fn cap(&self) -> u64 {
        self.cap
    }

    /// Of all its files, as the directory has them now.
    pub fn size(&self) -> u64 {
        Part::all_in(&path_through(&self.directory)).iter().flatten().map(|part| part.len).sum()
    }

    pub fn open_size(&self) -> u64 {
        self.open.as_ref().map_or(0, |(writer, _)| writer.written())
    }

    pub fn open_path(&self) -> Option<PathBuf> {
        self.open.as_ref().map(|(writer, _)| self.shown.join(&writer.out().part.name))
    }

    pub fn shown(&self) -> &Path {
        &self.shown
    }
}

/// For a file that starts at `start`.
fn begin_at(begin: &Begin, start: Nanos) -> Event {
    let mut event = Event::Begin(begin.clone());
    event.start_run_at(start);
    event
}

/// A new one goes to the user who called sudo, so it must not be a link that has taken its place since.
fn open_or_make(path: &Path, if_old: OFlags) -> io::Result<File> {
    // A trailing slash would have a link followed.
    let path = path.components().as_path();
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let is_new = match DirBuilder::new().mode(0o700).create(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => false,
        made => made.map(|()| true)?,
    };
    let flags = OFlags::DIRECTORY | OFlags::CLOEXEC | if is_new { OFlags::NOFOLLOW } else { if_old };
    let directory = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    // One that was moved there would not be empty.
    if is_new && fs::read_dir(path_through(&directory))?.next().is_none() {
        Caller::give(&directory);
    }
    Ok(directory)
}

/// The files before the newest, the oldest first.
struct Older {
    directory: PathBuf,
    parts: VecDeque<Part>,
}

impl Older {
    /// Returns whether there was one.
    fn delete_oldest(&mut self) -> io::Result<bool> {
        let Some(oldest) = self.parts.pop_front() else { return Ok(false) };
        match fs::remove_file(self.directory.join(oldest.name)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(true),
        }
    }

    /// For the limits that free space does not show, such as a quota or the number of inodes.
    fn making_room<T>(&mut self, mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        let is_full = |error: &io::Error| {
            matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
        };
        loop {
            match attempt() {
                Err(error) if is_full(&error) && self.delete_oldest()? => {}
                outcome => return outcome,
            }
        }
    }
}

/// The newest file. Room is made before each write, so the cap holds at every moment.
struct Capped {
    older: Older,
    part: Part,
    file: File,
    cap: u64,
    /// The cap, or less if the disk allowed less at the last write.
    room: u64,
    /// How many writes were whole. The first is the header.
    writes: usize,
}

impl Capped {
    fn total(&self) -> u64 {
        self.older.parts.iter().map(|part| part.len).sum::<u64>() + self.part.len
    }
}

impl Write for Capped {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let len = bytes.len() as u64;
        if self.part.len + len > self.cap {
            return Err(io::Error::other("one second takes more than the cap"));
        }
        let disk = rustix::fs::fstatvfs(&self.file).ok().filter(|disk| disk.f_blocks > 0);
        self.room = match disk {
            // Other programs are into root's reserve. Deleting would show no gain, and so go on to the last file.
            Some(disk) if disk.f_bavail == 0 && disk.f_bfree > 0 => self.room,
            Some(disk) => {
                let usable = disk.f_bavail.saturating_mul(disk.f_frsize).saturating_add(self.total());
                self.cap.min(usable - usable / LEFT_FREE)
            }
            None => self.cap,
        };
        while self.total() + len > self.room && self.older.delete_oldest()? {}
        self.older.making_room(|| self.file.write_all_at(bytes, self.part.len))?;
        self.part.len += len;
        self.writes += 1;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Capped {
    /// A full disk must not gain an empty file each second.
    fn drop(&mut self) {
        if self.writes < 2 {
            let _ = fs::remove_file(self.older.directory.join(&self.part.name));
        }
    }
}

#[cfg(test)]
mod tests {
    use fjbpf_model::recording::{Condition, read};
    use fjbpf_model::testing::events;

    use super::*;

    #[test]
    fn the_cap_always_holds_the_newest_are_kept_and_what_does_not_fit_is_counted() {
        let (directory, cap, mut random) =
            (tempfile::tempdir().unwrap(), 20_000, fastrand::Rng::with_seed(1));
        fs::write(directory.path().join("notes.txt"), "mine").unwrap();
        let mut rotation = Rotation::new(directory.path(), cap, drop).unwrap();
        assert!(
            Rotation::new(directory.path(), cap, drop).err().unwrap().to_string().contains("another fjbpf")
        );
        for second in 0..200 {
            let noise = (0..if second == 50 { 2 * cap } else { 10 }).map(|_| random.alphanumeric());
            for mut event in events(&[("M.main", 1)]).into_iter().chain([Event::Warning(noise.collect())]) {
                event.shift(second * 1_000_000_000);
                rotation.take(&event);
                assert!(Part::all_in(directory.path()).unwrap().iter().map(|it| it.len).sum::<u64>() <= cap);
            }
        }
        rotation.take(&Event::End);
        assert_eq!(rotation.tally().chunks_lost, 1);

        let (parts, mut seconds) = (Part::all_in(directory.path()).unwrap(), Vec::new());
        for part in &parts {
            let note = |event| {
                seconds.extend(if let Event::Begin(it) = event {
                    Some(it.time.0 / 1_000_000_000)
                } else {
                    None
                })
            };
            assert_eq!(
                read(File::open(directory.path().join(&part.name)).unwrap(), note).unwrap(),
                Condition::Whole
            );
        }
        assert!(parts.iter().map(|it| it.len).sum::<u64>() > cap * 3 / 4 && seconds[0] > 51);
        assert_eq!(seconds, (seconds[0]..200).collect::<Vec<_>>());
        assert!(directory.path().join("notes.txt").exists());
    }
}
