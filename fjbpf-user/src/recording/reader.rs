//! Reads every sound chunk of a recording, whatever lies between them.

use std::io::{self, Read};

use anyhow::{Result, ensure};
use minicbor::Decoder;

use super::{CHUNK_HEADER, CHUNK_MAGIC, FILE_MAGIC, MAX_CHUNK, VERSION, checksum};
use crate::event::Event;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Condition {
    Whole,
    /// The recording has no end: it is still being written, or fjbpf was killed, or the disk was full.
    Cut,
    /// Some bytes before the last sound chunk were skipped.
    Damaged,
}

pub fn read(source: impl Read, mut deliver: impl FnMut(Event)) -> Result<Condition> {
    let mut input = Input { source, buffer: Vec::new(), start: 0 };
    let header = input.peek(FILE_MAGIC.len() + 4)?.and_then(|header| header.strip_prefix(FILE_MAGIC));
    ensure!(header.is_some(), "it is not an fjbpf recording; make one with `fjbpf record`");
    let version = header.map_or(0, word);
    ensure!(version == VERSION, "it has format {version} and this fjbpf reads {VERSION}; use a newer fjbpf");
    input.start += FILE_MAGIC.len() + 4;

    let (mut skipping, mut damaged, mut ended) = (false, false, false);
    while input.peek(1)?.is_some() {
        match next_chunk(&mut input)? {
            Some(events) => {
                damaged |= std::mem::take(&mut skipping);
                ended = events.last() == Some(&Event::End);
                events.into_iter().for_each(&mut deliver);
            }
            None => {
                skipping = true;
                input.start += 1;
            }
        }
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
fn next_chunk(input: &mut Input<impl Read>) -> io::Result<Option<Vec<Event>>> {
    let Some(header) = input.peek(CHUNK_HEADER)?.filter(|header| header.starts_with(CHUNK_MAGIC)) else {
        return Ok(None);
    };
    let (compressed_len, plain_len) = (word(&header[4..]) as usize, word(&header[8..]) as usize);
    if compressed_len.max(plain_len) > MAX_CHUNK {
        return Ok(None);
    }
    let Some(chunk) = input.peek(CHUNK_HEADER + compressed_len)? else { return Ok(None) };
    let compressed = &chunk[CHUNK_HEADER..];
    if checksum(&chunk[4..12], compressed) != word(&chunk[12..]) {
        return Ok(None);
    }
    let events = unpack(compressed, plain_len);
    if events.is_some() {
        input.start += CHUNK_HEADER + compressed_len;
    }
    Ok(events)
}

pub(super) fn unpack(compressed: &[u8], plain_len: usize) -> Option<Vec<Event>> {
    decode(&zstd::bulk::decompress(compressed, plain_len).ok()?).ok()
}

fn decode(plain: &[u8]) -> Result<Vec<Event>, minicbor::decode::Error> {
    let mut decoder = Decoder::new(plain);
    let mut events = Vec::new();
    while decoder.position() < plain.len() {
        let mut ahead = decoder.clone();
        ahead.array()?;
        if ahead.u32()? < Event::KINDS { events.push(decoder.decode()?) } else { decoder.skip()? }
    }
    Ok(events)
}

/// Looks ahead without seeking, so that a pipe can be read too.
struct Input<R> {
    source: R,
    buffer: Vec<u8>,
    start: usize,
}

impl<R: Read> Input<R> {
    fn peek(&mut self, len: usize) -> io::Result<Option<&[u8]>> {
        let held = self.buffer.len() - self.start;
        if held < len {
            self.buffer.drain(..std::mem::take(&mut self.start));
            (&mut self.source).take((len - held).max(1 << 16) as u64).read_to_end(&mut self.buffer)?;
        }
        Ok(self.buffer.get(self.start..self.start + len))
    }
}
