//! A perf map on disk that stays bounded however often code is recompiled.
//!
//! Entries are appended. When most of the file describes code whose place has been reused, the live
//! entries are copied to a new one. Only their positions are kept in memory.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// A smaller file is never compacted, so that `perf` can still name code that is gone.
const COMPACT_ABOVE: u64 = 8 << 20;

pub struct MapFile {
    path: PathBuf,
    file: File,
    len: u64,
    /// By start address: the end address, and where the lines are in the file.
    live: BTreeMap<u64, (u64, Range<u64>)>,
    live_len: u64,
}

impl MapFile {
    pub fn create(path: PathBuf) -> io::Result<Self> {
        let file = replace(&path, |_| Ok(()))?;
        Ok(Self { path, file, len: 0, live: BTreeMap::new(), live_len: 0 })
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
        self.file.write_all_at(&lines, self.len)?;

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
        if self.len > COMPACT_ABOVE.max(2 * self.live_len) { self.compact() } else { Ok(()) }
    }

    fn compact(&mut self) -> io::Result<()> {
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

/// Writes a new file and moves it into place, so that a link someone left at `path` is never followed.
fn replace(path: &Path, fill: impl FnOnce(&File) -> io::Result<()>) -> io::Result<File> {
    let draft = path.with_extension("map.new");
    let _ = fs::remove_file(&draft);
    let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(&draft)?;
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
        let mut map = MapFile::create(path.clone()).unwrap();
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
    fn a_name_cannot_forge_a_line() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("perf-1.map");
        MapFile::create(path.clone()).unwrap().append(&[(1..3, "a\n5 5 b\x1b".into())]).unwrap();
        assert_eq!(fs::read_to_string(path).unwrap(), "1 2 a?5 5 b?\n");
    }
}
