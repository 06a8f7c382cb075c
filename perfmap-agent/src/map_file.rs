//! Keeps a perf map on disk that stays bounded however often code is recompiled, and leaves the program its room.
//!
//! Entries are appended. When most of the file describes code whose place has been reused, the live
//! entries are copied to a new one. Only their positions are kept in memory.
//!
//! Other tools write a map under the same name. A file that is theirs, or that they have written to, is never replaced.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use fjbpf_common::agent::MAP_IN_MEMORY;
use rustix::fs::OFlags;
use rustix::time::{ClockId, clock_gettime};

/// A smaller file is never compacted, so that `perf` can still name code that is gone.
const COMPACT_ABOVE: u64 = 8 << 20;
/// The map takes at most one part in this many of the space that would be free without it.
const SHARE: u64 = 16;
const TMPFS_MAGIC: i64 = 0x0102_1994;

pub struct MapFile {
    path: PathBuf,
    file: File,
    len: u64,
    /// By start address: the end address, and where the lines are in the file.
    live: BTreeMap<u64, (u64, Range<u64>)>,
    live_len: u64,
    /// The file is another tool's, and the agent only adds to it.
    is_shared: bool,
    /// How long the file could be when that was last asked.
    allowance: u64,
}

/// Tells a file, as it was at one moment, from any other.
#[derive(Clone, Copy, PartialEq)]
pub struct Fingerprint {
    inode: u64,
    len: u64,
}

impl Fingerprint {
    fn of(metadata: &Metadata) -> Self {
        Self { inode: metadata.ino(), len: metadata.len() }
    }
}

impl MapFile {
    /// Creates the map. It replaces only the `earlier` map of this agent, or one from before the process began.
    pub fn create(path: PathBuf, earlier: Option<Fingerprint>) -> io::Result<Self> {
        if let Ok(found) = fs::symlink_metadata(&path)
            && found.is_file()
            && found.modified()? >= process_start().unwrap_or(SystemTime::UNIX_EPOCH)
            && Some(Fingerprint::of(&found)) != earlier
        {
            return Err(taken_over());
        }
        Self::new(replace(&path, |_| Ok(()))?, path, false)
    }

    /// Adds to another tool's map, if the same user owns it.
    pub fn join(path: PathBuf) -> io::Result<Self> {
        let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
        let file = File::options().append(true).custom_flags(flags).open(&path)?;
        let found = file.metadata()?;
        if !found.is_file() || found.nlink() != 1 || found.uid() != rustix::process::geteuid().as_raw() {
            return Err(io::Error::other("another user's file has its name"));
        }
        Self::new(file, path, true)
    }

    fn new(file: File, path: PathBuf, is_shared: bool) -> io::Result<Self> {
        let allowance = allowance(&file, 0)?;
        Ok(Self { path, file, len: 0, live: BTreeMap::new(), live_len: 0, is_shared, allowance })
    }

    /// The fingerprint of the file as this agent has written it.
    pub fn fingerprint(&self) -> Option<Fingerprint> {
        let inode = self.file.metadata().ok().filter(|_| !self.is_shared)?.ino();
        Some(Fingerprint { inode, len: self.len })
    }

    /// Whether half of its room is used, so that further entries should be brief.
    pub fn is_cramped(&self) -> bool {
        self.live_len > self.allowance / 2
    }

    /// Adds the symbols of one piece of code, in order of address.
    pub fn append(&mut self, symbols: &[(Range<u64>, String)]) -> io::Result<()> {
        let Some(((first, _), (last, _))) = symbols.first().zip(symbols.last()) else { return Ok(()) };
        let mut lines = Vec::new();
        for (code, name) in symbols {
            // A name must not start a line of its own, or reach a terminal as an escape.
            writeln!(
                lines,
                "{:x} {:x} {}",
                code.start,
                code.end - code.start,
                name.replace(char::is_control, "?")
            )?;
        }
        self.make_room(lines.len() as u64)?;
        self.file.write_all(&lines)?;

        while let Some((&start, (end, old))) = self.live.range(..last.end.max(first.start + 1)).next_back()
            && (*end > first.start || start == first.start)
        {
            self.live_len -= old.end - old.start;
            self.live.remove(&start);
        }
        let added = lines.len() as u64;
        self.live.insert(first.start, (last.end, self.len..self.len + added));
        self.len += added;
        self.live_len += added;
        Ok(())
    }

