//! Reads every sound chunk of a recording, whatever lies between them.

use std::io::{self, Read};
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};

use super::decoder::{Chunk, Decoding};
use super::{CHUNK_HEADER, CHUNK_MAGICS, FILE_MAGIC, MAX_CHUNK, VERSION, checksum, least_compressed};
use crate::event::Event;

/// How far into a file with no header a chunk is looked for.
const SEARCH: usize = 16 << 20;
/// The bytes of unsound chunks that are checked, beside some for each byte of the file.
const IN_VAIN: usize = 8 * MAX_CHUNK;

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    Whole,
    /// The recording has no end: it is still being written, or fjbpf was killed, or the disk was full.
    Cut,
    /// Some bytes before the last sound chunk were skipped.
    Damaged,
}

pub fn unreadable(path: &Path, error: &io::Error) -> anyhow::Error {
    let remedy = match error.kind() {
        io::ErrorKind::PermissionDenied => "read it as the user who recorded it",
        _ => "name a recording, or make one with `fjbpf record`",
    };
    anyhow!("cannot read {}: {error}; {remedy}", path.display())
}

pub fn read(source: impl Read, mut deliver: impl FnMut(Event)) -> Result<Condition> {
    let mut input = Input { source, buffer: Vec::new(), start: 0, position: 0, checked_in_vain: 0 };
    let header = input.peek(FILE_MAGIC.len() + 4)?.and_then(|header| header.strip_prefix(FILE_MAGIC));
    let version = header.map(word);
    // Any other header is damage if a sound chunk follows, since another format would mark its chunks otherwise.
    let mut is_known = matches!(version, Some(1..=VERSION));
    input.skip(if is_known { FILE_MAGIC.len() + 4 } else { 0 });

    let (mut skipping, mut damaged, mut ended) = (false, !is_known, false);
    let mut note_end = |event| {
        ended = matches!(event, Event::End);
        deliver(event);
    };
    std::thread::scope(|scope| {
        let (decoding, mut has_pending) = (Decoding::start(scope), false);
        while input.peek(1)?.is_some() && (is_known || input.position < SEARCH) {
            let Some(chunk) = next_chunk(&mut input)? else {
                skipping = true;
                input.skip(1);
                continue;
            };
            decoding.add(chunk);
            damaged |= std::mem::take(&mut skipping) | (has_pending && !decoding.take(&mut note_end));
            (is_known, has_pending) = (true, true);
        }
        damaged |= has_pending && !decoding.take(&mut note_end);
        anyhow::Ok(())
    })?;
    match version {
        _ if is_known => {}
        Some(version) => {
            bail!("it has format {version} and this fjbpf reads up to {VERSION}; use a newer fjbpf")
        }
        None => bail!("it is not an fjbpf recording; make one with `fjbpf record`"),
    }
    Ok(match ended {
        _ if damaged || ended && skipping => Condition::Damaged,
        true => Condition::Whole,
        false => Condition::Cut,
    })
}

fn word(bytes: &[u8]) -> u32 {
    bytes.first_chunk().copied().map_or(0, u32::from_le_bytes)
}

/// Consumes a chunk if a sound one starts here.
fn next_chunk(input: &mut Input<impl Read>) -> Result<Option<Chunk>> {
    let Some(header) =
        input.peek(CHUNK_HEADER)?.filter(|header| CHUNK_MAGICS.iter().any(|it| header.starts_with(*it)))
    else {
        return Ok(None);
    };
    let (compressed_len, plain_len) = (word(&header[4..]) as usize, word(&header[8..]) as usize);
    if compressed_len.max(plain_len) > MAX_CHUNK || compressed_len < least_compressed(plain_len) {
        return Ok(None);
    }
    let Some(chunk) = input.peek(CHUNK_HEADER + compressed_len)? else { return Ok(None) };
    let compressed = &chunk[CHUNK_HEADER..];
    let is_sound = checksum(&chunk[4..12], compressed) == word(&chunk[12..]);
    let chunk = is_sound.then(|| Chunk { compressed: compressed.to_vec(), plain_len });
    match chunk {
        Some(_) => input.skip(CHUNK_HEADER + compressed_len),
        None => input.checked_in_vain += compressed_len,
    }
    ensure!(
        input.checked_in_vain < IN_VAIN + 16 * input.position,
        "it is full of false chunks, as no damage would make it; record again"
    );
    Ok(chunk)
}

/// Looks ahead without seeking, so that a pipe can be read too.
struct Input<R> {
    source: R,
    buffer: Vec<u8>,
    start: usize,
    /// Where `start` is in the file.
    position: usize,
    /// The bytes of chunks that turned out unsound.
    checked_in_vain: usize,
}

impl<R: Read> Input<R> {
    fn skip(&mut self, len: usize) {
        self.start += len;
        self.position += len;
    }

    fn peek(&mut self, len: usize) -> io::Result<Option<&[u8]>> {
        let held = self.buffer.len() - self.start;
        if held < len {
            // Only when that frees half, or many false lengths would each have the rest of the file moved.
            if self.start >= held {
                self.buffer.drain(..std::mem::take(&mut self.start));
            }
            (&mut self.source).take((len - held).max(1 << 16) as u64).read_to_end(&mut self.buffer)?;
        }
        Ok(self.buffer.get(self.start..self.start + len))
    }
}
