//! perf's records of forks, execs and new code mappings.
//!
//! They let a process be unwound even if it has exited, or called `exec`, before `/proc` could be read.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::OwnedFd;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};

use perf_event_open_sys::bindings as sys;
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

use super::counter::open_event;
use crate::process::Mapping;
use crate::units::{Nanos, Pid};

const PAGE: usize = 4096;
const DATA: usize = 64 * PAGE;

pub enum Change {
    Forked {
        parent: Pid,
    },
    Exec,
    Mapped(Mapping),
    Exited,
    /// Records were dropped, for any process.
    Lost,
}

pub struct SideBand(Vec<Ring>);

impl SideBand {
    /// For every process, or else for those that this thread starts from now on, and their offspring.
    pub fn open(everything: bool) -> io::Result<Self> {
        let cpus = aya::util::online_cpus().map_err(|(_, error)| error)?;
        cpus.into_iter().map(|cpu| Ring::open(everything, cpu)).collect::<io::Result<_>>().map(Self)
    }

    /// In order of time.
    pub fn drain(&mut self) -> Vec<(Nanos, Pid, Change)> {
        let mut changes = Vec::new();
        for ring in &mut self.0 {
            let bytes = ring.take();
            let mut rest = &bytes[..];
            while let Some((record, after)) =
                number(rest, 6, 2).and_then(|len| rest.split_at_checked(len.max(8) as usize))
            {
                changes.extend(parse(record));
                rest = after;
            }
        }
        changes.sort_by_key(|(time, ..)| *time);
        changes
    }
}

fn number(record: &[u8], at: usize, width: usize) -> Option<u64> {
    Some(record.get(at..at + width)?.iter().rev().fold(0, |sum, byte| sum << 8 | u64::from(*byte)))
}

/// The layouts are in `perf_event_open(2)`. Each record ends with its time.
fn parse(record: &[u8]) -> Option<(Nanos, Pid, Change)> {
    let (half, word) = (|at| number(record, at, 4).map(|it| it as u32), |at| number(record, at, 8));
    let (time, pid) = (Nanos(word(record.len() - 8)?), half(8)?);
    let change = match half(0)? {
        sys::PERF_RECORD_LOST => return Some((time, Pid(0), Change::Lost)),
        sys::PERF_RECORD_FORK if half(16)? == pid => Change::Forked { parent: Pid(half(12)?) },
        sys::PERF_RECORD_EXIT if half(16)? == pid => Change::Exited,
        sys::PERF_RECORD_COMM if number(record, 4, 2)? as u32 & sys::PERF_RECORD_MISC_COMM_EXEC != 0 => {
            Change::Exec
        }
        sys::PERF_RECORD_MMAP2 => Change::Mapped(Mapping {
            range: word(16)?..word(16)?.checked_add(word(24)?)?,
            offset: word(32)?,
            device: (half(40)?, half(44)?),
            inode: word(48)?,
            path: String::from_utf8_lossy(record.get(72..)?.split(|byte| *byte == 0).next()?).into_owned(),
        }),
        _ => return None,
    };
    // A process outside our PID namespace has no pid here.
    (pid != 0).then_some((time, Pid(pid), change))
}

struct Ring {
    memory: NonNull<sys::perf_event_mmap_page>,
    _event: OwnedFd,
}

// SAFETY: the mapping belongs to no thread.
unsafe impl Send for Ring {}

impl Ring {
    fn open(everything: bool, cpu: u32) -> io::Result<Self> {
        let mut attributes = sys::perf_event_attr::default();
        (attributes.type_, attributes.config) = (sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_DUMMY.into());
        (attributes.sample_type, attributes.clockid) =
            (sys::PERF_SAMPLE_TIME.into(), rustix::time::ClockId::Monotonic as i32);
        attributes.set_use_clockid(1);
        attributes.set_sample_id_all(1);
        attributes.set_mmap(1);
        attributes.set_mmap2(1);
        attributes.set_comm(1);
        attributes.set_comm_exec(1);
        attributes.set_task(1);
        attributes.set_inherit((!everything).into());
        let event = open_event(&mut attributes, if everything { -1 } else { 0 }, cpu.cast_signed(), 0)?;
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping, at an address of the kernel's choosing.
        let memory = unsafe { mmap(std::ptr::null_mut(), PAGE + DATA, access, MapFlags::SHARED, &event, 0) }?;
        Ok(Self { memory: NonNull::new(memory.cast()).ok_or(io::ErrorKind::OutOfMemory)?, _event: event })
    }

    /// Copies out the whole records written since the last call.
    fn take(&mut self) -> Vec<u8> {
        let control = self.memory.as_ptr();
        // SAFETY: the first page holds the two positions, which the kernel also accesses atomically. The data
        // follows it, and the kernel leaves the part between them alone until the tail moves.
        unsafe {
            let (head, tail) = (
                AtomicU64::from_ptr(&raw mut (*control).data_head),
                AtomicU64::from_ptr(&raw mut (*control).data_tail),
            );
            let (end, data) = (head.load(Ordering::Acquire), control.cast::<u8>().add(PAGE));
            let bytes =
                (tail.load(Ordering::Relaxed)..end).map(|at| data.add(at as usize % DATA).read()).collect();
            tail.store(end, Ordering::Release);
            bytes
        }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing borrows it.
        let _ = unsafe { munmap(self.memory.as_ptr().cast(), PAGE + DATA) };
    }
}
