//! Reads a runtime's `/tmp/perf-PID.map` as it grows: lines of start, size and name.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use crate::process::Root;
use crate::units::unique_id;

const MAX_LINE: u64 = 64 * 1024;
const MAX_NAME: usize = 1024;
const MAX_SYMBOLS: usize = 2_000_000;
/// Of a larger backlog, the rest waits for the next look.
const MAX_READ: u64 = 64 << 20;
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// Where one process's map is, if it writes one.
pub struct PerfMapSource {
    /// Never reused.
    pub id: u64,
    root: Root,
    path: String,
    /// A map that belongs to anyone else, but for root, was not written by the process.
    owner: u32,
    /// Java methods are named from HotSpot's memory, so only the rest of its map is kept.
    stubs_only: bool,
}

impl PerfMapSource {
    pub fn new(root: Root, inner_pid: u32, owner: u32, stubs_only: bool) -> Self {
        let id = unique_id();
        Self { id, root, path: format!("/tmp/perf-{inner_pid}.map"), owner, stubs_only }
    }
}

#[derive(Default)]
pub struct PerfMap {
    /// By start: the end and the name. A new entry evicts those that it overlaps.
    symbols: BTreeMap<u64, (u64, Box<str>)>,
    inode: u64,
    read_up_to: u64,
    looked: Option<Instant>,
}

impl PerfMap {
    pub fn find(&mut self, source: &PerfMapSource, pc: u64) -> Option<String> {
        if self.lookup(pc).is_none() || self.looked.is_none_or(|looked| looked.elapsed() > LOOK_EVERY) {
            self.looked = Some(Instant::now());
            let _ = source.root.open(&source.path).ok().and_then(|file| self.catch_up(file, source));
        }
        self.lookup(pc).map(str::to_owned)
    }

    fn lookup(&self, pc: u64) -> Option<&str> {
        self.symbols.range(..=pc).next_back().filter(|(_, (end, _))| pc < *end).map(|(_, (_, name))| &**name)
    }

    fn catch_up(&mut self, mut file: File, source: &PerfMapSource) -> Option<()> {
        let metadata = file.metadata().ok().filter(|metadata| [0, source.owner].contains(&metadata.uid()))?;
        if metadata.ino() != self.inode || metadata.len() < self.read_up_to {
            (self.inode, self.read_up_to) = (metadata.ino(), 0);
        }
        file.seek(SeekFrom::Start(self.read_up_to)).ok()?;
        self.read_up_to += self.add_lines(BufReader::new(file.take(MAX_READ)), source.stubs_only);
        Some(())
    }

    /// Returns the bytes consumed. A last line with no end may be half written, and is read again next time.
    fn add_lines(&mut self, mut lines: impl BufRead, stubs_only: bool) -> u64 {
        let (mut consumed, mut line) = (0, Vec::new());
        while let Ok(len @ 1..) = (&mut lines).take(MAX_LINE).read_until(b'\n', &mut line) {
            let text = String::from_utf8_lossy(&line);
            if let Some((start, end, name)) =
                parse(&text).filter(|(.., name)| !(stubs_only && name.contains('.')))
            {
                self.add(start, end, name);
            }
            consumed += if line.ends_with(b"\n") || len as u64 == MAX_LINE { len as u64 } else { 0 };
            line.clear();
        }
        consumed
    }

    fn add(&mut self, start: u64, end: u64, name: &str) {
        while let Some((&old, _)) =
            self.symbols.range(..end).next_back().filter(|(_, (old_end, _))| *old_end > start)
        {
            self.symbols.remove(&old);
        }
        if self.symbols.len() < MAX_SYMBOLS {
            self.symbols.insert(start, (end, name[..name.floor_char_boundary(MAX_NAME)].into()));
        }
    }
}

fn parse(line: &str) -> Option<(u64, u64, &str)> {
    let hex =
        |text: &str| u64::from_str_radix(text.trim_start_matches("0x").trim_start_matches("0X"), 16).ok();
    let (start, rest) = line.trim_start_matches('\u{feff}').trim().split_once(char::is_whitespace)?;
    let (size, name) = rest.trim_start().split_once(char::is_whitespace)?;
    let start = hex(start)?;
    Some((start, start.checked_add(hex(size).filter(|size| *size > 0)?)?, name.trim_start()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn maps_as_other_tools_write_them_read_as_clean_ones() {
        let mut map = PerfMap::default();
        let text = "\u{feff}0x0010 0x10 LazyCompile:* a b\r\nnonsense\n\n20\t8  second\n30 8 thi";
        assert_eq!(map.add_lines(text.as_bytes(), false), text.len() as u64 - 8);
        map.add_lines(&b"30 8 third\n"[..], false);
        let names = [0x1f, 0x20, 0x28, 0x30].map(|pc| map.lookup(pc));
        assert_eq!(names, [Some("LazyCompile:* a b"), Some("second"), None, Some("third")]);
    }

    #[test]
    fn new_code_evicts_what_had_its_place() {
        let mut map = PerfMap::default();
        map.add_lines(&b"10 10 a\n20 10 b\n30 10 c\n18 10 d\n"[..], false);
        assert_eq!([0x10, 0x18, 0x2f, 0x30].map(|pc| map.lookup(pc)), [None, Some("d"), None, Some("c")]);
    }
}
