//! Tells how far a reading has got.

use std::io::{self, Read};
use std::ops::ControlFlow;

pub const CALLED_OFF: &str = "the reading was called off";

/// Is told how much has been read, from 0 to 1, and may call the reading off.
pub type Watcher<'a> = &'a mut dyn FnMut(f64) -> ControlFlow<()>;

pub struct Watched<'a, R> {
    pub source: R,
    pub done: u64,
    pub length: u64,
    pub watcher: Watcher<'a>,
}

impl<R: Read> Read for Watched<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.length > 0 && (self.watcher)((self.done as f64 / self.length as f64).min(1.0)).is_break() {
            return Err(io::Error::other(CALLED_OFF));
        }
        self.source.read(buffer).inspect(|len| self.done += *len as u64)
    }
}
