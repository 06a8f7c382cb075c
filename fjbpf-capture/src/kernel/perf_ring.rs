//! Reads a perf event's ring of records. Their layouts are in `perf_event_open(2)`.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::OwnedFd;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};

use byteorder::NativeEndian;
use linux_perf_event_reader::{EventRecord, PerfEventHeader, RawEventRecord, RecordParseInfo, RecordType};
use perf_event_open_sys::bindings as sys;
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use rustix::param::page_size;

pub struct Ring {
    memory: NonNull<sys::perf_event_mmap_page>,
    size: usize,
}

// SAFETY: the mapping belongs to no thread.
unsafe impl Send for Ring {}

impl Ring {
    /// `size` is a power of two, and is raised to a page. The mapping keeps the event open.
    pub fn map(event: &OwnedFd, size: usize) -> io::Result<Self> {
        let size = size.max(page_size());
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping, at an address of the kernel's choosing.
        let memory =
            unsafe { mmap(std::ptr::null_mut(), page_size() + size, access, MapFlags::SHARED, event, 0) }?;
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
            let part =
                |at: usize, len| std::slice::from_raw_parts(control.cast::<u8>().add(page_size() + at), len);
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
        let _ = unsafe { munmap(self.memory.as_ptr().cast(), page_size() + self.size) };
    }
}

/// The records in some of a ring's bytes, each with its time. `layout` is that of the ring's event.
pub fn records(mut bytes: &[u8], layout: RecordParseInfo) -> impl Iterator<Item = (u64, EventRecord<'_>)> {
    let raw = std::iter::from_fn(move || {
        let header = PerfEventHeader::parse::<_, NativeEndian>(bytes).ok()?;
        let data = bytes.split_off(..header.size.into())?.get(PerfEventHeader::STRUCT_SIZE..)?;
        // fjbpf asks for no build ids. When another listener does, the kernel leaves their flag on in our records too.
        let spurious = if header.type_ == sys::PERF_RECORD_MMAP2 {
            sys::PERF_RECORD_MISC_MMAP_BUILD_ID as u16
        } else {
            0
        };
        Some(RawEventRecord::new(RecordType(header.type_), header.misc & !spurious, data.into(), layout))
    });
    raw.filter_map(|record| Some((record.timestamp()?, record.parse().ok()?)))
}

#[cfg(test)]
mod tests {
    use linux_perf_event_reader::Mmap2FileId;

    use super::*;
    use crate::kernel::perf_event::{following, record_layout};

    #[test]
    fn a_mapping_has_its_inode_though_another_listener_asked_for_build_ids() {
        let header = u64::from(sys::PERF_RECORD_MMAP2)
            | u64::from(sys::PERF_RECORD_MISC_MMAP_BUILD_ID) << 32
            | 88 << 48;
        let (device, inode, path, time) = (254 | 1 << 32, 77, u64::from_le_bytes(*b"/a.so\0\0\0"), 9);
        let record = [header, 5 | 5 << 32, 0x1000, 0x2000, 0, device, inode, 0, 5, path, time];
        let layout = record_layout(following(Default::default())).unwrap();
        let Some((9, EventRecord::Mmap2(mapping))) = records(bytemuck::cast_slice(&record), layout).next()
        else {
            panic!("the record was not read");
        };
        assert!(
            matches!(mapping.file_id, Mmap2FileId::InodeAndVersion(it) if (it.major, it.inode) == (254, 77))
        );
    }
}