    fn make_room(&mut self, more: u64) -> io::Result<()> {
        if !self.is_shared && self.file.metadata()?.len() != self.len {
            return Err(taken_over());
        }
        self.allowance = allowance(&self.file, self.len)?;
        let is_mostly_dead = self.len + more > COMPACT_ABOVE.max(2 * self.live_len);
        let would_gain_room = self.len + more > self.allowance && self.live_len < self.allowance * 3 / 4;
        if (is_mostly_dead || would_gain_room) && self.len > self.live_len && !self.is_shared {
            self.compact()?;
        }
        if self.len + more > self.allowance { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn compact(&mut self) -> io::Result<()> {
        if fs::symlink_metadata(&self.path).is_ok_and(|it| Some(Fingerprint::of(&it)) != self.fingerprint()) {
            return Err(taken_over());
        }
        self.file = replace(&self.path, |new| {
            let mut out = BufWriter::new(new);
            for (_, place) in self.live.values() {
                let mut lines = vec![0; (place.end - place.start) as usize];
                self.file.read_exact_at(&mut lines, place.start)?;
                out.write_all(&lines)?;
            }
            out.flush()
        })?;
        self.len = 0;
        for (_, place) in self.live.values_mut() {
            *place = self.len..self.len + (place.end - place.start);
            self.len = place.end;
        }
        Ok(())
    }
}

fn taken_over() -> io::Error {
    io::Error::new(io::ErrorKind::AlreadyExists, "another tool has written one")
}

/// How long a map may be that is `len` bytes long now.
fn allowance(file: &File, len: u64) -> io::Result<u64> {
    let system = rustix::fs::fstatfs(file)?;
    let share = system.f_bavail.saturating_mul(system.f_bsize.cast_unsigned()).saturating_add(len) / SHARE;
    Ok(match (system.f_type, system.f_blocks) {
        // A tmpfs with no size of its own reports no blocks.
        (TMPFS_MAGIC, 0) => MAP_IN_MEMORY,
        (TMPFS_MAGIC, _) => share.min(MAP_IN_MEMORY),
        _ => share,
    })
}

fn process_start() -> Option<SystemTime> {
    // The 22nd field, in hundredths of a second since the boot. The second is a name that may hold anything.
    let stat = fs::read("/proc/self/stat").ok()?;
    let fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
    let started = Duration::from_millis(10 * fields.split_whitespace().nth(19)?.parse::<u64>().ok()?);
    let age = Duration::try_from(clock_gettime(ClockId::Boottime)).ok()?.saturating_sub(started);
    // Files are stamped by a clock that may lag by a tick.
    SystemTime::now().checked_sub(age + Duration::from_millis(20))
}

/// Writes a new file and moves it into place, so that a link someone left at `path` is never followed.
fn replace(path: &Path, fill: impl FnOnce(&File) -> io::Result<()>) -> io::Result<File> {
    let draft = path.with_extension("map.new");
    let _ = fs::remove_file(&draft);
    let file = File::options().read(true).append(true).create_new(true).mode(0o600).open(&draft)?;
    fill(&file).and_then(|()| fs::rename(&draft, path)).inspect_err(|_| drop(fs::remove_file(&draft)))?;
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn constant_recompilation_leaves_a_bounded_file_with_the_newest_names() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("perf-1.map");
        let mut map = MapFile::create(path.clone(), None).unwrap();
        map.append(&[(0x10..0x20, "stays".into())]).unwrap();
        for round in 0..40_000_u64 {
            let start = 0x1000 + round % 7 * 0x30;
            map.append(&[(start..start + 0x40, format!("{}{round}", "x".repeat(1000)))]).unwrap();
        }
        let text = fs::read_to_string(path).unwrap();
        assert!(text.len() as u64 <= COMPACT_ABOVE);
        assert!(text.starts_with("10 10 stays\n") && text.ends_with("x39999\n"));
    }

    #[test]
    fn only_a_stale_map_or_the_agents_own_is_replaced() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("perf-1.map");
        fs::write(&path, "1 1 theirs\n").unwrap();
        assert!(MapFile::create(path.clone(), None).is_err());
        MapFile::join(path.clone()).unwrap().append(&[(2..3, "ours".into())]).unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "1 1 theirs\n2 1 ours\n");

        File::open(&path).unwrap().set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1)).unwrap();
        let first = MapFile::create(path.clone(), None).unwrap();
        let mut second = MapFile::create(path.clone(), first.fingerprint()).unwrap();
        // As `jcmd Compiler.perfmap` does.
        fs::write(&path, "1 1 theirs\n").unwrap();
        assert!(second.append(&[(2..3, "ours".into())]).is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), "1 1 theirs\n");
        assert!(MapFile::create(path, second.fingerprint()).is_err());
    }

    #[test]
    fn a_name_cannot_forge_a_line() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("perf-1.map");
        MapFile::create(path.clone(), None).unwrap().append(&[(1..3, "a\n5 5 b\x1b".into())]).unwrap();
        assert_eq!(fs::read_to_string(path).unwrap(), "1 2 a?5 5 b?\n");
    }
}
