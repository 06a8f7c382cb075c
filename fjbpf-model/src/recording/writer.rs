//! Writes each chunk of events as soon as it is over.

use std::io::{self, Write};

use super::{CHUNK_MAGICS, FILE_MAGIC, MAX_CHUNK, VERSION, checksum, least_compressed};
use crate::event::Event;

/// The usual level, and that for a chunk of at least `LARGE` bytes. That is mostly a task log, which gains little from more effort.
const COMPRESSION_LEVELS: [i32; 2] = [3, 1];
const LARGE: usize = 4 << 20;
/// What zstd takes as the start of bytes that mean nothing.
const SKIPPABLE_FRAME: u32 = 0x184d_2a50;

pub struct Writer<W> {
    out: W,
    /// The open chunk, before it is compressed.
    plain: Vec<u8>,
    written: u64,
}

impl<W: Write> Writer<W> {
    pub fn new(mut out: W) -> io::Result<Self> {
        out.write_all(&[&FILE_MAGIC[..], &VERSION.to_le_bytes()].concat())?;
        Ok(Self::continuing(out))
    }

    /// For more chunks at the end of a recording.
    pub fn continuing(out: W) -> Self {
        Self { out, plain: Vec::new(), written: 0 }
    }

    /// The bytes of the chunks so far.
    pub fn written(&self) -> u64 {
        self.written
    }

    pub fn out(&self) -> &W {
        &self.out
    }

    pub fn write(&mut self, event: &Event) -> io::Result<()> {
        if matches!(event, Event::Begin(_)) {
            self.flush()?;
        }
        minicbor::encode(event, &mut self.plain).map_err(io::Error::other)?;
        if matches!(event, Event::End) { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        if !self.plain.is_empty() {
            let chunk = chunk(&self.plain)?;
            self.out.write_all(&chunk)?;
            self.written += chunk.len() as u64;
            self.plain.clear();
        }
        self.out.flush()
    }
}

pub(super) fn chunk(plain: &[u8]) -> io::Result<Vec<u8>> {
    if plain.len() > MAX_CHUNK {
        return Err(io::Error::other("one second's events exceed the format's limit"));
    }
    let mut compressed = zstd::bulk::compress(plain, COMPRESSION_LEVELS[usize::from(plain.len() >= LARGE)])?;
    if let Some(lacking @ 1..) = least_compressed(plain.len()).checked_sub(compressed.len()) {
        compressed.extend([SKIPPABLE_FRAME, lacking as u32].map(u32::to_le_bytes).as_flattened());
        compressed.resize(compressed.len() + lacking, 0);
    }
    let lengths = [compressed.len(), plain.len()].map(|len| (len as u32).to_le_bytes()).concat();
    let magic = CHUNK_MAGICS[VERSION as usize - 1];
    Ok([magic, &lengths[..], &checksum(&lengths, &compressed).to_le_bytes(), &compressed].concat())
}
