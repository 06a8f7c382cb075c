//! Writes events to a file, and reads them back. `docs/recording-format.md` describes the format.

mod decoder;
mod joiner;
#[cfg(test)]
mod properties;
mod reader;
mod series;
mod tape;
mod watched;
mod writer;

pub use reader::{Condition, read, unreadable};
pub use series::{KEPT, Part, Series};
pub use tape::{Piece, Tape};
pub use watched::{Watched, Watcher};
pub use writer::Writer;

const FILE_MAGIC: &[u8; 8] = b"FJBPFREC";
const VERSION: u32 = 2;
/// By format, from the first. Each has its own, so that a reader which does not know the format finds no chunk.
const CHUNK_MAGICS: [&[u8; 4]; VERSION as usize] = [b"FJCK", b"FJC2"];
/// The magic, the compressed and the plain length, and the checksum.
const CHUNK_HEADER: usize = 16;
/// The most that a chunk may hold, compressed or plain. A second on a large machine needs a tenth of it.
const MAX_CHUNK: usize = 256 << 20;
/// Real chunks are compressed 1 to 10 times. The writer pads one that would exceed this.
const MAX_RATIO: usize = 256;
const ANY_RATIO_UP_TO: usize = 16 << 10;

/// The fewest bytes that a chunk's data may have.
fn least_compressed(plain_len: usize) -> usize {
    plain_len.saturating_sub(ANY_RATIO_UP_TO).div_ceil(MAX_RATIO)
}

/// Covers the lengths too.
fn checksum(lengths: &[u8], compressed: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(lengths);
    hasher.update(compressed);
    hasher.finalize()
}

/// A recording whose chunks hold these bytes, whatever they are.
#[cfg(any(test, feature = "testing"))]
pub fn file_of_chunks(chunks: &[&[u8]]) -> Vec<u8> {
    let chunks = chunks.iter().map(|plain| writer::chunk(plain).unwrap());
    [FILE_MAGIC.to_vec(), VERSION.to_le_bytes().into()].into_iter().chain(chunks).flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{Begin, Counter, Event, Session};
    use crate::units::Nanos;

    fn chunk_of_events(number: u64) -> Vec<Event> {
        let session = Session {
            start: Nanos(1),
            counter: Counter::CpuClock,
            frequency: 499,
            nominal_hertz: 3_000_000_000,
            cycle_counter: None,
            whole_run: false,
            without_ebpf: false,
        };
        let begin = Begin { session, time: Nanos(number), wall_clock: Nanos(7), utc_offset: 0 };
        vec![Event::Begin(begin), Event::Warning(format!("chunk {number}"))]
    }

    fn three_chunks() -> (Vec<Event>, Vec<u8>) {
        let events: Vec<_> = (0..3).flat_map(chunk_of_events).chain([Event::End]).collect();
        let mut bytes = Vec::new();
        let mut writer = Writer::new(&mut bytes).unwrap();
        for event in events.iter() {
            writer.write(event).unwrap();
        }
        (events, bytes)
    }

    fn read_all(bytes: &[u8]) -> anyhow::Result<(Vec<Event>, Condition)> {
        let mut events = Vec::new();
        let condition = read(std::io::Cursor::new(bytes), |event| events.push(event))?;
        Ok((events, condition))
    }

    #[test]
    fn what_is_written_is_read_back() {
        let (events, bytes) = three_chunks();
        assert_eq!(read_all(&bytes).unwrap(), (events, Condition::Whole));
    }

    #[test]
    fn a_file_cut_anywhere_gives_its_whole_chunks_and_says_it_was_cut() {
        let (events, bytes) = three_chunks();
        for len in 12..bytes.len() {
            let (read, condition) = read_all(&bytes[..len]).unwrap();
            assert!(events.starts_with(&read) && condition != Condition::Whole, "cut at {len}");
        }
        assert_eq!(read_all(&bytes[..bytes.len() - 1]).unwrap().0, events[..4]);
    }

    #[test]
    fn damage_to_any_byte_costs_at_most_one_chunk_and_is_reported() {
        let (_, bytes) = three_chunks();
        for at in 0..bytes.len() {
            let mut damaged = bytes.clone();
            damaged[at] ^= 0x41;
            let (read, condition) = read_all(&damaged).unwrap();
            assert_eq!(
                read.iter().filter(|event| matches!(event, Event::Begin(_))).count(),
                if at < 12 { 3 } else { 2 },
                "byte {at}"
            );
            assert_ne!(condition, Condition::Whole);
        }
    }

    #[test]
    fn a_chunk_that_compresses_too_well_is_still_read_back() {
        let (events, mut bytes) = ([Event::Warning("x".repeat(1 << 20)), Event::End], Vec::new());
        let mut writer = Writer::new(&mut bytes).unwrap();
        for event in events.iter() {
            writer.write(event).unwrap();
        }
        assert_eq!(read_all(&bytes).unwrap(), (events.to_vec(), Condition::Whole));
    }

    #[test]
    fn records_of_a_later_version_are_skipped() {
        let mut plain = minicbor::to_vec(&chunk_of_events(0)[0]).unwrap();
        plain.extend(minicbor::to_vec((Event::KINDS, ["new", "fields"])).unwrap());
        plain.extend(minicbor::to_vec(Event::End).unwrap());
        let mut bytes = Vec::new();
        drop(Writer::new(&mut bytes));
        bytes.extend(writer::chunk(&plain).unwrap());
        assert_eq!(
            read_all(&bytes).unwrap(),
            (vec![chunk_of_events(0).remove(0), Event::End], Condition::Whole)
        );
    }

    #[test]
    fn other_files_and_later_formats_are_refused_by_name() {
        assert!(read_all(b"PERFILE2h\0\0\0\0\0").unwrap_err().to_string().contains("not an fjbpf recording"));
        assert!(read_all(b"FJBPFREC\x09\0\0\0").unwrap_err().to_string().contains("format 9"));
    }
}
