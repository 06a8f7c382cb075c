//! Reads another process's memory.

use std::cell::RefCell;
use std::fs::File;
use std::os::unix::fs::FileExt;

use rustc_hash::FxHashMap;

/// No structure that fjbpf reads is larger; a size beyond it comes from garbage.
const MAX_READ: u64 = 16 << 20;
const PAGE: u64 = 4096;
const MAX_PAGES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReadError {
    /// Nothing is mapped there, or the process is gone.
    Unmapped,
    /// The walk of a stack has cost as much as one may.
    OverAllowance,
}

/// The read callback through which this crate sees a JVM.
pub trait Memory {
    /// Fills all of `into`, or fails.
    fn read(&self, address: u64, into: &mut [u8]) -> Result<(), ReadError>;

    /// Whether a read can still succeed. If not, there is no need to make room for one.
    fn is_open(&self) -> bool {
        true
    }

    fn bytes(&self, address: u64, len: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; (len <= MAX_READ && self.is_open()).then_some(len as usize)?];
        self.read(address, &mut bytes).ok().map(|()| bytes)
    }

    /// An unsigned number of 1 to 8 bytes.
    fn number(&self, address: u64, width: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.read(address, bytes.get_mut(..width as usize)?).ok()?;
        Some(u64::from_le_bytes(bytes))
    }

    fn word(&self, address: u64) -> Option<u64> {
        self.number(address, 8)
    }

    /// The whole words in `len` bytes.
    fn words(&self, address: u64, len: u64) -> Option<Vec<u64>> {
        Some(self.bytes(address, len)?.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect())
    }

    /// Cut at 256 bytes.
    fn c_string(&self, address: u64) -> Option<String> {
        let mut text = Vec::new();
        while text.len() < 256 && !text.contains(&0) {
            // The next page may not exist.
            let at = address.checked_add(text.len() as u64)?;
            text.extend(self.bytes(at, (PAGE - at % PAGE).min(64))?);
        }
        Some(String::from_utf8_lossy(text.split(|byte| *byte == 0).next()?).into_owned())
    }
}

/// `/proc/PID/mem`.
impl Memory for File {
    fn read(&self, address: u64, into: &mut [u8]) -> Result<(), ReadError> {
        self.read_exact_at(into, address).map_err(|_| ReadError::Unmapped)
    }
}

/// Keeps the pages it has read, for walking large tables that do not change.
pub struct Paged<'a> {
    memory: &'a dyn Memory,
    pages: RefCell<FxHashMap<u64, Vec<u8>>>,
}

impl<'a> Paged<'a> {
    pub fn new(memory: &'a dyn Memory) -> Self {
        Self { memory, pages: RefCell::default() }
    }
}

impl Memory for Paged<'_> {
    fn read(&self, address: u64, into: &mut [u8]) -> Result<(), ReadError> {
        let (page, offset) = (address - address % PAGE, (address % PAGE) as usize);
        if offset + into.len() > PAGE as usize {
            return self.memory.read(address, into);
        }
        let mut pages = self.pages.borrow_mut();
        if pages.len() >= MAX_PAGES {
            pages.clear();
        }
        if let std::collections::hash_map::Entry::Vacant(entry) = pages.entry(page) {
            entry.insert(self.memory.bytes(page, PAGE).ok_or(ReadError::Unmapped)?);
        }
        into.copy_from_slice(&pages[&page][offset..offset + into.len()]);
        Ok(())
    }
}
