//! Reads a runtime's `/tmp/perf-PID.map` as it grows: lines of start, size and name.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use fjbpf_model::sync::lock;
use fjbpf_model::units::unique_id;
use rustix::fs::OFlags;

use crate::process::Root;

const MAX_LINE: u64 = 64 * 1024;
const MAX_NAME: usize = 1024;
/// The most memory that one map's names and entries may take. Millions of lines fit.
const MAX_BYTES: usize = 256 << 20;
const AN_ENTRY: usize = 64;
/// The most that is read at one time. The rest waits for the next look.
const MAX_READ: u64 = 64 << 20;
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// Where one process's map is, if it writes one.
pub struct PerfMapSource {
    /// Never reused.
    pub id: u64,
    root: Root,
    path: String,
    /// Java methods are named from HotSpot's memory, so only the rest of its map is kept.
    stubs_only: bool,
    /// The map is kept open from the first moment, since a runtime may delete it before the frames are named.
    file: Mutex<Option<File>>,
}

impl PerfMapSource {
    pub fn new(root: Root, inner_pid: u32, stubs_only: bool) -> Self {
        let id = unique_id();
        Self { id, root, path: format!("/tmp/perf-{inner_pid}.map"), stubs_only, file: Mutex::default() }
    }

    /// Opens the map, unless one is open already.
    pub fn hold(&self) {
        if lock(&self.file).is_none() {
            self.newest();
        }
    }

    /// The file that has the map's name now, or else the last that had it.
    fn newest(&self) -> Option<File> {
        // A map that belongs to anyone else, but for root, was not written by the process.
        let is_its_own =
            |file: &File| file.metadata().is_ok_and(|it| [0, self.root.user].contains(&it.uid()));
        let opened = self.root.open_as_user(&self.path, OFlags::NOFOLLOW).ok().filter(is_its_own);
        let mut held = lock(&self.file);
        *held = opened.or(held.take());
        held.as_ref()?.try_clone().ok()
    }
}

#[derive(Default)]
pub struct PerfMap {
    /// By start: the end and the name. A new entry evicts those that it overlaps.
    symbols: BTreeMap<u64, (u64, Box<str>)>,
    bytes: usize,
    inode: u64,
    read_up_to: u64,
    /// When the last look ended, and how long it took.
    looked: Option<(Instant, Duration)>,
}

impl PerfMap {
    pub fn find(&mut self, source: &PerfMapSource, pc: u64) -> Option<String> {
        // A large map that is replaced over and over must not take all the time.
        let pause = |took: Duration| {
            if self.lookup(pc).is_none() { Duration::ZERO } else { LOOK_EVERY }
                .max(4 * took.saturating_sub(LOOK_EVERY))
        };
        if self.looked.is_none_or(|(ended, took)| ended.elapsed() >= pause(took)) {
            let start = Instant::now();
            if let Some(file) = source.newest()
                && let Err(error) = self.catch_up(file, source)
            {
                log::debug!("a perf map cannot be read: {error}");
            }
            self.looked = Some((Instant::now(), start.elapsed()));
        }
        self.lookup(pc).map(str::to_owned)
    }

    fn lookup(&self, pc: u64) -> Option<&str> {
        self.symbols.range(..=pc).next_back().filter(|(_, (end, _))| pc < *end).map(|(_, (_, name))| &**name)
    }

    fn catch_up(&mut self, mut file: File, source: &PerfMapSource) -> std::io::Result<()> {
        let metadata = file.metadata()?;
        if metadata.ino() != self.inode || metadata.len() < self.read_up_to {
            self.inode = metadata.ino();
            self.read_up_to = 0;
        }
        file.seek(SeekFrom::Start(self.read_up_to))?;
        self.read_up_to += self.add_lines(BufReader::new(file.take(MAX_READ)), source.stubs_only);
        Ok(())
    }

    /// Returns the bytes consumed. A last line with no end may be half written, and is read again next time.
    fn add_lines(&mut self, mut lines: impl BufRead, stubs_only: bool) -> u64 {
        let (mut consumed, mut read) = (0, Vec::new());
        while let Ok(1..) = (&mut lines).take(MAX_LINE).read_until(b'\n', &mut read) {
            // A line may also end with a bare CR.
            let is_end = |byte: &u8| matches!(byte, b'\n' | b'\r');
            let whole = read.iter().rposition(is_end).map_or(0, |end| end + 1);
            for line in read.split(is_end) {
                let text = String::from_utf8_lossy(line);
                if let Some((start, end, name)) =
                    parse(&text).filter(|(.., name)| !(stubs_only && name.contains('.')))
                {
                    self.add(start, end, name);
                }
            }
            // What is left is the start of a line, unless it is too long to be one.
            let done = if (read.len() - whole) as u64 >= MAX_LINE { read.len() } else { whole };
            consumed += read.drain(..done).len() as u64;
        }
        consumed
    }

    fn add(&mut self, start: u64, end: u64, name: &str) {
        while let Some((&old, _)) =
            self.symbols.range(..end).next_back().filter(|(_, (old_end, _))| *old_end > start)
        {
            self.bytes -= self.symbols.remove(&old).map_or(0, |(_, name)| AN_ENTRY + name.len());
        }
        if self.bytes < MAX_BYTES {
            let name = &name[..name.floor_char_boundary(MAX_NAME)];
            self.bytes += AN_ENTRY + name.len();
            self.symbols.insert(start, (end, name.into()));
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

    #[test]
    fn property_a_map_reads_the_same_in_any_dialect_and_in_any_pieces() {
        fjbpf_properties::check(3000, |choices| {
            let (mut clean, mut other) = (String::new(), String::new());
            for _ in 0..choices.below(12) {
                let (start, size) = (choices.near(0x1000), choices.near(0x40));
                let name = choices.pick(&["a", "void Main.run(int, long)", "JS:*spin  app.js:3", "é 0x10"]);
                let [prefix, gap, end] =
                    [&["", "0x", "0X", "0x000"][..], &[" ", "\t", "  "], &["\n", "\r\n", " \n\n", "\r"]]
                        .map(|it| choices.pick(it));
                clean += &format!("{start:x} {size:x} {name}\n");
                other += &format!("{prefix}{start:X}{gap}{prefix}{size:x}{gap}{name}{end}");
            }
            let [mut expected, mut map] = <[PerfMap; 2]>::default();
            expected.add_lines(clean.as_bytes(), false);
            let read = map.add_lines(&other.as_bytes()[..choices.below(other.len())], false);
            map.add_lines(&other.as_bytes()[read as usize..], false);
            assert_eq!(map.symbols, expected.symbols);
        });
    }

    #[test]
    fn property_any_map_gives_symbols_that_do_not_overlap() {
        fjbpf_properties::check(10_000, |choices| {
            let (mut map, text) = (
                PerfMap::default(),
                choices.damaged(b"10 10 a\n20 10 b.c\n0x18 ff d e\r\nffffffffffffff00 ff f\n"),
            );
            assert!(map.add_lines(&text[..], choices.below(2) == 0) <= text.len() as u64);
            assert!(map.symbols.iter().flat_map(|(start, (end, _))| [start, end]).is_sorted());
        });
    }
}
