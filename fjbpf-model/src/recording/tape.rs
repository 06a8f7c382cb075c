//! Keeps the latest events of a live run, compressed in memory, so that they can be read again or saved.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use super::decoder::decode;
use crate::event::Event;
use crate::units::Nanos;

/// About a quarter of an hour of two busy cores.
const CAPACITY: usize = 16 << 20;

pub struct Tape {
    capacity: usize,
    /// The first opens a chunk.
    pieces: VecDeque<Piece>,
    bytes: usize,
    /// How many pieces went to make room.
    dropped: usize,
}

/// The events from one tick to the next.
#[derive(Clone)]
pub struct Piece {
    /// From the start of the run.
    pub start: Nanos,
    opens_chunk: bool,
    plain_len: usize,
    compressed: Arc<[u8]>,
}

impl Piece {
    pub fn new(start: Nanos, events: &[Event]) -> io::Result<Self> {
        let mut plain = Vec::new();
        events.iter().try_for_each(|event| minicbor::encode(event, &mut plain)).map_err(io::Error::other)?;
        let (opens_chunk, compressed) =
            (matches!(events, [Event::Begin(_), ..]), zstd::bulk::compress(&plain, 1)?);
        Ok(Self { start, opens_chunk, plain_len: plain.len(), compressed: compressed.into() })
    }

    pub fn events(&self, with_task_log: bool) -> Vec<Event> {
        let (plain, mut events) = (zstd::bulk::decompress(&self.compressed, self.plain_len), Vec::new());
        let mut keep =
            |event: Event| events.extend(if with_task_log { Some(event) } else { event.without_task_log() });
        let _ = decode(&plain.unwrap_or_default(), &mut keep);
        events
    }
}

impl Default for Tape {
    fn default() -> Self {
        Self::of_at_most(u64::MAX)
    }
}

impl Tape {
    pub fn of_at_most(bytes: u64) -> Self {
        Self { capacity: bytes.min(CAPACITY as u64) as usize, pieces: VecDeque::new(), bytes: 0, dropped: 0 }
    }

    pub fn clear(&mut self) {
        self.dropped += std::mem::take(&mut self.pieces).len();
        self.bytes = 0;
    }

    pub fn push(&mut self, piece: Piece) {
        self.bytes += piece.compressed.len();
        self.pieces.push_back(piece);
        while self.bytes > self.capacity
            && let Some(others) = self.pieces.iter().skip(1).position(|piece| piece.opens_chunk)
        {
            self.bytes -= self.pieces.drain(..=others).map(|piece| piece.compressed.len()).sum::<usize>();
            self.dropped += others + 1;
        }
    }

    /// The first tick at or after `time` that the tape can be read from, and the number of the piece to start at.
    pub fn seek(&self, time: Nanos) -> (Nanos, usize) {
        let index = self.pieces.partition_point(|piece| piece.start < time);
        let opening = self.pieces.iter().take(index + 1).rposition(|piece| piece.opens_chunk).unwrap_or(0);
        (self.pieces.get(index).map_or(time, |piece| piece.start), self.dropped + opening)
    }

    /// `None` if that piece is gone.
    pub fn starting_at(&self, number: usize) -> Option<Vec<Piece>> {
        Some(self.pieces.iter().skip(number.checked_sub(self.dropped)?).cloned().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_tape_drops_whole_chunks_and_is_read_from_the_start_of_one() {
        let (mut tape, compressed) = (Tape::default(), Arc::<[u8]>::from(vec![0; CAPACITY / 10]));
        for number in 0..13 {
            let (start, compressed) = (Nanos(number * 10), compressed.clone());
            tape.push(Piece { start, opens_chunk: number % 4 == 0, plain_len: 0, compressed });
        }
        assert_eq!([0, 95].map(|time| tape.seek(Nanos(time))), [(Nanos(40), 4), (Nanos(100), 8)]);
        assert_eq!(
            [3, 4, 13].map(|number| tape.starting_at(number).map(|it| it.len())),
            [None, Some(9), Some(0)]
        );
    }
}
