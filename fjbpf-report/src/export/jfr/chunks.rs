//! Gathers events into chunks, each of which can be read alone.
//!
//! ```text
//!   header │ events │ constants │ metadata      The header has the chunk's size, and the places of the last two.
//! ```

use std::io::{self, Write};

use fjbpf_analysis::profile::Profile;
use fjbpf_model::units::Nanos;

use super::constants::Constants;
use super::metadata;
use super::types::Type;
use super::wire::{Bytes, Value};

/// The magic, and version 2.0.
const START: &[u8; 8] = b"FLR\0\0\x02\0\0";
const HEADER: u64 = 68;
const TICKS_A_SECOND: u64 = 1_000_000_000;
const COMPRESSED_NUMBERS: u32 = 1;
/// A chunk is held in memory, by its readers too.
const FULL_AT: usize = 32 << 20;

pub struct Chunks<'a> {
    out: &'a mut dyn Write,
    pub constants: Constants,
    events: Bytes,
    /// When the profile began since the Unix epoch, and the recording machine's seconds ahead of UTC.
    pub clock: (Nanos, i32),
    /// When the open chunk began. Times are nanoseconds from the start of the profile.
    start: Nanos,
}

impl<'a> Chunks<'a> {
    pub fn new(out: &'a mut dyn Write) -> Self {
        let (constants, events, clock, start) = Default::default();
        Self { out, constants, events, clock, start }
    }

    pub fn add<'v>(&mut self, event: Type, start: Nanos, fields: impl IntoIterator<Item = Value<'v>>) {
        let mut body = Bytes::default();
        body.numbers([event as u64, start.0]);
        body.values(fields);
        self.events.event(&body);
    }

    pub fn is_full(&self) -> bool {
        self.events.0.len() + self.constants.size() >= FULL_AT
    }

    pub fn close(&mut self, profile: &Profile) -> io::Result<()> {
        let ((began, utc_offset), mut content) = (self.clock, std::mem::take(&mut self.events));
        let constants_at = HEADER + content.0.len() as u64;
        content.event(&self.constants.take(profile));
        let metadata_at = HEADER + content.0.len() as u64;
        content.event(&metadata::body(utc_offset));
        let (size, end) = (HEADER + content.0.len() as u64, profile.duration());
        let start = std::mem::replace(&mut self.start, end);
        let header =
            [size, constants_at, metadata_at, (began + start).0, (end - start).0, start.0, TICKS_A_SECOND];
        let header = header.map(u64::to_be_bytes);
        let parts = [START, header.as_flattened(), &COMPRESSED_NUMBERS.to_be_bytes(), &content.0];
        parts.into_iter().try_for_each(|part| self.out.write_all(part))
    }
}
