//! A perf event's ring of records. Their layouts are in `perf_event_open(2)`.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::OwnedFd;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};

use perf_event_open_sys::bindings as sys;
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

const PAGE: usize = 4096;

pub struct Ring {
    memory: NonNull<sys::perf_event_mmap_page>,
    size: usize,
}

// SAFETY: the mapping belongs to no thread.
unsafe impl Send for Ring {}

impl Ring {
    /// `size` is a power of two. The mapping keeps the event open.
    pub fn map(event: &OwnedFd, size: usize) -> io::Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping, at an address of the kernel's choosing.
        let memory = unsafe { mmap(std::ptr::null_mut(), PAGE + size, access, MapFlags::SHARED, event, 0) }?;
        Ok(Self { memory: NonNull::new(memory.cast()).ok_or(io::ErrorKind::OutOfMemory)?, size })
    }

    /// Copies out the whole records written since the last call.
    pub fn take(&mut self) -> Vec<u8> {
        let control = self.memory.as_ptr();
        // SAFETY: the first page holds the two positions, which the kernel also accesses atomically. The data
        // follows it, and the kernel leaves the part between them alone until the tail moves.
        unsafe {
            let (head, tail) = (
                AtomicU64::from_ptr(&raw mut (*control).data_head),
                AtomicU64::from_ptr(&raw mut (*control).data_tail),
            );
            let (end, start) = (head.load(Ordering::Acquire), tail.load(Ordering::Relaxed));
            let (at, len) = (start as usize % self.size, self.size.min((end - start) as usize));
            let part = |at: usize, len| std::slice::from_raw_parts(control.cast::<u8>().add(PAGE + at), len);
            let first = len.min(self.size - at);
            let bytes = [part(at, first), part(0, len - first)].concat();
            tail.store(end, Ordering::Release);
            bytes
        }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing borrows it.
        let _ = unsafe { munmap(self.memory.as_ptr().cast(), PAGE + self.size) };
    }
}

/// One that ends with its time, as all but samples do.
#[derive(Clone, Copy)]
pub struct Record<'a>(pub &'a [u8]);

pub fn records(mut bytes: &[u8]) -> impl Iterator<Item = Record<'_>> {
    std::iter::from_fn(move || {
        let len = Record(bytes).number(6, 2)?.max(8);
        bytes.split_off(..len as usize).map(Record)
    })
}

impl<'a> Record<'a> {
    fn number(self, at: usize, width: usize) -> Option<u64> {
        Some(self.0.get(at..)?.get(..width)?.iter().rev().fold(0, |sum, byte| sum << 8 | u64::from(*byte)))
    }

    pub fn half(self, at: usize) -> Option<u32> {
        self.number(at, 4).map(|number| number as u32)
    }

    pub fn word(self, at: usize) -> Option<u64> {
        self.number(at, 8)
    }

    pub fn text(self, at: usize) -> Option<&'a [u8]> {
        self.0.get(at..)?.split(|byte| *byte == 0).next()
    }

    pub fn kind(self) -> Option<u32> {
        self.half(0)
    }

    pub fn last_word(self) -> Option<u64> {
        self.word(self.0.len() - 8)
    }

    pub fn is_exec(self) -> bool {
        self.kind() == Some(sys::PERF_RECORD_COMM)
            && self.number(4, 2).is_some_and(|misc| misc as u32 & sys::PERF_RECORD_MISC_COMM_EXEC != 0)
    }
}
